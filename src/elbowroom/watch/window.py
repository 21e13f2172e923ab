"""A model's window, and the points in it at which to speak."""

from __future__ import annotations

_LARGE_TOKENS = 500_000
# Advice waits for a boundary, so it has to start well before the hand-off.
_ADVICE_SHARE = 0.7
_LOW_SHARE = 0.8
_HANDOFF_SHARE = 0.9


class Window:
    """`limit` is the size at which the host compacts by itself."""

    def __init__(self, size: int, limit: int) -> None:
        self.size = size
        self.limit = limit
        is_large = size >= _LARGE_TOKENS
        self.handoff_at = int(min(size * (0.5 if is_large else 0.9), limit * _HANDOFF_SHARE))
        self.advice_at = int(min(250_000 if is_large else 160_000, limit * _ADVICE_SHARE))
        self.low_at = int(limit * _LOW_SHARE)


def short_count(tokens: int) -> str:
    if tokens >= 999_500:
        return f"{tokens / 1e6:.1f}M".replace(".0M", "M")
    return f"{tokens / 1e3:.0f}k" if tokens >= 10_000 else f"{tokens:,}"
