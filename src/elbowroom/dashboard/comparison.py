"""Which lines of a compressed output stand for which lines of its original."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OMITTED = re.compile(r"\[lines? (\d{1,9})(?:-(\d{1,9}))? omitted\b.*\]")
# Compression takes times and paths from the start of a line, so a reworded line is known by its end.
_ENDING_CHARS = 16


class Block(NamedTuple):
    """The next lines of each text. Those that are the same or reworded correspond one to one."""

    kind: Literal["same", "reworded", "replaced"]
    shown: int
    original: int


def _lines(text: str) -> list[str]:
    return [_COLOUR.sub("", line).strip() for line in text.removesuffix("\n").split("\n")]


def _by_endings(shown: Sequence[str], original: Sequence[str]) -> Iterator[Block]:
    left, right = ([line[-_ENDING_CHARS:] for line in lines] for lines in (shown, original))
    for tag, start, end, first, last in SequenceMatcher(None, left, right).get_opcodes():
        yield Block("reworded" if tag == "equal" else "replaced", end - start, last - first)


def _by_text(shown: Sequence[str], original: Sequence[str]) -> Iterator[Block]:
    for tag, start, end, first, last in SequenceMatcher(None, shown, original).get_opcodes():
        if tag == "equal":
            yield Block("same", end - start, last - first)
        else:
            yield from _by_endings(shown[start:end], original[first:last])


def aligned(shown_text: str, original_text: str) -> list[Block]:
    """A marker that names the omitted lines is exact, even where lines repeat. The rest goes by text."""
    shown, original = _lines(shown_text), _lines(original_text)
    blocks: list[Block] = []
    start = first = 0
    quoted = set(original)
    for position, line in enumerate(shown):
        if line not in quoted and (marker := _OMITTED.fullmatch(line)):
            begin, end = int(marker[1]) - 1, int(marker[2] or marker[1])
            if first <= begin < end <= len(original):
                blocks += _by_text(shown[start:position], original[first:begin])
                blocks.append(Block("replaced", 1, end - begin))
                start, first = position + 1, end
    return [*blocks, *_by_text(shown[start:], original[first:])]
