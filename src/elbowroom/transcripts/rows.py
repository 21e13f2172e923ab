"""Lines and rows of a JSON Lines log, however damaged, and the recording that they add up to."""

from __future__ import annotations

import codecs
import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from elbowroom._base.plurals import counted
from elbowroom.transcripts.paths import in_database

if TYPE_CHECKING:
    from elbowroom.formats.readings import Reading

Path = str | os.PathLike[str]

MAX_LINE_BYTES = 64 << 20
_BUFFER_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 17

# From 1970 to 9000: any time in between has a date in every time zone.
_LATEST_TIME = 221_845_392_000


class Lines:
    """The lines of a file, as UTF-8. A line past the limit comes cut short."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._file = file
        self._encoding = json.detect_encoding(file.read(512))

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(len(codecs.BOM_UTF8) if self._encoding == "utf-8-sig" else 0)
        if not self._encoding.startswith("utf-8"):
            text = io.TextIOWrapper(self._file, self._encoding, "replace")
            try:
                while piece := text.readline(MAX_LINE_BYTES):
                    yield piece.encode()
            finally:
                if not text.closed:
                    text.detach()
            return
        while line := self._line():
            yield line

    def blocks(self) -> Iterator[bytes | memoryview]:
        """Many whole lines at a time, for a reader that can decode them in one call."""
        if not self._encoding.startswith("utf-8"):
            yield from self
            return
        self._file.seek(len(codecs.BOM_UTF8) if self._encoding == "utf-8-sig" else 0)
        while block := self._file.read(_BLOCK_BYTES):
            if end := block.rfind(b"\n") + 1:
                self._file.seek(end - len(block), os.SEEK_CUR)
                yield memoryview(block)[:end]
            else:
                yield block + self._line()

    def _line(self) -> bytes:
        line = rest = self._file.readline(MAX_LINE_BYTES)
        while len(rest) == MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = self._file.readline(MAX_LINE_BYTES)
        return line


def open_log(path: Path) -> IO[bytes]:
    if within := in_database(path):
        from elbowroom.transcripts.opencode_database import lines_of

        return io.BytesIO(b"".join(lines_of(*within)))
    return open(path, "rb", buffering=_BUFFER_BYTES)


def parse_row(line: bytes) -> dict[str, Any] | None:
    """`None` for a line that is not a JSON object."""
    try:
        try:
            row = msgspec.json.decode(line)
        except ValueError:
            # Clients cut strings in the middle of a surrogate pair, which only the slower parser accepts.
            row = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def seconds(timestamp: object) -> float | None:
    """An ISO 8601 time, in UTC unless it says otherwise, as seconds since the epoch."""
    if not isinstance(timestamp, str):
        return None
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return time if 0 <= time < _LATEST_TIME else None


def client_of(row: dict[str, Any]) -> str | None:
    """Which client wrote a row, if the row shows it."""
    kind = row.get("type")
    if kind in ("session_meta", "response_item", "event_msg", "turn_context") and "payload" in row:
        return "codex"
    if kind == "opencode_session":
        return "opencode"
    if (kind == "session" and "cwd" in row) or (kind == "message" and "parentId" in row):
        return "pi"
    if (kind in ("user", "assistant") and "message" in row) or (kind and "sessionId" in row):
        return "claude-code"
    return None


class Recording(Struct):
    """`times` and `prompt_tokens` have one entry for each item of the request's `messages` or `input`."""

    id: str
    model: str
    request: dict[str, Any]
    times: list[float | None] = []
    compactions: list[int] = []  # the index of the first item after each of the client's compactions
    warnings: list[str] = []
    prompt_tokens: list[int | None] = []  # as the provider counted it, on the first item of each answer
    summaries: list[str] = []  # what the client wrote at each compaction; "" if that is not logged
    client: str = ""
    project: str = ""
    typed: dict[str, str] = {}  # for each text that the client wrote, the user's own words in it, or ""
    digests: dict[int, str] = {}  # what Elbowroom put beside a summary, by the compaction's index above
    cached_tokens: dict[int, int] = {}  # by the size of a prompt; only `with_cache_use` fills these two
    has_hour_cache: bool = False


class StoredSession(Struct):
    """A session in a host's database, before its messages are read."""

    id: str
    parent: str  # the session that started it as a subagent
    project: str
    messages: int
    last: int  # the number of its newest message
    modified: float
    read: Callable[[], Recording]


class ChatRecording:
    """A recording under construction, for a host that spells messages in its own way."""

    def __init__(self, session: str, client: str) -> None:
        self.recording = Recording(session, "", {}, client=client)
        self.system = ""
        self._messages: list[dict[str, Any]] = []
        self._damaged = 0

    @contextmanager
    def skipping_damage(self) -> Iterator[None]:
        """The readers of messages trust the host's own types, which a log on disk need not keep."""
        try:
            yield
        except (LookupError, TypeError, AttributeError):
            self._damaged += 1

    def add(self, reading: Reading, time: float | None, prompt_tokens: int = 0) -> None:
        from elbowroom.formats.readings import chat_message

        self._messages.append(chat_message(reading))
        self.recording.times.append(time)
        self.recording.prompt_tokens.append(prompt_tokens or None)

    def add_compaction(self, summary: str) -> None:
        self.recording.compactions.append(len(self._messages))
        self.recording.summaries.append(summary)

    def finish(self) -> Recording:
        recording = self.recording
        if self.system:
            self._messages.insert(0, {"role": "system", "content": self.system})
            recording.times.insert(0, None)
            recording.prompt_tokens.insert(0, None)
            recording.compactions = [at + 1 for at in recording.compactions]
        if self._damaged:
            recording.warnings.append(f"skipped {counted(self._damaged, 'message')} of an unknown shape")
        recording.request = {"model": recording.model, "messages": self._messages}
        return recording
