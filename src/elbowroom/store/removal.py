"""The only code that deletes anything."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from elbowroom._base.references import FORGOTTEN, from_bytes
from elbowroom.errors import StoreError
from elbowroom.store import index, passages, saving, tracing
from elbowroom.store.contract import Document, Purged, Removed
from elbowroom.store.database import Database, Transaction, event_bytes, event_data

NOTHING = Removed(0, 0, 0)

T = TypeVar("T")

# A large session goes in several transactions, so that other writers never wait long.
_LINKS_AT_ONCE = 500
_ROWS_AT_ONCE = 50
_BYTES_AT_ONCE = 1 << 21
_PAUSE_SECONDS = 0.005


def _total(parts: Sequence[Removed]) -> Removed:
    return Removed(
        sum(p.sessions for p in parts), sum(p.documents for p in parts), sum(p.bytes for p in parts)
    )


def _terms(db: Transaction, document: int) -> list[bytes]:
    try:
        return index.stored_terms(db, document)
    except StoreError:
        return []  # a damaged text must still be removable; its words stay behind but lead nowhere


def _erase(db: Transaction, document: int, *, expired: bool) -> Removed:
    ((size,),) = db.run("SELECT size FROM documents WHERE id = ?", (document,))
    if size is None:
        return NOTHING  # another process was first
    db.run("DELETE FROM passages WHERE id BETWEEN ? AND ?", passages.id_range(document))
    db.run("UPDATE documents SET size = NULL, expired = ? WHERE id = ?", (int(expired), document))
    return Removed(0, 1, size)


def _remove_document(db: Transaction, document: int) -> Removed:
    terms = _terms(db, document)
    for link, label in db.run("SELECT id, label FROM links WHERE document = ? ORDER BY id", (document,)):
        index.remove(db, link=link, label=label, terms=terms)
    db.run(
        """INSERT INTO forgotten_links SELECT session, document, turn FROM links WHERE document = ?
        ON CONFLICT (session, document) DO UPDATE SET turn = excluded.turn""",
        (document,),
    )
    db.run("DELETE FROM links WHERE document = ?", (document,))
    return _erase(db, document, expired=False)


def _blank_label(db: Transaction, link: int) -> None:
    for document, label, searchable in db.run(
        "SELECT document, label, searchable FROM links WHERE id = ?", (link,)
    ):
        if searchable:  # a label's words are in the index
            terms = _terms(db, document)
            scopes = index.remove(db, link=link, label=label, terms=terms)
            index.add(db, [index.Listing(link, document, b"", sorted(scopes), terms)])
        db.run("UPDATE links SET label = ? WHERE id = ?", (b"", link))


def _remove_family(db: Transaction, record: int) -> None:
    """A session's records whose names begin alike go together. They may build on each other, as views do."""
    rows = db.run(
        """SELECT quoting.name, r.id, r.name FROM records quoting
        JOIN record_links own ON own.record = quoting.id JOIN record_links l ON l.session = own.session
        JOIN records r ON r.id = l.record WHERE quoting.id = ?""",
        (record,),
    )
    family = {(one,) for quoting, one, name in rows if name.partition(b"/")[0] == quoting.partition(b"/")[0]}
    db.run_many("DELETE FROM record_links WHERE record = ?", sorted(family))
    db.run_many("DELETE FROM records WHERE id = ?", sorted(family))


def _remove_quote(db: Transaction, tenant: bytes, place: tracing.Place) -> None:
    if place.table == "documents":
        _remove_document(db, place.key)
    elif place.table == "labels":
        _blank_label(db, place.key)
    elif place.table == "records":
        _remove_family(db, place.key)
    elif place.table == "state":
        db.run("DELETE FROM state WHERE tenant = ? AND name = ?", (tenant, place.key))
    else:  # the rest of an event is counts, which reports still need
        for (data,) in db.run("SELECT data FROM events WHERE id = ?", (place.key,)):
            blanked = event_bytes(event_data(data) | {place.field: FORGOTTEN})
            db.run("UPDATE events SET data = ? WHERE id = ?", (blanked, place.key))


def _in_steps(
    database: Database, tenant: bytes, items: Sequence[T], change: Callable[[Transaction, T], object]
) -> None:
    for start in range(0, len(items), _ROWS_AT_ONCE):
        with database.writing(tenant) as db:
            for item in items[start : start + _ROWS_AT_ONCE]:
                change(db, item)
        time.sleep(_PAUSE_SECONDS)


def remove_traced(database: Database, tenant: bytes, trace: tracing.Trace, sessions: Collection[int]) -> None:
    """Quotes go first. They can only be found while the originals are there, should this be interrupted."""
    _in_steps(database, tenant, sorted(trace.quotes), lambda db, place: _remove_quote(db, tenant, place))
    if sessions:
        remove_sessions(database, tenant, sorted(sessions))
    else:
        _in_steps(database, tenant, sorted(trace.originals), _remove_document)


def _unlink(db: Transaction, tenant: bytes, link: int, *, expired: bool) -> Removed:
    sql = "SELECT document, project, label, searchable FROM links WHERE id = ?"
    ((document, project, label, searchable),) = db.run(sql, (link,))
    terms = _terms(db, document) if searchable else []
    carried = index.remove(db, link=link, label=label, terms=terms)
    db.run("DELETE FROM links WHERE id = ?", (link,))
    if not db.run("SELECT 1 FROM links WHERE document = ? LIMIT 1", (document,)):
        return _erase(db, document, expired=expired)

    # The text lives on, so the newest of its other users takes over each scope that this one carried.
    heirs: dict[tuple[int, bytes], list[str]] = {}
    for scope, condition, values in (
        (index.project_scope(tenant, project), "AND project = ?", (document, project)),
        (index.tenant_scope(tenant), "", (document,)),
    ):
        sql = f"SELECT id, label FROM links WHERE document = ? AND searchable = 1 {condition}"
        if scope in carried and (rows := db.run(sql + " ORDER BY id DESC LIMIT 1", values)):
            heirs.setdefault((rows[0][0], rows[0][1]), []).append(scope)
    index.add(
        db, [index.Listing(heir, document, name, scopes, terms) for (heir, name), scopes in heirs.items()]
    )
    return NOTHING


def _remove_emptied(db: Transaction, session: int) -> Removed:
    db.run("DELETE FROM events WHERE session = ?", (session,))
    db.run("DELETE FROM forgotten_links WHERE session = ?", (session,))
    db.run("DELETE FROM state WHERE session = ?", (session,))
    named = db.run("SELECT 1 FROM sessions WHERE id = ? AND length(name) > 0", (session,))
    db.run("DELETE FROM sessions WHERE id = ?", (session,))
    return Removed(len(named), 0, 0)


def _remove_records(db: Transaction, session: int) -> None:
    db.run(
        """DELETE FROM records WHERE id IN (SELECT record FROM record_links WHERE session = ?)
        AND NOT EXISTS (SELECT 1 FROM record_links WHERE record = records.id AND session <> ?)""",
        (session, session),
    )
    db.run("DELETE FROM record_links WHERE session = ?", (session,))


def _remove_some(db: Transaction, tenant: bytes, session: int, *, expired: bool) -> tuple[Removed, bool]:
    """Also returns whether the session is gone."""
    # Records go first: they refer to documents, and an interrupted removal must not leave them dangling.
    _remove_records(db, session)
    links = db.run(
        """SELECT l.id, d.size FROM links l JOIN documents d ON d.id = l.document WHERE l.session = ?
        ORDER BY l.document LIMIT ?""",
        (session, _LINKS_AT_ONCE),
    )
    parts, handled = [], 0
    for link, size in links:
        parts.append(_unlink(db, tenant, link, expired=expired))
        handled += size
        if handled > _BYTES_AT_ONCE:
            return _total(parts), False
    if len(links) == _LINKS_AT_ONCE:
        return _total(parts), False
    return _total([*parts, _remove_emptied(db, session)]), True


def remove_sessions(
    database: Database, tenant: bytes, sessions: Iterable[int], unused_since: float = math.inf
) -> Removed:
    parts = []
    for session in sessions:
        gone = False
        while not gone:
            with database.writing(tenant) as db:
                if not db.run(
                    "SELECT 1 FROM sessions WHERE id = ? AND last_used < ?", (session, unused_since)
                ):
                    break  # it has been used again, or removed by another process
                part, gone = _remove_some(db, tenant, session, expired=unused_since < math.inf)
            parts.append(part)
            time.sleep(_PAUSE_SECONDS)
    return _total(parts)


def hand_over(database: Database, tenant: bytes, spared: tracing.Spared) -> None:
    """Give each spared document and record to the session that cites it."""

    def adopt(db: Transaction, document: int) -> None:
        sql = """SELECT l.kind, l.label, l.searchable, l.time, l.failed, heir.project
            FROM links l, sessions heir WHERE l.document = ? AND heir.id = ?
            ORDER BY l.searchable DESC LIMIT 1"""
        heir = spared.documents[document]
        for kind, label, searchable, when, failed, project in db.run(sql, (document, heir)):
            # It has no turn in that session's history.
            copies = [
                Document(
                    text,
                    from_bytes(kind),
                    from_bytes(label),
                    bool(searchable),
                    time=when,
                    failed=bool(failed),
                )
                for _, text in passages.texts_of(db, [document])
            ]
            saving.save_documents(
                db, saving.Owner(tenant, heir, project, time.time()), saving.drafts_of(copies)
            )

    def adopt_record(db: Transaction, record: int) -> None:
        sql = """INSERT INTO record_links SELECT s.id, r.id FROM sessions s, records r
            WHERE s.id = ? AND r.id = ? ON CONFLICT DO NOTHING"""
        db.run(sql, (spared.records[record], record))

    _in_steps(database, tenant, sorted(spared.documents), adopt)
    _in_steps(database, tenant, sorted(spared.records), adopt_record)


def measured(db: Transaction, sessions: Iterable[int], documents: Iterable[int]) -> Removed:
    """What removing these would come to."""
    named = tracing.rows_for(db, "SELECT 1 FROM sessions WHERE length(name) > 0 AND id IN ({})", sessions)
    sizes = [
        size for (size,) in tracing.rows_for(db, "SELECT size FROM documents WHERE id IN ({})", documents)
    ]
    return Removed(len(list(named)), len(sizes), sum(sizes))


def report(db: Transaction, trace: tracing.Trace, sessions: Collection[int]) -> Purged:
    def names(ids: Iterable[int]) -> list[str]:
        rows = tracing.rows_for(db, "SELECT name FROM sessions WHERE id IN ({})", ids)
        return sorted(from_bytes(name) for (name,) in rows if name)

    quoting = (place.key for place in trace.quotes if place.table == "documents")
    return Purged(
        removed=measured(db, sessions, trace.originals),
        quotes=len(trace.quotes),
        refs=frozenset(tracing.refs_of(db, trace.originals.union(quoting))),
        sessions=frozenset(names(trace.sessions)),
        forks=tuple(names(tracing.continuations(db, sessions))),
        repeats=tuple(tracing.refs_of(db, trace.repeats)),
    )
