"""Summaries by a second model, within a time limit and a daily allowance."""

from __future__ import annotations

import json
import math
import os
import secrets
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec

from elbowroom.conversation import Message
from elbowroom.digest.summary import SAFETY_MARGIN, Answer, Limits, NoSummary, Question, write_summary
from elbowroom.formats import codec_for
from elbowroom.formats.replies import Reply
from elbowroom.formats.wire import MalformedReply, parse_object
from elbowroom.settings import SummarySettings, checked
from elbowroom.store import Event, Store
from elbowroom.tokens import count

_MAX_REPLY_BYTES = 4 << 20
_CONNECT_SECONDS = 10.0


class Endpoint:
    def __init__(self, settings: SummarySettings) -> None:
        self._settings = settings
        self.codec = codec_for({}, settings.api)
        self._limit_field = "max_tokens"

    def _url(self) -> str:
        """Takes a bare host, a base URL as either SDK writes it, or the full address."""
        parts, route = urlsplit(self._settings.url), self.codec.path.removeprefix("/v1")
        path = parts.path.rstrip("/").removesuffix(route)
        if not path or (self._settings.api == "anthropic" and not path.endswith("/v1")):
            path += "/v1"
        return parts._replace(path=path + route).geturl()

    def _key(self) -> str:
        variable = self._settings.api_key_env
        key = os.environ.get(variable, "").strip()
        if variable and not (key and key.isascii() and key.isprintable()):
            raise NoSummary(f"the environment variable {variable} does not hold a key")
        return key

    def _post(self, question: Question, key: str, deadline: float) -> tuple[int, bytes]:
        headers = {"content-type": "application/json"} | self.codec.key_headers(key)
        prompt = question.prompt.encode("utf-8", "replace").decode()  # endpoints refuse lone surrogates
        body = self._settings.body | {"model": self._settings.model, self._limit_field: question.max_tokens}
        body |= self.codec.question(question.system, prompt)
        if (seconds := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        content, received = json.dumps(body, default=str), bytearray()
        # Redirects are not followed, so the key goes to the configured address only.
        with httpx2.stream(
            "POST", self._url(), headers=headers, content=content, timeout=timeout
        ) as response:
            for piece in response.iter_bytes():
                received += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(received) > _MAX_REPLY_BYTES:
                    raise NoSummary(f"the endpoint's reply is larger than {_MAX_REPLY_BYTES:,} bytes")
        return response.status_code, bytes(received)

    def ask(self, question: Question, deadline: float) -> Reply:
        key = self._key()
        try:
            status, data = self._post(question, key, deadline)
            if status == 400 and b"max_completion_tokens" in data and self._limit_field == "max_tokens":
                self._limit_field = "max_completion_tokens"  # OpenAI's reasoning models take only this name
                status, data = self._post(question, key, deadline)
        except (TimeoutError, httpx2.TimeoutException):
            raise NoSummary(f"no summary within {self._settings.timeout_seconds:g} seconds") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise NoSummary(f"the endpoint cannot be reached: {_without(key, str(error))}") from None
        if status != 200:
            raise NoSummary(f"the endpoint answered {status}: {_without(key, data.decode(errors='replace'))}")
        try:
            return self.codec.read_reply(parse_object(data))
        except MalformedReply:
            raise NoSummary(f"the endpoint's reply is not in the {self._settings.api} format") from None


def _without(key: str, message: str) -> str:
    """Errors are recorded, and some endpoints quote the key in theirs."""
    return " ".join((message.replace(key, "[key]") if key else message).split())[:200]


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
        self._settings = checked(settings, SummarySettings, "the summariser's settings")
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
        if (usage := reply.usage) and usage.prompt:
            self._guard.refund(reserved - usage.prompt - usage.output)
            data = {"id": f"summary-{secrets.token_hex(8)}", "model": self._settings.model, **usage.counts()}
            self._store.save(session=SPEND_SESSION, events=[Event("usage", self._clock(), data)])
        return Answer(self._endpoint.codec.text_of(reply), reply.hit_limit)
