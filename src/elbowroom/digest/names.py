"""The identifiers, file names and hashes that later calls are most likely to reuse."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from msgspec import Struct

from elbowroom.conversation.messages import fenced
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.files import NEVER
from elbowroom.digest.sizing import Measure, best_prefix
from elbowroom.digest.steps import TextStep, ToolStep

_WORD = re.compile(r"\w+(?:-\w+)*(?:\.[a-z]{1,5}\b)?", re.ASCII)
# What sets a name apart from a word: joined words, a suffix, or letters and digits as in a hash or code.
_NAME_SHAPE = re.compile(
    r"[A-Za-z\d]_[A-Za-z]|[a-z][A-Z]|[a-z]\d+[A-Z]|\.[a-z]+$"
    r"|^(?=.*\d)(?:[a-f\d]{7,}(?:-[a-f\d]+)*|[A-Z][A-Z\d-]+)$"
)
_ARGUMENT_KEY = re.compile(r"\A\w+:|^\w+:$", re.MULTILINE)
_FOLDERS = re.compile(r"(?<![\w.])/(?:[^\s/]+/)+(?=[^\s/]+/[^\s/]+)")
_LENGTHS = range(5, 90)
_SCANNED_CHARS = 200_000
_NAMES_KEPT = 12_000


class Name(Struct, gc=False):
    source: str
    seen: int = NEVER  # the turn of the last output that had it
    sightings: int = 0
    used: int = NEVER  # the turn at which the model or the user last wrote it
    uses: int = 0


@lru_cache(maxsize=1 << 16)
def _is_name(word: str) -> bool:
    return len(word) in _LENGTHS and _NAME_SHAPE.search(word) is not None and not word.startswith("er_")


def names_in(text: str) -> list[str]:
    if len(text) > _SCANNED_CHARS:
        text = f"{text[: _SCANNED_CHARS // 2]}\n{text[-_SCANNED_CHARS // 2 :]}"
    return list(filter(_is_name, dict.fromkeys(_WORD.findall(text))))


class Names:
    def __init__(self) -> None:
        self.known: dict[str, Name] = {}

    def see(self, step: TextStep | ToolStep) -> None:
        if isinstance(step, TextStep):
            self._note(step.text, step.turn, "the conversation", written=step.speaker != "client")
            return
        action = step.action
        is_file = action.kind in ("read", "edit", "write")
        source = _FOLDERS.sub("", action.paths[0] if is_file else action.label)[:60]
        self._note(_ARGUMENT_KEY.sub("", step.call.text) or action.command, step.turn, source, written=True)
        self._note(output_of(step.result.text), step.turn, source, written=False)
        if len(self.known) > 2 * _NAMES_KEPT:
            self.known = {word: self.known[word] for word in self._ranked(step.turn)[:_NAMES_KEPT]}

    def _note(self, text: str, turn: int, source: str, *, written: bool) -> None:
        for word in names_in(text):
            name = self.known.get(word)
            if name is None:
                name = self.known[word] = Name(source)
            if written:
                name.used, name.uses = turn, name.uses + 1
            else:
                name.seen, name.sightings = turn, name.sightings + 1

    def _ranked(self, turn: int) -> list[str]:
        def worth(word: str) -> float:
            name = self.known[word]
            return (
                3 * math.sqrt(name.uses) / (20 + turn - name.used)
                + math.sqrt(name.sightings) / (20 + turn - name.seen)
            ) / (len(word) + 4)

        return sorted(self.known, key=worth, reverse=True)

    def render(self, turn: int, in_view: str, allowance: int, measure: Measure) -> str:
        visible = set(_WORD.findall(in_view))
        words = [word for word in self._ranked(turn) if word not in visible]

        def render(count: int) -> str:
            groups: dict[str, list[str]] = {}
            for word in words[:count]:
                groups.setdefault(self.known[word].source, []).append(word)
            strays = [word for group in groups.values() if len(group) < 6 for word in group]
            lines = [f"{source}: {' '.join(group)}" for source, group in groups.items() if len(group) >= 6]
            return fenced(
                "\n".join([*lines, f"elsewhere: {' '.join(strays)}"]), "names from files and output"
            )

        return best_prefix([len(word) + 1 for word in words], render, allowance, measure)
