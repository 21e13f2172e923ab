"""One errand for every host: read many files, then find a fact from the first, which has been folded away."""

import itertools
import random
import re

from tests.provider import NOTES, Call

GATE_WORD = "pomegranate"
TASK = "Read the field notes in order."
QUESTION = "What is the password?"
LOG_ERROR = "ERROR ledger refused batch 7731: checksum mismatch"

# OpenClaw ends each request with a note that is not part of the history.
_PASSING_NOTE = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"
_WORDS = (
    "river stone morning survey marsh heron willow slope gravel boundary meadow culvert fence orchard ridge "
    "drainage lantern harvest footpath quarry measured crossed flooded repaired sketched beside under toward"
)


PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def looking_back(rounds):
    """A model that reads until the user's picture is folded, and then recalls it."""
    pending = iter(rounds)

    def model(seen):
        if calls := next(pending, None):
            return [Call(*one) for one in calls]
        if "[elbowroom recall" in seen.text:
            return ["I see it." if PICTURE.encode() in seen.raw else "I see nothing."]
        assert PICTURE.encode() not in seen.raw
        return [Call("elbowroom_recall", {"ref": re.search(r"ref=(er_\w+) to see it", seen.text)[1]})]

    return model


def notes(number, lines):
    """Prose that differs from line to line, about 20 tokens to each."""
    rng = random.Random(number)
    text = [" ".join(rng.choices(_WORDS.split(), k=16)).capitalize() + "." for _ in range(lines)]
    if number == 0:
        text[lines // 2] = f"The keeper says that the east gate opens to the word {GATE_WORD} after dusk."
    return "\n".join(text) + "\n"


def log():
    lines = [
        f"2026-03-01T10:{n // 60:02}:{n % 60:02}Z INFO synced batch {n} in {n % 37} ms" for n in range(240)
    ]
    lines[150] = f"2026-03-01T10:02:30Z {LOG_ERROR}"
    return "\n".join(lines) + "\n"


def write_files(folder, count, lines):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"notes{number}.txt").write_text(notes(number, lines))
    (folder / "sync.log").write_text(log())


class Errand:
    """The scripted model. It knows the gate word only if a tool's result shows it.

    `turns` holds, for each of the user's turns, the rounds of calls to make. After the last it answers the
    question.
    """

    def __init__(self, *turns):
        self.asked = self.answer = None
        self._script = self._play(turns)
        next(self._script)

    def __call__(self, seen):
        return self._script.send(seen)

    def _play(self, turns):
        seen = yield
        for number, rounds in enumerate(turns):
            if number:
                seen = yield ["I have read those."]
            for calls in rounds:
                seen = yield [Call(*one) for one in calls]
        self.asked = seen
        seen = yield ["Looking it up.", Call("elbowroom_search", {"query": "keeper east gate"})]
        hit = re.search(r"ref=(er_\w+) line \d+ \(result", seen.results[-1] if seen.results else seen.text)
        seen = yield [Call("elbowroom_recall", {"ref": hit and hit[1], "grep": "keeper"})]
        found = re.search(
            r"recall er_.*?opens to the word (\w+)", seen.results[-1] if seen.results else seen.text, re.S
        )
        self.answer = found and found[1]
        while True:
            yield [f"The word is {self.answer}."]


def reading(count, read=lambda name: ("read_file", {"path": name}), show_log=("show_log", {})):
    """Rounds of calls: the first file, the log beside the second, then the rest."""
    rounds = [[read(f"notes{number}.txt")] for number in range(count)]
    rounds[1].append(show_log)
    return rounds


def rewrites(requests):
    """How many requests do not start with the whole of the one before."""
    pairs = itertools.pairwise(
        [seen.fixed[0], *(step for step in seen.steps if not step[-1].startswith(_PASSING_NOTE))]
        for seen in requests
    )
    return sum(later[: len(earlier)] != earlier for earlier, later in pairs)


def assert_notes_were_taken(provider):
    """One call a fold, on the prefix that was sent last, and its answer is in the digest."""
    calls = provider.calls_for_notes
    assert len(calls) == rewrites(provider.turns) > 0 and NOTES in provider.model.asked.text
    assert all(
        any(call.steps[:-1] == turn.steps and call.fixed == turn.fixed for turn in provider.turns)
        for call in calls
    )


def assert_done(provider, budget, *, most_rewrites):
    errand, requests = provider.model, provider.turns
    assert provider.rejections == []
    assert max(seen.tokens for seen in requests) <= budget
    assert any(GATE_WORD in seen.text for seen in requests[: requests.index(errand.asked)])
    assert GATE_WORD not in errand.asked.text
    assert TASK in errand.asked.text
    assert errand.answer == GATE_WORD
    assert 1 <= rewrites(requests) <= most_rewrites
    shown = next(seen for seen in requests if "synced batch" in seen.text)
    assert LOG_ERROR in shown.text
    assert shown.text.count("synced batch") < 60
