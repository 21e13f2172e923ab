"""What upstream's refusals and usage teach the proxy, and which refusals it can mend."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from msgspec import Struct, structs

_READ_BYTES = 8_192

_TOO_LONG = re.compile(
    r"context_length_exceeded|request_too_large|(?:prompt|input) is too long|maximum context length"
    r"|exceeds? (?:the )?(?:model's |available |maximum )?context (?:window|limit|size|length)"
    r"|exceeds the maximum number of tokens|maximum prompt length"
)
_NUMBER = r"(\d[\d,]{2,11})"
_SENT_THEN_LIMIT = re.compile(rf"{_NUMBER} tokens > {_NUMBER}")
_LIMIT_THEN_SENT = re.compile(rf"length is {_NUMBER} tokens.{{0,60}}?{_NUMBER}")
_STALE_THINKING = re.compile(
    r"thinking.{0,200}(?:signature|prefix|cannot be modified)|(?:signature|prefix).{0,200}thinking"
    r"|invalid_encrypted_content|encrypted content.{0,200}could not be|type 'reasoning' was provided without"
)
_NO_TOOLS = re.compile(
    r"not support (?:tool|function)|tool (?:use|calling) is not supported|enable-auto-tool-choice"
)


class TooLong(NamedTuple):
    share: float | None  # how much of the request would have fitted, if upstream said


class StaleThinking(NamedTuple):
    """Thinking that was signed under another prefix, as when a conversation began without the proxy."""


class NoTools(NamedTuple):
    """The model cannot call tools, and so cannot recall."""


Problem = TooLong | StaleThinking | NoTools


def _share(text: str) -> float | None:
    if match := _SENT_THEN_LIMIT.search(text):
        sent, limit = match.groups()
    elif match := _LIMIT_THEN_SENT.search(text):
        limit, sent = match.groups()
    else:
        return None
    allowed, used = (int(number.replace(",", "")) for number in (limit, sent))
    return allowed / used if 0 < allowed < used else None


def problem_of(status: int, body: bytes) -> Problem | None:
    """An error inside a stream has the status 200."""
    if status not in (200, 400, 413, 422):
        return None
    text = body[:_READ_BYTES].decode(errors="replace").lower().replace(r"\u003e", ">")
    if status == 413 or _TOO_LONG.search(text):
        return TooLong(_share(text))
    if _STALE_THINKING.search(text):
        return StaleThinking()
    return NoTools() if _NO_TOOLS.search(text) else None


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
