"""A replay's figures, as tables for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from elbowroom.cli._replay_chart import short
from elbowroom.replay.scores import Conversation, Score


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
