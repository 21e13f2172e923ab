"""Bytes on the wire: JSON bodies and server-sent events."""

import json
import re
from typing import Any, NamedTuple

import msgspec

# A client that is never told to compact keeps sending its whole history, so this is well above the
# providers' own limits.
BODY_LIMIT_BYTES = 128 << 20

_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r){2}")
_LONGEST_SEPARATOR = 4
_BOM = b"\xef\xbb\xbf"


class MalformedReply(Exception):
    """A provider's reply is not in its API's format. The message says what was sent."""


def parse_object(data: bytes) -> dict[str, Any] | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        try:
            value = msgspec.json.decode(data)
        except ValueError:
            # JavaScript clients send half a surrogate pair when they cut a string, which msgspec refuses.
            value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def serialize(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


class Event(NamedTuple):
    """It keeps its own bytes, so that an event which needs no change is passed on as it came."""

    raw: bytes
    data: bytes | None  # None for a comment or a keep-alive


def _event(raw: bytes) -> Event:
    # The line feed of the last event's CRLF may have come after that event was passed on.
    lines = raw.lstrip(b"\r\n").removeprefix(_BOM).splitlines()
    data = [line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")]
    return Event(raw, b"\n".join(data) or None)


class EventReader:
    """Bytes in, in any pieces; events out, each as soon as its blank line has come."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(0, len(self._pending) - _LONGEST_SEPARATOR)
        self._pending += chunk
        events, start = [], 0
        while blank := _BLANK_LINE.search(self._pending, max(start, searched)):
            events.append(_event(bytes(self._pending[start : blank.end()])))
            start = blank.end()
        del self._pending[:start]
        if len(self._pending) > BODY_LIMIT_BYTES:
            raise MalformedReply(f"a stream event of more than {BODY_LIMIT_BYTES >> 20} MiB")
        return events

    def close(self) -> list[Event]:
        """Some servers leave out the blank line after their last event."""
        rest = bytes(self._pending).rstrip(b"\r\n")
        self._pending.clear()
        return [_event(rest + b"\n\n")] if rest.strip() else []


def frame(payload: dict[str, Any], *, named: bool = True) -> bytes:
    """`named` repeats the payload's type as the event's name, as Messages and Responses do."""
    name = b"event: " + serialize(payload.get("type", ""))[1:-1] + b"\n" if named else b""
    return name + b"data: " + serialize(payload) + b"\n\n"
