"""What goes into the full-text index.

A passage has an entry for each session that uses it, and an entry's terms include its scopes: the session,
the project, the tenant. The index then narrows a search by itself, however common the words and however large
the rest of the archive. Only one of a passage's entries carries a given scope, so a text that a thousand
sessions share is one match, not a thousand.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

from msgspec import Struct

from elbowroom._base.references import from_bytes
from elbowroom.store import passages
from elbowroom.store.database import Transaction
from elbowroom.store.terms import index_terms

# No text gives a term with this sign in it.
_SIGN = "§"


def session_scope(session: int) -> str:
    return f"s{session}"


def project_scope(tenant: bytes, project: bytes) -> str:
    return "p" + hashlib.sha256(b"%d:%b%b" % (len(tenant), tenant, project)).hexdigest()[:16]


def tenant_scope(tenant: bytes) -> str:
    return "t" + hashlib.sha256(tenant).hexdigest()[:16]


def scope_term(scope: str) -> str:
    return _SIGN + scope


def _entry_terms(terms: bytes, passage: int, label: bytes, scopes: str) -> bytes:
    """The label counts as part of the first passage, so that a path finds the file that was read from it."""
    labelled = index_terms(from_bytes(label)) if label and not passages.position_of(passage) else b""
    return b" ".join((terms, " ".join(map(scope_term, scopes.split())).encode(), labelled))


def stored_terms(db: Transaction, document: int) -> list[bytes]:
    return [index_terms(passage.text) for passage in passages.load(db, document)]


class Listing(Struct, frozen=True):
    """A link's document as the index lists it."""

    link: int
    document: int
    label: bytes
    scopes: Sequence[str]
    terms: Sequence[bytes]  # of each passage


def add(db: Transaction, listings: Iterable[Listing]) -> None:
    rows, terms = [], []
    for listing in listings:
        scopes = " ".join(listing.scopes)
        for position, passage_terms in enumerate(listing.terms):
            passage = passages.passage_id(listing.document, position)
            rows.append((listing.link, passage, scopes))
            terms.append(_entry_terms(passage_terms, passage, listing.label, scopes))
    ids = db.insert("INSERT INTO entries (link, passage, scopes) VALUES (?, ?, ?)", rows)
    db.index(zip(ids, terms, strict=True))


def remove(db: Transaction, *, link: int, label: bytes, terms: Sequence[bytes]) -> set[str]:
    """Returns the scopes that the link's entries carried."""
    carried: set[str] = set()
    rows = db.run("SELECT id, passage, scopes FROM entries WHERE link = ? ORDER BY id", (link,))
    for entry, passage, scopes in rows:
        if (position := passages.position_of(passage)) < len(terms):
            db.unindex(entry, _entry_terms(terms[position], passage, label, scopes))
        carried.update(scopes.split())
    db.run("DELETE FROM entries WHERE link = ?", (link,))
    return carried
