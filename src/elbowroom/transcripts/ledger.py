"""What one log says about spend: its requests, and the tool results that may explain them."""

from __future__ import annotations

import heapq
import json
from collections import defaultdict
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from elbowroom._base.masking import masked
from elbowroom.conversation import Call
from elbowroom.conversation.actions import action_of, one_line
from elbowroom.transcripts.rows import Lines, open_log, parse_row, seconds
from elbowroom.usage import Usage

# The last two are logged outside any message's own usage.
Part = Literal["conversation", "subagents", "compaction", "extra_compaction", "extra_side_requests"]

# Past these, a count is damage and not usage.
MAX_REQUEST_TOKENS = 10**9
MAX_RUNNING_TOKENS = 10**15

NO_WINDOW = -1

# Starts the id of a request for which the client logged none.
MADE_UP_ID = "codex:"


class Counts(Struct, array_like=True, gc=False, kw_only=True):
    """The counters of `Usage`, for records that are stored or added up."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def add_counts(self, other: Counts | Usage) -> None:
        self.input += other.input
        self.output += other.output
        self.cache_read += other.cache_read
        self.cache_write += other.cache_write
        self.cache_write_1h += other.cache_write_1h


class Request(Counts):
    id: str  # the same in every log that holds this request
    time: float
    model: str
    part: Part = "conversation"
    window: int = NO_WINDOW  # compactions before it; none if it does not extend this log's conversation
    service: str = ""  # the tier, as `usage` names it
    copied: bool = False  # the log shows that it was made elsewhere
    change: str = ""  # what the log says has changed since the request before


class Output(Struct, array_like=True, gc=False):
    """A tool result, or the part of one that the window already held."""

    after: int  # the index of the request that came before it
    size: int  # in bytes
    tool: str
    subject: str


class Tally(Struct, array_like=True):
    """What the client's own running total gained for one model between two times."""

    id: str  # the same in a copy of the log
    start: float
    end: float
    logged: float
    model: str
    counts: list[int]  # input, output, cache read, cache write
    compactions: int


class Skipped(Struct, array_like=True):
    cut_off: int = 0
    corrupt: int = 0
    unknown: int = 0

    def add(self, other: Skipped) -> None:
        self.cut_off += other.cut_off
        self.corrupt += other.corrupt
        self.unknown += other.unknown


class Ledger(Struct, array_like=True):
    session: str
    project: str
    requests: list[Request]
    skipped: Skipped
    largest: list[Output] = []
    repeats: list[Output] = []
    tallies: list[Tally] = []
    opening: int | None = None  # bytes of conversation in the first prompt; unknown if it began elsewhere


Row = TypeVar("Row")

LARGEST_A_DAY = 10

_NAME_CHARS = 200
_SHELL_TOOLS = frozenset(("Bash", "bash", "exec_command", "shell", "shell_command"))
_SHELL_READERS = ("cat ", "sed ", "head ", "nl ")
# No window holds more text than this, so a read from further back is no longer in it.
_WINDOW_BYTES = 16 << 20
_SMALLEST_REPEAT_BYTES = 200


class _Arguments(Struct, gc=False):
    file_path: Any = None
    file: Any = msgspec.field(default=None, name="filePath")
    command: Any = None
    cmd: Any = None
    pattern: Any = None
    url: Any = None
    query: Any = None
    description: Any = None
    path: Any = None


_decode_arguments = msgspec.json.Decoder(_Arguments).decode


def _subject(arguments: Raw | str) -> str:
    try:
        fields = _decode_arguments(arguments)
    except (ValueError, RecursionError):
        return arguments if isinstance(arguments, str) else ""
    for value in msgspec.structs.astuple(fields):
        # A command can be a list of words, such as `bash -lc SCRIPT`.
        value = value[-1] if isinstance(value, list) and value else value
        if value and isinstance(value, str):
            return str(value)
    return ""


def _masked_start(subject: str) -> str:
    """It goes into the index and into reports. A secret is masked before the cut can take its context."""
    return masked(subject[: 10 * _NAME_CHARS])


def _path_read(tool: str, arguments: Raw | str) -> str:
    if tool in ("Read", "read"):
        return _subject(arguments)
    if tool in _SHELL_TOOLS and (command := _subject(arguments)).startswith(_SHELL_READERS):
        action = action_of(Call("", tool, {"command": command}, command))
        return action.paths[0] if action.kind == "read" else ""
    return ""


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def name_of(value: object) -> str:
    return value[:_NAME_CHARS] if isinstance(value, str) else ""


class Bookkeeper(Generic[Row]):
    """A client's reader names its row type and the kinds of row that it knows, and implements `add`."""

    decoder: msgspec.json.Decoder[Row]
    used_kinds: frozenset[str]
    passed_kinds: frozenset[str]

    def __init__(self, path: str, session: str, modified: float) -> None:
        self.path = path
        self.ledger = Ledger(session, "", [], Skipped(), opening=0)
        self.window = 0
        self.change = ""
        self.calls: dict[str, tuple[str, Raw | str]] = {}
        self.timestamp = ""
        self._modified = modified
        self._positions: dict[str, int] = {}
        self._largest: dict[float, list[tuple[int, int, int, str, Raw | str]]] = defaultdict(list)
        self._settings: dict[str, object] = {}
        self._results = 0
        self._reads: dict[str, str | set[str]] = {}
        self._read_bytes = 0

    def add(self, row: Row) -> None:
        raise NotImplementedError

    def without_content(self, row: dict[str, Any]) -> dict[str, Any]:
        """Only what a row says about usage, for when the rest has a shape that is not known."""
        return row

    def read(self) -> Ledger:
        decode, add = self.decoder.decode, self.add
        with open_log(self.path) as file:
            for line in Lines(file):
                try:
                    row = decode(line)
                except (ValueError, RecursionError):
                    self._salvage(line)
                else:
                    add(row)
        self.ledger.largest = [
            Output(after, size, name_of(tool), one_line(_masked_start(_subject(arguments)), _NAME_CHARS))
            for day in self._largest.values()
            for size, _, after, tool, arguments in day
        ]
        return self.ledger

    def _salvage(self, line: bytes) -> None:
        skipped, row = self.ledger.skipped, parse_row(line)
        if row is None:
            if line.strip():
                skipped.corrupt += line.endswith(b"\n")
                skipped.cut_off += not line.endswith(b"\n")
            return
        kind = name_of(row.get("type"))
        if kind not in self.used_kinds:
            self.pass_over(kind)
            return
        for attempt in (row, self.without_content(row)):
            try:
                decoded = self.decoder.decode(
                    json.dumps(attempt, ensure_ascii=False).encode(errors="replace")
                )
            except (ValueError, RecursionError):
                continue
            self.add(decoded)
            return
        skipped.corrupt += 1

    def pass_over(self, kind: str) -> None:
        if kind not in self.passed_kinds:
            self.ledger.skipped.unknown += 1

    def now(self) -> float:
        """The newest time that the log has given. A request without one still has to be counted."""
        time = seconds(self.timestamp)
        if time is not None:
            return time
        return self.ledger.requests[-1].time if self.ledger.requests else self._modified

    def known(self, request_id: str) -> Request | None:
        position = self._positions.get(request_id)
        return None if position is None else self.ledger.requests[position]

    def note_request(self, request: Request) -> None:
        """Add a request, or put a fuller row of it in the place of the one before."""
        requests = self.ledger.requests
        position = self._positions.setdefault(request.id, len(requests))
        if position == len(requests):
            requests.append(request)
            if request.window >= 0:
                request.change, self.change = request.change or self.change, ""
        elif (request.output, request.prompt) > (requests[position].output, requests[position].prompt):
            earlier, requests[position] = requests[position], request
            request.window, request.change = earlier.window, request.change or earlier.change

    def note_counted(self, request: Request) -> None:
        """Add a request, unless its counts are empty or beyond belief."""
        if max(request.prompt, request.output) > MAX_REQUEST_TOKENS:
            self.ledger.skipped.corrupt += 1
        elif request.prompt or request.output:
            self.note_request(request)

    def note_setting(self, name: str, value: object) -> None:
        """`name` is the change that a new value stands for."""
        if self._settings.setdefault(name, value) != value:
            self._settings[name], self.change = value, name

    def note_prompt(self, text: str) -> None:
        self.change = self.change or "prompt"
        if not self.ledger.requests and self.ledger.opening is not None:
            self.ledger.opening += byte_size(text)

    def note_inherited_history(self) -> None:
        if not self.ledger.requests:
            self.ledger.opening = None

    def note_compaction(self) -> None:
        self.window += 1
        self.calls.clear()
        self.forget_reads()

    def forget_reads(self) -> None:
        self._reads.clear()
        self._read_bytes = 0

    def note_result(self, call_id: str, text: str) -> None:
        call, requests = self.calls.pop(call_id, None), self.ledger.requests
        if call is None or not requests:
            return
        size = byte_size(text)
        self._results += 1
        day = self._largest[requests[-1].time // 86_400]
        if len(day) < LARGEST_A_DAY:
            heapq.heappush(day, (size, self._results, len(requests) - 1, *call))
        elif size > day[0][0]:
            heapq.heapreplace(day, (size, self._results, len(requests) - 1, *call))
        if size >= _SMALLEST_REPEAT_BYTES and (path := _path_read(*call)):
            self._note_read(call[0], path, text, size)

    def _note_read(self, tool: str, path: str, text: str, size: int) -> None:
        """A read is a repeat if the window already holds most of its lines, from the same file."""
        if self._read_bytes > _WINDOW_BYTES:
            self.forget_reads()
        self._read_bytes += size
        held = self._reads.get(path)
        if held is None:
            # Most files are read once, so the split into lines waits for a second read.
            self._reads[path] = text
            return
        if isinstance(held, str):
            held = self._reads[path] = set(held.split("\n"))
        lines = text.split("\n")
        repeated = byte_size("\n".join(filter(held.__contains__, lines)))
        held.update(lines)
        if repeated > size / 2:
            self.ledger.repeats.append(Output(len(self.ledger.requests) - 1, repeated, tool, name_of(path)))
