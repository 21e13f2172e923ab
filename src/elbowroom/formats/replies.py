"""The replies of the three APIs, whole or streamed.

One *exchange* with the client can take several *rounds* with the provider: whenever the model calls only the
proxy's own tools, the proxy answers and asks again. The client sees one reply, without those calls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import dropwhile
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from elbowroom._base.fields import count_at
from elbowroom._base.references import RECALL_TOOL, SEARCH_TOOL
from elbowroom.conversation import Json
from elbowroom.formats.codec import Codec
from elbowroom.formats.media import File
from elbowroom.formats.wire import Event, EventReader, MalformedReply, parse_object
from elbowroom.usage import Usage, read_usage

OWN_TOOLS = frozenset({RECALL_TOOL, SEARCH_TOOL})


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class ToolAnswer(NamedTuple):
    call_id: str
    text: str
    files: Sequence[File] = ()


class Reply(Struct, frozen=True):
    """What the model said in one round."""

    body: Json  # as the API returns it without streaming
    messages: list[Json]  # as the next request has to hold it
    calls: list[ToolCall]
    complete: bool  # False when it was cut short, as by the output limit, so that no call may be run
    single_pass: bool = True  # False when the provider ran tools itself, and usage covers several prompts
    hit_limit: bool = False  # the limit on output tokens ended it

    @property
    def usage(self) -> Usage | None:
        reported = self.body.get("usage")
        return read_usage(reported) if isinstance(reported, dict) else None


class MessageKey(Struct, frozen=True):
    """What identifies a message, and survives the small changes that clients make to their history."""

    role: Literal["system", "assistant", "other"]
    text: str = ""
    ids: tuple[str, ...] = ()  # of its calls or results
    signatures: tuple[str, ...] = ()  # the signatures of its thinking


@contextmanager
def _well_formed(what: str) -> Iterator[None]:
    """Replies are read as if they had the documented shape. One that has not is upstream's error."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise MalformedReply(f"{what} of the wrong shape ({type(error).__name__})") from error


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""


def total_usage(replies: Sequence[Reply], output_key: str) -> Json | None:
    """The last round's input, from which clients judge how full the window is, and every round's output."""
    usage = replies[-1].body.get("usage")
    if not isinstance(usage, dict):
        return None
    earlier = sum(reply.usage.output for reply in replies[:-1] if reply.usage)
    return usage | {
        key: count_at(usage, key) + earlier for key in (output_key, "total_tokens") if key in usage
    }


class StreamMerger(ABC):
    """Joins the event streams of an exchange's rounds into one, as they arrive.

    Only a round's closing events are held, until it is known whether another round follows.
    """

    def __init__(self, codec: WireFormat, hidden: Collection[str]) -> None:
        self._codec = codec
        self._hidden = hidden
        self._opened = False
        self.shown_id: str | None = None  # set where a client can name a reply in a later request
        self.begin_round()

    def begin_round(self) -> None:
        self.ended = False
        self.said_something = False
        self.error: Event | None = None  # upstream's own report of a failure
        self.signature: str | None = None  # of the round's first thinking, once that is complete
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
            raise MalformedReply(
                "a stream that ended before the reply did" if self._opened else "no stream events"
            )
        return self._codec.read_reply(body)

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


class WireFormat(Codec):
    """A codec that also knows its API's tools, replies and errors."""

    path: ClassVar[str]  # of the route that continues a conversation
    results_hold_files: ClassVar[bool] = True
    no_calls: ClassVar[Any] = "none"  # the `tool_choice` that makes the model answer in words

    def fittable_history(self, request: Json) -> list[Json] | None:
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

    def next_round(self, request: Json, reply: Reply) -> Json:
        """The request's fields for the round that follows this reply."""
        return request

    def read_reply(self, body: Json | None) -> Reply:
        if body is None:
            raise MalformedReply("a body that is not a JSON object")
        with _well_formed("a reply"):
            reply = self._read_reply(body)
            for key in map(self.message_key, reply.messages):
                if not all(isinstance(each, str) for each in (key.text, *key.ids, *key.signatures)):
                    raise MalformedReply("a reply whose text, ids or signatures are not strings")
            return reply

    def replies_in(self, data: bytes) -> list[Reply]:
        """The reply in a whole response, streamed or not. There is none in a malformed one."""
        with suppress(MalformedReply):
            if (body := parse_object(data)) is not None:
                return [self.read_reply(body)]
            reader, merger = EventReader(), self.merger(())
            for event in (*reader.feed(data), *reader.close()):
                merger.feed(event)
            return [merger.reply()]
        return []

    def content(self, text: str, files: Sequence[File]) -> str | list[Json]:
        return [{"type": self.text_type, "text": text}, *map(self.file_block, files)] if files else text

    def merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json:
        """The one reply that the client sees. It is the first body itself when nothing has to change."""
        with _well_formed("a reply"):
            return self._merge(replies, hidden)

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def from_signature(self, messages: list[Json], signature: str) -> list[Json]:
        """The rest of a turn, from the thinking with this signature on."""
        return list(
            dropwhile(lambda message: signature not in self.message_key(message).signatures, messages)
        )

    def finished(self, turn: list[Json]) -> list[Json]:
        """A turn that may have been interrupted, as the provider will take it back."""
        return turn

    def text_of(self, reply: Reply) -> str:
        return "".join(self.message_key(message).text for message in reply.messages)

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def question(self, system: str, prompt: str) -> Json:
        """The part of a request that asks one question."""
        return {self.key: [{"role": "system", "content": system}, {"role": "user", "content": prompt}]}

    @abstractmethod
    def tool_definition(self, name: str, description: str, schema: Json) -> Json: ...

    @abstractmethod
    def tools(self, request: Json) -> Iterator[tuple[str, bool]]:
        """Each tool's name, and whether it is deferred."""

    @abstractmethod
    def message_key(self, message: Json) -> MessageKey: ...

    @abstractmethod
    def file_block(self, file: File) -> Json: ...

    @abstractmethod
    def results(self, answers: Sequence[ToolAnswer]) -> list[Json]:
        """The messages that give these answers."""

    @abstractmethod
    def remove(
        self, messages: list[Json], *, signatures: Collection[str] = (), calls: Collection[str] = ()
    ) -> list[Json]:
        """Without this thinking and these calls."""

    @abstractmethod
    def adopt(self, recorded: list[Json], echoed: list[Json]) -> list[Json]:
        """Recorded rounds, with the client's own version of each of its calls and its cache mark."""

    @abstractmethod
    def merger(self, hidden: Collection[str]) -> StreamMerger: ...

    @abstractmethod
    def _read_reply(self, body: Json) -> Reply: ...

    @abstractmethod
    def _merge(self, replies: Sequence[Reply], hidden: Collection[str]) -> Json: ...


def untouched(replies: Sequence[Reply], hidden: Collection[str]) -> bool:
    return len(replies) == 1 and not any(call.name in hidden for call in replies[0].calls)
