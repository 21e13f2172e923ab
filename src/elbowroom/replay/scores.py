"""The figures of a replay, and what a request's input costs once the prompt cache has had its share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct, structs

from elbowroom.models import Prices, Tier

CACHE_SECONDS = {"5m": 300, "1h": 3600, "forever": float("inf")}

# For a model without prices: the usual ratios to the price of uncached input.
_USUAL = Prices(input=1.0, output=5.0, cache_read=0.1, cache_write_5m=1.25, cache_write_1h=2.0)


class Billing:
    def __init__(self, tiers: Sequence[Tier], cache: str) -> None:
        self._is_priced = bool(tiers) and tiers[0].prices.input > 0
        self._tiers = tiers if self._is_priced else [Tier(0, _USUAL)]
        self._cache = cache

    def has_expired(self, last: float | None, now: float | None) -> bool:
        return last is not None and now is not None and now - last > CACHE_SECONDS[self._cache]

    def cost(self, tokens: int, cached: int, output: int = 0) -> tuple[float, float | None]:
        """In uncached input tokens, and in dollars if the model's prices are known."""
        reached = [tier for tier in self._tiers if not tier.above_tokens or tokens > tier.above_tokens]
        prices = reached[-1].prices
        write = prices.cache_write_1h if self._cache == "1h" else prices.cache_write_5m
        millionths = cached * prices.cache_read + (tokens - cached) * write + output * prices.output
        return millionths / self._tiers[0].prices.input, millionths / 1e6 if self._is_priced else None


REPORT_VERSION = 1


class Turn(Struct):
    """One request."""

    tokens: int
    kinds: Mapping[str, int]
    history: int  # the tokens that it would have had untrimmed
    time: float | None = None
    label: str = ""
    budget: int | None = None
    cached: int | None = None
    cut: Literal["fold", "compaction", "rewrite"] | None = None
    digest: str | None = None  # its reference
    cost_tokens: float = 0.0
    cost_usd: float | None = None


class Score(Struct):
    policy: str
    requests: int = 0
    tokens_sent: int = 0
    tokens_cached: int = 0
    peak_tokens: int = 0
    cost_tokens: float = 0.0  # in uncached input tokens
    cost_usd: float | None = 0.0
    name_steps: int = 0
    name_misses: int = 0
    edit_steps: int = 0
    edit_misses: int = 0
    instructions: int = 0
    instructions_lost: int = 0
    repeated_fetches: int = 0
    repeated_tokens: int = 0
    folds: int = 0
    rewrites: int = 0
    repairs: int = 0
    over_budget: int = 0
    invalid: int = 0
    cost_pct: float | None = None
    name_miss_pct: float | None = None
    edit_miss_pct: float | None = None
    instructions_lost_pct: float | None = None


class Conversation(Struct):
    id: str
    model: str
    tokenizer: str
    messages: int
    requests: int
    repeated_calls: int  # in the recording itself, whatever the policy
    repeated_call_tokens: int
    scores: list[Score]
    notes: list[str]
    host: str = ""  # that the `install` policy stands for
    unlogged_tokens: int = 0  # in every request
    unlogged_ratio: float = 1.0  # real tokens of history for each in the log
    overflows: bool = False  # untrimmed, it is too long for the model


class Trial(Struct):
    budget: int
    scores: list[Score]


class Recommendation(Struct):
    budget: int | None  # none of those tried
    policy: str | None  # whose scores the command would give
    text: str
    command: str
    rejected: list[str]


class Report(Struct):
    version: int
    budget: int
    scores: list[Score]
    conversations: list[Conversation]
    budgets: list[Trial] = []
    recommendation: Recommendation | None = None


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) if whole else None


def with_shares(scores: Sequence[Score]) -> list[Score]:
    untrimmed = next(score for score in scores if score.policy == "never")
    return [
        structs.replace(
            score,
            cost_tokens=round(score.cost_tokens),
            cost_usd=None if score.cost_usd is None else round(score.cost_usd, 6),
            cost_pct=_percent(score.cost_tokens, untrimmed.cost_tokens),
            name_miss_pct=_percent(score.name_misses, score.name_steps),
            edit_miss_pct=_percent(score.edit_misses, score.edit_steps),
            instructions_lost_pct=_percent(score.instructions_lost, score.instructions),
        )
        for score in scores
    ]


def _total(scores: Sequence[Score]) -> Score:
    total = Score(scores[0].policy)
    for name in Score.__struct_fields__[1:]:
        values = [getattr(score, name) for score in scores]
        setattr(total, name, None if None in values else (max if name == "peak_tokens" else sum)(values))
    return total


def report_of(conversations: Sequence[Conversation], budget: int) -> Report:
    """A policy has a total only if every conversation was played under it."""
    by_policy = defaultdict(list)
    for score in (score for conversation in conversations for score in conversation.scores):
        by_policy[score.policy].append(score)
    totals = [_total(scores) for scores in by_policy.values() if len(scores) == len(conversations)]
    return Report(REPORT_VERSION, budget, with_shares(totals), list(conversations))
