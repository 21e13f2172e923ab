"""What a call has to save before it may return. It is written in one transaction."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from elbowroom._base.references import ref_of
from elbowroom.compress.contract import Shrunk
from elbowroom.store.contract import Document, Event, Store


class WriteBatch:
    def __init__(self, now: float) -> None:
        self.now = now
        self.documents: list[Document] = []
        self.records: dict[str, bytes] = {}
        self.events: list[Event] = []

    def keep(self, text: str, kind: str) -> None:
        """Archive a text that Elbowroom wrote. It only repeats originals, so searches leave it out."""
        self.documents.append(Document(text, kind, "", False))

    def keep_result(self, text: str, label: str) -> None:
        self.documents.append(Document(text, "result", label))

    def add(self, other: WriteBatch) -> None:
        self.documents += other.documents
        self.records.update(other.records)
        self.events += other.events

    def commit(self, store: Store, session: str, project: str) -> dict[str, bytes]:
        return self.commit_by(store.save, session, project)

    def commit_by(
        self, save: Callable[..., dict[str, bytes]], session: str, project: str
    ) -> dict[str, bytes]:
        return save(
            session=session,
            project=project,
            documents=self.documents,
            records=self.records,
            events=self.events,
        )

    def note(self, event: str, /, **data: Any) -> None:
        self.events.append(Event(event, self.now, data))

    def note_fault(self, where: str, error: object) -> None:
        self.note("fault", where=where, error=str(error)[:500])

    def note_saving(
        self, original: str, shrunk: Shrunk, *, tool: str, command: str, before: int, after: int, via: str
    ) -> None:
        self.note(
            "compress",
            ref=ref_of(original),
            shown=ref_of(shrunk.text),
            kind=shrunk.kind,
            tool=tool,
            command=command[:300],
            tokens_before=before,
            tokens_after=after,
            via=via,
        )
