"""The regions of files that the next steps are most likely to quote."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from elbowroom._base.references import MARK
from elbowroom.conversation.messages import fenced
from elbowroom.digest.files import NEVER, TELLING_CHARS, File, Line, Region
from elbowroom.digest.sizing import Measure, best_prefix
from elbowroom.digest.state import DigestState, Focus, words_in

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


GUIDE = "As last seen, with later edits applied. `@@` gives line numbers; `stale?` may have changed since."
_LINES_CONSIDERED = 20_000
# Below these, a block is so unlikely to be quoted that it is not worth its tokens even where there is room.
LEAST_WORTH = -6.0
LEAST_WORTH_REMINDING = -7.0


def _heading(block: Block, stop: int, *, say_stale: bool) -> str:
    first = block.region.first
    where = (
        ""
        if not first
        else f" {first + block.start}" + (f"-{first + stop - 1}" if stop - block.start > 1 else "")
    )
    return f"@@{where}{' stale?' if say_stale and block.region.stale else ''}"


def _render_file(file: File, blocks: list[Block], folder: str) -> str:
    order = {id(region): (region.first or 10**9, index) for index, region in enumerate(file.regions)}
    stretches: list[tuple[Block, int]] = []
    for block in sorted(blocks, key=lambda block: (order[id(block.region)], block.start)):
        if stretches and stretches[-1][0].region is block.region and stretches[-1][1] == block.start:
            stretches[-1] = stretches[-1][0], block.stop
        else:
            stretches.append((block, block.stop))
    all_stale = all(block.region.stale for block in blocks)
    lines = []
    for block, stop in stretches:
        lines.append(_heading(block, stop, say_stale=not all_stale))
        lines += [line.text for line in block.region.lines[block.start : stop]]
    path = f"…/{file.path.removeprefix(folder)}" if folder and file.path.startswith(folder) else file.path
    name = f"output of {path}" if file.is_output else f"file {path}"
    return fenced("\n".join(lines), f"{name}{' stale?' if all_stale else ''}")


def _usual_folder(files: Sequence[File]) -> str:
    """The folder that saves the most when it is named once."""
    folders = Counter(
        file.path[: at + 1]
        for file in files
        if not file.is_output
        for at, mark in enumerate(file.path[:300])
        if mark == "/"
    )
    best = max(folders, key=lambda folder: (folders[folder] - 2) * (len(folder) - 8), default="")
    return best if folders[best] > 2 and len(best) > 8 and best.isprintable() and "`" not in best else ""


def _render(blocks: Sequence[Block], allowance: int, measure: Measure) -> str:
    def render(count: int) -> str:
        by_path: dict[str, list[Block]] = {}
        for block in blocks[:count]:
            by_path.setdefault(block.file.path, []).append(block)
        folder = _usual_folder([chosen[0].file for chosen in by_path.values()])
        quoted = [_render_file(chosen[0].file, chosen, folder) for chosen in reversed(by_path.values())]
        return "\n".join([f"`…/` is `{folder}`", *quoted] if folder else quoted)

    return best_prefix([block.chars for block in blocks], render, allowance, measure)


def render_working_set(state: DigestState, cut: int, allowance: int, measure: Measure) -> str:
    files, lines = [], 0
    for file in sorted(state.files.by_path.values(), key=lambda file: -file.standing):
        if lines < _LINES_CONSIDERED:
            files.append(file)
            lines += sum(len(region.lines) for region in file.regions)
    blocks = ranked_blocks(files, state.focus, state.turn, lambda line: line.position < cut)
    return _render([block for block in blocks if block.worth >= LEAST_WORTH], allowance, measure)


def render_reminder(
    state: DigestState,
    files: Sequence[File],
    cut: int,
    in_view: set[str],
    allowance: int,
    measure: Measure,
) -> str:
    """What was folded of files that the work has come back to. `in_view` holds the lines already shown."""

    def is_missing(line: Line) -> bool:
        return line.position < cut and len(line.text) > TELLING_CHARS and line.text not in in_view

    blocks = ranked_blocks(files, state.focus, state.turn, is_missing)
    regions = _render([block for block in blocks if block.worth >= LEAST_WORTH_REMINDING], allowance, measure)
    return (
        regions
        and f"{MARK}: the output ends here. Folded lines of the file, with later edits applied:]\n{regions}"
    )
