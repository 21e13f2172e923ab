"""Prices, and sums of tokens and dollars. What has no price is counted as such, and never as free.

Loading the price package takes longer than a whole report, so its answers are kept in a file.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import msgspec
from msgspec import Struct

from elbowroom import models
from elbowroom._base.home import cost_cache, elbowroom_home
from elbowroom.cost.summary import Bucket, Tariff
from elbowroom.models import ModelTable, Prices, Tier
from elbowroom.transcripts.ledger import Counts
from elbowroom.usage import COUNTERS, SERVICES


def cache_file(name: str) -> str:
    """The path of a file that exists and that only its owner can read: the index names files and commands."""
    folder = cost_cache()
    os.makedirs(elbowroom_home(), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    path = os.path.join(folder, name)
    # Closing a file drops every lock that this process holds on it, so one that exists is left alone.
    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    return path


_FILE = "prices.json"

# A few providers charge less at night. The day's price is the one at noon, UTC.
_NOON = 43_200


class _Period(Struct):
    start: float
    by_service: dict[str, list[Tier]]


class _Saved(Struct):
    origin: str
    periods: dict[str, list[_Period]] = {}  # by model, newest first


def _origin(table: ModelTable) -> str:
    """Differs whenever a price could: after an upgrade of either package, or an edit to the overrides."""
    package = find_spec("genai_prices")
    stats = [os.stat(path) for path in (models.__file__, package and package.origin) if path]
    return ascii(([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats], table.overrides))


class PriceList:
    def __init__(self, table: ModelTable) -> None:
        self.table = table
        self._saved = _Saved(_origin(table))
        self._has_news = False
        with suppress(OSError, ValueError, RecursionError), open(cache_file(_FILE), "rb") as file:
            saved = msgspec.json.decode(file.read(), type=_Saved)
            if saved.origin == self._saved.origin:
                self._saved = saved

    def learn(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._saved.periods:
                self._has_news, tiers = True, self.table.tiers
                self._saved.periods[name] = [
                    _Period(
                        start, {one: tiers(name, at=start + _NOON, service=one) for one in ("", *SERVICES)}
                    )
                    for start in reversed([0.0, *self.table.price_changes(name)])
                ]

    def __getitem__(self, tariff: Tariff) -> Prices | None:
        if tariff.model not in self._saved.periods:
            self.learn([tariff.model])
        for period in self._saved.periods[tariff.model]:
            if period.start <= tariff.time:
                for tier in reversed(period.by_service.get(tariff.service, period.by_service[""])):
                    if tier.above_tokens <= tariff.step:
                        return tier.prices
                break
        return None

    def save(self) -> None:
        """A file that is half written or cannot be written costs the next run a little time, and no more."""
        if self._has_news:
            with suppress(OSError), open(cache_file(_FILE), "wb") as file:
                file.write(msgspec.json.encode(self._saved))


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


def resident_cost(bucket: Bucket, prices: Prices, tokens: int, read: int) -> float:
    """Dollars for some of a bucket's prompt tokens, of which the cache served `read`."""
    cost = read * prices.cache_read / 1e6
    if fresh := tokens - read:
        cost += fresh_cost(bucket, prices) * fresh / (bucket.input + bucket.cache_write)
    return cost


class Total(Counts):
    requests: int = 0
    cost: float = 0.0
    unpriced_requests: int = 0
    has_priced: bool = False
    has_unpriced: bool = False

    def add_bucket(self, bucket: Bucket, prices: Prices | None) -> None:
        self.add_counts(bucket)
        self.requests += bucket.requests
        if prices is None:
            self.has_unpriced = True
            self.unpriced_requests += bucket.requests
        else:
            self.has_priced = True
            self.cost += fresh_cost(bucket, prices)
            self.cost += (bucket.output * prices.output + bucket.cache_read * prices.cache_read) / 1e6

    def add(self, other: Total) -> None:
        self.add_counts(other)
        self.requests += other.requests
        self.cost += other.cost
        self.unpriced_requests += other.unpriced_requests
        self.has_priced |= other.has_priced
        self.has_unpriced |= other.has_unpriced

    def to_json(self) -> Json:
        return {
            "requests": self.requests,
            **{name: getattr(self, name) for name in COUNTERS},
            "cost": None if self.has_unpriced and not self.has_priced else round(self.cost, 10),
            "unpriced_requests": self.unpriced_requests,
        }


def sum_of(usages: Iterable[Total]) -> Total:
    total = Total()
    for usage in usages:
        total.add(usage)
    return total
