"""Summaries by a model, within a time limit and a daily allowance."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable
from typing import Any

import msgspec

from elbowroom.conversation import Message
from elbowroom.digest.summary import SAFETY_MARGIN, Answer, Limits, NoSummary, Question, write_summary
from elbowroom.engine.summary_endpoint import Endpoint
from elbowroom.engine.summary_settings import SummarySettings, checked_settings
from elbowroom.settings import settings_path
from elbowroom.store import Event, Store
from elbowroom.tokens import count

SPEND_SESSION = "elbowroom-summaries"

_DAY_SECONDS = 86_400
_FAILURES_BEFORE_PAUSE = 2
_PAUSE_SECONDS = 600


class _Ledger(msgspec.Struct):
    day: int = 0
    tokens: int = 0
    failures: int = 0  # folds in a row
    failed_at: float = 0.0


class _SpendGuard:
    """Its ledger is in the store, so that it holds across restarts, processes and replicas."""

    def __init__(self, store: Store, settings: SummarySettings, clock: Callable[[], float]) -> None:
        self._store, self._allowance, self._clock = store, settings.tokens_per_day, clock
        self._key = f"summaries/1/{settings.model:.200}"

    def _change(self, change: Callable[[_Ledger], None]) -> None:
        def update(stored: bytes | None) -> bytes:
            ledger = msgspec.json.decode(stored, type=_Ledger) if stored else _Ledger()
            if (today := int(self._clock() // _DAY_SECONDS)) != ledger.day:
                ledger.day, ledger.tokens = today, 0
            change(ledger)
            return msgspec.json.encode(ledger)

        self._store.update_state(self._key, update)

    def reserve(self, tokens: int) -> None:
        """The most that a call can cost is counted before it is made."""

        def change(ledger: _Ledger) -> None:
            if (
                ledger.failures >= _FAILURES_BEFORE_PAUSE
                and self._clock() - ledger.failed_at < _PAUSE_SECONDS
            ):
                raise _Withheld(f"paused for {_PAUSE_SECONDS // 60} minutes after {ledger.failures} failures")
            if ledger.tokens + tokens > self._allowance:
                raise _Withheld(f"today's allowance of {self._allowance:,} tokens is used up")
            ledger.tokens += tokens

        self._change(change)

    def refund(self, tokens: int) -> None:
        def change(ledger: _Ledger) -> None:
            ledger.tokens = max(ledger.tokens - tokens, 0)

        self._change(change)

    def note_outcome(self, *, failed: bool) -> None:
        def change(ledger: _Ledger) -> None:
            ledger.failures, ledger.failed_at = (ledger.failures + 1, self._clock()) if failed else (0, 0.0)

        self._change(change)


class _Withheld(NoSummary):
    """The guard stopped the call, which is no failure of the model's."""


class ModelSummarizer:
    """A `summarizer` for `Engine`. It takes the keys of `[summaries]` and keeps its ledger in `store`."""

    def __init__(self, store: Store, *, clock: Callable[[], float] = time.time, **settings: Any) -> None:
        self._settings = checked_settings(settings, "the summariser's settings")
        self._store, self._clock = store, clock
        self._guard = _SpendGuard(store, self._settings, clock)
        self._endpoint = Endpoint(self._settings)

    def __call__(self, messages: list[Message], previous: str) -> str | None:
        """Raises `NoSummary` with the reason, which the engine records as a fault."""
        settings = self._settings
        deadline = time.monotonic() + settings.timeout_seconds
        limits = Limits(settings.window_tokens, settings.summary_tokens, settings.chunks_per_fold)
        writing = write_summary(messages, previous, limits, count)
        try:
            question = next(writing)
            while True:
                question = writing.send(self._ask(question, deadline))
        except StopIteration as finished:
            summary: str | None = finished.value
        except _Withheld:
            raise
        except NoSummary:
            self._guard.note_outcome(failed=True)
            raise
        if summary:
            self._guard.note_outcome(failed=False)
        return summary

    def _ask(self, question: Question, deadline: float) -> Answer:
        estimate = math.ceil(SAFETY_MARGIN * count(question.system + question.prompt))
        reserved = estimate + question.max_tokens
        self._guard.reserve(reserved)
        try:
            reply = self._endpoint.ask(question, deadline)
        except NoSummary:
            if time.monotonic() < deadline:  # a call that timed out may be billed all the same
                self._guard.refund(reserved)
            raise
        sent, received = reply.tokens
        if sent is not None and received is not None:
            self._guard.refund(reserved - sent - received)
            usage = {"id": f"summary-{secrets.token_hex(8)}", "model": self._settings.model}
            tokens = {
                "input": sent,
                "output": received,
                "cache_read": 0,
                "cache_write": 0,
                "cache_write_1h": 0,
            }
            self._store.save(session=SPEND_SESSION, events=[Event("usage", self._clock(), usage | tokens)])
        return reply.answer


def configured_summarizer(table: object, store: Store, clock: Callable[[], float]) -> ModelSummarizer:
    """From the `[summaries]` table of the settings file."""
    settings = checked_settings(table, f"[summaries] in {settings_path()}")
    return ModelSummarizer(store, clock=clock, **msgspec.structs.asdict(settings))
