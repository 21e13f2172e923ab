"""All that is remembered of a conversation. It depends on the messages alone, never on when it was folded."""

from __future__ import annotations

import re
from collections import deque

from elbowroom.conversation import Message
from elbowroom.digest.files import Files
from elbowroom.digest.names import Names
from elbowroom.digest.sightings import follow
from elbowroom.digest.steps import StepReader, TextStep, ToolStep
from elbowroom.digest.story import Story
from elbowroom.digest.task import TaskTracker

_WORD = re.compile(r"[^\W\d]\w{3,60}")
_HALF_LIFE_TURNS = 12
_TEXTS_KEPT = 80
_SCANNED_CHARS = 12_000
_CROWD = 200  # a word that came with this many others counts for half


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text[:_SCANNED_CHARS]))


class Focus:
    def __init__(self) -> None:
        self._recent: deque[tuple[int, set[str]]] = deque(maxlen=_TEXTS_KEPT)

    def see(self, step: TextStep | ToolStep) -> None:
        if isinstance(step, TextStep):
            words = words_in(step.text)
        elif step.action.kind == "plan":
            words = words_in(step.call.text)
        elif step.action.kind == "other" or step.outcome.failed:
            words = words_in(step.result.text)
        else:
            # What an edit adds or removes, such as a renamed field, is likely to change elsewhere too.
            changed = (
                words_in(change.old or "") ^ words_in(change.new or "") for change in step.action.changes
            )
            words = set().union(*changed)
        if words:
            self._recent.append((step.turn, words))

    def strengths(self, turn: int) -> dict[str, float]:
        """From 0 to 1 for each word."""
        rated = [
            (0.5 ** ((turn - then) / _HALF_LIFE_TURNS) / (1 + len(words) / _CROWD), words)
            for then, words in self._recent
        ]
        found: dict[str, float] = {}
        for strength, words in sorted(rated, key=lambda pair: pair[0]):
            found.update(dict.fromkeys(words, strength))
        return found


class DigestState:
    def __init__(self) -> None:
        self.read_up_to = 0
        self.task = TaskTracker()
        self.files = Files()
        self.focus = Focus()
        self.names = Names()
        self.story = Story()
        self._reader = StepReader()

    @property
    def turn(self) -> int:
        return self._reader.turn

    def read(self, message: Message, position: int, ref: str) -> None:
        """`ref` is that of the whole message, for the parts that have none of their own."""
        for step in self._reader.read(message, position):
            self.task.see(step)
            self.focus.see(step)
            self.names.see(step)
            self.story.see(step)
            if isinstance(step, ToolStep):
                follow(self.files, step)
        self.story.see_rest(message, position, self.turn, ref)
        self.read_up_to = position + 1
