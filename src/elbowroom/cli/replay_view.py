"""A replay's chart and tables, for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from rich import box
from rich.table import Table
from rich.text import Text

from elbowroom.replay.scores import Conversation, Score, Turn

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


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"


def _dollars(score: Score) -> str:
    return "unpriced" if score.cost_usd is None else f"${score.cost_usd:,.2f}"


_FIGURES: tuple[dict[str, Callable[[Score], str]], ...] = (
    {
        "Largest window": lambda score: short(score.peak_tokens),
        "Tokens sent": lambda score: short(score.tokens_sent),
        "Input cost": _dollars,
        "  against never": lambda score: _percent(score.cost_pct),
    },
    {
        "Name misses": lambda score: _percent(score.name_miss_pct),
        "Edit misses": lambda score: _percent(score.edit_miss_pct),
        "Instructions lost": lambda score: _percent(score.instructions_lost_pct),
        "Repeated work": lambda score: short(score.repeated_tokens),
    },
    {
        "Folds or cuts": lambda score: f"{score.folds:,}",
        "Cache rewrites": lambda score: f"{score.rewrites:,}",
        "Pairing repairs": lambda score: f"{score.repairs:,}",
        "Over budget": lambda score: f"{score.over_budget:,}",
        "Invalid": lambda score: f"{score.invalid:,}",
    },
)


def _table() -> Table:
    return Table(
        box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True, border_style="dim"
    )


def scores_table(scores: Sequence[Score]) -> Table:
    table = _table()
    table.add_column("", overflow="fold")
    for score in scores:
        style = "bold green" if score.policy == "elbowroom" else ""
        table.add_column(score.policy, justify="right", style=style, overflow="fold")
    is_priced = scores[0].cost_usd is not None
    for section in _FIGURES:
        for name, figure in section.items():
            if is_priced or figure is not _dollars:
                title = "Cost against never" if name.startswith(" ") and not is_priced else name
                table.add_row(title, *map(figure, scores))
        table.add_section()
    return table


def printable(text: str) -> Text:
    """A file's own words, which must not be read as markup or as terminal codes."""
    return Text("".join(char if char.isprintable() else " " for char in text))


def conversations_table(conversations: Sequence[Conversation]) -> Table:
    table = _table()
    table.add_column("Under Elbowroom", overflow="fold")
    for title in ("Requests", "Folds", "Cost", "Name\nmisses", "Edit\nmisses"):
        table.add_column(title, justify="right", no_wrap=True)
    for conversation in conversations:
        ours = conversation.scores[0]
        shares = map(_percent, (ours.cost_pct, ours.name_miss_pct, ours.edit_miss_pct))
        table.add_row(printable(conversation.id), f"{ours.requests:,}", f"{ours.folds:,}", *shares)
    return table
