"""The settings that the hooks work with, and the size at which the client compacts (as of 2.1.358)."""

from __future__ import annotations

import json
import os

from elbowroom import __version__
from elbowroom._base.faults import Guard, record_fault
from elbowroom._base.fields import count_at, items_at, table_at, text_at
from elbowroom._base.home import RUN_VARIABLE, settings_path, state_path, write_private
from elbowroom.compress.exemptions import Exemptions
from elbowroom.configfiles.claude import Settings, is_true, read_layers
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.hosts.claude_code.session import Session, Totals
from elbowroom.watch.notices import Window
from elbowroom.watch.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from elbowroom.models import ModelTable

# Dollars for a million tokens of each kind that no Claude model has exceeded.
_DEAREST = (30, 150, 3, 37.5, 60)


def own_table() -> dict[str, Any]:
    from elbowroom import settings

    return settings.read_settings("claude_code").claude_code


def _compress_table() -> dict[str, Any]:
    from elbowroom import settings

    return settings.compress_table()


def _models() -> ModelTable:
    from elbowroom.models import ModelTable
    from elbowroom.settings import model_table

    with Guard("settings"):
        return model_table()
    return ModelTable()


def _dollars(counts: list[int], prices: list[float] | tuple[float, ...]) -> float:
    return sum(count * price for count, price in zip(counts, prices, strict=True)) / 1e6


class CachedSettings:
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
        self.has_file = len(stamp) > 1
        table: dict[str, Any] = {}
        with Guard("settings"):
            table = self._remember("settings", own_table) if self.has_file else {}
        self.options = Options(table, os.environ)
        for problem in self.options.problems:
            record_fault("settings", problem)

    def exemptions(self) -> Exemptions:
        """With a mistake in the table, nothing is compressed, since anything may have been meant."""
        with Guard("settings"):
            table = self._remember("compress", _compress_table) if self.has_file else {}
            return Exemptions(table, os.environ)
        return Exemptions({"enabled": False}, {})

    def tokenizer(self, model: str) -> str:
        return (
            str(self._remember(f"tokenizer {model}", lambda: _models().tokenizer(model)))
            if model
            else "o200k"
        )

    def _remember(self, key: str, find: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = find()
            with Guard(None):
                write_private(state_path("facts.json"), json.dumps(self._known, default=str))
        return self._known[key]

    def window(self, model: str) -> int:
        """0 if it is not known."""
        return int(self._remember(f"window {model}", lambda: _models().window(model) or 0)) if model else 0

    def default_window(self, model: str) -> int:
        return int(self._remember(f"default window {model}", lambda: _models().default_window(model)))

    def dollars(self, totals: Totals) -> float | None:
        """None while the cost is surely too small to mention, which spares a short session the price list."""
        if sum(_dollars(counts, _DEAREST) for counts in totals.values()) < self.options.cost_usd:
            return None
        priced = [(counts, self._prices(model)) for model, counts in totals.items()]
        return sum(_dollars(counts, prices) for counts, prices in priced if prices)

    def _prices(self, model: str) -> list[float]:
        return list(self._remember(f"prices {model}", lambda: _models().lookup(model).prices or []))


_SMALL_WINDOW = 200_000
_LARGE_WINDOW = 1_000_000
_LARGE_MARK = "[1m]"
# A model whose window is large by default is compacted as if it had this one.
_CAPPED_WINDOW = 400_000
_LEAST_COMPACT_WINDOW = 100_000
LIMIT_VARIABLES = ("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
_OUTPUT_RESERVE = 20_000
_SUMMARY_RESERVE = 13_000
# A context this far past the expected point shows that the client does not compact there.
_OVERSHOOT = 1.15


def is_own_command(command: object, subcommand: str) -> bool:
    if not isinstance(command, str) or not command.endswith(f" {subcommand}"):
        return False
    program = command.removesuffix(f" {subcommand}").rstrip("'\"").removesuffix(".exe")
    return program.endswith("elbowroom") and program[-10:-9] in ("", " ", "/", "\\", "'", '"')


def own_hooks_in(group: object) -> list[dict[str, str]]:
    return [hook for hook in items_at(group, "hooks") if is_own_command(text_at(hook, "command"), "hook")]


def own_hooks(settings: object) -> list[tuple[str, str]]:
    """The event and command of each registration of `elbowroom hook`."""
    return [
        (event, hook["command"])
        for event, groups in table_at(settings, "hooks").items()
        for group in (groups if isinstance(groups, list) else ())
        for hook in own_hooks_in(group)
    ]


def _variable(name: str) -> float:
    return _number(os.environ.get(name, ""))


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        return 0
    return value if 0 < value < 1e9 else 0


def compaction_point(size: int, chosen: int, percent: float, *, capped: bool) -> int:
    """`chosen` is a window that the user has set for compaction, and `percent` their override; 0 is unset."""
    if chosen:
        size = min(size, max(chosen, _LEAST_COMPACT_WINDOW))
    elif capped and not percent:
        size = min(size, _CAPPED_WINDOW)
    usable = size - _OUTPUT_RESERVE
    # The client never meets a window smaller than its reserves, but a user may declare one.
    latest = max(usable - _SUMMARY_RESERVE, size // 2, 1)
    return min(latest, max(int(usable * percent / 100), 1)) if percent and usable > 0 else latest


def _compacts_by_itself(settings: Settings) -> bool:
    disabled = any(is_true(settings.variable(name)) for name in ("DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"))
    return not disabled and settings.get("autoCompactEnabled") is not False


def has_mod() -> bool:
    """Whether the client that started this process has loaded the mod."""
    return os.environ.get("ELBOWROOM_MOD") == "1"


def window_for_budget(budget: int) -> tuple[int, int]:
    """The `autoCompactWindow` that makes the client compact at a budget, and where it then really does."""
    window = max(budget + _OUTPUT_RESERVE + _SUMMARY_RESERVE, _LEAST_COMPACT_WINDOW)
    return window, compaction_point(window, window, 0, capped=False)


def _chosen_window(settings: Settings, model: str) -> int:
    """`/autocompact` saves its choice for one model."""
    for layer in reversed(settings.layers):
        for holder in (table_at(table_at(layer.values, "modelSettings"), model), layer.values):
            if window := count_at(holder, "autoCompactWindow"):
                return window
    return 0


def chosen_compaction(settings: Settings, model: str, option: int) -> int | None:
    """Where the user has told the client to compact, if anywhere. `option` is its `--autocompact`."""
    variable, percent = (_number(settings.variable(name)) for name in LIMIT_VARIABLES)
    chosen = int(variable) or option or _chosen_window(settings, model.removesuffix(_LARGE_MARK))
    percent = percent if percent <= 100 else 0
    if not (chosen or percent) or not _compacts_by_itself(settings):
        return None
    size = _LARGE_WINDOW if _LARGE_MARK in model else _models().window(model) or _LARGE_WINDOW
    return compaction_point(size, chosen, percent, capped=False)


def window_of(
    session: Session, tokens: int | None, cached: CachedSettings, *, behind_proxy: bool = True
) -> Window:
    """Under `elbowroom run` the proxy folds at its budget, so the client never gets to compact."""
    window = _clients_window(session, tokens, cached)
    if behind_proxy and (run := proxy_run()) is not None:
        from elbowroom.models import budget_for_window

        model = session.model.lower().removesuffix(_LARGE_MARK)
        size = cached.default_window(model) if model else window.size
        budget = run.count("budget") or budget_for_window(min(size, run.count("compacts_at") or size))
        if budget < window.limit:
            return Window(window.size, budget, is_folded=True)
    return window


def proxy_run() -> Fields | None:
    """What `elbowroom run` tells of its proxy."""
    if path := os.environ.get(RUN_VARIABLE):
        with Guard(None), open(path, "rb") as file:
            return Fields(json.load(file))
    return None


def _clients_window(session: Session, tokens: int | None, cached: CachedSettings) -> Window:
    settings = read_layers(session.project)
    chosen_model = os.environ.get("ANTHROPIC_MODEL") or str(settings.get("model"))
    model = session.model.lower()
    usual = cached.window(model.removesuffix(_LARGE_MARK))
    marked = _LARGE_MARK in model or (not session.window_tokens and _LARGE_MARK in chosen_model.lower())
    size = cached.options.window_tokens
    if not size:
        size = _LARGE_WINDOW if marked else session.window_tokens or usual or _SMALL_WINDOW
        size = max(size, _LARGE_WINDOW) if (tokens or 0) > _OVERSHOOT * size else size

    percent = _variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
    percent = percent if percent <= 100 else 0
    chosen = (
        int(_variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW"))
        or (0 if percent else session.compact_window_tokens)
        or _chosen_window(settings, model.removesuffix(_LARGE_MARK))
    )
    expected = Window(
        size, compaction_point(size, chosen, percent, capped=usual >= _LARGE_WINDOW or not usual)
    )
    whole = Window(size, compaction_point(size, 0, 0, capped=False))
    if not _compacts_by_itself(settings):
        return whole
    if (tokens or 0) > _OVERSHOOT * expected.limit and not (chosen or percent):
        # Where it does compact is now unknown, so the hand-off stays due.
        whole.handoff_at = expected.handoff_at
        return whole
    return expected
