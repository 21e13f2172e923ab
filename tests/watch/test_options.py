import pytest

from elbowroom.watch.options import Options
from elbowroom.watch.watcher import Watcher


def test_the_environment_beats_the_file():
    table = {"scope_files": 5, "advice_tokens": 1, "cost_warnings": True}
    variables = {"COMPACT_CONTEXT_THRESHOLD": " 90k ", "ECC_CONTEXT_MONITOR_COST_WARNINGS": "OFF"}
    options = Options(table, variables)
    assert (options.scope_files, options.advice_tokens, options.cost_warnings) == (5, 90_000, False)
    assert not options.problems


@pytest.mark.parametrize("value", ["-1", "0", "many", "1.5", "9" * 5000, "k"], ids=range(6))
def test_a_bad_value_keeps_the_default_and_is_named(value):
    options = Options({}, {"COMPACT_CONTEXT_INTERVAL": value})
    assert options.advice_interval_tokens == 60_000
    assert options.problems[0].startswith("COMPACT_CONTEXT_INTERVAL must be a whole number from 1")


def test_a_misspelt_key_is_named():
    assert Options({"handof": False}, {}).problems == ["there is no setting 'handof'"]


def test_a_record_from_another_version_loads_what_it_can():
    watcher = Watcher().load({"phase": {"calls": 7, "looks": "many"}, "files": 3, "dump": 1, "novel": True})
    assert (watcher.phase.calls, watcher.phase.looks, watcher.files) == (7, 0, [])
    assert Watcher().load(watcher.dump()).dump() == watcher.dump()
