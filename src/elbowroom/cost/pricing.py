"""Prices by tariff. Loading the price package takes longer than a whole report, so its answers are kept."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec

import msgspec
from msgspec import Struct

from elbowroom import models
from elbowroom.cost.cache import cache_file
from elbowroom.cost.summary import Tariff
from elbowroom.models import ModelTable, Prices, Tier

_FILE = "prices.json"

# A few providers charge less at night. The day's price is the one at noon, UTC.
_NOON = 43_200


class _Period(Struct):
    start: float
    standard: list[Tier]
    fast: list[Tier]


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
                    _Period(start, tiers(name, at=start + _NOON), tiers(name, at=start + _NOON, fast=True))
                    for start in reversed([0.0, *self.table.price_changes(name)])
                ]

    def __getitem__(self, tariff: Tariff) -> Prices | None:
        if tariff.model not in self._saved.periods:
            self.learn([tariff.model])
        for period in self._saved.periods[tariff.model]:
            if period.start <= tariff.time:
                for tier in reversed(period.fast if tariff.fast else period.standard):
                    if tier.above_tokens <= tariff.step:
                        return tier.prices
                break
        return None

    def save(self) -> None:
        """A file that is half written or cannot be written costs the next run a little time, and no more."""
        if self._has_news:
            with suppress(OSError), open(cache_file(_FILE), "wb") as file:
                file.write(msgspec.json.encode(self._saved))
