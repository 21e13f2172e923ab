"""The host keeps working: a fault of Elbowroom's is recorded for `doctor`, and the work goes on.

The engine, the proxy and the adapters record their faults in the archive. Hooks use a plain file, which is
quicker to open and works when the archive is what failed.
"""

from __future__ import annotations

import json
import os
import time

from elbowroom._base.home import checksum, elbowroom_home, open_private, remove, state_path
from elbowroom.errors import ElbowroomError, Excluded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MOST_BYTES = 1 << 18
_CAUSE_CHARS = 500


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


def record_fault(where: str, cause: str, *, harmless: bool = False) -> None:
    """In the hooks' file. Never raises."""
    fault = {"time": time.time(), "where": where[:60], "error": cause[:_CAUSE_CHARS], "harmless": harmless}
    line = json.dumps(fault).encode() + b"\n"
    with Guard(None):
        if not _append(state_path("faults.jsonl"), line):
            _append(_spare_path(), line)


def cause_of(error: Exception) -> str:
    explains_itself = isinstance(error, ElbowroomError | OSError) and str(error)
    return (str(error) if explains_itself else f"{type(error).__name__}: {error}")[:_CAUSE_CHARS]


class Guard:
    """Go on after the block if it fails, and call `record(where, cause)` unless `where` is None.

    `but` names the errors that the caller has to see.
    """

    def __init__(
        self,
        where: str | None,
        record: Callable[[str, str], object] = record_fault,
        *,
        but: tuple[type[Exception], ...] = (),
    ) -> None:
        self._where, self._record, self._but = where, record, but

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or isinstance(error, self._but):
            return False
        if self._where is not None and not isinstance(error, Excluded):  # that is a wish, and no fault
            with Guard(None):  # the place for records may be the very thing that failed
                self._record(self._where, cause_of(error))
        return True


def read_faults() -> list[dict[str, object]]:
    faults = []
    for path in (state_path("faults.jsonl"), _spare_path()):
        with Guard(None), open(path, "rb") as file:
            for line in file if _is_own(os.fstat(file.fileno())) else ():
                with Guard(None):
                    faults.append(dict(json.loads(line)))
    return faults


def clear_faults() -> None:
    for path in (state_path("faults.jsonl"), _spare_path()):
        if os.path.exists(path):
            remove(path)
