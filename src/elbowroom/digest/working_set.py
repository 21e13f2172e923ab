"""The text of the files in play, and an outline of the others.

The file that was touched last gets the most room, the one before it half as much, the next a third, and so
on. Within a file, lines take turns for three reasons: they are near an edit, they were seen lately, or they
hold a name that the latest turns use. The lines beside an edit are the likeliest to be quoted again, so they
count for a third of their size.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from elbowroom._base.references import MARK
from elbowroom.compress.source import DEFINITION
from elbowroom.conversation.messages import fenced
from elbowroom.digest.files import NEVER, TELLING_CHARS, File, Line, Region, shared_folder
from elbowroom.digest.sizing import Measure, best_prefix
from elbowroom.digest.state import DigestState

_GUIDE = "As last seen, with later edits applied. `@@` gives line numbers."
_BLOCK_LINES = range(4, 11)
_BY_AN_EDIT = 6  # lines
_LONGEST_LINE = 2_000
_LINES_CONSIDERED = 20_000
_OUTLINE_SHARE = 0.25
_NAMES_IN_AN_OUTLINE = 24
_WORD = re.compile(r"[^\W\d]\w{3,60}")
# The name follows the keywords, and in Go a method's receiver.
_DEFINED = re.compile(
    r"\b(?:def|class|fn|func|fun|function|interface|struct|enum|trait|type|module|const|let|var)\*? +"
    r"(?:\([^)]*\) *)?([\w$]+)|^([A-Z][A-Z\d_]+) ?[:=]|^#{1,3} (.{1,50})|([\w$]+)\("
)


class Block(Struct):
    """A few lines that are kept or left out together."""

    file: File
    region: Region
    start: int
    stop: int
    text: str
    seen: int
    from_an_edit: int | None  # in lines

    @property
    def is_by_an_edit(self) -> bool:
        return self.from_an_edit is not None and self.from_an_edit < _BY_AN_EDIT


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


def _lines_from_an_edit(edited: Sequence[int], start: int, stop: int) -> int | None:
    after = bisect_left(edited, start)
    gaps = [start - index for index in edited[after - 1 : after]]
    gaps += [max(index - stop + 1, 0) for index in edited[after : after + 1]]
    return min(gaps, default=None)


def _blocks(file: File, is_missing: Callable[[Line], bool]) -> Iterator[Block]:
    for region in file.regions:
        if region.stale or not any(map(is_missing, region.lines)):
            continue
        edited = [index for index, line in enumerate(region.lines) if line.edited != NEVER]
        for start, stop in _spans(region.lines):
            lines = region.lines[start:stop]
            if any(map(is_missing, lines)):
                text, seen = "\n".join([line.text for line in lines]), max([line.seen for line in lines])
                yield Block(file, region, start, stop, text, seen, _lines_from_an_edit(edited, start, stop))


def _in_turns(blocks: list[Block], in_use: set[str]) -> list[Block]:
    """The blocks of one file, the best for each reason first."""
    shared = [in_use.intersection(_WORD.findall(block.text)) for block in blocks]
    spread = Counter(word for words in shared for word in words)
    rarest = {at: min(spread[word] for word in words) for at, words in enumerate(shared) if words}
    near = {at: block.from_an_edit for at, block in enumerate(blocks) if block.from_an_edit is not None}
    orders = (
        sorted(near, key=lambda at: (near[at], -blocks[at].seen)),
        sorted(rarest, key=lambda at: (rarest[at], -len(shared[at]))),
        sorted(range(len(blocks)), key=lambda at: -blocks[at].seen),
    )
    places = sorted((place, at) for order in orders for place, at in enumerate(order))
    return [blocks[at] for at in dict.fromkeys(at for _, at in places)]


def _ranked(state: DigestState, files: Sequence[File], is_missing: Callable[[Line], bool]) -> list[Block]:
    in_use = set(_WORD.findall(state.dialogue.latest_words()))
    claims: list[tuple[int, Block]] = []
    place = lines = 0
    for file in files:
        if lines < _LINES_CONSIDERED and (blocks := _in_turns(list(_blocks(file, is_missing)), in_use)):
            place, lines = place + 1, lines + sum(block.stop - block.start for block in blocks)
            totals = accumulate(len(block.text) for block in blocks)
            claims += [
                (place * total // (3 if block.is_by_an_edit else 1), block)
                for total, block in zip(totals, blocks, strict=True)
            ]
    return [block for _, block in sorted(claims, key=lambda claim: claim[0])]


def _short(path: str, folder: str) -> str:
    return f"…/{path.removeprefix(folder)}" if folder and path.startswith(folder) else path


def _render_file(file: File, blocks: list[Block], folder: str) -> str:
    order = {id(region): (region.first or 10**9, index) for index, region in enumerate(file.regions)}
    stretches: list[tuple[Block, int]] = []
    for block in sorted(blocks, key=lambda block: (order[id(block.region)], block.start)):
        if stretches and stretches[-1][0].region is block.region and stretches[-1][1] == block.start:
            stretches[-1] = stretches[-1][0], block.stop
        else:
            stretches.append((block, block.stop))
    lines = []
    for block, stop in stretches:
        first = block.region.first
        lines.append(f"@@ {first + block.start}-{first + stop - 1}" if first else "@@")
        lines += [line.text for line in block.region.lines[block.start : stop]]
    name = f"output of {file.path}" if file.is_output else f"file {_short(file.path, folder)}"
    return fenced("\n".join(lines), f"{name}, before a formatter ran" if file.is_reformatted else name)


def _render(blocks: Sequence[Block], folder: str, allowance: int, measure: Measure) -> str:
    def render(count: int) -> str:
        by_path: dict[str, list[Block]] = {}
        for block in blocks[:count]:
            by_path.setdefault(block.file.path, []).append(block)
        return "\n".join(
            _render_file(chosen[0].file, chosen, folder) for chosen in reversed(by_path.values())
        )

    return best_prefix([len(block.text) + 1 for block in blocks], render, allowance, measure)


def _outline(file: File, folder: str) -> str:
    """What a file defines, as far as it was seen. What the agent wrote itself comes first."""
    lines = [line for region in file.regions for line in region.lines]
    names: dict[str, None] = {}
    for line in sorted(lines, key=lambda line: -line.edited):
        is_comment = line.text.startswith("#") and not file.path.endswith((".md", ".mdx"))
        if (
            not is_comment
            and DEFINITION.match(line.text[:400].rstrip())
            and (found := _DEFINED.search(line.text[:400]))
        ):
            names["".join(found.groups(""))] = None
    listed = list(names)[:_NAMES_IN_AN_OUTLINE] + (["…"] if len(names) > _NAMES_IN_AN_OUTLINE else [])
    return f"{_short(file.path, folder)}: {', '.join(listed)}".removesuffix(": ")


def render_files(state: DigestState, cut: int, allowance: int, measure: Measure) -> str:
    files = state.files.worth_showing()
    folder = shared_folder(file.path for file in files if not file.is_output)
    guide = f"{_GUIDE} `…/` is `{folder}`" if folder else _GUIDE
    allowance -= measure(guide) + 2
    opened = [file for file in files if file.visits]
    outlines = [_outline(file, folder) for file in opened]
    outlined = best_prefix(
        [len(line) + 1 for line in outlines],
        lambda count: fenced(
            "\n".join(outlines[:count]), "files that were opened, and what they defined then"
        ),
        int(_OUTLINE_SHARE * allowance),
        measure,
    )
    blocks = _ranked(
        state, [*opened, *(file for file in files if not file.visits)], lambda line: line.position < cut
    )
    texts = list(filter(None, (outlined, _render(blocks, folder, allowance - measure(outlined), measure))))
    return "\n".join([guide, *texts]) if texts else ""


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

    blocks = _ranked(state, files, is_missing)
    if any(file.edits for file in files):
        # A change that was made in several files tends to be revised in all of them.
        paths = {file.path for file in files}
        others = [file for file in state.files.worth_showing() if file.edits and file.path not in paths]
        blocks += [block for block in _ranked(state, others, is_missing) if block.is_by_an_edit]
    regions = _render(blocks, "", allowance, measure)
    return (
        regions
        and f"{MARK}: the output ends here. Folded lines of files, with later edits applied:]\n{regions}"
    )
