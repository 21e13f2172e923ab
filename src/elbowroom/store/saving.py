"""Writing documents and records. Costly work is done before the transaction, to hold the lock briefly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from elbowroom._base.references import ref_of, to_bytes
from elbowroom.errors import BadInput
from elbowroom.store import index, passages
from elbowroom.store.contract import Document
from elbowroom.store.database import MAX_LABEL_CHARS, Transaction, batches, name_bytes, ref_number
from elbowroom.store.index import index_terms

# Above this, asking what is already stored costs less than preparing it again.
WORTH_ASKING_CHARS = 20_000


class Owner(Struct, frozen=True):
    tenant: bytes
    session: int
    project: bytes
    now: float
    imports: bool = False


class Draft:
    """A document on its way in. Each form is computed at most once, and only if it is needed."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.kind = name_bytes(document.kind, "kind")
        self.label = to_bytes(document.label[:MAX_LABEL_CHARS])
        self._packed: list[tuple[int, int, bytes]] = []
        self._terms: list[bytes] = []

    @property
    def size(self) -> int:
        text = self.document.text
        return len(text) if text.isascii() else len(to_bytes(text))

    def place(self, now: float) -> tuple[int | None, int | None, float, int]:
        """The values of a link's `turn`, `parent`, `time` and `failed`."""
        document = self.document
        parent = ref_number(document.parent) if document.parent else None
        return document.turn, parent, now if document.time is None else document.time, int(document.failed)

    def packed(self) -> list[tuple[int, int, bytes]]:
        if not self._packed:
            self._packed = [(p.line, p.length, passages.pack(p)) for p in passages.split(self.document.text)]
        return self._packed

    def terms(self) -> list[bytes]:
        if not self._terms and self.document.searchable:
            self._terms = [index_terms(passage.text) for passage in passages.split(self.document.text)]
        return self._terms


def _standing(document: Document) -> tuple[bool, bool, int]:
    """Of a text's uses in one session, the highest is kept. The user's words must be found as theirs."""
    return document.searchable, document.kind == "user", -1 if document.turn is None else document.turn


def drafts_of(documents: Sequence[Document]) -> dict[int, Draft]:
    drafts: dict[int, Draft] = {}
    for document in documents:
        if not isinstance(document.text, str):
            raise BadInput(f"a document must be a string, not {type(document.text).__name__}")
        if len(document.text) > passages.MAX_DOCUMENT_CHARS:
            raise BadInput(f"a document may have at most {passages.MAX_DOCUMENT_CHARS:,} characters")
        ref = ref_number(ref_of(document.text))
        if ref not in drafts or _standing(document) > _standing(drafts[ref].document):
            drafts[ref] = Draft(document)
    return drafts


class _Stored(Struct, frozen=True):
    document: int | None = None
    size: int | None = None  # None until it is stored, and again once it is forgotten
    link: int | None = None
    searchable: int | None = None
    kind: bytes = b""
    label: bytes = b""
    turn: int | None = None
    time: float | None = None
    expired: int | None = None


_NOTHING = _Stored()


def look_up(db: Transaction, tenant: bytes, session: int | None, refs: Sequence[int]) -> dict[int, _Stored]:
    sql = """SELECT d.ref, d.id, d.size, l.id, l.searchable, l.kind, l.label, l.turn, l.time, d.expired
        FROM documents d LEFT JOIN links l ON l.session = ? AND l.document = d.id
        WHERE d.tenant = ? AND d.ref IN ({})"""
    return {
        ref: _Stored(*rest)
        for marks, batch in batches(refs)
        for ref, *rest in db.run(sql.format(marks), (session, tenant, *batch))
    }


def prepare(drafts: Mapping[int, Draft], stored: Mapping[int, _Stored]) -> None:
    for ref, draft in drafts.items():
        known = stored.get(ref, _NOTHING)
        if known.size is None:
            draft.packed()
        if not known.searchable:
            draft.terms()


def _stays_forgotten(db: Transaction, owner: Owner, known: _Stored, document: Document) -> bool:
    if known.size is not None or known.expired:
        return False
    if owner.imports or document.turn is None:
        return owner.imports
    sql = "SELECT turn FROM forgotten_links WHERE session = ? AND document = ?"
    return any(
        turn is None or document.turn <= turn for (turn,) in db.run(sql, (owner.session, known.document))
    )


def save_documents(db: Transaction, owner: Owner, drafts: Mapping[int, Draft]) -> None:
    """One statement for each table, since each is a round trip to a server."""
    found = look_up(db, owner.tenant, owner.session, list(drafts))
    refused = {
        ref for ref, known in found.items() if _stays_forgotten(db, owner, known, drafts[ref].document)
    }
    drafts = {ref: draft for ref, draft in drafts.items() if ref not in refused}
    stored = {ref: found.get(ref, _NOTHING) for ref in drafts}
    ids = {ref: known.document for ref, known in found.items() if known.document is not None}
    ids |= _write_texts(
        db, owner.tenant, {ref: drafts[ref] for ref in drafts if stored[ref].size is None}, ids
    )

    unlinked = [
        ref
        for ref, known in stored.items()
        if known.link is None or (drafts[ref].document.searchable and not known.searchable)
    ]
    db.run_many(
        "DELETE FROM links WHERE id = ?", [(stored[ref].link,) for ref in unlinked if stored[ref].link]
    )
    _move(db, owner, [(known, drafts[ref]) for ref, known in stored.items() if known.link])
    indexed = _indexed_elsewhere(db, owner, [ids[ref] for ref in unlinked if stored[ref].size is not None])
    _link(db, owner, {ids[ref]: drafts[ref] for ref in unlinked}, indexed)


def _move(db: Transaction, owner: Owner, repeated: Sequence[tuple[_Stored, Draft]]) -> None:
    """A text that comes again in a session takes its later place. A log may also tell a place's true time."""
    rows = []
    for known, draft in repeated:
        turn, parent, time, failed = draft.place(owner.now)
        if turn is None or known.searchable != draft.document.searchable:
            continue
        if known.turn is None or known.turn == turn:
            time = min(time, known.time or time)
            if (known.turn, known.time) == (turn, time):
                continue
        elif (known.kind == b"user", known.turn) > (draft.kind == b"user", turn):
            continue
        if known.searchable and known.label != draft.label:  # a label's words are in the index
            assert known.link and known.document
            scopes = index.remove(db, link=known.link, label=known.label, terms=draft.terms())
            index.add(
                db, [index.Listing(known.link, known.document, draft.label, sorted(scopes), draft.terms())]
            )
        rows.append((draft.kind, draft.label, turn, parent, time, failed, known.link))
    db.run_many(
        "UPDATE links SET kind = ?, label = ?, turn = ?, parent = ?, time = ?, failed = ? WHERE id = ?", rows
    )


def _write_texts(
    db: Transaction, tenant: bytes, drafts: Mapping[int, Draft], forgotten: Mapping[int, int]
) -> dict[int, int]:
    """Returns the id of each reference. One that was forgotten takes its old row again."""
    new = [ref for ref in drafts if ref not in forgotten]
    sql = "INSERT INTO documents (tenant, ref, size) VALUES (?, ?, ?)"
    ids = dict(zip(new, db.insert(sql, [(tenant, ref, drafts[ref].size) for ref in new]), strict=True))
    revived = {ref: forgotten[ref] for ref in drafts if ref in forgotten}
    db.run_many(
        "UPDATE documents SET size = ? WHERE id = ?", [(drafts[ref].size, revived[ref]) for ref in revived]
    )
    ids |= revived
    db.run_many(
        "INSERT INTO passages (id, line, length, body) VALUES (?, ?, ?, ?)",
        [
            (passages.passage_id(ids[ref], position), *row)
            for ref, draft in drafts.items()
            for position, row in enumerate(draft.packed())
        ],
    )
    return ids


def _indexed_elsewhere(db: Transaction, owner: Owner, documents: Sequence[int]) -> dict[int, bool]:
    """The documents that another session has indexed, and whether it belongs to this project."""
    exists = "EXISTS (SELECT 1 FROM links WHERE document = d.id AND searchable = 1"
    sql = f"SELECT d.id, {exists} AND project = ?) FROM documents d WHERE d.id IN ({{}}) AND {exists})"
    return {
        document: bool(in_project)
        for marks, batch in batches(documents)
        for document, in_project in db.run(sql.format(marks), (owner.project, *batch))
    }


def _link(db: Transaction, owner: Owner, drafts: Mapping[int, Draft], indexed: Mapping[int, bool]) -> None:
    rows = [
        (
            owner.session,
            document,
            owner.project,
            draft.kind,
            draft.label,
            int(draft.document.searchable),
            *draft.place(owner.now),
        )
        for document, draft in drafts.items()
    ]
    sql = """INSERT INTO links
        (session, document, project, kind, label, searchable, turn, parent, time, failed)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    project_scope, tenant_scope = (
        index.project_scope(owner.tenant, owner.project),
        index.tenant_scope(owner.tenant),
    )
    listings = []
    for link, (document, draft) in zip(db.insert(sql, rows), drafts.items(), strict=True):
        # Only the first link in a project, or in the tenant, carries that scope.
        scopes = [index.session_scope(owner.session)]
        if not indexed.get(document):
            scopes.append(project_scope)
        if document not in indexed:
            scopes.append(tenant_scope)
        listings.append(index.Listing(link, document, draft.label, scopes, draft.terms()))
    index.add(db, listings)


def find_records(db: Transaction, tenant: bytes, keys: Sequence[bytes]) -> dict[bytes, tuple[int, bytes]]:
    sql = "SELECT name, id, value FROM records WHERE tenant = ? AND name IN ({})"
    return {
        key: (record, value)
        for marks, batch in batches(keys)
        for key, record, value in db.run(sql.format(marks), (tenant, *batch))
    }


def save_records(db: Transaction, owner: Owner, records: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    found = find_records(db, owner.tenant, list(records))
    ids = [record for record, _ in found.values()]
    new = [(owner.tenant, key, value) for key, value in records.items() if key not in found]
    ids += db.insert("INSERT INTO records (tenant, name, value) VALUES (?, ?, ?)", new)
    db.run_many(
        "INSERT INTO record_links (session, record) VALUES (?, ?) ON CONFLICT DO NOTHING",
        [(owner.session, record) for record in ids],
    )
    return {key: value for key, (_, value) in found.items() if value != records[key]}
