"""Hermes keeps every session in one SQLite file, with messages in the Chat format."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from elbowroom.conversation import Json
from elbowroom.transcripts.databases import reading
from elbowroom.transcripts.rows import Recording, StoredSession

DATABASE = "state.db"

_JSON_MARK = "\0json:"  # before content that is a list of blocks


def sessions_in(database: str) -> Iterator[StoredSession]:
    """Hermes may start a new session at each compression. These count as one, under the first one's id."""
    with reading(database) as opened:
        rows = {
            row["id"]: row for row in map(dict, opened.execute("SELECT * FROM sessions ORDER BY started_at"))
        }
        sql = "SELECT session_id, count(*), max(id), max(timestamp) FROM messages GROUP BY session_id"
        sizes = {row[0]: tuple(row[1:]) for row in opened.execute(sql)}
    firsts: dict[str, str] = {}
    parts: dict[str, list[str]] = {}
    for session, row in rows.items():
        parent = row["parent_session_id"]
        goes_on = parent in firsts and rows[parent]["end_reason"] == "compression"
        firsts[session] = firsts[parent] if goes_on else session
        if session in sizes:
            parts.setdefault(firsts[session], []).append(session)
    for first, sessions in parts.items():
        row = rows[first]
        parent, project = row["parent_session_id"], row.get("cwd") or ""
        # A branch has a parent too, but is the user's own conversation.
        is_subagent = row["source"] == "subagent" or "_delegate_from" in (row["model_config"] or "")
        counts, ids, times = zip(*(sizes[session] for session in sessions), strict=True)
        yield StoredSession(
            id=first,
            parent=firsts.get(parent, "") if is_subagent else "",
            project=project,
            messages=sum(counts),
            last=max(ids),
            modified=max(times),
            read=partial(_read, database, first, sessions, project),
        )


def _message(row: dict[str, Any]) -> Json:
    content = row["content"] or ""
    if content.startswith(_JSON_MARK):
        content = json.loads(content.removeprefix(_JSON_MARK))
    message = {"role": row["role"], "content": content}
    if row["tool_calls"]:
        message["tool_calls"] = json.loads(row["tool_calls"])
    if row["tool_call_id"]:
        message["tool_call_id"] = row["tool_call_id"]
    return message


def _read(database: str, name: str, sessions: Sequence[str], project: str) -> Recording:
    messages: list[Json] = []
    recording = Recording(name, "", {"messages": messages}, client="hermes", project=project)
    seen: set[str] = set()
    with reading(database) as opened:
        for session in sessions:
            sql = "SELECT * FROM messages WHERE session_id = ? ORDER BY id"
            for row in map(dict, opened.execute(sql, (session,))):
                is_undone = not row.get("active", 1) and not row.get("compacted")
                # A compression writes the calls and results that it keeps once more.
                call = row["tool_call_id"] or row["tool_calls"]
                key = call and f"{call} {hash(row['content'])}"
                if is_undone or key in seen or row["role"] not in ("user", "assistant", "tool"):
                    continue
                if key:
                    seen.add(key)
                try:
                    messages.append(_message(row))
                except (ValueError, AttributeError, RecursionError):
                    recording.warnings.append("skipped a corrupt message")
                else:
                    recording.times.append(row["timestamp"])
    return recording
