"""What upstream's answers have taught about the size of one conversation's requests."""

from __future__ import annotations

import math

from msgspec import Struct, structs

# In a shorter prompt, the provider's fixed overhead would pass for a ratio.
_SHORTEST_SAMPLE_TOKENS = 2_000
_LARGEST_SCALE = 4.0
_SCALE_STEPS = 50

_MARGIN = 0.9
_SHARE_WHEN_UNTOLD = 0.7


class Calibration(Struct, frozen=True):
    scale: float = 1.0
    ceiling: int | None = None  # a budget below the size that upstream refused

    def after_usage(self, estimated: int, reported: int) -> Calibration:
        """`estimated` was made with this scale.

        The scale never goes below 1: some servers report only the tokens that were not cached, or those
        that were left after cutting the prompt, and believing them would break the budget.
        """
        if estimated < _SHORTEST_SAMPLE_TOKENS or reported <= 0:
            return self
        exact = min(max(self.scale * reported / estimated, 1.0), _LARGEST_SCALE)
        # Steps, and slack on the way down, keep it from being rewritten at every turn.
        if self.scale - 2 / _SCALE_STEPS < exact <= self.scale and exact > 1:
            return self
        return structs.replace(self, scale=math.ceil(exact * _SCALE_STEPS) / _SCALE_STEPS)

    def after_refusal(self, estimated: int, share: float | None) -> Calibration:
        fitting = _SHARE_WHEN_UNTOLD if share is None else share * _MARGIN
        return structs.replace(self, ceiling=max(1, int(estimated * fitting)))

    def budget(self, configured: int | None) -> int | None:
        return min(filter(None, (configured, self.ceiling)), default=None)
