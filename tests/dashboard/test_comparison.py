import json

import pytest

from elbowroom import Engine
from elbowroom.dashboard.comparison import aligned
from tests.replay import samples


def kept_lines(shown, original):
    """For each line of the original that was kept, its number and the line that stands beside it."""
    blocks, kept, left, right = aligned(shown, original), {}, 0, 0
    for kind, shown_count, original_count in blocks:
        if kind != "replaced":
            kept.update(enumerate(shown.split("\n")[left : left + shown_count], right + 1))
        left, right = left + shown_count, right + original_count
    assert (left, right) == (len(shown.splitlines()), len(original.splitlines()))
    return kept


def test_a_repeated_line_is_kept_only_where_the_marker_says():
    original = "\n".join(["ok"] * 10)
    assert kept_lines("ok\n[lines 2-8 omitted]\nok\nok", original).keys() == {1, 9, 10}


def test_a_final_line_break_is_no_omitted_line():
    assert kept_lines("a\nb", "a\nb\n") == {1: "a", 2: "b"}


def test_the_compressors_own_markers_are_understood():
    original = "\n".join(["INFO the worker is idle", "INFO the queue is empty"] * 400)
    with Engine(":memory:") as engine:
        shown = engine.compress(original, tool="Bash", command="cat app.log").text
    kept = kept_lines(shown, original)
    assert {1, 800} <= kept.keys() and len(kept) < 20


def test_a_line_that_lost_its_time_or_its_colour_stands_beside_its_source():
    original = "09:00:01 the first step has ended\n09:00:02 nothing to see in here\n\x1b[31mfailed\x1b[0m"
    assert kept_lines("[note]\nthe first step has ended\nfailed", original) == {
        1: "the first step has ended",
        3: "failed",
    }


@pytest.mark.parametrize("indent", [2, None])
def test_a_row_stands_level_with_the_json_record_that_it_was_made_from(indent):
    records = [{"state": "running " * 9, "zone": "north", "name": f"host-{number}"} for number in range(60)]
    original = json.dumps(records, indent=2) if indent else "\n".join(map(json.dumps, records))
    with Engine(":memory:") as engine:
        shown = engine.compress(original, tool="Bash", command="hosts --json").text
    levels, left, right = {}, 0, 0
    for _, shown_count, original_count in aligned(shown, original):
        levels[left] = right
        left, right = left + shown_count, right + original_count
    rows = [at for at, line in enumerate(shown.split("\n")) if "host-" in line]
    assert [levels[at] for at in rows] == list(range(1, 300, 5) if indent else range(60))


def test_a_marker_that_the_output_itself_holds_is_only_text():
    original = f"a\n[lines 1-200 omitted]\n{samples.passing_tests()}"
    assert kept_lines("a\n[lines 1-200 omitted]", original).keys() == {1, 2}
    assert kept_lines("[lines 5-900 omitted]\nb", "a\nb").keys() == {2}
