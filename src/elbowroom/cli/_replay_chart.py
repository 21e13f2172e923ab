"""The window over time, drawn in a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from rich.text import Text

from elbowroom.replay.scores import Turn

_ROWS = 12
_AXIS_WIDTH = 8
_MOST_COLUMNS = 120
_TO_ASCII = str.maketrans("▁█▒▓▼╌│┤└─·", "_#:%v-|++-.")
# From the bottom up. The shades tell the layers apart where there is no colour.
_LAYERS = (
    ("digest", "▓", "green", ("digest",)),
    ("messages and calls", "█", "magenta", ("system", "tools", "user", "assistant", "thinking", "calls")),
    ("tool results", "▒", "blue", ("results", "media")),
)


def short(count: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 0.9995 * size:
            return f"{float(f'{count / size:.3g}'):g}{unit}"
    return f"{count:.0f}"


def _cell(turn: Turn, row: int, tokens_per_row: float) -> tuple[str, str]:
    middle, level = (row + 0.5) * tokens_per_row, 0
    for _, shade, colour, kinds in _LAYERS:
        level += sum(turn.kinds.get(kind, 0) for kind in kinds)
        if middle <= level:
            return shade, colour
    if not row:
        return "▁", "magenta"
    return ("·", "dim") if int(turn.history / tokens_per_row) == row else (" ", "")


def window_chart(turns: Sequence[Turn], budget: int, width: int, *, ascii_only: bool) -> Text:
    """A column that stands for several requests shows the largest of them."""
    columns = max(10, min(width - _AXIS_WIDTH, _MOST_COLUMNS, 4 * len(turns)))
    starts = [column * len(turns) // columns for column in range(columns + 1)]
    spans = [turns[start : max(end, start + 1)] for start, end in pairwise(starts)]
    tallest = [max(span, key=lambda turn: turn.tokens) for span in spans]
    peak = max(1, *(turn.tokens for turn in tallest))
    # A budget far above the conversation would flatten it.
    top = max(peak, budget) if budget < 3 * peak else peak

    chart = Text(no_wrap=True, overflow="crop")
    chart.append(f"{short(top):>{_AXIS_WIDTH - 2}} ┤", "dim")
    for column, span in enumerate(spans):
        is_new = not column or starts[column] != starts[column - 1]
        folds = is_new and any(turn.cut == "fold" for turn in span)
        chart.append(*(("▼", "bold") if folds else ("╌" if top == budget else " ", "red")))
    for row in reversed(range(_ROWS)):
        axis = f"{short(top * row / _ROWS)} ┤" if row == _ROWS // 2 else "│"
        chart.append(f"\n{axis:>{_AXIS_WIDTH}}", "dim")
        for turn in tallest:
            chart.append(*_cell(turn, row, top / _ROWS))
    margin = " " * _AXIS_WIDTH
    last = f"request {len(turns):,}"
    chart.append(f"\n{'0 └':>{_AXIS_WIDTH}}{'─' * columns}\n{margin}1{last:>{columns - 1}}\n{margin}", "dim")
    for name, shade, colour, _ in _LAYERS:
        chart.append(shade, colour).append(f" {name}  ")
    chart.append("▼ fold  · untrimmed")
    if ascii_only:
        chart.plain = chart.plain.translate(_TO_ASCII)
    return chart
