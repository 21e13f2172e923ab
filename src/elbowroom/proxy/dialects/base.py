"""The shape that the three APIs share.

One *exchange* with the client can take several *rounds* with upstream: whenever the model calls only the
proxy's own tools, the proxy answers and asks again. The client sees one reply, without those calls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from elbowroom._base.fields import count_at
from elbowroom._base.references import RECALL_TOOL, SEARCH_TOOL
from elbowroom.conversation import Json
from elbowroom.proxy.bodies import parse_object
from elbowroom.proxy.failures import malformed
from elbowroom.proxy.sse import Event

OWN_TOOLS = frozenset({RECALL_TOOL, SEARCH_TOOL})


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class Usage(Struct, frozen=True):
    input: int = 0  # the part of the prompt that the cache had no share in
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` that is kept for an hour

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Reply(Struct, frozen=True):
    """What the model said in one round."""

    body: Json  # as the API returns it without streaming
    messages: list[Json]  # as the next request has to hold it
    calls: list[ToolCall]
    complete: bool  # False when it was cut short, as by the output limit, so that no call may be run
    usage: Usage | None
    single_pass: bool = True  # False when the provider ran tools itself, and usage covers several prompts


class Glance(Struct, frozen=True):
    """What identifies a message, and survives the small changes that clients make to their history."""

    role: Literal["system", "assistant", "other"]
    text: str = ""
    ids: tuple[str, ...] = ()  # of its calls or results
    seals: tuple[str, ...] = ()  # the signatures of its thinking


@contextmanager
def _well_formed(what: str) -> Iterator[None]:
    """Replies are read as if they had the documented shape. One that has not is upstream's error."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise malformed(f"{what} of the wrong shape ({type(error).__name__})") from error


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""


def openai_usage(usage: Any, prompt_key: str, output_key: str) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    cached = count_at(usage.get(f"{prompt_key}_details"), "cached_tokens")
    return Usage(max(0, count_at(usage, prompt_key) - cached), count_at(usage, output_key), cached)


def total_usage(replies: Sequence[Reply], output_key: str) -> Json | None:
    """The last round's input, from which clients judge how full the window is, and every round's output."""
    usage = replies[-1].body.get("usage")
    if not isinstance(usage, dict):
        return None
    earlier = sum(reply.usage.output for reply in replies[:-1] if reply.usage)
    return usage | {
        key: count_at(usage, key) + earlier for key in (output_key, "total_tokens") if key in usage
    }


class Splice(ABC):
    """Joins the event streams of an exchange's rounds into one, as they arrive.

    Only a round's closing events are held, until it is known whether another round follows.
    """

    def __init__(self, dialect: Dialect, hidden: Collection[str]) -> None:
        self._dialect = dialect
        self._hidden = hidden
        self._opened = False
        self.shown_id: str | None = None  # set where a client can name a reply in a later request
        self.begin_round()

    def begin_round(self) -> None:
        self.ended = False
        self.said_something = False
        self.error: Event | None = None  # upstream's own report of a failure
        self.seal: str | None = None  # of the round's first thinking, once that is complete
        self._closing = b""
        self._reset()

    def feed(self, event: Event) -> bytes:
        """What the client gets for this event, now."""
        if self.ended:
            return b""
        if event.data is None:
            return event.raw if event.raw.lstrip().startswith(b":") else b""
        with _well_formed("a stream event"):
            return self._feed(event, parse_object(event.data))

    def reply(self) -> Reply:
        """The round's reply, once its stream is over."""
        with _well_formed("a stream"):
            body = self._body()
        if body is None:
            raise malformed(
                "a stream that ended before the reply did" if self._opened else "no stream events"
            )
        return self._dialect.read_reply(body)

    def finish(self, replies: Sequence[Reply]) -> bytes:
        """The closing events of the whole exchange."""
        with _well_formed("a stream"):
            return self._finish(replies)

    def _fail(self, event: Event) -> bytes:
        self.ended, self.error = True, event
        return b""

    @abstractmethod
    def failure(self, error: Json) -> bytes:
        """The events that make the client raise this error."""

    @abstractmethod
    def _reset(self) -> None: ...

    @abstractmethod
    def _feed(self, event: Event, payload: Json | None) -> bytes: ...

    @abstractmethod
    def _body(self) -> Json | None: ...

    @abstractmethod
    def _finish(self, replies: Sequence[Reply]) -> bytes: ...


class Dialect(ABC):
    name: str  # the engine's name for the format
    key: str  # where a request holds its history
    no_calls: ClassVar[Any] = "none"  # the `tool_choice` that makes the model answer in words

    def history(self, request: Json) -> list[Json] | None:
        """None for a request that has to pass through as it is."""
        messages = request.get(self.key)
        if isinstance(messages, list) and messages and all(isinstance(each, dict) for each in messages):
            return messages
        return None

    def is_kept_upstream(self, request: Json) -> bool:
        """Whether a later request may name this one's reply in place of sending the history."""
        return False

    def offer(self, request: Json, definitions: list[Json]) -> Json:
        return request | {"tools": [*(request.get("tools") or ()), *definitions]}

    def read_reply(self, body: Json | None) -> Reply:
        if body is None:
            raise malformed("a body that is not a JSON object")
        with _well_formed("a reply"):
            reply = self._read_reply(body)
            for glance in map(self.glance, reply.messages):
                if not all(isinstance(each, str) for each in (glance.text, *glance.ids, *glance.seals)):
                    raise malformed("a reply whose text, ids or signatures are not strings")
            return reply

    def merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        """The one reply that the client sees. It is the first body itself when nothing has to change."""
        with _well_formed("a reply"):
            return self._merge(replies, hidden)

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def join(self, replayed: list[Json], following: list[Json]) -> list[Json]:
        """Replayed rounds, which may end in the proxy's results, and what the client has after them."""
        return [*replayed, *following]

    def from_seal(self, messages: list[Json], seal: str) -> list[Json]:
        """The rest of a turn, from the thinking with this seal on."""
        return list(dropwhile(lambda message: seal not in self.glance(message).seals, messages))

    def finished(self, turn: list[Json]) -> list[Json]:
        """A turn that may have been interrupted, as the provider will take it back."""
        return turn

    def without_marks(self, messages: list[Json]) -> list[Json]:
        """Without the cache marks, of which a request may hold only a few."""
        return messages

    @abstractmethod
    def tools(self, request: Json) -> Iterator[tuple[str, bool]]:
        """Each tool's name, and whether it is deferred."""

    @abstractmethod
    def glance(self, message: Json) -> Glance: ...

    @abstractmethod
    def results(self, answers: Sequence[tuple[str, str]]) -> list[Json]:
        """Messages for these pairs of call id and text."""

    @abstractmethod
    def remove(
        self, messages: list[Json], *, seals: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        """Without this thinking and these calls."""

    @abstractmethod
    def adopt(self, recorded: list[Json], echoed: list[Json]) -> list[Json]:
        """Recorded rounds, with the client's own version of each of its calls and its cache mark."""

    @abstractmethod
    def splice(self, hidden: Collection[str]) -> Splice: ...

    @abstractmethod
    def _read_reply(self, body: Json) -> Reply: ...

    @abstractmethod
    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json: ...


def untouched(replies: Sequence[Reply], hidden: Collection[str]) -> bool:
    return len(replies) == 1 and not any(call.name in hidden for call in replies[0].calls)
