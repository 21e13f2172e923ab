"""OpenClaw keeps each agent's sessions in one SQLite file. Their events are like the rows of pi's log."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from elbowroom._base.fields import text_at
from elbowroom.errors import BadInput
from elbowroom.transcripts.databases import reading
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.rows import MAX_LINE_BYTES, Recording, StoredSession, parse_row

DATABASE = "openclaw-agent.sqlite"

_SESSIONS = """SELECT w.session_id, count(*), max(e.seq), max(e.created_at),
    (SELECT event_json FROM transcript_events WHERE session_id = w.session_id ORDER BY seq LIMIT 1),
    (SELECT session_id FROM session_windows WHERE session_key = w.spawned_by AND created_at <= w.created_at
        ORDER BY created_at DESC LIMIT 1)
    FROM session_windows w JOIN transcript_events e USING (session_id) GROUP BY w.session_id"""


def sessions_in(database: str) -> Iterator[StoredSession]:
    with reading(database) as opened:
        rows = opened.execute(_SESSIONS).fetchall()
    for session, events, last, milliseconds, header, parent in rows:
        yield StoredSession(
            id=session,
            parent=parent or "",
            project=text_at(parse_row((header or "").encode()), "cwd"),
            messages=events,
            last=last,
            modified=milliseconds / 1000,
            read=partial(_read, database, session),
        )


def _unpacked(data: bytes) -> bytes:
    try:
        import zstandard
    except ImportError:
        raise BadInput(
            "OpenClaw compresses long messages; install Elbowroom with its `openclaw` extra"
        ) from None
    try:
        return zstandard.ZstdDecompressor().stream_reader(data).read(MAX_LINE_BYTES)
    except zstandard.ZstdError:
        return b""


def _read(database: str, session: str) -> Recording:
    from elbowroom.transcripts.pi import PiRecorder

    recorder, damaged = PiRecorder(Transcript(database, "openclaw", 0, 0)), False
    with reading(database) as opened:
        sql = "SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq"
        for event in map(dict, opened.execute(sql, (session,))):
            text = event["event_json"]
            if row := parse_row(_unpacked(event["event_zstd"]) if text is None else text.encode()):
                recorder.add(row)
            else:
                damaged = True
    recording = recorder.finish()
    recording.id = session
    if damaged:
        recording.warnings.append("skipped a corrupt message")
    return recording
