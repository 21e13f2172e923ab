"""Split what is known of files into blocks, and rank them by how likely an edit is to quote them.

The weights are rounded from a logistic fit on recorded edits. `docs/engine.md` says how it was checked.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from elbowroom.digest.files import NEVER, File, Line, Region
from elbowroom.digest.focus import Focus, words_in

_BLOCK_LINES = range(4, 11)
_LONGEST_LINE = 2_000
_FAR_LINES = 300
_LONG_AGO_TURNS = 600
_IS_TEST = re.compile(r"(?:^|[/_.-])(?:tests?|specs?)(?:[/_.-]|$)|Tests?\.\w+$")
_IS_PROSE = re.compile(r"\.(?:md|mdx|rst|txt|adoc)$")

# Each multiplies the logarithm of its quantity, except the last two, which are added as they are.
_PER_LINE_FROM_AN_EDIT = -0.33
_PER_TURN_SINCE_SEEN = -0.3
_PER_TURN_SINCE_READ = -0.1
_PER_EDIT_OF_THE_FILE = -0.2  # many edits spread the odds over many blocks
_PER_WORD_IN_FOCUS = 0.9
_PER_CHARACTER = -0.5  # a long block is likelier to be quoted, but not in step with its cost
_TEST_FILE = -0.6
_PROSE_FILE = -0.7


class Block(Struct):
    """A few lines that are kept or left out together."""

    file: File
    region: Region
    start: int
    stop: int
    chars: int
    words: set[str]
    worth: float


def _spans(lines: Sequence[Line]) -> Iterator[tuple[int, int]]:
    """Split at blank lines, where code has its natural seams."""
    start = 0
    for index, line in enumerate(lines, 1):
        if len(line.text) > _LONGEST_LINE:
            if start < index - 1:
                yield start, index - 1
            start = index
        elif index - start >= _BLOCK_LINES.stop or (
            index - start >= _BLOCK_LINES.start and not line.text.strip()
        ):
            yield start, index
            start = index
    if start < len(lines):
        yield start, len(lines)


def _log_age(turn: int, then: int) -> float:
    return math.log1p(min(turn - then, _LONG_AGO_TURNS))


def _lines_from_an_edit(edited: Sequence[int], start: int, stop: int) -> int:
    after = bisect_left(edited, start)
    gaps = [start - index for index in edited[after - 1 : after]] + [
        index - stop + 1 for index in edited[after : after + 1]
    ]
    return max(min([*gaps, _FAR_LINES]), 0)


def _blocks(file: File, turn: int, is_missing: Callable[[Line], bool]) -> Iterator[Block]:
    of_file = (
        _PER_TURN_SINCE_READ * _log_age(turn, file.read_turn)
        + _PER_EDIT_OF_THE_FILE * math.log1p(file.edits)
        + _TEST_FILE * bool(_IS_TEST.search(file.path))
        + _PROSE_FILE * bool(_IS_PROSE.search(file.path))
    )
    for region in file.regions:
        if not any(map(is_missing, region.lines)):
            continue
        edited = [index for index, line in enumerate(region.lines) if line.edited != NEVER]
        for start, stop in _spans(region.lines):
            lines = region.lines[start:stop]
            if any(map(is_missing, lines)):
                text = "\n".join([line.text for line in lines])
                worth = (
                    of_file
                    + _PER_LINE_FROM_AN_EDIT * math.log1p(_lines_from_an_edit(edited, start, stop))
                    + _PER_TURN_SINCE_SEEN * _log_age(turn, max([line.seen for line in lines]))
                    + _PER_CHARACTER * math.log(len(text) + 60)
                )
                yield Block(file, region, start, stop, len(text) + 1, words_in(text), worth)


def ranked_blocks(
    files: Iterable[File], focus: Focus, turn: int, is_missing: Callable[[Line], bool]
) -> list[Block]:
    """The blocks that have a line out of view, the best first."""
    blocks = [block for file in files for block in _blocks(file, turn, is_missing)]
    strengths = focus.strengths(turn) if blocks else {}
    shared = [block.words & strengths.keys() for block in blocks]
    spread = Counter(word for words in shared for word in words)
    for block, words in zip(blocks, shared, strict=True):
        # An exact sum, since the order of a set differs between processes and must not change the ranking.
        nearness = math.fsum(strengths[word] / math.sqrt(spread[word]) for word in words)
        block.worth += _PER_WORD_IN_FOCUS * math.log1p(nearness)
    return sorted(blocks, key=lambda block: -block.worth)
