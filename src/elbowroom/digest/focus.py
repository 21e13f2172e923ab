"""What the work has lately been about, as words that fade with age."""

from __future__ import annotations

import re
from collections import deque

from elbowroom.digest.steps import TextStep, ToolStep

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
