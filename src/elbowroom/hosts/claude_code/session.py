"""What the hooks remember about one session or subagent.

It is one small file, because opening the store would take longer than a hook may. It holds nothing that
cannot be lost: the work itself is in the transcript and the store.
"""

from __future__ import annotations

import json
import os
import sys
import time

from elbowroom._base.faults import Guard, record_fault
from elbowroom._base.home import (
    files_in,
    handoff_path,
    open_private,
    remove,
    safe_name,
    session_path,
    state_path,
)
from elbowroom.errors import StoreError
from elbowroom.hosts.claude_code.payload import Fields, Payload
from elbowroom.usage import read_usage
from elbowroom.watch.watcher import Record, Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# A longer backlog is worked off over the following hooks, so that none of them is slow.
STEP_BYTES = 1 << 18
_RECENT_ANSWERS = 8

# For each model: input, output, cache reads, 5-minute writes and 1-hour writes, in the order of `Prices`.
Totals = dict[str, list[int]]


def add_totals(totals: Totals, more: Totals) -> None:
    for model, counts in more.items():
        totals[model] = [a + b for a, b in zip(totals.get(model, [0] * 5), counts, strict=True)]


def _counts(report: Fields) -> list[int]:
    usage = read_usage(report.raw)
    short_lived = usage.cache_write - usage.cache_write_1h
    return [usage.input, usage.output, usage.cache_read, short_lived, usage.cache_write_1h]


class Meter(Record):
    def __init__(self) -> None:
        self.offset = 0
        self.totals: Totals = {}
        self.answers: dict[str, list[int]] = {}  # an answer has a row for each block, and the last one counts
        self.reported_size = 0  # of the transcript when a half-written line was last reported

    @property
    def used_tokens(self) -> int | None:
        """Cache reads are left out: they were counted when they were new."""
        return sum(sum(counts) - counts[2] for counts in self.totals.values()) if self.totals else None

    def advance(self, path: str, most_bytes: int = STEP_BYTES) -> Totals:
        """Returns what was added."""
        try:
            with open(path, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                is_whole = file.read(1) in (b"", b"\n", b"}")
                if size < self.offset:
                    self.offset, self.totals, self.answers = 0, {}, {}
                file.seek(self.offset)
                block = file.read(min(most_bytes, size - self.offset))
        except FileNotFoundError:
            return {}  # the client creates it after the first prompt
        if not is_whole and size != self.reported_size:
            self.reported_size = size
            record_fault("transcript", f"skipped a half-written line at the end of {path}", harmless=True)
        *lines, rest = block.split(b"\n")
        # A line longer than a step is a tool's output, and its pieces fail to parse.
        self.offset += len(block) - (len(rest) if len(rest) < most_bytes else 0)
        added: Totals = {}
        for line in lines:
            if b'"usage"' in line and b'"assistant"' in line:
                add_totals(added, self._read(line))
        add_totals(self.totals, added)
        return added

    def _read(self, line: bytes) -> Totals:
        try:
            message = Fields(json.loads(line)).table("message")
        except (ValueError, RecursionError):
            return {}
        counts, answer = _counts(message.table("usage")), message.text("id")
        if not any(counts):
            return {}
        before = self.answers.pop(answer, [0] * 5)
        # Some relays give every answer one id. Its rows agree on the prompt, unless it took several passes.
        prompts = {sum(one) - one[1] for one in (before, counts)}
        if len(prompts) > 1 and before[1] > 1 and not message.table("usage").raw.get("iterations"):
            before = [0] * 5
        if answer:
            self.answers = dict([*self.answers.items(), (answer, counts)][-_RECENT_ANSWERS:])
        return {message.text("model")[:100]: [new - old for new, old in zip(counts, before, strict=True)]}


_VERSION = 1
_LOCK_WAIT_SECONDS = 10


class Session(Record):
    def __init__(self) -> None:
        self.version = _VERSION
        self.project = ""
        self.transcript = ""
        self.earlier: list[str] = []  # the transcripts that this session continues after /clear, oldest first
        self.model = ""
        self.window_tokens = 0
        self.compact_window_tokens = 0  # as the status line reveals it
        self.reported_usd = 0.0  # by the status line
        self.saved_tokens = 0
        self.compactions = 0
        self.prompt = ""
        self.todos: dict[str, list[str]] = {}  # status and text of those still open
        self.launching: list[str] = []  # calls that are about to start a background command
        self.background: list[str] = []  # the ids of such commands
        self.recent_calls: dict[str, list[int]] = {}  # for each agent, those that it might run again
        self.failed_commands: dict[str, str | None] = {}  # by call, for the mod; None if it is to stay whole
        self.subagents: Totals = {}
        self.meter = Meter()
        self.watcher = Watcher()


def _lock(descriptor: int) -> None:
    """Closing the file releases the lock."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
        return None
    import fcntl

    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.005)
    raise StoreError("the session's state is locked by another process")


def _parse(data: bytes) -> Session:
    try:
        return Session().load(json.loads(data or b"{}"))
    except (ValueError, RecursionError):
        record_fault("state", "a session's state was damaged and starts afresh", harmless=True)
        return Session()


class Editing:
    """The state under a lock, saved on leaving. Parallel calls run their hooks at once."""

    def __init__(self, session: str, agent: str = "") -> None:
        self._path = session_path(session, agent)

    def __enter__(self) -> Session:
        self._file = open(open_private(self._path, os.O_RDWR), "r+b", buffering=0)
        try:
            _lock(self._file.fileno())
            self._before = self._file.readall()
        except BaseException:
            self._file.close()
            raise
        self._session = _parse(self._before)
        return self._session

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with self._file as file:
            # One padded write and no truncation, so that a hook that is killed leaves valid JSON.
            after = json.dumps(self._session.dump()).encode().ljust(len(self._before))
            if error is None and after != self._before:
                file.seek(0)
                file.write(after)


def read_session(session: str) -> Session:
    """For a reader that can do without: what cannot be read is a fresh state."""
    if os.path.exists(session_path(session)):
        with Guard("state"), Editing(session) as state:
            return state
    return Session()


_REMEMBERED_JOBS = 200


def background_launching(payload: Payload) -> None:
    """The command may end before the client has told its id, so until then every output counts as its."""
    with Editing(payload.session) as session:
        session.launching.append(payload.text("tool_use_id"))


def background_settled(payload: Payload) -> None:
    task = payload.table("tool_response").text("backgroundTaskId")
    # A launch that the user refuses has no event of its own.
    turn_is_over = not payload.text("tool_name")
    if task or turn_is_over or payload.table("tool_input").raw.get("run_in_background"):
        with Editing(payload.session) as session:
            call = payload.text("tool_use_id")
            session.launching = [] if turn_is_over else [one for one in session.launching if one != call]
            if task:
                session.background = [*session.background, task][-_REMEMBERED_JOBS:]


def is_background_output(session: Session, output_path: str) -> bool:
    """The client names a command's output file after its id."""
    return bool(session.launching) or os.path.basename(output_path).partition(".")[0] in session.background


def _files() -> list[os.DirEntry[str]]:
    return [entry for folder in ("sessions", "handoffs", "cleared") for entry in files_in(state_path(folder))]


def remove_unused(since: float, *, dry_run: bool = False) -> int:
    """Returns the number of files."""
    count = 0
    for entry in _files():
        with Guard(None):
            if entry.stat().st_mtime < since:
                count += dry_run or remove(entry.path)
    return count


def remove_holding(refs: frozenset[str], literals: Iterable[str]) -> int:
    """The files that cite one of these references or hold one of these texts. Returns their number."""
    from elbowroom._base.references import REFERENCE

    count = 0
    for entry in _files():
        with Guard(None):
            with open(entry.path, encoding="utf-8", errors="replace") as file:
                text = file.read()
            if not refs.isdisjoint(REFERENCE.findall(text)) or any(one in text for one in literals):
                count += remove(entry.path)
    return count


def _owner(entry: os.DirEntry[str]) -> str:
    """A marker of /clear ends with its session's name. The other files start with it."""
    is_marker = os.path.basename(os.path.dirname(entry.path)) == "cleared"
    return entry.name.split(".")[-1 if is_marker else 0]


def _detach(successor: str, session: str) -> bool:
    """Else a session that went on after /clear would archive and quote the forgotten one again."""
    with Editing(successor) as state:
        before = state.earlier
        state.earlier = [path for path in before if os.path.basename(path) != f"{session}.jsonl"]
    return state.earlier != before and remove(handoff_path(successor))


def remove_session(session: str) -> int:
    """Its state and hand-offs, its subagents', and the hand-offs that continue it. Returns their number."""
    count = sum(remove(entry.path) for entry in _files() if _owner(entry) == safe_name(session))
    others = (entry.name.removesuffix(".json") for entry in files_in(state_path("sessions")))
    return count + sum(_detach(name, session) for name in others if name == safe_name(name))
