"""The switches and thresholds, from a table of settings and from the environment."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# Names that users of other tools already have in their environment.
_BORROWED_VARIABLES = {
    "advice_calls": "COMPACT_THRESHOLD",
    "advice_tokens": "COMPACT_CONTEXT_THRESHOLD",
    "advice_interval_tokens": "COMPACT_CONTEXT_INTERVAL",
    "state_ttl_days": "COMPACT_STATE_TTL_DAYS",
    "window_tokens": "ECC_CONTEXT_WINDOW_TOKENS",
    "cost_warnings": "ECC_CONTEXT_MONITOR_COST_WARNINGS",
}
_ON = ("on", "true", "yes", "1", "enabled")
_OFF = ("off", "false", "no", "0", "disabled")
_ABOVE_ZERO = ("advice_interval_tokens", "state_ttl_days", "cost_usd", "scope_files")
_LARGEST = 10**12


def _switch(value: object) -> bool | None:
    word = str(value).strip().lower()
    return word in _ON if word in _ON + _OFF else None


def _number(value: object, least: int) -> int | None:
    word = str(value).strip().lower().replace("_", "")
    factor = {"k": 1_000, "m": 1_000_000}.get(word[-1:], 1)
    digits = word[:-1] if factor > 1 else word
    number = int(digits) * factor if digits.isdecimal() and len(digits) < 20 else -1
    return number if least <= number <= _LARGEST else None


class Options:
    """A value that cannot be used keeps its default and is named in `problems`."""

    compress_outputs = True
    compact_advice = True
    context_warnings = True
    cost_warnings = True
    scope_warnings = True
    loop_warnings = True
    handoff = True
    resume_after_clear = True
    advice_calls: int | None = None  # None: only while the size is unknown
    advice_tokens: int | None = None  # None: chosen from the window
    advice_interval_tokens = 60_000
    cost_usd = 5
    scope_files = 20
    session_budget_tokens = 0
    subagent_budget_tokens = 0
    window_tokens = 0
    state_ttl_days = 14

    def __init__(self, table: Mapping[str, object], environment: Mapping[str, str]) -> None:
        names = [name for name in vars(Options) if not name.startswith("_")]
        self.problems = [f"there is no setting {key!r:.60}" for key in table if key not in names]
        for name in names:
            if name in table:
                self._set(name, name, table[name])
            for variable in (_BORROWED_VARIABLES.get(name), f"ELBOWROOM_{name.upper()}"):
                if variable and environment.get(variable, "").strip():
                    self._set(name, variable, environment[variable])

    def _set(self, name: str, source: str, value: object) -> None:
        is_switch, least = isinstance(getattr(Options, name), bool), int(name in _ABOVE_ZERO)
        parsed = _switch(value) if is_switch else _number(value, least)
        if parsed is None:
            wanted = "on or off" if is_switch else f"a whole number from {least}"
            self.problems.append(f"{source} must be {wanted}, not {value!r:.60}")
        else:
            setattr(self, name, parsed)
