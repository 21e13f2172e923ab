"""Sums of tokens and dollars. What has no price is counted as such, and never as free."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from elbowroom.cost.summary import Bucket
from elbowroom.models import Prices

Json = dict[str, Any]


def dollars(costs: Iterable[float | None]) -> float | None:
    """The sum of the known costs, or `None` if there are costs and none is known."""
    costs = list(costs)
    known = [cost for cost in costs if cost is not None]
    return round(sum(known, 0.0), 10) if known or not costs else None


def fresh_cost(bucket: Bucket, prices: Prices) -> float:
    """Dollars for the part of the prompts that the cache did not serve."""
    long = bucket.cache_write_1h
    short = bucket.cache_write - long
    return (bucket.input * prices.input + short * prices.cache_write_5m + long * prices.cache_write_1h) / 1e6


class Usage(Struct, gc=False):
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    cost: float = 0.0
    unpriced_requests: int = 0
    has_priced: bool = False
    has_unpriced: bool = False

    def _add_counts(self, other: Bucket | Usage) -> None:
        self.requests += other.requests
        self.input += other.input
        self.output += other.output
        self.cache_read += other.cache_read
        self.cache_write += other.cache_write
        self.cache_write_1h += other.cache_write_1h

    def add_bucket(self, bucket: Bucket, prices: Prices | None) -> None:
        self._add_counts(bucket)
        if prices is None:
            self.has_unpriced = True
            self.unpriced_requests += bucket.requests
        else:
            self.has_priced = True
            self.cost += fresh_cost(bucket, prices)
            self.cost += (bucket.output * prices.output + bucket.cache_read * prices.cache_read) / 1e6

    def add(self, other: Usage) -> None:
        self._add_counts(other)
        self.cost += other.cost
        self.unpriced_requests += other.unpriced_requests
        self.has_priced |= other.has_priced
        self.has_unpriced |= other.has_unpriced

    def to_json(self) -> Json:
        return {
            "requests": self.requests,
            "input": self.input,
            "output": self.output,
            "cache_read": self.cache_read,
            "cache_write": self.cache_write,
            "cache_write_1h": self.cache_write_1h,
            "cost": None if self.has_unpriced and not self.has_priced else round(self.cost, 10),
            "unpriced_requests": self.unpriced_requests,
        }


def sum_of(usages: Iterable[Usage]) -> Usage:
    total = Usage()
    for usage in usages:
        total.add(usage)
    return total
