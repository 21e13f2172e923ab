"""The safety net: what the proxy tries after a refusal, and what it learns from the outcome.

Each try is an *attempt*. A refusal with a known cause gets its mend first, such as a deeper fold. If there is
none, or it does not help, the request is sent in ever plainer forms, down to the client's own. An attempt
carries the lessons that it would teach, and they are kept only if the provider accepts it. So a request that
fails whatever its form leaves no trace.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.proxy.refusals import Other, Problem, StaleThinking, TooLong, TooManyAttachments, TooManyBytes

# A server may be given more room, or learn to take tools. Finding out costs one refused request.
LESSON_SECONDS = 3_600

# In a shorter prompt, the provider's fixed overhead would pass for a ratio.
_SHORTEST_SAMPLE_TOKENS = 2_000
_LARGEST_SCALE = 4.0
_SCALE_STEPS = 50

_MARGIN = 0.9
_SHARE_WHEN_UNTOLD = 0.7
_GROWTH_WHEN_UNTOLD = 1.25
_MOST_FOLDS = 3  # for one refused request
_WORTH_FOLDING_TOKENS = 8_000
_DEEPER_SHARES = (1 / 3, 1 / 9)  # of a refused request, as the budget for one fold

# `sparing`: no tools are added and nothing is compressed, so a request that fits goes as it came.
# `plain`: a fold leaves one user message. `unchanged`: the client's request, whatever its size.
Form = Literal["usual", "sparing", "plain", "sparing and plain", "unchanged"]


class Size(NamedTuple):
    """Of a request as it was sent."""

    tokens: int = 0  # 0 if it was not counted
    bytes: int = 0
    attachments: int = 0
    budget: int = 0
    has_digest: bool = False


class Ceiling(Struct, frozen=True):
    """A limit on the tokens of a prompt."""

    tokens: int
    reply: int  # the reply's limit at the time, which most servers take from the same window
    budget: int  # at the time
    is_stated: bool  # by the provider; otherwise it is a guess

    def beside(self, reply: int) -> int:
        return min(self.tokens + max(self.reply - reply, 0), self.budget)


class Lessons(Struct, frozen=True, omit_defaults=True):
    """What refusals have taught about one conversation."""

    upstream: str = ""  # a hash of its URL
    until: float = 0.0
    form: Form = "usual"
    ceiling: Ceiling | None = None
    most_bytes: int | None = None
    most_attachments: int | None = None
    folding_helped: bool = False  # against a refusal that gave no known cause

    def budget(self, configured: int | None, reply: int) -> int | None:
        if self.ceiling is None:
            return configured
        return min(self.ceiling.beside(reply), configured or self.ceiling.budget)

    def after_fold(self) -> Lessons:
        """A guessed ceiling rises, until it meets the budget or is refused again."""
        if not self.ceiling or self.ceiling.is_stated:
            return self
        return replace(
            self, ceiling=replace(self.ceiling, tokens=int(self.ceiling.tokens * _GROWTH_WHEN_UNTOLD))
        )

    def foreseen(self, size: Size) -> Problem | None:
        """The refusal that a request of this size would get."""
        if self.most_attachments is not None and size.attachments > self.most_attachments:
            return TooManyAttachments(self.most_attachments)
        return TooManyBytes() if self.most_bytes and size.bytes > self.most_bytes else None


class Calibration(Struct, frozen=True):
    scale: float = 1.0
    lessons: Lessons = Lessons()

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
        return replace(self, scale=math.ceil(exact * _SCALE_STEPS) / _SCALE_STEPS)


class Attempt(Struct, frozen=True):
    calibration: Calibration
    fold: bool = False
    plain: bool = False  # for this fold alone
    within: int | None = None  # a budget for this fold alone
    drops_thinking: bool = False
    why: tuple[str, ...] = ()  # what it does about which refusal; empty for a first attempt

    @property
    def lessons(self) -> Lessons:
        return self.calibration.lessons

    def learning(self, why: str, **lessons: object) -> Attempt:
        calibration = replace(self.calibration, lessons=replace(self.lessons, **lessons))
        return replace(self, calibration=calibration, why=(*self.why, why))


def _deeper(attempt: Attempt, size: Size) -> Iterator[Attempt]:
    """A fold leaves about a third, which may still be too much of a long history."""
    budgets = (int(share * size.tokens) for share in _DEEPER_SHARES)
    return (replace(attempt, within=budget) for budget in budgets if budget > _WORTH_FOLDING_TOKENS)


_FORMS: dict[Form, str] = {
    "usual": "in the usual form",
    "sparing": "without the recall tools and without compression",
    "plain": "with the fold as one message",
    "sparing and plain": "without the recall tools, and with the fold as one message",
    "unchanged": "as the client sent it, whatever the budget",
}


class SafetyNet:
    """The attempts for one round. `reply` is the request's limit on output tokens."""

    def __init__(self, reply: int) -> None:
        self._reply = reply
        self._budget = 0  # before any attempt lowered it
        self._mends: Counter[type] = Counter()
        self._unmended: dict[type, tuple[Attempt, Size]] = {}
        self._plainer: Iterator[Attempt] | None = None

    def attempts(self, problem: Problem, refused: Attempt, size: Size, said: str) -> Iterator[Attempt]:
        """What is left to try, in order. `said` is the start of the provider's message."""
        yield from self.mends(problem, refused, size)
        if self._plainer is None:
            # Mends that did not help are undone.
            self._plainer = self._forms(problem, *self._unmended.get(type(problem), (refused, size)), said)
        for attempt in self._plainer:  # noqa: UP028 (`yield from` would close it along with this generator)
            yield attempt

    def mends(self, problem: Problem, refused: Attempt, size: Size) -> Iterator[Attempt]:
        kind, self._budget = type(problem), self._budget or size.budget
        self._unmended.setdefault(kind, (refused, size))
        self._mends[kind] += 1
        if isinstance(problem, StaleThinking) and not refused.drops_thinking:
            why = "upstream refused thinking signed under another prefix, so it is left out from now on"
            yield replace(refused, drops_thinking=True, why=(*refused.why, why))
        if not size.tokens or self._mends[kind] > _MOST_FOLDS:
            return
        folding = replace(refused, fold=True)
        match problem:
            case TooLong() if self._mends[kind] == 1 or problem.limit or size.tokens > _WORTH_FOLDING_TOKENS:
                yield from self._shorter(problem, folding, size)
            case TooManyBytes():
                most = min(int(_MARGIN * size.bytes), refused.lessons.most_bytes or size.bytes)
                if self._mends[kind] == 1:
                    yield (
                        folding := folding.learning(f"upstream refused {size.bytes:,} bytes", most_bytes=most)
                    )
                # Without files, the bytes are those of text. A deeper fold would drop a file unasked.
                if self._mends[kind] > 1 and not size.attachments:
                    yield from _deeper(folding.learning("it was folded deeper", most_bytes=most), size)
                yield replace(folding, plain=True)
            case TooManyAttachments(limit) if size.attachments > 1:
                most = min(limit or size.attachments, size.attachments - 1)
                why = f"upstream refused {size.attachments} attachments"
                yield replace(folding.learning(why, most_attachments=most), plain=True)

    def _shorter(self, problem: TooLong, attempt: Attempt, size: Size) -> Iterator[Attempt]:
        tokens, calibration = int(_SHARE_WHEN_UNTOLD * size.tokens), attempt.calibration
        is_stated = False
        if problem.limit:
            reply = self._reply if self._reply in problem.numbers or self._reply == problem.limit else 0
            if reply >= problem.limit:
                return  # no prompt is short enough
            sent = max(problem.numbers, default=0)
            if sent > problem.limit:
                calibration = calibration.after_usage(size.tokens, sent - reply)
            estimate = size.tokens * calibration.scale / attempt.calibration.scale
            if is_stated := (allowed := int(_MARGIN * (problem.limit - reply))) < estimate:
                tokens = allowed
        ceiling = Ceiling(max(tokens, 1), self._reply, self._budget, is_stated)
        if earlier := attempt.lessons.ceiling:
            ceiling = replace(ceiling, budget=earlier.budget)
        why = f"upstream refused about {size.tokens:,} tokens, so the budget is {tokens:,} for now"
        yield replace(attempt, calibration=calibration).learning(why, ceiling=ceiling)

    def _forms(self, problem: Problem, start: Attempt, size: Size, said: str) -> Iterator[Attempt]:
        def taking(form: Form) -> Attempt:
            attempt = start.learning(f"upstream said {said}, and took the request {_FORMS[form]}", form=form)
            return replace(attempt, fold=True) if "plain" in form else attempt

        # It may be too long after all, in words that are not known here. That is no proof of a limit.
        may_be_long = (
            isinstance(problem, Other)
            and not problem.is_about_setting
            and size.tokens > _WORTH_FOLDING_TOKENS
        )
        why = f"upstream said {said}, and took the request folded"
        folded = replace(start.learning(why, folding_helped=True), fold=True)
        # Leaving out the tools may be what made the last request just short enough.
        with_tools = replace(start.learning(why, folding_helped=True, form="usual"), fold=True)
        folds = [with_tools, folded] if may_be_long else []

        if start.lessons.folding_helped:
            yield from folds
        yield taking("usual")
        yield taking("sparing")
        if not isinstance(problem, Other | StaleThinking):
            return
        if size.has_digest:
            yield from folds  # the plain forms fold too, and must not get the credit for that
            yield taking("plain")
            yield taking("sparing and plain")
        yield taking("unchanged")
        yield from folds
        if may_be_long:
            yield from _deeper(folded, size)
