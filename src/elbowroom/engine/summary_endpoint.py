"""One question to an OpenAI-compatible or Anthropic endpoint."""

from __future__ import annotations

import json
import os
import time
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec
from msgspec import Struct

from elbowroom.digest.summary import Answer, NoSummary, Question
from elbowroom.engine.summary_settings import SummarySettings

_MAX_REPLY_BYTES = 4 << 20
_CONNECT_SECONDS = 10.0
_ROUTES = {"openai": "/chat/completions", "anthropic": "/messages"}


class _Content(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Content
    finish_reason: str | None = None


class _Block(Struct):
    type: str
    text: str = ""


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Reply(Struct):
    """The fields that matter in either API's reply."""

    choices: list[_Choice] = []
    content: list[_Block] = []
    stop_reason: str | None = None
    usage: _Usage | None = None

    @property
    def answer(self) -> Answer:
        if self.choices:
            return Answer(self.choices[0].message.content or "", self.choices[0].finish_reason == "length")
        text = "".join(block.text for block in self.content if block.type == "text")
        return Answer(text, self.stop_reason == "max_tokens")

    @property
    def tokens(self) -> tuple[int | None, int | None]:
        """In and out, where the endpoint reports them."""
        usage = self.usage or _Usage()
        return usage.input_tokens or usage.prompt_tokens, usage.output_tokens or usage.completion_tokens


class Endpoint:
    def __init__(self, settings: SummarySettings) -> None:
        self._settings = settings
        self._limit_field = "max_tokens"

    def _url(self) -> str:
        """Takes a bare host, a base URL as either SDK writes it, or the full address."""
        parts, route = urlsplit(self._settings.url), _ROUTES[self._settings.api]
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

    def _request(self, question: Question, key: str) -> tuple[dict[str, str], dict[str, Any]]:
        headers = {"content-type": "application/json"}
        # Endpoints refuse lone surrogates.
        messages = [{"role": "user", "content": question.prompt.encode("utf-8", "replace").decode()}]
        body: dict[str, Any] = {"model": self._settings.model, self._limit_field: question.max_tokens}
        if self._settings.api == "anthropic":
            headers |= {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
            body |= {"system": question.system, "messages": messages}
        else:
            headers |= {"authorization": f"Bearer {key}"} if key else {}
            body |= {"messages": [{"role": "system", "content": question.system}, *messages]}
        return headers, {**self._settings.body, **body}

    def _post(self, question: Question, key: str, deadline: float) -> tuple[int, bytes]:
        headers, body = self._request(question, key)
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
            return msgspec.json.decode(data, type=Reply)
        except (ValueError, RecursionError):
            raise NoSummary(f"the endpoint's reply is not in the {self._settings.api} format") from None


def _without(key: str, message: str) -> str:
    """Errors are recorded, and some endpoints quote the key in theirs."""
    return " ".join((message.replace(key, "[key]") if key else message).split())[:200]
