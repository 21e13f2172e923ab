"""OpenCode keeps every session in one SQLite file. Here each gets a path and lines, like any other log.

A session's path is `opencode.db/ID`, and that of a child is `opencode.db/ROOT/subagents/agent-ID`, as with
Claude Code.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from elbowroom.transcripts.databases import BYTES_A_MESSAGE, reading

_SESSIONS = """SELECT s.id, s.parent_id, max(s.time_updated, coalesce(max(m.time_updated), 0)), count(m.id)
    FROM session s LEFT JOIN message m ON m.session_id = s.id GROUP BY s.id"""


class SessionStat(NamedTuple):
    """What `os.stat` would say of a session. The size is a guess that grows with it."""

    st_size: int
    st_mtime: float
    st_mtime_ns: int
    st_ctime_ns: int
    st_ino: int = 0


def sessions_in(database: str) -> Iterator[tuple[str, SessionStat]]:
    with reading(database) as opened:
        rows = opened.execute(_SESSIONS).fetchall()
    parents = {session: parent for session, parent, _, _ in rows}
    for session, _, milliseconds, messages in rows:
        line = [session]
        while parents[line[-1]] in parents and parents[line[-1]] not in line:
            line.append(parents[line[-1]])
        names = [session] if len(line) == 1 else [line[-1], "subagents", f"agent-{session}"]
        changed = milliseconds * 1_000_000
        yield (
            os.path.join(database, *names),
            SessionStat(messages * BYTES_A_MESSAGE, milliseconds / 1000, changed, changed),
        )


def _line(kind: str, **fields: Any) -> bytes:
    return msgspec.json.encode({"type": kind, **fields}).replace(b"\n", b" ") + b"\n"


def lines_of(database: str, names: list[str]) -> Iterator[bytes]:
    """One line for the session, and one for each message. `names` are the rest of its path."""
    session = names[-1].removeprefix("agent-")
    with reading(database) as opened:
        run = opened.execute
        row = run("SELECT directory, title, revert FROM session WHERE id = ?", (session,)).fetchone()
        if row is None:
            raise FileNotFoundError(errno.ENOENT, "OpenCode has no such session", session)
        revert = Raw(row[2] or "null")
        yield _line("opencode_session", id=session, root=names[0], cwd=row[0], title=row[1], revert=revert)
        messages = "SELECT id, time_created, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        for message, created, info in run(messages, (session,)):
            parts = run("SELECT data FROM part WHERE message_id = ? ORDER BY id", (message,))
            yield _line(
                "opencode_message",
                id=message,
                timestamp=datetime.fromtimestamp(created / 1000, UTC),
                info=Raw(info),
                parts=[Raw(part) for (part,) in parts],
            )
