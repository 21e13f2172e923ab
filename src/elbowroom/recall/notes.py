"""Notes that the model saves for itself. They are searchable, and come back in every resume note."""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom._base.references import ref_of
from elbowroom.errors import BadInput, UnknownReference
from elbowroom.store import Document, Event, Store

MAX_NOTE_CHARS = 2_000


def save_note(store: Store, text: object, *, session: str, project: str, now: float) -> str:
    """Returns its reference."""
    if not isinstance(text, str) or not (text := text.strip()):
        raise BadInput("text is required")
    if len(text) > MAX_NOTE_CHARS:
        raise BadInput(f"the note has {len(text):,} characters; the limit is {MAX_NOTE_CHARS:,}")
    event = Event("note", now, {"ref": ref_of(text)})
    store.save(session=session, project=project, documents=[Document(text, "note")], events=[event])
    return ref_of(text)


def saved_notes(store: Store, project: str, sessions: Sequence[str], *, since: float) -> list[str]:
    """Those of these sessions, and those saved in the project meanwhile by a client that names no session."""
    events = [
        event for event in store.events(kinds=["note"], session="", since=since) if event.project == project
    ]
    events += [event for session in sessions for event in store.events(kinds=["note"], session=session)]
    notes = []
    for event in sorted(events, key=lambda event: event.time):
        try:
            notes.append(store.read(event.data["ref"]))
        except UnknownReference:
            continue  # its owner has deleted it
    return notes
