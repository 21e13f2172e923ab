"""The books of each session apart, for the dashboard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import asdict, replace

from elbowroom.cost.events import Events, root_of
from elbowroom.cost.index import Session
from elbowroom.cost.report import Books
from elbowroom.cost.savings import placed_recalls


def books_by_session(books: Books, owners: Mapping[str, str]) -> dict[str, Books]:
    """`owners` gives the session for each of the archive's names that is not its session's own."""
    logs: dict[str, list[Session]] = defaultdict(list)
    events: dict[str, Events] = defaultdict(Events)
    for session in books.sessions:
        logs[session.summary.session].append(session)
    placed = replace(books.events, recall=placed_recalls(books.events, books.sessions, books.prices))
    for kind, notes in asdict(placed).items():
        for note in notes:
            name = root_of(note.session)
            getattr(events[owners.get(name, name)], kind).append(note)
    return {name: replace(books, sessions=logs[name], events=events[name]) for name in {*logs, *events}}
