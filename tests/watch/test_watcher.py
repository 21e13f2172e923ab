import itertools

import pytest

from elbowroom.watch.notices import Window
from elbowroom.watch.options import Options
from elbowroom.watch.watcher import Call, Reading, Watcher

SMALL, LARGE = Window(200_000, 167_000), Window(1_000_000, 367_000)


class Run:
    def __init__(self, window=LARGE, **table):
        self.watcher, self.window, self.options = Watcher(), window, Options(table, {})
        self.numbers, self.last = itertools.count(100), None

    def call(self, kind, tokens=1_000, *, same=None, path="", dollars=None, used=None, subagent=False):
        """`kind` ends in ! for a failure. Returns the kinds of notice."""
        call = Call(kind.rstrip("!"), kind, same or next(self.numbers), failed=kind.endswith("!"), path=path)
        reading = Reading(self.window, tokens, dollars, used)
        notices = self.watcher.after_call(call, reading, self.options, subagent=subagent)
        self.last = notices[-1].for_user if notices else None
        return [notice.kind for notice in notices]

    def stop(self, tokens):
        notices = self.watcher.between_turns(Reading(self.window, tokens), self.options, model_listens=False)
        return [notice.kind for notice in notices]


@pytest.mark.parametrize(
    ("kinds", "boundary"),
    [
        ("edit edit test! look edit build test", "the tests pass"),
        ("edit build commit", "the work is committed"),
        ("look look look look look plan", "the research is done"),
        ("edit test! edit test! undo", "a dead end was rolled back"),
    ],
)
def test_advice_waits_for_a_boundary(kinds, boundary):
    run = Run()
    *before, last = [run.call(kind, 260_000) for kind in kinds.split()]
    assert not any(before) and last == ["advice"]
    assert boundary in run.last and "\n/compact " in run.last


@pytest.mark.parametrize("kinds", ["edit", "test! look", "build! look look look look look plan", "run!"])
def test_the_end_of_a_turn_is_no_boundary_mid_edit_or_mid_debugging(kinds):
    run = Run()
    assert not any(run.call(kind, 260_000) for kind in kinds.split())
    assert run.stop(260_000) == []
    run.call("test")
    assert run.stop(260_000) == ["advice"]


def test_advice_repeats_at_intervals_and_again_after_a_compaction():
    run = Run(context_warnings=False, handoff=False)
    sizes = [240_000, 251_000, 260_000, 310_000, 311_000, 330_000, 30_000, 255_000]
    assert [size for size in sizes if run.call("test", size)] == [251_000, 311_000, 255_000]


@pytest.mark.parametrize(
    ("table", "tokens", "expected"),
    [
        ({}, 20_000, []),
        ({}, None, [50, 75, 100]),
        ({"advice_calls": 10}, 20_000, [10, 35, 60, 85]),
        ({"advice_tokens": 0}, 260_000, [50, 75, 100]),
        ({"advice_tokens": 0, "advice_calls": 0}, 260_000, []),
        ({"compact_advice": False}, None, []),
    ],
)
def test_the_count_of_calls_is_secondary(table, tokens, expected):
    run = Run(**table)
    assert [number for number in range(1, 101) if run.call("test", tokens)] == expected


@pytest.mark.parametrize(
    ("window", "at"),
    [
        (Window(1_000_000, 967_000), 500_000),
        (LARGE, 330_300),
        (SMALL, 150_300),
        (Window(200_000, 200_000), 180_000),
    ],
)
def test_the_handoff_comes_once_and_before_the_host_compacts(window, at):
    run = Run(window, context_warnings=False)
    assert [run.call("edit", tokens) for tokens in (at - 1, at, at + 9_000)] == [[], ["handoff"], []]
    assert at < window.limit


def test_running_out_is_said_once():
    run = Run(SMALL)
    assert [run.call("edit", tokens) for tokens in (130_000, 135_000, 140_000)] == [[], ["context"], []]


def test_cost_is_said_at_three_steps():
    run = Run()
    assert [cost for cost in range(200) if run.call("look", dollars=cost)] == [6, 11, 51]


def test_scope_is_said_when_it_doubles_and_starts_again_after_a_commit():
    run = Run()
    assert [n for n in range(1, 60) if run.call("edit", path=f"{n}.py") + run.call("edit", path="1.py")] == [
        21,
        43,
    ]
    run.call("commit")
    assert [n for n in range(1, 30) if run.call("edit", path=f"{n}.py")] == [21]


def test_a_loop_is_the_same_call_with_the_same_result_and_is_said_once():
    run = Run()
    assert [n for n in range(1, 20) if run.call("run", same=1) + run.call("look")] == [3]
    assert not any(run.call("run") for _ in range(20))
    assert not any(run.call("wait", same=2) for _ in range(20))


def test_a_passing_check_after_each_edit_is_no_loop_but_the_same_failure_is():
    run = Run()
    assert not any(run.call("edit") + run.call("build", same=1) for _ in range(10))
    assert [run.call("edit") + run.call("test!", same=2) for _ in range(3)] == [[], [], ["loop"]]


@pytest.mark.parametrize("whose", ["session", "subagent"])
def test_a_budget_warns_and_then_asks_for_a_stop(whose):
    run = Run(**{f"{whose}_budget_tokens": 1_000})
    said = [run.call("look", used=used, subagent=whose == "subagent") for used in (740, 750, 890, 900, 2_000)]
    assert said == [[], ["budget"], [], ["stop"], []]


@pytest.mark.parametrize("off", ["context", "cost", "scope", "loop"])
def test_each_monitor_has_its_own_switch(off):
    run = Run(**{f"{off}_warnings": False})
    said = [kind for n in range(30) for kind in run.call("edit", 300_000, path=str(n), dollars=6)]
    said += [kind for _ in range(3) for kind in run.call("run", 300_000, same=1)]
    assert said == [kind for kind in ("context", "cost", "scope", "loop") if kind != off]
