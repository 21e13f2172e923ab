"""What a client sent and did not log, worked out from the provider's own count of each prompt.

A log seldom has the system prompt and the tools, which are in every request. Nor does it have all that grows
with the history, such as hidden thinking. So a real prompt is taken to be a fixed amount plus the logged
history times a ratio, and the two are chosen to match one of the first requests and the largest.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate, starmap

from msgspec import Struct

from elbowroom.replay.timeline import Timeline

# With less growth than this between two requests, their ratio is noise.
_LEAST_GROWTH = 2_000
_MOST_RATIO = 4.0
# The requests in which the history is still too short to hide the fixed amount.
_OPENING_REQUESTS = 5
_OPENING_TOKENS = 10_000


class Unlogged(Struct, frozen=True):
    fixed: int = 0
    ratio: float = 1.0

    def added_to(self, kinds: Mapping[str, int], logged_fixed: Mapping[str, int]) -> Counter[str]:
        """A window's tokens by kind, as the provider would count them."""
        real = Counter({kind: int(self.ratio * (kinds[kind] - logged_fixed.get(kind, 0))) for kind in kinds})
        real.update(logged_fixed)
        real["system"] += self.fixed
        return real


def unlogged_in(timeline: Timeline) -> Unlogged:
    recording, logged_fixed = timeline.recording, sum(timeline.fixed.values())
    counted = [(end, real - logged_fixed) for end in timeline.ends if (real := timeline.real_prompt(end))]
    if not counted:
        return Unlogged()
    before = [0, *accumulate(entry.tokens for entry in timeline.entries)]

    def logged(end: int) -> int:
        if not (compactions := bisect_right(recording.compactions, end)):
            return before[end]
        summary = timeline.counter.count(timeline.left_by(compactions - 1))
        return summary + before[end] - before[recording.compactions[compactions - 1]]

    peak, peak_real = max(counted, key=lambda pair: pair[1])

    def line_from(end: int, real: int) -> Unlogged:
        growth = logged(peak) - logged(end)
        slope = (peak_real - real) / growth if growth >= _LEAST_GROWTH else 1.0
        # Below 1, something trimmed what the log still holds. Every policy starts from the whole of it.
        ratio = min(max(slope, 1.0), _MOST_RATIO)
        return Unlogged(max(0, round(real - ratio * logged(end))), ratio)

    # A server's tools often arrive after the first request, and then stay.
    most_logged = logged(counted[0][0]) + _OPENING_TOKENS
    opening = [(end, real) for end, real in counted[:_OPENING_REQUESTS] if logged(end) <= most_logged]
    return max(starmap(line_from, opening), key=lambda line: line.fixed)
