"""What went wrong inside a hook, kept for `doctor`. It is a plain file, as the store may be at fault."""

from __future__ import annotations

import json
import os
import time

from elbowroom._base.home import elbowroom_home
from elbowroom.errors import ElbowroomError
from elbowroom.hosts.claude_code.files import checksum, open_private, remove, state_path
from elbowroom.hosts.claude_code.payload import Fields

_MOST_BYTES = 1 << 18
_ERROR_CHARS = 400


def _spare_path() -> str:
    """For a home that cannot be written."""
    import tempfile

    return os.path.join(tempfile.gettempdir(), f"elbowroom-faults-{checksum(elbowroom_home()):08x}.jsonl")


def _is_own(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def _append(path: str, line: bytes) -> bool:
    try:
        with open(open_private(path, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as file:
            status = os.fstat(file.fileno())
            if not _is_own(status):
                return False
            if status.st_size > _MOST_BYTES:
                file.truncate(0)
            file.write(line)
    except OSError:
        return False
    return True


def record_fault(where: str, error: BaseException | str, *, harmless: bool = False) -> None:
    """Never raises."""
    explains_itself = isinstance(error, str | ElbowroomError | OSError)
    cause = str(error) if explains_itself else f"{type(error).__name__}: {error}"
    fault = {"time": time.time(), "where": where[:60], "error": cause[:_ERROR_CHARS], "harmless": harmless}
    line = json.dumps(fault).encode() + b"\n"
    with Guard(None):
        if not _append(state_path("faults.jsonl"), line):
            _append(_spare_path(), line)


class Guard:
    """One part of a hook. If it fails, the fault is recorded under `where` and the other parts still run."""

    def __init__(self, where: str | None) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception) and self._where is not None:
            record_fault(self._where, error)
        return isinstance(error, Exception)


def read_faults() -> list[Fields]:
    faults = []
    for path in (state_path("faults.jsonl"), _spare_path()):
        with Guard(None), open(path, "rb") as file:
            for line in file if _is_own(os.fstat(file.fileno())) else ():
                with Guard(None):
                    faults.append(Fields(json.loads(line)))
    return faults


def clear_faults() -> None:
    for path in (state_path("faults.jsonl"), _spare_path()):
        if os.path.exists(path):
            remove(path)
