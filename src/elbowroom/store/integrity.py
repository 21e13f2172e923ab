"""Whether the database is sound, every original still hashes to its reference, and the tables agree."""

from __future__ import annotations

from collections.abc import Iterator

from elbowroom._base.references import ref_of
from elbowroom.errors import StoreError
from elbowroom.store import columns, passages
from elbowroom.store.database import Database, Transaction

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


def _damaged_documents(db: Transaction, tenant: bytes) -> Iterator[str]:
    sql = "SELECT id, ref FROM documents WHERE tenant = ? AND size IS NOT NULL ORDER BY id"
    for document, number in db.run(sql, (tenant,)):
        ref = columns.ref_text(number)
        try:
            intact = ref_of(passages.text_of(db, document)) == ref
        except StoreError:
            intact = False
        if not intact:
            yield f"{ref} is not what was saved"


def problems(database: Database, tenant: bytes) -> list[str]:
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
