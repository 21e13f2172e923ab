"""Carry the work across compaction and /clear, and into a new session."""

from __future__ import annotations

import json
import os
import time

from elbowroom._base.faults import Guard
from elbowroom._base.home import (
    checksum,
    files_in,
    handoff_path,
    remove,
    safe_name,
    state_path,
    write_private,
)
from elbowroom.errors import Excluded
from elbowroom.hosts.claude_code.client import has_mod
from elbowroom.hosts.claude_code.payload import Fields, Payload
from elbowroom.hosts.claude_code.session import Editing, read_session, remove_unused
from elbowroom.hosts.claude_code.watching import locate
from elbowroom.watch.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from elbowroom.handoff.work import Work

# The client turns anything longer into a preview, and counts in UTF-16 units.
CONTEXT_CHARS = 10_000
# The new session starts at once, so an older marker belongs to a client that died in between.
_CLEAR_SECONDS = 120
_EARLIER_SESSIONS = 3
_RESUME_BYTES = 32 << 20
_DAY_SECONDS = 86_400

_STEERING = (
    "Keep, word for word, every instruction and constraint of the user's that still applies, and say which "
    "were cancelled. Keep decisions with their reasons, approaches that failed, open errors, the files in "
    "play and the next step."
)
_STEERING_IF_ARCHIVED = (
    " Leave out file contents and command output: they are archived, so give the reference (er_ and 16 "
    "digits) of any that is still needed."
)
_AFTER_CLEAR = (
    "[elbowroom] The user ran /clear. This is the hand-off from before. If their next message is about "
    "something else, ignore it. Otherwise recall ref={ref} gives a longer one.\n\n"
)


def _work(payload: Payload, earlier: list[str] | None = None) -> Work:
    from elbowroom.handoff.work import Work

    if earlier is None:
        earlier = [*read_session(payload.session).earlier, payload.transcript]
    is_subagent = bool(payload.text("agent_id"))
    work = Work([payload.transcript] if is_subagent else earlier, payload.project)
    # Without the archive the references are missing, but the rest still carries the work.
    with Guard("archive"):
        work.archive(parent=payload.session if is_subagent else "")
    return work


def _save(payload: Payload, work: Work) -> str:
    path = handoff_path(payload.session, payload.text("agent_id"))
    write_private(path, work.handoff())
    return path


def hand_off(payload: Payload) -> str:
    """Save the state, and return what to tell the user."""
    with Guard("hand-off"):
        try:
            path = _save(payload, _work(payload))
        except Excluded:
            return ""
        how = (
            " Run /compact to go on with the whole digest."
            if has_mod()
            else " Run /clear to go on from it in an empty window."
        )
        how = "" if payload.text("agent_id") else how
        return f"The hand-off is saved in {path}.{how}"
    return "The hand-off could not be saved; `elbowroom doctor` says why."


def before_compaction(payload: Payload) -> str:
    """Only plain text joins the client's instructions for the summary."""
    steering = _STEERING
    if not os.path.exists(payload.transcript):
        return steering  # as under --no-session-persistence: there is nothing to archive
    if has_mod():
        # The mod archives the history while the summary is written.
        with Guard("archive"):
            from elbowroom.settings import refuse_excluded
            from elbowroom.store import open_store

            refuse_excluded(payload.project)
            open_store().close()
            steering += _STEERING_IF_ARCHIVED
        return steering
    with Guard("hand-off"):
        work = _work(payload)
        steering += _STEERING_IF_ARCHIVED if work.is_archived else ""
        _save(payload, work)
    return steering


def _marker_prefix(payload: Payload) -> str:
    """/clear gives no link to the old session, but both run in one process and one project."""
    return f"{checksum(payload.project):08x}-{safe_name(os.environ.get('CLAUDE_PID', '0'))}."


def end(payload: Payload) -> None:
    """The client allows this event little time, so the reading is left to the session that follows."""
    if payload.text("reason") == "clear":
        marker = {"project": payload.project, "session": payload.session, "transcript": payload.transcript}
        write_private(
            state_path("cleared", _marker_prefix(payload) + safe_name(payload.session)), json.dumps(marker)
        )


def _cleared_transcripts(payload: Payload) -> list[str]:
    prefix, now = _marker_prefix(payload), time.time()
    markers = [entry for entry in files_in(state_path("cleared")) if entry.name.startswith(prefix)]
    fresh = []
    for entry in markers:
        with Guard(None):
            age = now - entry.stat().st_mtime
            with open(entry.path, "rb") as file:
                marker = Fields(json.load(file))
            if remove(entry.path) and age < _CLEAR_SECONDS and marker.text("project") == payload.project:
                fresh.append(marker)
    # Two markers mean a client that gives no process id, cleared in two windows at once: no guessing.
    if len(fresh) != 1 or not os.path.exists(fresh[0].text("transcript")):
        return []
    return [*read_session(fresh[0].text("session")).earlier, fresh[0].text("transcript")][-_EARLIER_SESSIONS:]


def _after_clear(payload: Payload) -> tuple[str, str]:
    earlier = _cleared_transcripts(payload)
    # A second /clear with no work in between asks for an empty window.
    if not earlier or not (work := _work(payload, earlier)).was_continued:
        return "", ""
    try:
        work.refuse_withheld()
    except Excluded:
        return "", ""
    with Guard("state"), Editing(payload.session) as session:
        session.earlier = earlier
    told = "The hand-off from before /clear is loaded. Run /clear again to drop it."
    heading = _AFTER_CLEAR.format(ref=work.ref)
    return told, heading + work.handoff(CONTEXT_CHARS - len(heading))


def start(payload: Payload, options: Options) -> tuple[str, str]:
    """What to tell the user, and what to give the model."""
    source, compactions = payload.text("source"), 1
    with Guard("state"), Editing(payload.session, payload.text("agent_id")) as session:
        locate(session, payload)
        if source == "compact":
            compactions = session.compactions = session.compactions + 1
            session.watcher.compacted()
        elif source == "resume":
            session.meter.advance(session.transcript, _RESUME_BYTES)
            session.compact_window_tokens = 0
    if source == "compact" and not has_mod() and os.path.exists(payload.transcript):
        heading = f"[elbowroom] This is compaction {compactions} of this session.\n"
        return "", heading + _work(payload).resume_note(CONTEXT_CHARS - len(heading))
    if source == "clear" and options.resume_after_clear:
        return _after_clear(payload)
    remove_unused(time.time() - options.state_ttl_days * _DAY_SECONDS)
    if source == "startup" and not payload.text("agent_id"):
        from elbowroom.handoff.waiting import notice_for

        return notice_for(payload.project, payload.session)
    return "", ""
