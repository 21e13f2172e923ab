import difflib

import pytest

from tests.compress.promises import check_promises, shown_lines, with_paths


def word(n):
    return "".join(chr(97 + n * 7919 // 26**place % 26) for place in range(6))


def log(count, **inserted):
    lines = [
        f"2026-03-01 10:{n // 60:02}:{n % 60:02} INFO served order {n} in {n % 9 + 3}ms" for n in range(count)
    ]
    for place, text in inserted.items():
        lines[int(place[2:])] = text
    return "\n".join(lines)


def test_a_log_keeps_counts_spans_rare_events_and_whole_traces():
    frames = [f'  File "app/{word(n)}.py", line {n}, in {word(n)}\n    call_{n}()' for n in range(12)]
    trace = "\n".join(
        ["2026-03-01 10:05:00 ERROR lost an order", "Traceback (most recent call last):", *frames]
    )
    text = log(
        2_000,
        at300=f"{trace}\nKeyError: 'tax'",
        at900="2026-03-01 10:15:00 INFO switched to the standby",
        at1200="2026-03-01 10:20:00 INFO served order 1200 in 9500ms",
    )
    short = check_promises(text).text
    shown_lines(short, text)
    assert f"order 299 in 5ms\n{trace}\nKeyError: 'tax'\n" in short
    assert all(
        fact in short
        for fact in (
            "[1,997 lines, 10:00:01 to 10:33:19, like: * INFO served order * in *]",
            "standby",
            "9500ms",
        )
    )


def test_a_questions_common_words_do_not_crowd_out_a_warning():
    starts = {f"at{n}": f"2026-03-01 10:00:00 INFO started the {word(n)} writer" for n in range(150)}
    text = log(400, **starts, at250="2026-03-01 10:04:10 WARN alarm raised")
    assert "alarm raised" in check_promises(text, query="Writes started to be rejected. Why?").text


def test_a_level_written_as_a_number_is_understood():
    entry = '{{"level":{},"time":{},"msg":"{} {}"}}'.format
    lines = [entry(50 if n == 700 else 30, 1_798_000_000 + n, word(n), word(n + 1)) for n in range(1_500)]
    assert lines[700] in check_promises("\n".join(lines)).text


def test_the_warning_behind_an_error_is_kept():
    lines = [f"{word(n)}.c:{n}:1: warning: {word(n + 1)} is {word(n + 2)} here" for n in range(400)]
    lines[200] = "image.c:48:3: warning: implicit declaration of function 'read_tile'"
    text = "\n".join([*lines, "ld: error: undefined reference to `read_tile'", "make: *** [all] Error 1"])
    assert lines[200] in check_promises(text, command="make").text


def test_inside_a_run_each_of_many_errors_is_kept_for_mending():
    errors = [f"src/{word(n)}.ts({n},5): error TS2304: Cannot find name '{word(n + 1)}'." for n in range(100)]
    text = "\n".join([f"Compiling part {n}" for n in range(900)] + errors)
    assert set(errors) <= set(shown_lines(check_promises(text, asked=False, command="tsc").text, text))


def test_a_runners_timestamps_go():
    text = (
        "\n".join(f"2026-03-01T10:00:00.{n:07}Z step {n}" for n in range(400))
        + "\n2026-03-01T10:00:01.0000000Z error: no"
    )
    assert check_promises(text).text.endswith("step 399\nerror: no")


MATCHES = [
    f"src/shop/checkout/pricing/rules/{word(n // 6)}.py:{n + 1}:    total = {word(n)}(order)"
    for n in range(300)
]


def test_without_a_question_every_match_is_kept_under_its_file():
    restored, file = [], ""
    for row in check_promises("\n".join(MATCHES), asked=False).text.split("\n")[1:]:
        if row.endswith(".py:"):
            file = row
        else:
            restored.append(file + row)
    assert restored == MATCHES


def test_a_question_picks_matches_and_the_rest_are_counted():
    text = "\n".join(MATCHES)
    short = check_promises(text, query=f"Where is {word(177)} called?").text
    assert MATCHES[177] in short
    assert len(shown_lines(with_paths(short), text)) > 5
    assert "300 matches in 50 files" in short


def test_a_listing_keeps_every_name_or_the_one_asked_for():
    paths = [f"src/shop/{word(n // 10)}/{word(n)}.py" for n in range(400)] + [
        "docs/read me.txt",
        "src/mail/sendReset.py",
    ]
    text = "\n".join(paths)
    rows = [row.partition(": ") for row in check_promises(text).text.split("\n")[1:]]
    assert [folder + name for folder, _, names in rows for name in names.split(" ")] == paths
    assert paths[-1] in check_promises("\n".join(sorted(paths)), query="What sends the reset?").text


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " | ", "   "])
def test_a_table_keeps_its_header_the_named_row_and_extremes(delimiter):
    rows = [("CODE", "TOWN", "PEOPLE")] + [(f"C{n}", word(n), str(100 + n * 37 % 400)) for n in range(3_000)]
    rows[1_500] = ("C1499", "bigton", "80000")
    text = "\n".join(map(delimiter.join, rows))
    shown = shown_lines(check_promises(text, query="Which town has the code C2222?").text, text)
    assert {delimiter.join(rows[n]) for n in (0, 1_500, 2_223)} <= set(shown)


@pytest.mark.parametrize(
    ("row", "command"),
    [
        ("-rw-r--r-- 1 dev {0} 2026-03-01 10:00:00 {1}", "ls -l --full-time"),
        (" {0} | {1} | x{0}", "psql test"),
    ],
)
def test_data_is_not_cut_for_looking_like_a_log(row, command):
    text = "\n".join(row.format(n, word(n)) for n in range(700))
    short = check_promises(text, asked=False, command=command).text
    assert all(word(n) in short for n in range(700))


def test_a_tables_constant_columns_are_given_once():
    rows = "\n".join(f"t{n // 20:<4} | {word(n)} | public_reporting" for n in range(500))
    shown = check_promises(f"table | column | schema\n------+--------+-------\n{rows}").text.split("\n")
    assert "table|column|schema: *|*|public_reporting" in shown[1]
    assert shown[2:4] == ["table|column", f"t0|{word(0)}"] and len(shown) == 503


def diff(name, old, new):
    return (
        f"diff --git a/{name} b/{name}\n"
        + "\n".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm=""))
        + "\n"
    )


OLD = [f"    {word(n)} = OldName({n})" if n % 10 == 0 else f"    {word(n)} = {n}" for n in range(600)]


def test_a_diff_is_whole_until_it_must_be_cut_and_then_the_odd_change_has_its_context():
    new = [line.replace("OldName", "NewName") for line in OLD]
    new[305] = "    limit = 67"
    text = diff("a.py", OLD, new)
    assert check_promises(text).text == text
    odd = "\n".join(
        [*(f" {line}" for line in OLD[302:305]), f"-{OLD[305]}", "+    limit = 67", f" {OLD[306]}"]
    )
    for options in ({"max_chars": 2_000}, {"query": "Did anything else change?"}):
        short = check_promises(text, **options).text
        assert odd in short
        shown_lines(short, text)


def test_among_changes_of_one_word_the_line_that_differs_is_shown():
    flags = ["VERBOSE"] * 200
    flags[150] = "VERIFY_TLS"
    text = "".join(diff(f"c{n}.py", [f"{flag} = True"], [f"{flag} = False"]) for n, flag in enumerate(flags))
    short = check_promises(text, max_chars=3_000).text
    assert "b/c150.py" in short and "+VERIFY_TLS = False" in short and "more files are not shown" in short


def test_a_lock_files_changes_are_only_counted():
    text = diff("package-lock.json", OLD, OLD[::-1]) + diff("a.py", ["x = 1", "y = 2"], ["x = 1", "y = 3"])
    short = check_promises(text, asked=False).text
    assert "package-lock.json\n[+599 -599 in all]" in short
    assert short.endswith(" x = 1\n-y = 2\n+y = 3")


def test_a_page_becomes_its_text():
    page = (
        f"<!DOCTYPE html><title>Fees</title><style>{'p{color:red}' * 300}</style>"
        "<script>if(a<b)x('</p>')</script>"
        "<!-- <p>hidden</p> --><h2>Tom &amp; Ann</h2><p>It is <b>free</b>\n today.</p>"
        "<ul><li><a href='/pay'>Pay</a></ul>"
        "<table><tr><th>a<th>b<tr><td><p>1</p><td>2</table><pre>if x:\n    y</pre><input name=card>"
    )
    assert check_promises(page, query="Fees").text.split("\n")[1:] == [
        *("# Fees", "## Tom & Ann", "It is free today.", "- Pay </pay>", "a | b", "1 | 2", "if x:", "    y"),
        "[input name=card]",
    ]


def test_a_report_that_quotes_a_page_is_not_taken_for_one():
    text = (
        "the reply was\n<html>\n"
        + "".join(f"<p>row {n}</p>\n" for n in range(2_900))
        + "expected <ok>, 1 failed"
    )
    assert "expected <ok>, 1 failed" in shown_lines(check_promises(text).text, text)


def test_a_snapshot_keeps_what_can_be_clicked():
    item = '  - listitem [ref=e{0}]:\n    - link "{1}" [ref=f{0}] [cursor=pointer]:\n      - /url: /{1}\n'
    text = "- list [ref=e0]:\n" + "".join(item.format(n, word(n)) for n in range(200))
    assert check_promises(text).text.split("\n")[1:] == [
        f'link "{word(n)}" [ref=f{n}]: /{word(n)}' for n in range(200)
    ]
    assert item.format(150, word(150)) in check_promises(text, query=f"Open {word(150)}").text


def test_in_yaml_a_field_is_found_through_its_records_name():
    record = (
        "- metadata:\n    name: {0}\n"
        + "".join(f"    label{n}: usual\n" for n in range(30))
        + "  spec:\n    image: v{1}\n"
    )
    text = "items:\n" + "".join(record.format(word(n), n) for n in range(60))
    assert "    image: v41" in shown_lines(
        check_promises(text, query=f"Which image does {word(41)} run?").text, text
    )
    brief = check_promises(text).text
    assert brief.count("label7: usual") == 1
    assert all(
        f'name: {word(n)}\n[31 lines as after the first "name"]\n    image: v{n}' in brief
        for n in range(1, 60)
    )


@pytest.mark.parametrize("separator", ["\n\n", " "])
@pytest.mark.parametrize(
    ("filler", "answer", "query"),
    [
        (
            "The shop opens in the morning of day {}.",
            "Refunds are paid within nine days.",
            "When is a refund paid?",
        ),
        ("商店在第{}天的早上开门营业，欢迎各位顾客光临。", "退款会在九天之内到账。", "退款什么时候到账？"),
        (
            "お店は{}日目の朝に開きますのでお越しください。",
            "返金は九日以内に行われます。",
            "返金はいつですか？",
        ),
        (
            "가게는 {}일째 아침에 문을 열고 손님을 맞이합니다.",
            "환불은 구일 안에 처리됩니다.",
            "환불이 언제 되나요?",
        ),
    ],
)
def test_prose_is_chosen_by_the_question(filler, answer, query, separator):
    sentences = [filler.format(n) for n in range(900)]
    text = separator.join([*sentences[:500], answer, *sentences[500:]])
    shrunk = check_promises(text, query=query)
    assert shrunk.kind == "prose"
    assert answer in shrunk.text
    assert len(shrunk.text) < len(text) / 3
    if separator != " ":
        shown_lines(shrunk.text, text)


def test_a_drawn_tree_keeps_every_name_and_its_depth():
    lines = [f"{'│ ' * (n % 4)}├── {word(n)}@1.{n}" for n in range(1_500)]
    short = check_promises("\n".join(lines)).text
    assert short.split("\n")[1:] == [f"{' ' * (n % 4)}  {word(n)}@1.{n}" for n in range(1_500)]


def test_prose_is_whole_until_it_is_very_long_and_then_keeps_its_headings():
    body = "The parcel is weighed at the depot. Then it is sent on to the next town.\n" * 15
    parts = [f"## Part {word(n)}\n\n{body}" for n in range(100)]
    assert check_promises("\n".join(parts[:40])).kind == "unchanged"
    short = check_promises(text := "\n".join(parts)).text
    assert len(short) < len(text) / 4
    assert all(f"## Part {word(n)}" in short for n in range(100))
