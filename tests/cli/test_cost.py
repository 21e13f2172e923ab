import csv
import io
import json
import time

import pytest

from elbowroom.cli import main
from tests.cost.reports import proxied, record
from tests.transcripts.logs import DAY, OPUS, START, ClaudeLog


@pytest.fixture
def cost(capsys):
    def run(*arguments, status=0):
        assert main(["cost", "--timezone", "UTC", *arguments]) == status
        return capsys.readouterr()

    return run


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_with_nothing_logged(cost):
    assert cost().out.startswith("No usage found.")
    assert json.loads(cost("--json").out)["totals"]["input"] == 0


def test_the_table_has_totals_reasons_and_says_that_it_estimates(cost):
    log = ClaudeLog().prompt("go")
    for _ in range(2):
        log.tool("Read", {"file_path": "/app/a.py"}, "line\n" * 999, write=100_000).wait(400)
    log.answer(input=5, model="house").compact().running_total(**{OPUS: (1005, 0)}).save()
    record("compress", at=2.5, tokens_before=900, tokens_after=100)
    text = cost("--by", "model").out
    assert {
        "claude-opus-4-7 2 0 0 0 200,000 $1.25",
        "house 1 5 0 0 0 unpriced",
        "Total 3 5 0 0 200,000 $1.25+",
        "+ compaction 1 1,000 0 0 0 $0.0050",
    } <= set(lines_of(text))
    for phrase in (
        "expired during a pause",
        "Largest outputs",
        "Repeated reads: 1",
        "Resident share",
        "Elbowroom saved",
        "estimates",
    ):
        assert phrase in text
    assert "Largest misses" not in text
    assert "Largest misses" in cost("--why", "--by", "session").out


def test_json_goes_to_standard_output_and_warnings_to_standard_error(cost):
    ClaudeLog().answer(input=1, output=2, read=3, write=4).raw("oops").save()
    out, err = cost("--json")
    assert (
        json.loads(out)["totals"].items()
        >= {"input": 1, "output": 2, "cache_read": 3, "cache_write": 4}.items()
    )
    assert err.startswith("elbowroom: warning: skipped 1 row (1 corrupt)")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1", '=A1,"x"\ny'])
def test_text_that_looks_like_a_formula_stays_text_in_csv(cost, name):
    ClaudeLog().answer(input=1, model=name).answer(input=1_000_000).save()
    rows = csv.DictReader(io.StringIO(cost("--csv", "--by", "model").out, newline=""))
    assert [(row["model"], row["estimated_cost_usd"]) for row in rows] == [
        (OPUS, "5.000000"),
        (f"'{name}", "unpriced"),
    ]


def test_names_cannot_steer_the_terminal_and_wide_ones_line_up(cost):
    ClaudeLog("a", "/项目").tool("Bash", {"command": "\x1b[2J"}, "x", input=1, model="\x1b]0;x\x07").save()
    ClaudeLog("b", "/abcd").answer(input=1, model="house").save()
    text = cost("--by", "project").out
    assert "\x1b" not in text
    first, second = text.splitlines()[2:4]
    assert first.replace("项目", "abcd") == second.replace("项目", "abcd")


def test_a_store_can_be_named_from_the_home_folder(cost):
    """A shell leaves the tilde alone after an equals sign."""
    proxied("a", input=7)
    assert json.loads(cost("--json", "--store=~/.elbowroom/store.db").out)["totals"]["input"] == 7


def test_days_can_be_relative(cost):
    ClaudeLog().wait(time.time() - START - 10 * DAY).answer(input=1).wait(7 * DAY).answer(input=10).save()
    for options, expected in ((["--since", "7d"], 10), (["--until", "7d"], 1), (["--since", "today"], 0)):
        assert json.loads(cost("--json", *options).out)["totals"]["input"] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "01/02/2026"], "is not a day"),
        (["--timezone", "Nowhere"], "unknown time zone"),
        (["--store", "missing.db"], "no archive at missing.db"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(cost, arguments, message):
    assert message in cost(*arguments, status=2).err
