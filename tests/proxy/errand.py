"""A long task for a scripted model: read many files, then fetch a detail of the first that is out of view."""

import random
import re
import time
from dataclasses import replace
from itertools import islice, pairwise

from elbowroom.digest.voices import CLOSING
from tests.provider import Call, respond

DETAIL = "seven herons wade at dusk"
REF = re.compile(r"er_[0-9a-f]{16}")

_WORDS = ("order", "stock", "price", "route", "cache", "limit", "queue", "total", "batch", "entry", "label")


def source(number, functions):
    """Source code, which the engine never compresses, so that only folds can hold the budget."""
    choose = random.Random(number).choice
    return "".join(
        f"def {choose(_WORDS)}_{number}_{n}({(a := choose(_WORDS))}, extra):\n"
        f"    if {a} > {n * number}:\n        return {choose(_WORDS)}({a}, extra)\n    return {a} + {n}\n\n\n"
        for n in range(functions)
    )


def files(count, functions):
    made = {f"module_{number}.py": source(number, functions) for number in range(count)}
    half = source(1_000, functions // 2)
    made["module_0.py"] = f"{half}# The watchword is: {DETAIL}\n{source(1_001, functions // 2)}"
    return made


def search(query):
    return Call("elbowroom_search", {"query": query})


def recall(ref, **selectors):
    return Call("elbowroom_recall", {"ref": ref, **selectors})


def _interrupted(pieces, events, interrupt):
    pieces = iter(pieces)
    yield from islice(pieces, events)
    time.sleep(0.3 if events else 0)  # for those events to reach the client
    interrupt()
    yield from pieces


class Errand:
    """`read(path)` makes the client's own call.

    `interruptions` maps a step to a number of stream events, and a function to call after that many.

    A step is played again until a request shows that its reply arrived, as a model would after a retry.
    """

    def __init__(self, read, count, interruptions=None, tools=(search, recall)):
        self._read, (self._search, self._recall) = read, tools
        self.interruptions = dict(interruptions or {})
        early = [self._reading(number) for number in range(count - 2)]
        self._steps = [*early, self._look, self._fetch, self._go_on, self._conclude]
        self._count = count
        self.was_in_view = self.recalled = None

    def __call__(self, seen):
        done = [int(number) for number in re.findall(r"Step (\d+) of the errand", seen.text)]
        step = min(max(done, default=-1) + 1, len(self._steps) - 1)
        if self._steps[step] == self._go_on and "[elbowroom recall" not in seen.text:
            step -= 1  # the client kept the words of a reply that broke off before its calls
        parts = [f"Step {step} of the errand.", *self._steps[step](seen)]
        if step not in self.interruptions:
            return parts
        events, interrupt = self.interruptions.pop(step)
        answer = respond(seen, parts)
        return replace(answer, pieces=_interrupted(answer.pieces, events, interrupt))

    def _reading(self, number):
        return lambda seen: [self._read(f"module_{number}.py")]

    def _look(self, seen):
        self.was_in_view = DETAIL in seen.text
        return [self._search("watchword herons")]

    def _fetch(self, seen):
        """Its own call and the client's, in one reply."""
        ref = re.findall(rf"ref=({REF.pattern}) line \d+ \(result", seen.text)[-1]
        return [self._recall(ref, grep="watchword"), self._read(f"module_{self._count - 2}.py")]

    def _go_on(self, seen):
        self.recalled = re.search(r"\[elbowroom recall .*\n.*watchword is: ([a-z ]+)", seen.text)[1]
        return [self._read(f"module_{self._count - 1}.py")]

    def _conclude(self, seen):
        return [f" The watchword is {self.recalled}."]


def assert_done_well(errand, provider, answer, budget):
    """At least two folds and a recall, no rejected request, and no change to the prefix but by a fold."""
    assert provider.rejections == []
    assert f"The watchword is {DETAIL}." in answer
    assert errand.was_in_view is False
    assert not errand.interruptions
    assert max(turn.tokens for turn in provider.turns) <= budget
    digests = [digest_of(turn) for turn in provider.turns]
    assert len(set(digests) - {None}) >= 2
    for before, after in pairwise(provider.turns):
        # A request that is made again, after a kill, is the start of the one before it.
        assert after.extends(before) or before.extends(after) or digest_of(before) != digest_of(after)


def digest_of(turn):
    said = (step[2] for step in turn.steps if step[:2] == ["said", "user"])
    return next((text for text in said if text.rstrip().endswith(CLOSING.strip())), None)


def kills(proxy, count):
    """Before a reply, inside one, after the thinking that follows a hidden round, and before its replay."""
    look = count - 2
    return {
        step: (events, proxy.kill_and_restart)
        for step, events in ((3, 0), (7, 4), (look + 1, 7), (look + 2, 0))
    }
