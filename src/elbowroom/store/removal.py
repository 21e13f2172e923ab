"""The only code that deletes anything."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence

from elbowroom.errors import StoreError
from elbowroom.store import index, passages
from elbowroom.store.contract import Removed
from elbowroom.store.database import Database, Transaction

NOTHING = Removed(0, 0, 0)

# A large session goes in several transactions, so that other writers never wait long.
_LINKS_AT_ONCE = 500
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


def _erase(db: Transaction, document: int) -> Removed:
    ((size,),) = db.run("SELECT size FROM documents WHERE id = ?", (document,))
    db.run("DELETE FROM passages WHERE id BETWEEN ? AND ?", passages.id_range(document))
    db.run("UPDATE documents SET size = NULL WHERE id = ?", (document,))
    return Removed(0, 1, size)


def remove_document(db: Transaction, document: int) -> Removed:
    terms = _terms(db, document)
    for link, label in db.run("SELECT id, label FROM links WHERE document = ? ORDER BY id", (document,)):
        index.remove(db, link=link, label=label, terms=terms)
    db.run("DELETE FROM links WHERE document = ?", (document,))
    return _erase(db, document)


def _unlink(db: Transaction, tenant: bytes, link: int) -> Removed:
    sql = "SELECT document, project, label, searchable FROM links WHERE id = ?"
    ((document, project, label, searchable),) = db.run(sql, (link,))
    terms = _terms(db, document) if searchable else []
    carried = index.remove(db, link=link, label=label, terms=terms)
    db.run("DELETE FROM links WHERE id = ?", (link,))
    if not db.run("SELECT 1 FROM links WHERE document = ? LIMIT 1", (document,)):
        return _erase(db, document)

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


def _remove_some(db: Transaction, tenant: bytes, session: int) -> tuple[Removed, bool]:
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
        parts.append(_unlink(db, tenant, link))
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
                part, gone = _remove_some(db, tenant, session)
            parts.append(part)
            time.sleep(_PAUSE_SECONDS)
    return _total(parts)


def preview(db: Transaction, tenant: bytes, unused_since: float) -> Removed:
    values = (tenant, unused_since)
    sql = "SELECT count(*) FROM sessions WHERE tenant = ? AND last_used < ? AND length(name) > 0"
    ((sessions,),) = db.run(sql, values)
    ((documents, size),) = db.run(
        """SELECT count(*), COALESCE(sum(size), 0) FROM documents d WHERE tenant = ? AND size IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM links l JOIN sessions s ON s.id = l.session
            WHERE l.document = d.id AND s.last_used >= ?)""",
        values,
    )
    return Removed(sessions, documents, int(size))
