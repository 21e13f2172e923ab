"""What one log says about spend: its requests, and the tool results that may explain them."""

from __future__ import annotations

import heapq
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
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
# Some relays give many replies one id. So ours is the provider's, this mark, and what tells it apart.
ID_MARK = "\n"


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
    earlier_passes: int = 0  # prompt tokens of all but the last pass, in a turn around an advisor

    @property
    def context(self) -> int:
        return self.input + self.cache_read + self.cache_write - self.earlier_passes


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
    alias: str = ""  # if it has one request: the id of that in a fork that shows the provider's to be reused


Row = TypeVar("Row")

LARGEST_A_DAY = 10

_NAME_CHARS = 200
_SHELL_TOOLS = frozenset(("Bash", "bash", "exec_command", "shell", "shell_command"))
_FILE_READERS = frozenset(("Read", "read"))
_READING_TOOLS = _SHELL_TOOLS | _FILE_READERS
_SEVERAL_COMMANDS = re.compile(r";|&&|\n.")
_DATE_CHARS = len("2026-01-01")
_QUOTE = ord('"')
_LINE_END = b"\\n"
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


class _Read(Struct, gc=False):
    file_path: str = ""
    command: str = ""
    offset: float = 0
    limit: float = math.inf


class _Region(Struct, gc=False, eq=False):
    """Part of a file that the window holds. It is split into lines only if a later read overlaps it."""

    first: float
    last: float
    content: bytes | set[bytes]


class _Piece(Struct, gc=False):
    text: str = ""


_decode_arguments = msgspec.json.Decoder(_Arguments).decode
_decode_read = msgspec.json.Decoder(_Read).decode
_decode_content = msgspec.json.Decoder(str | list[_Piece] | None).decode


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


def _shown_subject(tool: str, arguments: Raw | str) -> str:
    """It goes into the index and into reports. A secret is masked before the cut can take its context."""
    subject = _subject(arguments)[: 10 * _NAME_CHARS]
    return one_line(subject if tool in _FILE_READERS else masked(subject), _NAME_CHARS)


def _file_read(tool: str, arguments: Raw | str) -> tuple[str, float, float]:
    """The file that a call reads, or "", and the line numbers that its result must lie between."""
    try:
        call = _decode_read(arguments)
    except (ValueError, RecursionError):
        call = _Read()
    if tool in _FILE_READERS:
        # A line more at the end, as clients disagree on whether the first is 0 or 1.
        return call.file_path or _subject(arguments), call.offset, call.offset + call.limit + 1
    command = call.command or _subject(arguments)
    if command.startswith(_SHELL_READERS) and not _SEVERAL_COMMANDS.search(command):
        action = action_of(Call("", tool, {"command": command}, command))
        if action.kind == "read":
            return action.paths[0], 0, math.inf
    return "", 0, 0


def text_of(content: str | Raw) -> str:
    """A text that may still be JSON: a string, or a list of blocks."""
    if isinstance(content, str):
        return content
    try:
        value = _decode_content(content)
    except (ValueError, RecursionError):
        return ""
    return value if isinstance(value, str) else "\n".join([piece.text for piece in value or ()])


def _is_json_string(content: str | Raw) -> bool:
    return isinstance(content, Raw) and memoryview(content)[0] == _QUOTE


def _size_of(content: str | Raw) -> int:
    """Bytes of text. Where escapes are few, they are line ends and quotes, and counting them is enough."""
    if isinstance(content, Raw) and _is_json_string(content):
        escapes = bytes(content).count(b"\\")
        if escapes < len(content) / 12:
            return len(content) - len('""') - escapes
    return byte_size(text_of(content))


def _comparable(content: str | Raw) -> bytes:
    """A text as JSON spells it, without the quotes. It is a copy: a `Raw` keeps its whole block in memory."""
    if isinstance(content, Raw) and (view := memoryview(content))[0] == _QUOTE:
        return view[1:-1].tobytes()
    return text_of(content).encode(errors="replace").replace(b"\n", _LINE_END)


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
        self._largest: dict[str, list[tuple[int, int, int, str, Raw | str, Raw | str]]] = defaultdict(list)
        self._settings: dict[str, object] = {}
        self._results = 0
        self._reads: dict[str, list[_Region]] = defaultdict(list)
        self._read_bytes = 0

    def add(self, row: Row) -> None:
        raise NotImplementedError

    def add_all(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.add(row)

    @classmethod
    def knows(cls, row: dict[str, Any]) -> bool:
        """Whether a row is either used, or known to hold nothing of use."""
        kind = name_of(row.get("type"))
        return kind in cls.used_kinds or kind in cls.passed_kinds

    def finish(self) -> None:
        """Called after the last row."""

    def without_content(self, row: dict[str, Any]) -> dict[str, Any]:
        """Only what a row says about usage, for when the rest has a shape that is not known."""
        return row

    def read(self) -> Ledger:
        with open_log(self.path) as file:
            for block in Lines(file).blocks():
                try:
                    rows = self.decoder.decode_lines(block)
                except (ValueError, RecursionError):
                    self._add_singly(block)
                else:
                    self.add_all(rows)
        self.finish()
        self.ledger.largest = [
            Output(after, _size_of(content), name_of(tool), _shown_subject(tool, arguments))
            for day in self._largest.values()
            for _, _, after, tool, arguments, content in day
        ]
        return self.ledger

    def _add_singly(self, block: bytes | memoryview) -> None:
        for line in io.BytesIO(block):
            try:
                row = self.decoder.decode(line)
            except (ValueError, RecursionError):
                self._salvage(line)
            else:
                self.add(row)

    def _salvage(self, line: bytes) -> None:
        skipped, row = self.ledger.skipped, parse_row(line)
        if row is None:
            if line.strip():
                skipped.corrupt += line.endswith(b"\n")
                skipped.cut_off += not line.endswith(b"\n")
            return
        if name_of(row.get("type")) not in self.used_kinds:
            skipped.unknown += not self.knows(row)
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
        return (self.ledger.requests and self.ledger.requests[-1].time) or self._modified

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

    def note_prompt(self, text: str | Raw) -> None:
        self.change = self.change or "prompt"
        if not self.ledger.requests and self.ledger.opening is not None:
            self.ledger.opening += byte_size(text_of(text))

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

    def note_result(self, call_id: str, content: str | Raw) -> None:
        """Most results are neither among the largest nor read twice, and those stay undecoded."""
        call, requests = self.calls.pop(call_id, None), self.ledger.requests
        if call is None or not requests:
            return
        size = len(content)
        day = self._largest[self.timestamp[:_DATE_CHARS]]
        if len(day) < LARGEST_A_DAY or size > day[0][0]:
            if not _is_json_string(content):
                content = text_of(content)  # an image among its blocks is not text
            self._results += 1
            entry = len(content), self._results, len(requests) - 1, *call, content
            (heapq.heappush if len(day) < LARGEST_A_DAY else heapq.heappushpop)(day, entry)
        if size >= _SMALLEST_REPEAT_BYTES and call[0] in _READING_TOOLS:
            path, first, last = _file_read(*call)
            if path:
                self._note_read(call[0], path, first, last, content)

    def _note_read(self, tool: str, path: str, first: float, last: float, content: str | Raw) -> None:
        """A read is a repeat if the window already holds most of its lines, from the same file."""
        if self._read_bytes > _WINDOW_BYTES:
            self.forget_reads()
        self._read_bytes += len(content)
        regions, text = self._reads[path], _comparable(content)
        overlapped = [one for one in regions if one.first < last and first < one.last] if regions else ()
        # The usual repeat is an unchanged part of one earlier read, and then nothing need be split.
        if len(overlapped) == 1 and isinstance(whole := overlapped[0].content, bytes) and text in whole:
            self._note_repeat(tool, path, content, 1.0)
            return
        regions.append(region := _Region(first, last, text))
        if not overlapped:
            return
        held: set[bytes] = set()
        for one in overlapped:
            held.update(one.content if isinstance(one.content, set) else one.content.split(_LINE_END))
            region.first, region.last = min(region.first, one.first), max(region.last, one.last)
            regions.remove(one)
        lines = text.split(_LINE_END)
        repeated = [*filter(held.__contains__, lines)]
        held.update(lines)
        region.content = held
        share = (sum(map(len, repeated)) + len(repeated)) / (sum(map(len, lines)) + len(lines))
        self._note_repeat(tool, path, content, share)

    def _note_repeat(self, tool: str, path: str, content: str | Raw, share: float) -> None:
        if share > 0.5 and (size := _size_of(content)) >= _SMALLEST_REPEAT_BYTES:
            after = len(self.ledger.requests) - 1
            self.ledger.repeats.append(Output(after, round(share * size), tool, name_of(path)))
