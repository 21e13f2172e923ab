"""The budget for a caller who names none: a share of the window, but no more than models attend to well."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_WINDOW_SHARE = 0.75
_LARGEST = 250_000
_UNKNOWN_WINDOW = 128_000
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def budget_for_window(window: int, reply_tokens: int = 0) -> int:
    return max(min(int(_WINDOW_SHARE * window), _LARGEST, max(window - reply_tokens, window // 2)), 1)


def budget_for(request: Mapping[str, Any], window: int | None) -> int:
    reply = next((request[key] for key in _REPLY_LIMITS if isinstance(request.get(key), int)), 0)
    return budget_for_window(window or _UNKNOWN_WINDOW, reply)
