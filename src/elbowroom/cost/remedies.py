"""What to do about each cause of waste, and what that would have saved.

Each saving supposes that the agent would otherwise have done the same work. They overlap, so they do not
add up.
"""

from __future__ import annotations

from typing import NamedTuple

from elbowroom.budgets import USUAL_SUMMARY_TOKENS
from elbowroom.cost.summary import LONG_LIFE, TRIED_BUDGET, Finding
from elbowroom.models import Prices

OUTPUT_TOKENS = 2_000
RESIDENT_TOKENS = 1_000


class Remedy(NamedTuple):
    text: str
    command: str | None = None


HOUR_CACHE = Remedy('Keep the cache for an hour: set `"promptCacheTtl": "1h"` in Claude Code\'s settings.')
COMPACT_FIRST = Remedy("Compact before a long break, while the cache is still warm.", "/compact")
SHORT_OUTPUTS = Remedy(
    f"Keep each output under {OUTPUT_TOKENS:,} tokens: ask for ranges of lines and for quiet flags, "
    "and leave wide searches to a subagent."
)
NO_REREADS = Remedy("Say in the project's instructions that a file is read again only after it has changed.")
LEANER_SETUP = Remedy(
    f"Trim the set-up. This is the saving for each {RESIDENT_TOKENS:,} tokens cut.", "elbowroom audit --fix"
)

# These misses need not have happened, so the remedy saves all that they cost.
AVOIDABLE = {
    "model": Remedy(
        "Choose the model and its speed at the start. Give work for another model to a subagent."
    ),
    "tools": Remedy("Connect MCP servers and plugins before the first prompt, and leave tool search on."),
    "system": Remedy("Change the output style or the system prompt between sessions, not within one."),
    "shape": Remedy("Change servers, plugins and the output style between sessions, not within one."),
    "upgrade": Remedy("Finish a long session, or compact it, before you resume it in a newer client."),
    "history": Remedy(
        "Rewind only to recent turns, and turn off anything that clears old results in passing."
    ),
    "effort": Remedy("Choose the effort at the start of a session, or just after a compaction."),
}
# The user has no say in these, so nothing is promised.
UNAVOIDABLE = {
    "compaction": Remedy("None is needed. This is the price of a smaller window."),
    "prompt": Remedy("The client decides this. A smaller window makes each such miss cheaper."),
    "idle": Remedy("None pays. A longer cache or a compaction would have cost more."),
    "unknown": Remedy("If you use a relay, check that it keeps a session on one account."),
}


def budget_remedy(source: str) -> Remedy:
    budget = f"{TRIED_BUDGET // 1000}k"
    command = f"proxy --budget {budget}" if source == "proxy" else f"install {source} --budget {budget}"
    text = f"Hold long sessions to {budget} tokens. `elbowroom replay --latest` shows what that drops."
    return Remedy(text, f"elbowroom {command}")


def is_within_an_hour(miss: Finding) -> bool:
    return miss.pause <= LONG_LIFE


def saved_by_compacting(miss: Finding, resident: int, prices: Prices) -> float:
    """The summary costs a read of the window and its own output. After the break, only it is written."""
    fresh: float = getattr(prices, miss.fresh_price)
    avoided = (miss.tokens - resident - USUAL_SUMMARY_TOKENS) * fresh
    return (avoided - miss.tokens * prices.cache_read - USUAL_SUMMARY_TOKENS * prices.output) / 1e6
