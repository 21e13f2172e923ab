"""Make text fit an allowance, in whatever unit the caller measures."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

from elbowroom._base.references import MARK

Measure = Callable[[str], int]

_TRIES = 6
CLOSE_ENOUGH = 0.95
_CHARS_PER_TOKEN = 3.5


def longest_fitting(sizes: Sequence[int], size_of: Callable[[int], int], allowance: int) -> int:
    """How many of the leading items fit. `sizes` are their characters, and only guide the search."""
    totals = list(accumulate(sizes))
    low, high = 0, len(totals)
    chars = allowance * _CHARS_PER_TOKEN
    for attempt in range(_TRIES + len(totals).bit_length()):
        if low >= high or allowance <= 0:
            break
        guess = bisect_right(totals, chars) if attempt < _TRIES else (low + high) // 2
        count = min(max(guess, low + 1), high)
        size = size_of(count)
        if size <= allowance:
            low = count
            if size >= CLOSE_ENOUGH * allowance and high < len(totals):
                break
        else:
            high = count - 1
        chars = totals[count - 1] * 0.98 * allowance / max(size, 1)
    return low


def best_prefix(sizes: Sequence[int], render: Callable[[int], str], allowance: int, measure: Measure) -> str:
    """Render as many of the leading items as fit."""
    count = longest_fitting(sizes, lambda count: measure(render(count)), allowance)
    return render(count) if count else ""


def fair_cap(sizes: Sequence[int], allowance: int) -> int:
    """The largest cap under which the sizes add up to no more than the allowance."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > allowance:
            return allowance // (len(sizes) - index)
        allowance -= size
    return max(sizes, default=0)


def both_ends(text: str, keep_chars: int, ref: str) -> str:
    """The start and end of a text, around a marker that says what is missing."""
    if len(text) <= keep_chars:
        return text
    head, tail = keep_chars * 2 // 3, len(text) - keep_chars // 3
    # End on whole lines where that gives up little.
    head = max(text.rfind("\n", head * 3 // 4, head), 0) or head
    tail = text.find("\n", tail, tail + keep_chars // 12) + 1 or tail
    marker = f"{MARK}: {tail - head:,} of {len(text):,} characters left out here; recall ref={ref}]"
    shortened = "\n".join(filter(None, (text[:head], marker, text[tail:])))
    return shortened if len(shortened) < len(text) else text


def shortened_to(text: str, allowance: int, ref: str, measure: Measure) -> str:
    """As much of both ends as fits; the marker alone if nothing does."""
    keep = min(len(text), max(allowance, 0) * 16)
    while True:
        short = both_ends(text, keep, ref)
        size = measure(short)
        if size <= allowance or not keep:
            return short
        keep = max(0, int(keep * 0.97 * allowance / size) - 1)
