"""Server-sent events. Each keeps its own bytes, so that an event which needs no change gets none."""

import re
from typing import Any, NamedTuple

from elbowroom.proxy.bodies import BODY_LIMIT_BYTES, serialize
from elbowroom.proxy.failures import malformed

_BLANK_LINE = re.compile(rb"(?>\r\n|\n|\r){2}")
_LONGEST_SEPARATOR = 4
_BOM = b"\xef\xbb\xbf"


class Event(NamedTuple):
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
            raise malformed(f"a stream event of more than {BODY_LIMIT_BYTES >> 20} MiB")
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
