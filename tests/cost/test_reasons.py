from datetime import date

import pytest

from tests.cost.reports import report
from tests.transcripts.logs import DAY, ClaudeLog, CodexLog

SOURCE = "".join(f"{number:6}\tline {number} of the module\n" for number in range(100))
PATH = {"file_path": "/app/a.py"}


def why(name, **options):
    return report(**options)["why"][name]


def causes():
    return [(each["cause"], each["tokens"]) for each in why("cache_misses")["causes"]]


def diagnosed(reason):
    return {"message": {"diagnostics": {"cache_miss_reason": {"type": reason}}}}


@pytest.mark.parametrize(
    ("between", "answer", "cause"),
    [
        (lambda log: log.wait(301), {}, "idle"),
        (lambda log: log, {"model": "claude-opus-4-6"}, "model"),
        (lambda log: log.compact(), {}, "compaction"),
        (lambda log: log.prompt("next"), diagnosed("tools_changed"), "tools"),
        (lambda log: log, {"row": {"version": "9.0.0"}}, "upgrade"),
        (lambda log: log, {"row": {"effort": "max"}}, "effort"),
        (lambda log: log.raw({"type": "api-request", "shapeHash": "b"}), {}, "shape"),
        (lambda log: log.row("system", subtype="microcompact_boundary"), {}, "history"),
        (lambda log: log.prompt("next"), {}, "prompt"),
        (lambda log: log, diagnosed("unavailable"), "unknown"),
    ],
)
def test_a_miss_has_its_likely_cause(between, answer, cause):
    log = ClaudeLog().raw({"type": "api-request", "shapeHash": "a"}).prompt("go").answer(write=50_000)
    between(log).answer(read=10_000, write=41_000, **answer).save()
    assert causes() == [(cause, 40_000)]
    assert why("cache_misses")["cost"] == pytest.approx(40_000 * (6.25 - 0.5) / 1e6)


def test_the_hour_long_cache_outlasts_a_short_pause_and_costs_more_to_miss():
    ClaudeLog().answer(write_1h=50_000).wait(600).answer(write_1h=20_000).save()
    assert causes() == [("history", 20_000)]
    assert why("cache_misses")["cost"] == pytest.approx(20_000 * (10 - 0.5) / 1e6)


def test_growth_first_requests_side_chains_and_providers_without_a_cache_are_not_misses():
    log = ClaudeLog().answer(write=50_000).answer(write=9000, row={"isSidechain": True})
    log.answer(read=49_500, write=80_000).save()
    ClaudeLog(agent="a").answer(write=30_000).save()
    ClaudeLog("uncached").answer(input=50_000).answer(input=60_000).save()
    assert causes() == []


def test_codex_misses():
    CodexLog().count(20_000).count(30_000, 20_000).wait(900).count(31_000, 1000).save()
    assert causes() == [("idle", 29_000)]


def test_the_largest_outputs_are_priced_for_each_request_that_carried_them():
    log = ClaudeLog()
    for size in range(15):
        log.tool("Grep", {"pattern": "x"}, "x" * size, write=1)
    log.tool("Read", PATH, [{"type": "image", "source": {"data": "A" * 99_000}}], write=1)
    log.tool("Bash", {"command": "make\n  all"}, [{"type": "text", "text": "x" * 21_500}], write=1)
    log.answer(write=10_000).answer(read=10_000).answer(read=10_000).compact().answer(write=1).save()
    ClaudeLog("copy").raw(log.text().strip()).save()
    outputs = why("largest_outputs")
    assert [each["tool"] for each in outputs] == ["Bash"] + ["Grep"] * 9
    assert (outputs[0]["subject"], outputs[0]["tokens"], outputs[0]["requests"]) == ("make all", 10_000, 3)
    assert outputs[0]["cost"] == pytest.approx(10_000 * (6.25 + 2 * 0.5) / 1e6)


@pytest.mark.parametrize(
    ("between", "arguments", "text", "repeats"),
    [
        (lambda log: log, PATH, SOURCE, 1),
        (lambda log: log, PATH | {"limit": 40}, SOURCE[:1000], 1),
        (lambda log: log, PATH, SOURCE.replace("line", "changed"), 0),
        (lambda log: log, {"file_path": "/app/b.py"}, SOURCE, 0),
        (lambda log: log.compact(), PATH, SOURCE, 0),
    ],
    ids=["same", "part", "changed", "other file", "after compaction"],
)
def test_a_read_is_a_repeat_only_if_the_window_holds_its_lines(between, arguments, text, repeats):
    log = ClaudeLog().tool("Read", PATH, SOURCE, input=1)
    between(log).tool("Read", arguments, text, input=1).answer(input=1).save()
    files = why("repeated_reads")["files"]
    assert [(each["path"], each["count"]) for each in files] == [("/app/a.py", 1)] * repeats


def test_reads_through_the_shell_repeat_too():
    log = CodexLog().count(1).command("cat a.py", f"Chunk ID: 1\n{SOURCE}").count(2)
    log.command("sed -n 1,200p a.py", f"Chunk ID: 2\n{SOURCE}").count(3).save()
    assert [each["path"] for each in why("repeated_reads")["files"]] == ["a.py"]


def test_the_resident_part_is_the_first_prompt_less_what_the_user_wrote():
    ClaudeLog().prompt("x" * 2150).answer(write=21_000).answer(read=21_000, write=38_000).save()
    ClaudeLog("fork").prompt("go", parentUuid="elsewhere").answer(write=500_000).save()
    resident = why("resident")
    assert (resident["typical_tokens"], resident["share"]) == (20_000, 0.5)
    assert resident["cost"] == pytest.approx(20_000 * (6.25 + 0.5) / 1e6)


def test_reasons_follow_the_filters_and_unknown_stays_unknown():
    log = ClaudeLog().tool("Read", PATH, SOURCE, write=9000, model="house").wait(DAY)
    log.answer(write=9000, model="house").save()
    assert (why("cache_misses")["count"], why("cache_misses")["cost"]) == (1, None)
    assert why("largest_outputs")[0]["cost"] is None
    assert why("cache_misses", until=date(2026, 7, 1))["count"] == 0
    assert why("largest_outputs", since=date(2026, 7, 2)) == []
    assert why("resident", session="nothing")["share"] is None
