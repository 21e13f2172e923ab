"""One tenant's view of a database. Every query here names the tenant, or an id that was found through it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from msgspec.structs import replace

from elbowroom._base.references import HANDOFF_REF, from_bytes, handoff_ref, ref_of
from elbowroom.errors import BadInput, Forgotten, StoreError, UnknownReference
from elbowroom.store import deadlines, passages, saving
from elbowroom.store.contract import Document, Event, Hit, Purged, Removed, Session, Source, forgettable
from elbowroom.store.database import (
    MAX_TENANT_BYTES,
    SOURCES,
    TIME,
    Database,
    Transaction,
    event_bytes,
    event_data,
    keys_bytes,
    name_bytes,
    ref_number,
    ref_text,
    source_from,
)

if TYPE_CHECKING:
    from elbowroom._base.moments import Moment

_MOST_PROBLEMS = 100
_DISAGREEMENTS = {
    "links lead to a missing document": """FROM sessions s JOIN links l ON l.session = s.id
        WHERE s.tenant = ?
        AND NOT EXISTS (SELECT 1 FROM documents WHERE id = l.document AND size IS NOT NULL)""",
    "documents belong to no session": """FROM documents d WHERE tenant = ? AND size IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM links WHERE document = d.id)""",
    "documents are missing from the search index": """FROM sessions s JOIN links l ON l.session = s.id
        WHERE s.tenant = ? AND l.searchable = 1 AND NOT EXISTS (SELECT 1 FROM entries WHERE link = l.id)""",
    "records are missing": """FROM sessions s JOIN record_links l ON l.session = s.id
        WHERE s.tenant = ? AND NOT EXISTS (SELECT 1 FROM records WHERE id = l.record)""",
}


def _forgotten_key(session: str) -> str:
    """A hash, since the name itself may be what its owner wanted gone."""
    return f"forgotten/{ref_of(session)}"


def _damaged_documents(db: Transaction, tenant: bytes) -> Iterator[str]:
    sql = "SELECT id, ref FROM documents WHERE tenant = ? AND size IS NOT NULL ORDER BY id"
    for document, number in db.run(sql, (tenant,)):
        ref = ref_text(number)
        try:
            intact = ref_of(passages.text_of(db, document)) == ref
        except StoreError:
            intact = False
        if not intact:
            yield f"{ref} is not what was saved"


def _problems(database: Database, tenant: bytes) -> list[str]:
    found: list[str] = []
    try:
        found += database.check()
        with database.reading() as db:
            for problem, sql in _DISAGREEMENTS.items():
                if count := db.run(f"SELECT count(*) {sql}", (tenant,))[0][0]:
                    found.append(f"{count:,} {problem}")
            found += _damaged_documents(db, tenant)
    except StoreError as error:
        found.append(str(error))
    return found[:_MOST_PROBLEMS]


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _reports_damage(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """SQLite has no checksums, so a damaged page can hand back a value of any type without complaint."""

    @wraps(method)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return method(*args, **kwargs)
        except BadInput:
            raise
        except (TypeError, ValueError, AttributeError) as error:
            raise StoreError(f"the store may be damaged ({error}); try `elbowroom gc --check`") from error

    return guarded


class Archive:
    """Searching and removing are imported on use, because a hook needs neither."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = name_bytes(tenant, "tenant", MAX_TENANT_BYTES)

    def __repr__(self) -> str:
        return f"<store {self._database.name}>"

    def save(
        self,
        *,
        session: str,
        project: str = "",
        documents: Sequence[Document] = (),
        records: Mapping[str, bytes] | None = None,
        events: Sequence[Event] = (),
        imported: bool = False,
        parent: str = "",
    ) -> dict[str, bytes]:
        name, place = name_bytes(session, "session"), name_bytes(project, "project")
        keyed = {name_bytes(key, "key"): value for key, value in (records or {}).items()}
        logged = [(name_bytes(e.kind, "kind"), e.time, event_bytes(e.data)) for e in events]
        drafts = saving.drafts_of(documents)
        stored = {}
        if sum(len(document.text) for document in documents) > saving.WORTH_ASKING_CHARS:
            with self._database.reading() as db:
                stored = saving.look_up(db, self._tenant, self._session_id(db, name), list(drafts))
        saving.prepare(drafts, stored)
        touched = [b"session " + name, *(b"record " + key for key in keyed)]
        touched += [b"document %d" % ref for ref in drafts]
        with self._database.writing(self._tenant, touched) as db:
            if imported:
                times = [document.time for document in documents if document.time is not None]
                owner = self._import_session(db, name, place, times or [time.time()])
            else:
                owner = self._use_session(db, name, place)
            if parent:
                db.run(
                    "UPDATE sessions SET parent = ? WHERE id = ?",
                    (name_bytes(parent, "session"), owner.session),
                )
            conflicts = saving.save_records(db, owner, keyed) if keyed else {}
            if logged:
                db.run_many(
                    "INSERT INTO events (session, project, kind, time, data) VALUES (?, ?, ?, ?, ?)",
                    [(owner.session, owner.project, *event) for event in logged],
                )
            saving.save_documents(db, owner, drafts)
        return {from_bytes(key): value for key, value in conflicts.items()}

    def _session_id(self, db: Transaction, name: bytes) -> int | None:
        rows = db.run("SELECT id FROM sessions WHERE tenant = ? AND name = ?", (self._tenant, name))
        return rows[0][0] if rows else None

    def _use_session(self, db: Transaction, name: bytes, project: bytes) -> saving.Owner:
        now = time.time()
        rows = db.run("SELECT id, project FROM sessions WHERE tenant = ? AND name = ?", (self._tenant, name))
        if rows:
            session, known_project = rows[0]
            if name and not project:  # the nameless session belongs to no one project
                project = known_project
            db.run("UPDATE sessions SET project = ?, last_used = ? WHERE id = ?", (project, now, session))
        else:
            (session,) = db.insert(
                "INSERT INTO sessions (tenant, name, project, first_used, last_used) VALUES (?, ?, ?, ?, ?)",
                [(self._tenant, name, project, now, now)],
            )
        return saving.Owner(self._tenant, session, project, now)

    def _import_session(
        self, db: Transaction, name: bytes, project: bytes, times: list[float]
    ) -> saving.Owner:
        sql = "SELECT project, first_used, last_used FROM sessions WHERE tenant = ? AND name = ?"
        for known_project, *used in db.run(sql, (self._tenant, name)):
            project, times = known_project or project, [*times, *used]
        owner = self._use_session(db, name, project)
        sql = "UPDATE sessions SET first_used = ?, last_used = ? WHERE id = ?"
        db.run(sql, (min(times), max(times), owner.session))
        return replace(owner, imports=True)

    def _document_id(self, db: Transaction, ref: str) -> int | None:
        """None for a document that has been forgotten."""
        sql = "SELECT id, size FROM documents WHERE tenant = ? AND ref = ?"
        rows = db.run(sql, (self._tenant, ref_number(ref)))
        if not rows:
            raise UnknownReference(f"nothing is stored under {ref}")
        return None if rows[0][1] is None else int(rows[0][0])

    @_reports_damage
    def read(self, ref: str) -> str:
        with self._database.reading() as db:
            document = self._document_id(db, ref)
            if document is None:
                raise Forgotten(f"{ref} was deleted by its owner and cannot be recalled; do not retry")
            text = passages.text_of(db, document)
        if ref_of(text) != ref:
            raise StoreError(f"the store {self._database.name} is damaged: {ref} is not what was saved")
        return text

    @_reports_damage
    def records(self, keys: Iterable[str]) -> dict[str, bytes]:
        names = keys_bytes(list(keys))
        if not names:
            return {}
        with self._database.reading() as db:
            found = saving.find_records(db, self._tenant, names)
        return {from_bytes(key): value for key, (_, value) in found.items()}

    @_reports_damage
    def search(
        self,
        query: str,
        *,
        session: str | None = None,
        project: str | None = None,
        limit: int = 10,
        role: str | None = None,
        failed: bool | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> list[Hit]:
        from elbowroom.store import scopes, search

        search.check_arguments(query, limit)
        filters = scopes.filters_of(role=role, failed=failed, since=since, until=until)
        place = None if project is None else name_bytes(project, "project")
        with self._database.reading() as db:
            session_id = None if session is None else self._session_id(db, name_bytes(session, "session"))
            if session is not None and session_id is None:
                return []
            return search.find(db, query, scopes.Scope(self._tenant, session_id, place, filters), limit)

    @_reports_damage
    def source(self, ref: str, session: str | None = None) -> Source | None:
        sql = f"""{SOURCES} JOIN documents d ON d.id = l.document WHERE d.tenant = ? AND d.ref = ?
            ORDER BY l.turn IS NULL, s.name <> ?, {TIME} DESC, l.id DESC LIMIT 1"""
        with self._database.reading() as db:
            rows = db.run(sql, (self._tenant, ref_number(ref), name_bytes(session or "", "session")))
        return source_from(rows[0]) if rows else None

    @_reports_damage
    def next_message(self, ref: str, session: str) -> str | None:
        sql = """SELECT d.ref FROM links l JOIN documents d ON d.id = l.document
            WHERE l.session = ? AND l.parent = ? AND l.kind = ? ORDER BY l.id DESC LIMIT 1"""
        with self._database.reading() as db:
            rows = db.run(
                sql, (self._session_id(db, name_bytes(session, "session")), ref_number(ref), b"message")
            )
        return ref_text(rows[0][0]) if rows else None

    @_reports_damage
    def first_prompt(self, session: str) -> str | None:
        sql = """SELECT d.ref FROM links l JOIN documents d ON d.id = l.document
            WHERE l.session = ? AND l.kind = ? AND d.size IS NOT NULL ORDER BY l.id LIMIT 1"""
        with self._database.reading() as db:
            rows = db.run(sql, (self._session_id(db, name_bytes(session, "session")), b"user"))
        return ref_text(rows[0][0]) if rows else None

    def _state(self, db: Transaction, name: bytes) -> bytes | None:
        rows = db.run("SELECT value FROM state WHERE tenant = ? AND name = ?", (self._tenant, name))
        return rows[0][0] if rows else None

    def state(self, key: str) -> bytes | None:
        with self._database.reading() as db:
            return self._state(db, name_bytes(key, "key"))

    def update_state(
        self, key: str, change: Callable[[bytes | None], bytes | None], *, session: str = ""
    ) -> bytes | None:
        name, session_name = name_bytes(key, "key"), name_bytes(session, "session")
        touched = [b"state " + name, b"session " + session_name] if session else [b"state " + name]
        with self._database.writing(self._tenant, touched) as db:
            before = self._state(db, name)
            after = change(before)
            if after is None:
                db.run("DELETE FROM state WHERE tenant = ? AND name = ?", (self._tenant, name))
            else:
                owner = self._use_session(db, session_name, b"").session if session else None
                db.run(
                    """INSERT INTO state (tenant, name, session, value) VALUES (?, ?, ?, ?)
                    ON CONFLICT (tenant, name) DO UPDATE
                    SET session = COALESCE(excluded.session, state.session), value = excluded.value""",
                    (self._tenant, name, owner, after),
                )
        return before

    @_reports_damage
    @deadlines.upkeep()
    def events(
        self, *, kinds: Sequence[str] = (), session: str | None = None, since: float = 0.0
    ) -> list[Event]:
        sql = """SELECT e.kind, e.time, e.data, s.name, e.project
            FROM sessions s JOIN events e ON e.session = s.id WHERE s.tenant = ? AND e.time >= ?"""
        values: list[Any] = [self._tenant, since]
        if session is not None:
            sql += " AND s.name = ?"
            values.append(name_bytes(session, "session"))
        if kinds:
            sql += f" AND e.kind IN ({','.join('?' * len(kinds))})"
            values += [name_bytes(kind, "kind") for kind in kinds]
        with self._database.reading() as db:
            rows = db.run(sql + " ORDER BY e.time, e.id", values)
        return [
            Event(from_bytes(kind), when, event_data(data), from_bytes(name), from_bytes(project))
            for kind, when, data, name, project in rows
        ]

    @_reports_damage
    def sessions(self) -> list[Session]:
        sql = """SELECT name, project, first_used, last_used FROM sessions WHERE tenant = ?
            ORDER BY last_used DESC, id DESC"""
        with self._database.reading() as db:
            rows = db.run(sql, (self._tenant,))
        # The nameless session only holds what was saved outside any other.
        return [
            Session(from_bytes(name), from_bytes(project), *used) for name, project, *used in rows if name
        ]

    @_reports_damage
    @deadlines.upkeep()
    def forget(self, *, ref: str | None = None, session: str | None = None) -> Removed:
        if (ref is None) == (session is None):
            raise BadInput("forget takes either a reference or a session")
        removed = self._delete(ref, None if session is None else [session], None, dry_run=False).removed
        return replace(removed, traces_remain=not self._database.scrub(effort="quick"))

    @_reports_damage
    @deadlines.upkeep()
    def purge(
        self,
        *,
        ref: str | None = None,
        sessions: Sequence[str] | None = None,
        text: str | None = None,
        dry_run: bool = False,
    ) -> Purged:
        if [ref, sessions, text].count(None) != 2:
            raise BadInput("purge takes one of a reference, sessions and a text")
        purged = self._delete(ref, sessions, None if text is None else forgettable(text), dry_run=dry_run)
        traces_remain = not (dry_run or self._database.scrub(effort="whole"))
        return replace(purged, removed=replace(purged.removed, traces_remain=traces_remain))

    def _delete(
        self, ref: str | None, sessions: Sequence[str] | None, text: str | None, *, dry_run: bool
    ) -> Purged:
        from elbowroom.store import removal, tracing

        family: dict[int, bytes] = {}
        with self._database.reading() as db:
            if text is not None:
                trace = tracing.trace_literal(db, self._tenant, text)
            elif ref is not None and (document := self._document_id(db, ref)) is not None:
                trace = tracing.trace_document(db, self._tenant, document)
            elif sessions:
                names = [name_bytes(session, "session") for session in sessions]
                family = tracing.with_subagents(db, self._tenant, names)
                trace = tracing.trace_sessions(db, self._tenant, family)
            else:
                return Purged(removed=removal.NOTHING)
            purged = removal.report(db, trace, family)
        if not dry_run:
            # Even a session that was never archived may have a log, for an import or a hand-off to read.
            for name in {*(sessions or ()), *map(from_bytes, family.values())}:
                for cited_as in (name, handoff_ref(name)):
                    self.update_state(_forgotten_key(cited_as), lambda _: b"1")
            removal.remove_traced(self._database, self._tenant, trace, family)
        return purged

    @_reports_damage
    def forgotten(self, refs: Iterable[str]) -> set[str]:
        asked = set(refs)
        handoffs = {ref for ref in asked if ref.startswith(HANDOFF_REF)}
        with self._database.reading() as db:
            found = saving.look_up(db, self._tenant, None, list(map(ref_number, asked - handoffs)))
        texts = {ref_text(ref) for ref, known in found.items() if known.size is None and not known.expired}
        return texts.union(filter(self.was_forgotten, handoffs))

    @_reports_damage
    def forgotten_singly(self) -> set[str]:
        sql = """SELECT d.ref FROM forgotten_links f CROSS JOIN documents d
            WHERE d.id = f.document AND d.tenant = ? AND d.size IS NULL"""
        with self._database.reading() as db:
            return {ref_text(number) for (number,) in db.run(sql, (self._tenant,))}

    def was_forgotten(self, session: str) -> bool:
        return self.state(_forgotten_key(session)) is not None

    @_reports_damage
    @deadlines.upkeep()
    def gc(self, *, unused_since: float, dry_run: bool = False) -> Removed:
        from elbowroom.store import removal, tracing

        with self._database.reading() as db:
            sql = "SELECT id FROM sessions WHERE tenant = ? AND last_used < ?"
            idle = {session for (session,) in db.run(sql, (self._tenant, unused_since))}
            spared = tracing.cited_by_others(db, self._tenant, idle)
            if dry_run:
                return removal.measured(db, idle, tracing.held_only_by(db, idle).difference(spared.documents))
        removal.hand_over(self._database, self._tenant, spared)
        removed = removal.remove_sessions(self._database, self._tenant, sorted(idle), unused_since)
        is_clean = self._database.scrub(effort="index" if unused_since else "whole")
        return replace(removed, traces_remain=not is_clean)

    @_reports_damage
    @deadlines.upkeep()
    def check(self) -> list[str]:
        return _problems(self._database, self._tenant)

    def for_tenant(self, tenant: str) -> Archive:
        return Archive(self._database, tenant)

    def close(self) -> None:
        self._database.close()
