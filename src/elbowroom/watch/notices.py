"""What the rules say, and at which sizes of the window.

Only the user can compact or clear, and only the model can change course, so each gets a text of their own.
"""

from __future__ import annotations

_LARGE_TOKENS = 500_000
# Advice waits for a boundary, so it has to start well before the hand-off.
_ADVICE_SHARE = 0.7
_LOW_SHARE = 0.8
_HANDOFF_SHARE = 0.9


class Window:
    """`limit` is the size at which the host compacts by itself or, if `is_folded`, at which a proxy folds."""

    def __init__(self, size: int, limit: int, *, is_folded: bool = False) -> None:
        self.is_folded = is_folded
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


class Notice:
    def __init__(self, kind: str, for_user: str, for_model: str = "") -> None:
        self.kind = kind
        self.for_user = for_user
        self.for_model = for_model


def _fullness(tokens: int, window: Window) -> str:
    share = round(100 * tokens / window.limit)
    return (
        f"{short_count(tokens)} tokens, {share}% of the {short_count(window.limit)} at which it is compacted"
    )


def advice(boundary: str, tokens: int | None, calls: int, window: Window, next_step: str) -> Notice:
    size = f"{calls} tool calls" if tokens is None else _fullness(tokens, window)
    line = f"/compact Keep the instructions, decisions and open errors. Next: {next_step}"
    reason = f"A good moment to compact: {boundary}, and the context holds {size}."
    return Notice(
        "advice",
        f"{reason}\n{line}",
        f"{reason} Carry on; when you next stop, offer the user this line: {line}",
    )


def context_low(tokens: int, window: Window) -> Notice:
    text = f"The context is running out: it holds {_fullness(tokens, window)}."
    return Notice("context", text, f"{text} Carry on, and save a note of anything that must survive.")


def handoff(tokens: int, window: Window) -> Notice:
    text = f"The context holds {_fullness(tokens, window)}."
    return Notice("handoff", text, f"{text} The work so far survives a compaction, so carry on.")


def cost(dollars: float) -> Notice:
    return Notice("cost", f"This session has cost about ${dollars:,.2f} at API prices.")


def scope(files: int) -> Notice:
    text = f"{files} files have been changed without a commit."
    return Notice("scope", text, f"{text} Check that the scope is still what the user asked for.")


def loop(label: str, times: int) -> Notice:
    text = f"Possible loop: the same call gave the same result {times} times"
    return Notice("loop", f"{text}: {label}", f"{text}. Repeating it will not help; change the approach.")


def budget(used: int, allowed: int, whose: str, *, stop: bool) -> Notice:
    text = f"This {whose} has used {100 * used // allowed}% of its budget of {short_count(allowed)} tokens."
    if not stop:
        return Notice("budget", text, f"{text} Finish the current step before starting anything large.")
    return Notice(
        "stop",
        text,
        f"{text} Stop cleanly now: leave the files consistent, start nothing new, and end with a hand-off "
        "that gives the goal, the state, the checks with their expected outcomes, and the next action.",
    )
