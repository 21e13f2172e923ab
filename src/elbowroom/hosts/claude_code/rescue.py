"""Shorten a failed command's output before the client cuts its ending off. The shell prefix runs this.

The client gives each command a file as its output, and reads that file once the command has ended. So the
command runs untouched, and this program, which inherits the file, replaces what it holds. The mod sees an
output only after the cut, so it takes over those that are too short for one.
"""

from __future__ import annotations

import os
import stat
import sys

from elbowroom._base.faults import Guard
from elbowroom.compress import SMALL_CHARS
from elbowroom.hosts.claude_code.client import CachedSettings, has_mod
from elbowroom.hosts.claude_code.exemptions import would_be_exempt
from elbowroom.hosts.claude_code.outputs import MAX_FILE_BYTES, compress
from elbowroom.hosts.claude_code.session import is_background_output, read_session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_OUTPUT = 1
# The client shows this much of a failure, after a line with the exit status.
_SHOWN_CHARS = 10_000
_FITTING_CHARS = 9_500


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def command_in(script: str) -> str:
    """The model's command, which the client wraps as `… && eval 'COMMAND' && pwd -P`."""
    import shlex

    try:
        words = shlex.split(script)
    except ValueError:
        return ""
    starts = [index for index in range(1, len(words) - 1) if words[index - 1 : index + 1] == ["&&", "eval"]]
    return words[starts[-1] + 1] if starts else ""


def _read(file: IO[bytes], size: int) -> bytes:
    if size <= MAX_FILE_BYTES:
        return file.read(size)
    head = file.read(MAX_FILE_BYTES // 4)
    file.seek(size - MAX_FILE_BYTES // 4)
    tail = file.read(MAX_FILE_BYTES // 4)
    missing = size - len(head) - len(tail)
    gap = f"\nelbowroom: error: the log is too large; {missing:,} bytes here were not kept\n"
    return head + gap.encode() + tail


def rescue(script: str) -> None:
    status = os.fstat(_OUTPUT)
    if (
        not stat.S_ISREG(status.st_mode)
        or status.st_size < (_FITTING_CHARS if has_mod() else SMALL_CHARS)
        or not (cached := CachedSettings()).options.compress_outputs
    ):
        return
    path, name = _path_of(_OUTPUT), os.environ.get("CLAUDE_CODE_SESSION_ID", "")
    session, command = read_session(name), command_in(script)
    if is_background_output(session, path) or would_be_exempt(command, session, cached):
        return
    with open(path, "r+b") as file:
        short = compress(
            _read(file, status.st_size).decode("utf-8", "surrogateescape"),
            session=name,
            project=session.project or os.path.realpath("."),
            tool="Bash",
            command=command,
            failed=True,
            cap=_FITTING_CHARS,
            shown=_SHOWN_CHARS,
        )
        if short is None:
            return
        # A job that the command left running may have written more meanwhile.
        file.seek(status.st_size)
        later = file.read()
        file.seek(0)
        file.write(short.encode() + (b"\n" + later if later else b""))
        file.truncate()


if __name__ == "__main__":
    with Guard("shell prefix"):
        rescue(sys.argv[1])
