"""What a request's input costs once the prompt cache has had its share."""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom.models import Prices, Tier

CACHE_SECONDS = {"5m": 300, "1h": 3600, "forever": float("inf")}

# For a model without prices: the usual ratios to the price of uncached input.
_USUAL = Prices(input=1.0, output=0.0, cache_read=0.1, cache_write_5m=1.25, cache_write_1h=2.0)


class Billing:
    def __init__(self, tiers: Sequence[Tier], cache: str) -> None:
        self._is_priced = bool(tiers) and tiers[0].prices.input > 0
        self._tiers = tiers if self._is_priced else [Tier(0, _USUAL)]
        self._cache = cache

    def has_expired(self, last: float | None, now: float | None) -> bool:
        return last is not None and now is not None and now - last > CACHE_SECONDS[self._cache]

    def cost(self, tokens: int, cached: int) -> tuple[float, float | None]:
        """In uncached input tokens, and in dollars if the model's prices are known."""
        prices = [tier.prices for tier in self._tiers if not tier.above_tokens or tokens > tier.above_tokens][
            -1
        ]
        write = prices.cache_write_1h if self._cache == "1h" else prices.cache_write_5m
        millionths = cached * prices.cache_read + (tokens - cached) * write
        return millionths / self._tiers[0].prices.input, millionths / 1e6 if self._is_priced else None
