"""What the hooks remember about one session or subagent.

It is one small file, because opening the store would take longer than a hook may. It holds nothing that
cannot be lost: the work itself is in the transcript and the store.
"""

from __future__ import annotations

import json
import os
import sys
import time

from elbowroom.errors import StoreError
from elbowroom.hosts.claude_code.faults import Guard, record_fault
from elbowroom.hosts.claude_code.files import open_private, session_path
from elbowroom.hosts.claude_code.meter import Meter, Totals
from elbowroom.watch.record import Record
from elbowroom.watch.watcher import Watcher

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
