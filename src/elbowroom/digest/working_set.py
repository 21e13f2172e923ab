"""The regions of files that the next steps are most likely to quote."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from elbowroom._base.references import MARK
from elbowroom.conversation.messages import fenced
from elbowroom.digest.blocks import Block, ranked_blocks
from elbowroom.digest.files import TELLING_CHARS, File, Line
from elbowroom.digest.sizing import Measure, best_prefix
from elbowroom.digest.state import DigestState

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


def render_working_set(notebook: DigestState, cut: int, allowance: int, measure: Measure) -> str:
    files, lines = [], 0
    for file in sorted(notebook.files.by_path.values(), key=lambda file: -file.standing):
        if lines < _LINES_CONSIDERED:
            files.append(file)
            lines += sum(len(region.lines) for region in file.regions)
    blocks = ranked_blocks(files, notebook.focus, notebook.turn, lambda line: line.position < cut)
    return _render([block for block in blocks if block.worth >= LEAST_WORTH], allowance, measure)


def render_reminder(
    notebook: DigestState,
    files: Sequence[File],
    cut: int,
    in_view: set[str],
    allowance: int,
    measure: Measure,
) -> str:
    """What was folded of files that the work has come back to. `in_view` holds the lines already shown."""

    def is_missing(line: Line) -> bool:
        return line.position < cut and len(line.text) > TELLING_CHARS and line.text not in in_view

    blocks = ranked_blocks(files, notebook.focus, notebook.turn, is_missing)
    regions = _render([block for block in blocks if block.worth >= LEAST_WORTH_REMINDING], allowance, measure)
    return (
        regions
        and f"{MARK}: the output ends here. Folded lines of the file, with later edits applied:]\n{regions}"
    )
