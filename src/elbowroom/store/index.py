"""The full-text index: how a text becomes terms, and which entries a passage gets.

Documents and queries are split into terms in the same way, for either database. `getUserName`,
`get_user_name` and `Get user name` all give `get user name`. Scripts that are written without spaces give a
term for each character, and are searched as phrases. An entry is removed from SQLite's index by giving its
terms again, so a change in the splitting needs a migration.

A passage has an entry for each session that uses it, and an entry's terms include its scopes: the session,
the project, the tenant. The index then narrows a search by itself, however common the words and however large
the rest of the archive. Only one of a passage's entries carries a given scope, so a text that a thousand
sessions share is one match, not a thousand.
"""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from msgspec import Struct

from elbowroom._base.patterns import pattern
from elbowroom._base.references import from_bytes, to_bytes
from elbowroom.store import passages
from elbowroom.store.database import Transaction

# A longer word is encoded data, not a name. Its start is enough to find it by.
_LONGEST_WORD = 80
_WORDS_REMEMBERED = 30_000

_SEPARATORS = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_HUMP = re.compile("(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_ACCENTS = pattern("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_NAME = pattern(f"[{_UNSPACED}\U0001f300-\U0001faff]|[^\\W{_UNSPACED}]+")


def _names(text: str) -> list[str]:
    """Wide character classes are slow to compile, and most signs and accents do not need them."""
    is_spaced = all(char < "\u0e00" or "\u1800" <= char < "\u3000" for char in text)
    return re.findall(r"\w+", text) if is_spaced else _NAME.findall(text)


def is_unspaced(term: str) -> bool:
    return len(term) == 1 and not term.isascii() and len(_NAME.findall(term * 2)) == 2


def plain(text: str) -> str:
    """Without accents and compatibility forms, such as full-width letters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def _analyse(run: bytes) -> tuple[bytes, bytes]:
    text = from_bytes(run)
    parts: list[str] = []
    wholes: list[str] = []
    for name in [text] if run.isascii() else _names(plain(text)):
        words = [word for word in name.split("_") if word]
        for word in words:
            humps = _HUMP.split(word) if 1 < len(word) <= _LONGEST_WORD else [word[:_LONGEST_WORD]]
            parts += humps
            if len(humps) > 1:
                wholes.append(word)
        if len(words) > 1 and len(name) <= _LONGEST_WORD:
            wholes.append("".join(words))
    return " ".join(parts).casefold().encode(), " ".join(wholes).casefold().encode()


class _Analyses(dict[bytes, tuple[bytes, bytes]]):
    """Most words have been seen before, and a dictionary's lookups need no Python frame."""

    def __missing__(self, run: bytes) -> tuple[bytes, bytes]:
        if len(run) > _LONGEST_WORD:
            return _analyse(run)
        if len(self) > _WORDS_REMEMBERED:
            self.clear()
        # Only a capital after the first letter, beside a small letter, can start a hump.
        if not run.isascii() or not (run.isdigit() or run[1:].islower() or run.isupper()):
            analysis = _analyse(run)
        elif b"_" in run:
            words = run.lower().replace(b"_", b" ").split()
            analysis = b" ".join(words), b"".join(words) if len(words) > 1 else b""
        else:
            analysis = run.lower(), b""
        self[run] = analysis
        return analysis


_analyses = _Analyses()


def analyse(text: str) -> tuple[bytes, bytes]:
    """The terms in order; and each compound name as one term, so that `javascript` finds `JavaScript`."""
    runs = to_bytes(text).translate(_SEPARATORS).split()
    # Numbers and small words are their own terms. They are most of a text, and few of the numbers recur.
    others = [
        run
        for run in set(runs)
        if not (run.isalnum() and (run.islower() or run.isdigit())) or len(run) > _LONGEST_WORD
    ]
    found = list(map(_analyses.__getitem__, others))
    parts = dict(zip(others, [terms for terms, _ in found], strict=True))
    compounds = {whole for _, whole in found if whole}
    return b" ".join(map(parts.get, runs, runs)), b" ".join(sorted(compounds))


def index_terms(text: str) -> bytes:
    return b" ".join(analyse(text))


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
