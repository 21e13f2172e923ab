"""A cut falls between records, and what it says of the rest is true."""

import json
import logging.handlers
import pydoc
import random
import re
from itertools import pairwise

import pytest

from elbowroom.compress.job import WORTH_A_RECALL
from tests.compress.promises import check_promises, shown_lines
from tests.compress.test_kinds import word

QUOTED = "".join(f"{n} |     value = compute_the_total(order, discount, {n})\n" for n in range(10, 18))
LAYOUTS = {
    "ruff": "{rule} {said}\n  --> {file}:{line}:9\n   |\n" + QUOTED + "   |\nhelp: Mend it\n\n",
    "rustc": "warning[{rule}]: {said}\n  --> {file}:{line}:9\n" + QUOTED + "note: see\n  --> b.rs:1:1\n\n",
    "gcc": "{file}:{line}:9: warning: {said} [{rule}]\n"
    + QUOTED.replace("1", "   1")
    + "b.h:1:1: note: here\n",
    "tsc": "{file}:{line}:9 - error {rule}: {said}\n\n7 " + "total(order); " * 30 + "\n  ~~~~~\n\n",
    "flake8": '{file}:{line}:9: {rule} {said}\n"""A module.\n\n'
    + "It has a long docstring.\n" * 14
    + "    ^\n",
    "shellcheck": "In {file} line {line}:\n"
    + "cp $a $b; " * 40
    + "\n   ^-- SC{line} (info): {rule} {said}\n\n\n",
    "bandit": ">> Issue: [{rule}] {said}\n   Severity: Low\n   Location: {file}:{line}:9\n"
    + QUOTED
    + "-" * 50
    + "\n",
}


def findings(count, messages):
    return [
        {
            "rule": f"R{100 + n % 7}",
            "said": f"Mind the {word(n % messages)}",
            "file": f"src/{word(n // 9)}.py",
            "line": 1_000 + n,
        }
        for n in range(count)
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cap", [None, 9_500])
def test_every_finding_keeps_its_place_and_rule(layout, cap):
    found = findings(60, 60)
    text = "".join(LAYOUTS[layout].format(**one) for one in found) + "Found 60 errors.\n"
    short = check_promises(text, command="make lint", failed=True, max_chars=cap).text
    assert len(short) < len(text) / 2
    shown_lines(short, text)
    for one in found:
        assert re.search(rf"{one['file']}\W+(line )?{one['line']}", short) and one["said"] in short


def test_quoted_source_is_never_shown_without_its_finding():
    text = "".join(LAYOUTS["flake8"].format(**one) for one in findings(200, 200))
    rows = check_promises(text, command="flake8", failed=True, max_chars=9_500).text.split("\n")
    assert all(rows[at - 1].startswith("src/") for at, row in enumerate(rows) if row == '"""A module.')


def test_every_record_of_json_is_shown_briefly_before_any_in_full():
    records = [
        {
            "code": one["rule"],
            "place": {"file": one["file"], "row": one["line"]},
            "url": f"https://linter.example/rules/{word(n)}/{'about-' * 20}",
            "edits": [{"content": f"{word(n + at)} = compute(order)" * 3} for at in range(4)],
        }
        for n, one in enumerate(findings(90, 90))
    ]
    records[70]["edits"][2] = {"error": "cannot apply: permission denied"}
    short = check_promises(json.dumps(records, indent=2), max_chars=9_500).text
    assert "[every record, without url, edits]" in short and "permission denied" in short
    assert all(f"{one['code']},{one['place']['file']},{one['place']['row']}" in short for one in records)


def test_findings_with_one_message_are_listed_by_place():
    found = [one | {"rule": "R100"} for one in findings(900, 3)]
    text = "".join("{file}:{line}:9: error: {said} [{rule}]\n".format(**one) for one in found)
    short = check_promises(text, command="mypy").text
    restored = [line for line in short.split("\n") if line.startswith("src/")]
    for count, message, places in re.findall(r'\[(\d+) more of "(.*)" at (.*)\]', short):
        files = (part.split(":", 1) for part in places.split("; "))
        listed = [f"{file}:{place}: {message}" for file, rest in files for place in rest.split()]
        assert len(listed) == int(count)
        restored += listed
    assert sorted(restored) == sorted(text.splitlines()) and len(short) < len(text) / 2


def test_hundreds_of_different_findings_keep_their_places_under_their_rules():
    found = [one | {"file": f"src/{word(n // 70)}.py"} for n, one in enumerate(findings(400, 400))]
    text = "".join("{file}:{line}:9: error: {said} [{rule}]\n".format(**one) for one in found)
    short = check_promises(text, command="mypy", failed=True, max_chars=9_500).text
    shown = re.findall(r"^(src\S+?):(\d+):9: .*\[(R\d+)\]$", short, re.MULTILINE)
    for rule, places in re.findall(r"more with (R\d+) at (.*)\]", short):
        files = (part.split(":") for part in places.split("; "))
        shown += [(file, line, rule) for file, rest in files for line in rest.split()]
    assert sorted(shown) == sorted((one["file"], str(one["line"]), one["rule"]) for one in found)


def test_findings_that_find_no_room_are_counted_and_a_rare_rule_is_shown():
    found = findings(3_000, 3_000)
    found[2_900]["rule"] = "F821"
    text = "".join("{file}:{line}:9: {rule} {said}\n".format(**one) for one in found)
    short = check_promises(text, command="flake8", max_chars=9_500).text
    hidden = int(
        re.search(r"\[([\d,]+) (?:other )?findings are not shown, among them R10", short)[1].replace(",", "")
    )
    hidden += sum(map(int, re.findall(r"\[(\d+) more with R", short)))
    assert "F821" in short and hidden + len(shown_lines(short, text)) == 3_000


FRAMES = "".join(f"src/{word(n)}.py:{n}: in step\n    return step_{n}(order)\n" for n in range(25))
STACK = "".join(f'  File "src/{word(n)}.py", line {n}, in step\n    step_{n}(order)\n' for n in range(25))
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n"
TRACE = f"Traceback (most recent call last):\n{STACK}"
CALLS = "".join(f"      at step{n} (node_modules/runner/{word(n)}.js:{n}:1)\n" for n in range(30))
FAILURES = {
    "pytest": f"____ {{name}} ____\n{FRAMES}E   OSError: handled\n{CHAIN}{FRAMES}E   {{final}}\n"
    "----- Captured stdout call -----\nE   ValueError: only printed\n",
    "unittest": f"{'=' * 70}\nERROR: {{name}} (a.B)\n{'-' * 70}\n"
    f"{TRACE}OSError: handled\n{CHAIN}\n{TRACE}{{final}}\n\n",
    "jest": f"  ● {{name}}\n\n    {{final}}\n\n{CALLS}\n",
    "mocha": f"  1) basket\n       {{name}}:\n     {{final}}\n{CALLS}\n",
    "cargo": f"---- {{name}} stdout ----\n\nthread 'a' panicked at src/a.rs:1:1:\n{{final}}\n{CALLS}\n",
    "junit": f"[ERROR] {{name}} -- Time elapsed: 0 s <<< ERROR!\nOops: wrapped\n"
    f"{CALLS}Caused by: {{final}}\n{CALLS}\n",
}


@pytest.mark.parametrize("runner", FAILURES)
@pytest.mark.parametrize("cap", [None, 9_500])
def test_each_final_exception_stands_under_its_own_test(runner, cap):
    finals = [f"KeyError: no {word(n)}" for n in range(25)]
    text = "".join(
        FAILURES[runner].format(name=f"test_number_{n}", final=one) for n, one in enumerate(finals)
    )
    short = check_promises(
        f"{text}25 failed, 3 passed\n", command="make test", failed=True, max_chars=cap
    ).text
    assert len(short) < len(text) / 2 and short.endswith("25 failed, 3 passed")
    for n, final in enumerate(finals):
        before, is_shown, _ = short.partition(final)
        assert is_shown and re.findall(r"test_number_(\d+)", before)[-1] == str(n)
    assert short.count("OSError: handled") <= short.count("During handling")


PASSING = "".join(f"tests/test_a.py::test_{word(n)} PASSED [ 50%]\n" for n in range(300))


def test_passing_tests_go_but_not_a_skipped_one_or_what_a_test_printed():
    others = "tests/test_a.py::test_tax SKIPPED (no key)\n" + "".join(
        f"total={n} tax={n % 7}\n" for n in range(400)
    )
    short = check_promises(f"{PASSING}{others}300 passed, 1 skipped\n", command="pytest -vs").text
    assert f"[lines 1-300 omitted: passing tests]\n{others}300 passed" in short


def test_a_long_coverage_table_keeps_every_row_behind_long_failures():
    rows = "".join(f"src/{word(n)}.py    {400 + n}    {n % 9}    {90 + n % 9}%   12-14\n" for n in range(150))
    failures = "".join(FAILURES["pytest"].format(name=f"test_{n}", final="KeyError: 1") for n in range(20))
    heading = f"==== tests coverage ====\nName  Stmts  Miss  Cover  Missing\n{'-' * 40}\n"
    text = f"{failures}{heading}{rows}20 failed\n"
    short = check_promises(text, command="pytest --cov").text
    assert rows in short and "Stmts" in short and len(short) < len(text) / 2


def test_a_coverage_table_comes_before_the_details_of_failures():
    rows = "".join(f"src/{word(n)}.py    {400 + n}    {n % 9}    {90 + n % 9}%   12-14\n" for n in range(15))
    failure = "____ test_{0} ____\n{1}E   KeyError: {0}\n\nsrc/cart.py:{0}: KeyError\n"
    failures = "".join(failure.format(n, FRAMES) for n in range(40))
    heading = "______ coverage: platform linux ______\n\nName  Stmts  Miss  Cover  Missing\n"
    text = f"{failures}{heading}{rows}40 failed\n"
    short = check_promises(text, command="pytest --cov", failed=True, max_chars=9_500).text
    assert rows in short and all(f"KeyError: {n}\n\nsrc/cart.py:{n}: " in short for n in range(40))


def hunk(n):
    body = f" before = {n}\n+{word(n)} = 1\n between = {n}\n again = {n}\n-{word(n)} = 2\n after = {n}\n"
    return f"@@ -{10 * n},5 +{10 * n},5 @@\n{body}"


PRINTED = {
    "cat a.py": "".join(f"def {word(n)}(order):\n    return order.total + {n}\n" for n in range(900)),
    "cat README.md": "".join(f"The {word(n)} is in the basket, and it stays there.\n\n" for n in range(900)),
    "cat a.csv": "".join(f"{n},{word(n)},{n % 7}\n" for n in range(4_000)),
    "grep -rn total src": "".join(f"src/{word(n // 5)}.py:{n}:total = {n}\n" for n in range(2_000)),
    "find src": "".join(f"src/{word(n // 5)}/{word(n)}.py\n" for n in range(4_000)),
    "git diff": "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n" + "".join(map(hunk, range(600))),
}


def test_a_short_hunk_is_shown_whole_or_not_at_all():
    short = check_promises(PRINTED["git diff"], command="git diff", max_chars=9_500).text
    shown = [n for n in range(600) if hunk(n).partition("\n")[0] in short]
    assert len(shown) > 20 and all(hunk(n) in f"{short}\n" for n in shown)


@pytest.mark.parametrize("printer", PRINTED)
@pytest.mark.parametrize("times", [0, 1])
def test_a_run_behind_a_printed_text_keeps_its_failures(printer, times):
    run = PASSING + "".join(
        FAILURES["pytest"].format(name=f"test_{n}", final=f"KeyError: no {word(n)}") for n in range(9)
    )
    text = f"{PRINTED[printer][: 60_000 * times + 300]}\n{run}9 failed, 300 passed\n"
    short = check_promises(text, tool="Bash", command=f"{printer}; pytest", failed=True, max_chars=9_500).text
    assert "9 failed, 300 passed" in short and all(f"KeyError: no {word(n)}" in short for n in range(9))


@pytest.mark.parametrize("printer", PRINTED)
@pytest.mark.parametrize("order", ["{0}{2}{1}", "{1}{2}{0}"])
def test_what_is_looked_up_beside_a_run_stays(printer, order):
    failures = (FAILURES["pytest"].format(name=f"test_{n}", final=f"KeyError: {n}") for n in range(30))
    printed = "".join(PRINTED[printer].splitlines(keepends=True)[:25])
    text = order.format(printed, f"{PASSING}{''.join(failures)}30 failed, 300 passed\n", "")
    command = order.format(printer, "pytest", "; ")
    short = check_promises(text, tool="Bash", command=command, failed=True, max_chars=9_500).text
    assert printed.rstrip() in short and "30 failed" in short and "KeyError: 29" in short


@pytest.mark.parametrize("printer", PRINTED)
@pytest.mark.parametrize("command", ["{}; ./ship", "./ship"])
def test_a_failed_call_keeps_its_last_words_whatever_it_printed(printer, command):
    ending = "The window for shipping is closed.\nAsk the owner of the train.\nBye.\nSee you.\n"
    short = check_promises(
        PRINTED[printer] + ending, tool="Bash", command=command.format(printer), failed=True, max_chars=9_500
    ).text
    assert all(line in short for line in ending.splitlines())


def test_a_line_behind_a_margin_stands_under_its_own_heading():
    def entry(n):
        methods = (f"     |  use_{word(n)}_{at}(self)\n     |      May fail.\n     |\n" for at in range(9))
        return f"    class {word(n)}\n{''.join(methods)}    \n"

    text = "CLASSES\n" + "".join(map(entry, range(150)))
    short = check_promises(text, query=f"use_{word(99)}_4", command="pydoc shop", max_chars=9_500).text
    methods = list(re.finditer(r"use_(\w+)_\d", short))
    assert methods and all(re.findall(r"class (\w+)", short[: m.start()])[-1] == m[1] for m in methods)


def test_a_rare_child_in_xml_comes_with_its_parent():
    lines = [f'  <testcase name="test_{word(n)}" time="0.1"/>' for n in range(2_000)]
    lines[777] = '  <testcase name="test_tax">\n   <failure message="invalid rate"/>\n  </testcase>'
    short = check_promises("\n".join(["<testsuite>", *lines, "</testsuite>"]), max_chars=9_500).text
    assert '<testcase name="test_tax">\n   <failure' in short


def test_a_long_listing_of_tests_stays_whole():
    text = PASSING.replace(" PASSED [ 50%]", "") * 2 + "\n600 tests collected in 0.1s\n"
    assert check_promises(text, command="pytest --collect-only -q").text == text


def test_a_cut_that_saves_too_little_to_pay_for_a_recall_is_not_made():
    line = "2026-03-01 10:00:00 INFO served an order in the usual way\n"
    assert check_promises(line * (WORTH_A_RECALL // len(line))).kind == "unchanged"
    assert check_promises(line * (WORTH_A_RECALL // len(line)), query="Was it slow?").kind == "log"
    assert check_promises(line * (2 * WORTH_A_RECALL // len(line))).kind == "log"


@pytest.mark.parametrize("query", ["", "Why is the job red?"])
@pytest.mark.parametrize(
    "step", ["Compiling {} v1.0", "[7/900] cc -c {}.c", "10:00:00 INFO copied {} to the bucket", "{}.o"]
)
def test_a_failure_with_no_word_of_trouble_is_kept(step, query):
    lines = [step.format(word(n)) for n in range(3_000)]
    lines[1_700] = "the image is 271360 bytes, and the flash holds 262144"
    assert lines[1_700] in check_promises("\n".join(lines), query=query, command="./release").text


@pytest.mark.parametrize("seed", range(15))
def test_a_count_of_like_lines_says_what_they_share(seed):
    chance = random.Random(seed)
    events = ["paid order {n}", "state=job_done id={n}", "state=job_lost id={n}", "read '{w}' from /srv/{w}"]
    events += [f"sent {'x ' * 200}{ending}" for ending in ("well", "twice")]
    said = (chance.choice(events).format(n=n, w=word(n)) for n in range(900))
    lines = [f"10:00:00 INFO {event}" for event in said]
    rows = check_promises("\n".join(lines)).text.split("\n")
    notes = [
        (rows[at - 1], note)
        for at, row in enumerate(rows)
        if (note := re.fullmatch(r"\[(\d+) lines, .*?like: (.*)\]", row))
    ]
    assert len(notes) == len(events)
    for example, note in notes:
        form = re.compile(".*".join(map(re.escape, note[2].split("*"))))
        assert form.fullmatch(example)
        assert int(note[1]) == sum(
            bool(form.fullmatch(line)) and (len(line) < 400 or line[-4:] == example[-4:]) for line in lines
        )


@pytest.mark.parametrize(
    "added",
    [
        "\n\n[OUT-OF-BAND USER MESSAGE]\n{}\n[/OUT-OF-BAND USER MESSAGE]",
        "\n<system-reminder>\n{}\n</system-reminder>\n",
    ],
)
def test_what_a_host_adds_behind_a_result_stays_whole(added):
    added = added.format("\n".join(f"Point {n}: keep bucket {n}." for n in range(40)))
    short = check_promises(
        "10:00:00 INFO scanned a bucket\n" * 900 + added, asked=False, max_chars=5_000
    ).text
    assert short.endswith(added)


def test_a_wrapped_message_stays_with_its_place_and_its_source():
    text = "".join(
        f'src/{word(n)}.py:{n}: error: Argument 1 to "add" has incompatible type\n'
        f'"{word(n % 5)}"; expected "int"  [arg-type]\n'
        f"        total = add({word(n)})\n                ^~~~~~~\n"
        + f"src/{word(n)}.py:{n}: note: ".ljust(76, "x")
        + "\nconsider a cast\n"
        for n in range(200)
    )
    short = check_promises(text + "Found 200 errors\n", command="mypy .", failed=True, max_chars=9_500).text
    rows = short.split("\n")
    for above, row in pairwise(rows):
        if row.startswith(('"', "        total", "consider")):
            assert not above.startswith("[")
        if above.endswith("incompatible type"):
            assert row.endswith("[arg-type]")
    assert f'incompatible type "{word(0)}"; expected "int"  [arg-type]" at' in short


def test_a_count_of_like_lines_covers_every_omitted_line_that_fits_its_form():
    ends = ["", " - TypeError: bad", " - KeyError: gone now", " - assert 1 == 2"]
    summary = [f"FAILED tests/test_{word(n)}.py::test_{word(n)}{ends[n % 4]}" for n in range(400)]
    text = "\n".join([*summary, "400 failed in 2s"])
    short = check_promises(text, command="pytest", failed=True, max_chars=4_000).text
    [count] = re.findall(r"\[(\d+) more like: FAILED \*\]", short)
    assert int(count) == len({*summary} - {*short.split("\n")})


def test_what_a_passing_test_logged_is_no_failure_and_keeps_its_error():
    frames = '  File "lib/loop.py", line 7, in run\n    self.step()\n' * 30
    text = "===== PASSES =====\n" + "".join(
        f"_____ test_{word(n)} _____\n----- Captured log call -----\nERROR    Task {n} was lost\n{frames}"
        for n in range(150)
    )
    short = check_promises(
        text + "===== 150 passed in 1s =====\n", command="pytest -rA", max_chars=6_000
    ).text
    assert "failures are not shown" not in short and "reports on tests that passed" in short
    assert short.count("_____ test_") == short.count("\nERROR    Task") > 10


@pytest.mark.parametrize("steps", [0, 900])
def test_a_formatters_diff_is_cut_between_hunks_and_keeps_its_files(steps):
    def hunk(n):
        change = f"-assert {word(n)}( {n} )\n+assert {word(n)}({n})\n"
        return f"@@ -{n},3 +{n},3 @@\n before_{n}\n{change} after_{n}\n"

    text = "".join(f"Checking {word(n)} {n}\n" for n in range(steps))
    for file in range(30):
        text += f"--- f{file}.py\n+++ f{file}.py\n" + "".join(hunk(10 * file + n) for n in range(10))
    short = check_promises(text, command="ruff format --diff", failed=True, max_chars=9_500).text
    numbers = {int(n) for n in re.findall(r"^[-+]assert \w+\( ?(\d+)", short, re.MULTILINE)}
    assert len(numbers) > 20 and short.count("\n after_") == len(numbers)
    for n in numbers:
        assert hunk(n).rstrip() in short
        assert re.findall(r"\+\+\+ f(\d+)", short[: short.index(hunk(n).rstrip())])[-1] == str(n // 10)


@pytest.mark.parametrize(
    ("command", "opening"), [("pytest --profile", "2 passed in 1s\n"), ("./profile", "")]
)
def test_a_long_ranked_table_shows_its_top_without_gaps(command, opening):
    rows = [
        f"{n % 9 + 1:9} {n % 7 / 99:8.3f} {(4_000 - n) / 99:8.3f} {word(n)}.py({word(n)})"
        for n in range(4_000)
    ]
    text = opening + "\n".join(["   ncalls  tottime  cumtime function", *rows])
    short = check_promises(text, command=command, max_chars=10_000).text
    assert "\n".join(["   ncalls  tottime  cumtime function", *rows[:50]]) in short


def test_a_long_manual_shows_its_outline_before_its_words_of_trouble():
    text = pydoc.plain(pydoc.render_doc(logging.handlers))
    classes = re.findall(r"^    class \w+\(.*", text, re.MULTILINE)
    short = check_promises(text, command="python -m pydoc logging.handlers", max_chars=10_000).text
    assert len(classes) > 10 and {*classes} <= {*short.split("\n")}


def raised(name, message, place):
    source = "    value = compute(order)\n" * 12
    return f"_____ test_{name} _____\n\n{source}E   {message}\n\n{place}: {message.partition(':')[0]}\n"


def test_a_second_fault_is_not_buried_by_a_hundred_messages_from_the_first():
    text = "".join(raised(word(n), f"AssertionError: {word(n)}", "tests/cases.py:9") for n in range(100))
    text += raised("tax", "TypeError: no rate", "src/tax.py:7") + "101 failed in 1s\n"
    short = check_promises(text, command="pytest", failed=True, max_chars=4_000).text
    assert "E   TypeError: no rate\n\nsrc/tax.py:7" in short


def test_a_diff_that_was_asked_for_keeps_its_room_beside_many_failures():
    diff = "+++ b/tax.py\n@@ -7,2 +7,2 @@\n def rate():\n-    return 1\n+    return 2\n"
    text = diff + "".join(raised(word(n), f"KeyError: {n}", f"t.py:{n}") for n in range(300))
    short = check_promises(text, command="git diff; pytest", failed=True, max_chars=9_500).text
    assert diff in short


def test_a_chained_exception_keeps_the_frame_that_raised_it():
    raising = '  File "src/disk.py", line 77, in save\n    file.write(order)\n'
    failure = f"{TRACE}{raising}OSError: full\n{CHAIN}\n{TRACE}KeyError: {{}}\n"
    text = "".join(f"____ test_{n} ____\n{failure.format(word(n))}" for n in range(6))
    short = check_promises(f"{text}6 failed in 1s\n", command="pytest --tb=native").text
    assert (
        len(short) < len(text) and short.count(f"{raising}OSError: full") == short.count("OSError: full") > 0
    )
