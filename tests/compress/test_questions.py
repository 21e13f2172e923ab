"""Questions as people put them: in other words, about an extreme, a count, or the last of many."""

import json

import pytest

from elbowroom.compress.relevance import relevance
from tests.compress.promises import check_promises
from tests.compress.test_kinds import word


def among_rows(row):
    rows = [f"{word(n)},{word(n + 5_000)} {word(n + 9_000)},{n % 7}" for n in range(3_000)]
    rows[1_234] = row
    return "\n".join(["name,remark,group", *rows])


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("What is listed for Malmo?", "Malmö,harbour town,1"),
        ("What is listed for Liège?", "Liege,river town,1"),
        ("Can it halt?", "stopEarly,on or off,1"),
        ("Is TypeScript known?", "ts,a dialect,1"),
        ("Что известно про доставку?", "x,срок доставки,1"),
        ("What does -z do?", "-z,ends with nul,1"),
    ],
)
def test_a_word_is_found_in_another_form(query, row):
    assert row not in check_promises(among_rows(row), query="What is listed for Oslo?").text
    assert row in check_promises(among_rows(row), query=query).text


@pytest.mark.parametrize(("british", "american"), [("colours", "colors"), ("normalise", "normalize")])
def test_either_spelling_is_as_good_a_match(british, american):
    scores = relevance(british, [*map(word, range(50)), british, american])
    assert scores[51] > 0.7 * scores[50]


def test_the_widest_number_of_a_padded_column_is_its_largest():
    sizes = [999_999 if n == 333 else 1_000 + n * 37 % 9_000 for n in range(700)]
    text = "\n".join(f"-rw-r--r-- 1 me me {size:6} Feb 16  2025 {word(n)}" for n, size in enumerate(sizes))
    assert word(333) in check_promises(text, query="Which is largest?", command="ls -l").text


def test_the_newest_record_is_found_by_its_date():
    days = [f"20{10 + n % 13}-{1 + n % 12:02}-{1 + n % 28:02}" for n in range(900)]
    days[611] = "2031-01-01"
    text = json.dumps([{"name": word(n), "made": day} for n, day in enumerate(days)])
    assert word(611) in check_promises(text, query="Which is the newest?").text


def test_the_last_of_many_equal_matches_is_kept():
    text = "\n".join(f"{word(n)} {'backup' if n % 3 == 0 and n < 2_000 else 'idle'}" for n in range(3_000))
    assert f"{word(1_998)} backup" in check_promises(text, query="Who made the last backup?").text


def test_how_many_is_counted_over_every_line():
    text = "\n".join(f"{word(n)} {'leased' if n % 4 == 0 else 'owned'} {word(n + 7)}" for n in range(2_000))
    assert '"leased" 500' in check_promises(text, query="How many are leased?").text


def test_an_error_brings_the_distant_lines_of_its_request():
    lines = [f"2026-03-01 10:00:00 INFO accepted r-{70_000 + n} from user {n % 9}" for n in range(2_000)]
    lines[1_500] = "2026-03-01 10:00:00 ERROR gave up on r-70777"
    assert lines[777] in check_promises("\n".join(lines)).text


def test_an_echoed_script_is_cut_to_its_error_and_the_step_before():
    lines = [f"insert into parts values({n},'{word(n)}',1);" for n in range(600)]
    lines.insert(318, "Runtime error near line 318: UNIQUE constraint failed")
    short = check_promises("\n".join(lines)).text
    assert f"{lines[317]}\n{lines[318]}" in short
    assert len(short) < 4_000


def test_a_key_of_that_name_comes_before_names_that_hold_it():
    rows = [f"{word(n)}: {word(n + 900)}" for n in range(150)]
    rows[10:100:2] = [f"node-{word(n)}: {word(n)}" for n in range(45)]
    rows[55] = "node: twenty or later, but not on very old systems"
    assert rows[55] in check_promises("\n".join(rows), query="Which node does it need?").text


def test_a_question_of_how_long_prefers_a_passage_with_a_number():
    passages = [
        f"A lease of the kind {word(n)} is signed by both sides. It is then filed." for n in range(200)
    ]
    passages[120] = "A lease of any kind ends after 90 days unless it is signed again. It is then filed."
    assert passages[120] in check_promises("\n\n".join(passages), query="How long is a lease?").text
