"""Where else a text has got to: what `forget` must delete with it, and what `gc` must spare.

A text spreads in two ways. Elbowroom quotes it in its own session: in short forms, digests, notes, labels and
the records of what was sent. And other sessions get it in a search hit or a hand-off, which always cites a
reference. So quotes are sought in the sessions that hold the text, and in those that cite one of them.

Words that a remaining original also has are no proof of a quote, and deleting them would hide nothing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from elbowroom._base.references import MARK, REFERENCE, citations, from_bytes, handoff_ref
from elbowroom.store import index, passages, quotes
from elbowroom.store.database import HIGHEST_ID, Row, Transaction, batches, event_data, ref_text

_ROUND_CHARS = 2 << 20  # of forgotten text whose prints are held in memory at once
_EVENT_TEXTS = ("command", "query", "error")
_SHORTEST_COPY = 20
_NO_DOCUMENT = -1
# By Claude Code's id of the session or of the agent. A program's own names may have slashes too.
_PROXIED_SUBAGENT = re.compile(rb"[0-9a-f]{8}-[0-9a-f-]{27}/[^/]+|.+/a(?:\w+-)?[0-9a-f]{3,}")


def rows_for(db: Transaction, sql: str, ids: Iterable[int]) -> Iterator[Row]:
    """`sql` has `{}` where the list of ids goes."""
    for marks, batch in batches(sorted(ids)):
        yield from db.run(sql.format(marks), batch)


def _ids(db: Transaction, sql: str, ids: Iterable[int]) -> set[int]:
    return {row[0] for row in rows_for(db, sql, ids)}


def refs_of(db: Transaction, documents: Iterable[int]) -> dict[str, int]:
    rows = rows_for(db, "SELECT ref, id FROM documents WHERE id IN ({})", documents)
    return {ref_text(number): document for number, document in rows}


def _handoff_refs(db: Transaction, sessions: Iterable[int]) -> set[str]:
    names = rows_for(db, "SELECT name FROM sessions WHERE id IN ({})", sessions)
    return {handoff_ref(from_bytes(name)) for (name,) in names}


def _documents_of(db: Transaction, sessions: Iterable[int]) -> set[int]:
    return _ids(db, "SELECT document FROM links WHERE session IN ({})", sessions)


def _searchable(db: Transaction, documents: Iterable[int]) -> set[int]:
    return _ids(db, "SELECT document FROM links WHERE searchable = 1 AND document IN ({})", documents)


def sessions_with(db: Transaction, documents: Iterable[int]) -> set[int]:
    return _ids(db, "SELECT session FROM links WHERE document IN ({})", documents)


def held_only_by(db: Transaction, sessions: Collection[int]) -> set[int]:
    own = _documents_of(db, sessions)
    links = rows_for(db, "SELECT document, session FROM links WHERE document IN ({})", own)
    return own - {document for document, session in links if session not in sessions}


def _all_sessions(db: Transaction, tenant: bytes) -> set[int]:
    return {session for (session,) in db.run("SELECT id FROM sessions WHERE tenant = ?", (tenant,))}


def _may_cite(db: Transaction, tenant: bytes, sessions: Collection[int]) -> set[int]:
    """These sessions' documents that may hold a reference. The index knows which searchable ones do."""
    entries = db.matching(
        index.scope_term(index.tenant_scope(tenant)), [["er", "handoff"]], limit=HIGHEST_ID // 2
    )
    found = set(map(passages.document_of, _ids(db, "SELECT passage FROM entries WHERE id IN ({})", entries)))
    sql = "SELECT document, kind, searchable FROM links WHERE session IN ({})"
    return {
        document
        for document, kind, searchable in rows_for(db, sql, sessions)
        if kind != b"message" and (document in found or not searchable)
    }


def _records(db: Transaction, sessions: Iterable[int]) -> Iterator[tuple[int, int, bytes, str]]:
    """Each with its session, id and name."""
    sql = """SELECT r.id, r.name, r.value FROM record_links l JOIN records r ON r.id = l.record
        WHERE l.session = ?"""
    for session in sorted(sessions):
        for record, name, value in db.run(sql, (session,)):
            yield session, record, name, value.decode(errors="replace")


class Place(NamedTuple):
    """Something that may quote."""

    table: Literal["documents", "labels", "records", "events", "state"]
    key: Any  # the row's id, or a state's name
    field: str = ""  # of an event


def _other_places(db: Transaction, sessions: Collection[int]) -> Iterator[tuple[Place, str]]:
    """All but documents."""
    for _, record, _, text in _records(db, sessions):
        yield Place("records", record), text
    for link, label, kind in rows_for(
        db, "SELECT id, label, kind FROM links WHERE session IN ({})", sessions
    ):
        if label and kind != b"message":  # a message's label is its format
            yield Place("labels", link), from_bytes(label)
    for event, data in rows_for(db, "SELECT id, data FROM events WHERE session IN ({})", sessions):
        for field, value in event_data(data).items():
            if field in _EVENT_TEXTS and isinstance(value, str):
                yield Place("events", event, field), value
    for name, value in rows_for(db, "SELECT name, value FROM state WHERE session IN ({})", sessions):
        yield Place("state", name), value.decode(errors="replace")


class Trace(Struct, kw_only=True):
    originals: set[int]
    quotes: set[Place] = set()
    sessions: set[int] = set()  # that hold an original or a quote
    repeats: set[int] = set()  # originals that stay, though they repeat a forgotten one or a secret in it


class _Tracer:
    """`leaving` are sessions that go as a whole, so nothing has to be sought in them."""

    def __init__(self, db: Transaction, tenant: bytes, originals: set[int], leaving: Collection[int]) -> None:
        self._db, self._tenant, self._originals, self._leaving = db, tenant, originals, leaving
        self._holders = sessions_with(db, originals).union(leaving)
        self._written: set[int] = set()  # by Elbowroom, which cites what it quotes
        self._noted: set[int] = set()  # notes and the rest of messages, where only the words can tell
        self._staying: set[int] = set()
        self._searched = self._holders.union(self._citing_sessions()).difference(leaving)
        self._sort_documents()

    def _citing_sessions(self) -> set[int]:
        db = self._db
        known = refs_of(db, _documents_of(db, self._holders))
        known |= dict.fromkeys(_handoff_refs(db, self._holders), _NO_DOCUMENT)
        others = _all_sessions(db, self._tenant).difference(self._leaving)
        cited, marked = {}, set()
        for document, text in passages.texts_of(db, _may_cite(db, self._tenant, others)):
            if targets := {known[ref] for ref in citations(text) if ref in known}:
                cited[document] = targets
                if MARK in text:
                    marked.add(document)
        by_session: dict[int, set[int]] = defaultdict(set)
        sql = "SELECT document, session, label, searchable FROM links WHERE document IN ({})"
        for document, session, label, searchable in rows_for(db, sql, cited):
            # An agent may also have run `elbowroom search` in its shell.
            if document in marked or not searchable or b"elbowroom " in label:
                self._written.add(document)
                by_session[session] |= cited[document]
        # A session that cites only what it holds itself has got nothing from another.
        return {session for session, targets in by_session.items() if targets - _documents_of(db, [session])}

    def _sort_documents(self) -> None:
        db = self._db
        sql = "SELECT document, kind, searchable FROM links WHERE session IN ({})"
        for document, kind, searchable in rows_for(db, sql, self._searched):
            if kind in (b"message", b"note"):
                self._noted.add(document)
            else:
                (self._staying if searchable else self._written).add(document)
        # A client that names no session saves its notes and its searches in the nameless one.
        projects = {
            row[0] for row in rows_for(db, "SELECT project FROM sessions WHERE id IN ({})", self._holders)
        }
        for (nameless,) in db.run(
            "SELECT id FROM sessions WHERE tenant = ? AND name = ?", (self._tenant, b"")
        ):
            notes = db.run(
                "SELECT document, project FROM links WHERE session = ? AND kind = ?", (nameless, b"note")
            )
            self._noted.update(document for document, project in notes if project in projects)
            self._searched.add(nameless)
        self._noted -= self._originals
        self._written -= self._originals | self._noted
        self._staying -= self._originals | self._noted | self._written

    def _places(self) -> Iterator[tuple[Place, str]]:
        for document, text in passages.texts_of(self._db, self._written | self._noted):
            yield Place("documents", document), text
        yield from _other_places(self._db, self._searched)

    def _rounds(self) -> Iterator[set[quotes.Print]]:
        prints: set[quotes.Print] = set()
        size = 0
        # What Elbowroom wrote only repeats the others, in a wording that every digest shares.
        for _, text in passages.texts_of(self._db, _searchable(self._db, self._originals)):
            for passage in (
                passages.split(text) if len(text) > _ROUND_CHARS else [passages.Passage(1, 0, text)]
            ):
                prints |= quotes.prints_of(passage.text)
                if not self._leaving:  # among all the words of a session, some would match by chance
                    prints |= quotes.long_words_of(passage.text)
                size += len(passage.text)
                if size > _ROUND_CHARS:
                    yield prints
                    prints, size = set(), 0
        yield prints

    def _by_words(self) -> set[Place]:
        if next(self._places(), None) is None:
            return set()
        shared: dict[Place, set[quotes.Print]] = defaultdict(set)
        for prints in self._rounds():
            for place, text in self._places():
                if found := quotes.prints_in(text, prints):
                    shared[place] |= found
        telling = set[quotes.Print]().union(*shared.values())
        for _, text in passages.texts_of(self._db, self._staying):
            if not telling:
                break
            telling -= quotes.prints_in(text, telling)
        return {place for place, prints in shared.items() if not telling.isdisjoint(prints)}

    def _by_reference(self) -> set[Place]:
        refs = refs_of(self._db, self._originals).keys() | _handoff_refs(self._db, self._leaving)
        written = (
            (Place("documents", one), text) for one, text in passages.texts_of(self._db, self._written)
        )
        records = ((Place("records", one), text) for _, one, _, text in _records(self._db, self._searched))
        return {
            place
            for places in (written, records)
            for place, text in places
            if not refs.isdisjoint(citations(text))
        }

    def repeats(self) -> set[int]:
        literals = set()
        for _, text in passages.texts_of(self._db, self._originals):
            literals |= {secret for secret in quotes.secrets_of(text) if len(secret) > 4}
            if len(text) >= _SHORTEST_COPY:
                literals.add(text.strip())
        texts = passages.texts_of(self._db, self._staying)
        return {document for document, text in texts if quotes.holds_any(text, literals)}

    def trace(self) -> Trace:
        found = self._by_words() | self._by_reference()
        quoting = sessions_with(self._db, (place.key for place in found if place.table == "documents"))
        return Trace(originals=self._originals, quotes=found, sessions=self._holders | quoting)


def _with_parts(db: Transaction, document: int) -> set[int]:
    """A text in which several voices speak is archived whole, and once more for each voice."""
    sql = """SELECT other.document FROM links l JOIN links other
        ON other.session = l.session AND other.parent = l.parent AND other.kind <> l.kind
        WHERE l.document = ? AND l.kind IN (?, ?) AND other.kind NOT IN (?, ?, ?)"""
    beside = db.run(sql, (document, b"shown", b"result", b"message", b"call", b"result"))
    whole = "".join(text for _, text in passages.texts_of(db, [document]))
    return {
        document,
        *(one for one, text in passages.texts_of(db, {row[0] for row in beside}) if text in whole),
    }


def trace_document(db: Transaction, tenant: bytes, document: int) -> Trace:
    tracer = _Tracer(db, tenant, _with_parts(db, document), ())
    trace = tracer.trace()
    trace.repeats = tracer.repeats()
    return trace


def trace_sessions(db: Transaction, tenant: bytes, sessions: Collection[int]) -> Trace:
    own = held_only_by(db, sessions)
    shared = _searchable(db, _documents_of(db, sessions) - own)
    sql = "SELECT document, session FROM links WHERE searchable = 1 AND document IN ({})"
    # Another session may have a text only because a digest there quotes the whole of it.
    copied = shared - {document for document, session in rows_for(db, sql, shared) if session not in sessions}
    trace = _Tracer(db, tenant, own | copied, sessions).trace()
    trace.quotes.update(Place("documents", document) for document in copied)
    return trace


def trace_literal(db: Transaction, tenant: bytes, literal: str) -> Trace:
    """Reads the whole of the tenant's archive, since the index does not know the insides of words."""
    forms, sessions = quotes.escaped_forms(literal), _all_sessions(db, tenant)
    texts = passages.texts_of(db, _documents_of(db, sessions))
    holding = {document for document, text in texts if quotes.holds_any(text, forms)}
    originals = _searchable(db, holding)
    trace = _Tracer(db, tenant, originals, ()).trace()
    trace.quotes.update(Place("documents", document) for document in holding - originals)
    trace.quotes.update(place for place, text in _other_places(db, sessions) if quotes.holds_any(text, forms))
    trace.sessions |= sessions_with(db, holding)
    return trace


def with_subagents(db: Transaction, tenant: bytes, names: Sequence[bytes]) -> dict[int, bytes]:
    """The proxy names a subagent's session `PARENT/AGENT`. Where it has an id of its own, a log tells."""
    children = defaultdict(list)
    ids = {}
    for session, name, parent in db.run("SELECT id, name, parent FROM sessions WHERE tenant = ?", (tenant,)):
        ids[name] = session
        if parent := parent or (_PROXIED_SUBAGENT.fullmatch(name) and name.rpartition(b"/")[0]):
            children[parent].append(name)
    family, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in family:
            family.add(name)
            waiting += children[name]
    return {ids[name]: name for name in family if name in ids}


def continuations(db: Transaction, sessions: Collection[int]) -> set[int]:
    """The other sessions that share a reply with these, as a fork does."""
    sql = "SELECT document, kind, turn FROM links WHERE session IN ({})"
    replies = (one for one, kind, turn in rows_for(db, sql, sessions) if kind == b"message" and turn != 0)
    return sessions_with(db, replies).difference(sessions)


class Spared(Struct):
    """Each document and record with a session in use that cites it."""

    documents: dict[int, int] = {}
    records: dict[int, int] = {}


def cited_by_others(db: Transaction, tenant: bytes, idle: Collection[int]) -> Spared:
    """What only idle sessions hold, and another one cites: directly, or through a digest's pages."""
    spared, doomed = Spared(), refs_of(db, held_only_by(db, idle))
    if not doomed:
        return spared
    live = _all_sessions(db, tenant).difference(idle)
    # A record that is named after a reference says more about it, as that of a digest does.
    about = {
        from_bytes(name.rpartition(b"/")[2]): (record, text)
        for _, record, name, text in _records(db, idle)
        if REFERENCE.fullmatch(from_bytes(name.rpartition(b"/")[2]))
    }

    def follow(session: int, text: str) -> None:
        waiting = REFERENCE.findall(text)
        while waiting:
            ref = waiting.pop()
            if document := doomed.pop(ref, None):
                spared.documents[document] = session
                waiting += (
                    one for _, cited in passages.texts_of(db, [document]) for one in REFERENCE.findall(cited)
                )
            if ref in about:
                record, value = about.pop(ref)
                spared.records[record] = session
                waiting += REFERENCE.findall(value)

    citing = _may_cite(db, tenant, live)
    links = rows_for(db, "SELECT document, session FROM links WHERE document IN ({})", citing)
    holders = {document: session for document, session in links if session in live}
    for document, text in passages.texts_of(db, citing):
        follow(holders[document], text)
    for session, _, _, text in _records(db, live):
        follow(session, text)
    return spared
