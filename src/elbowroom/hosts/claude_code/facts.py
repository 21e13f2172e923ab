"""The user's settings, and models' windows and prices. Each is slow to load, so hooks keep a copy."""

from __future__ import annotations

import json
import os

from elbowroom import __version__
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.faults import Guard, record_fault
from elbowroom.hosts.claude_code.files import state_path, write_private
from elbowroom.hosts.claude_code.meter import Totals
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.settings import load_settings, model_table, settings_path
from elbowroom.watch.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from elbowroom.models import ModelTable

# Dollars for a million tokens of each kind that no Claude model has exceeded.
_DEAREST = (30, 150, 3, 37.5, 60)


def own_table() -> dict[str, Any]:
    table = load_settings().get("claude_code", {})
    if not isinstance(table, dict):
        raise BadInput(f"claude_code in {settings_path()} must be a table")
    return table


def _models() -> ModelTable:
    from elbowroom.models import ModelTable

    with Guard("settings"):
        return model_table()
    return ModelTable()


def _dollars(counts: list[int], prices: list[float] | tuple[float, ...]) -> float:
    return sum(count * price for count, price in zip(counts, prices, strict=True)) / 1e6


class Facts:
    def __init__(self) -> None:
        try:
            status = os.stat(settings_path())
            stamp = [__version__, status.st_mtime_ns, status.st_size]
        except OSError:
            stamp = [__version__]
        self._known: dict[str, Any] = {"stamp": stamp}
        with Guard(None), open(state_path("facts.json"), "rb") as file:
            if (saved := Fields(json.load(file)).raw).get("stamp") == stamp:
                self._known = saved
        table: dict[str, Any] = {}
        with Guard("settings"):
            table = self._remember("settings", own_table) if len(stamp) > 1 else {}
        self.options = Options(table, os.environ)
        for problem in self.options.problems:
            record_fault("settings", problem)

    def _remember(self, key: str, find: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = find()
            with Guard(None):
                write_private(state_path("facts.json"), json.dumps(self._known, default=str))
        return self._known[key]

    def window(self, model: str) -> int:
        """0 if it is not known."""
        return int(self._remember(f"window {model}", lambda: _models().window(model) or 0)) if model else 0

    def dollars(self, totals: Totals) -> float | None:
        """None while the cost is surely too small to mention, which spares a short session the price list."""
        if sum(_dollars(counts, _DEAREST) for counts in totals.values()) < self.options.cost_usd:
            return None
        priced = [(counts, self._prices(model)) for model, counts in totals.items()]
        return sum(_dollars(counts, prices) for counts, prices in priced if prices)

    def _prices(self, model: str) -> list[float]:
        return list(self._remember(f"prices {model}", lambda: _models().lookup(model).prices or []))
