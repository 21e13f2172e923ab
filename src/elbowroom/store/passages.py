"""A document is stored as passages, each compressed alone, so that a hit deep inside one is cheap to show."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator

from msgspec import Struct

from elbowroom._base.references import from_bytes, to_bytes
from elbowroom.errors import StoreError
from elbowroom.store.database import Transaction

MAX_DOCUMENT_CHARS = 1 << 28
POSITION_BITS = 17

_PASSAGE_CHARS = 8000
_OVERLAP_CHARS = 160
_COMPRESSION_LEVEL = 3


class Passage(Struct, frozen=True):
    line: int  # of its first character, from 1
    length: int  # the characters after these repeat the next passage's, so that no phrase is cut in two
    text: str


def split(text: str) -> Iterator[Passage]:
    start, line = 0, 1
    while len(text) - start > _PASSAGE_CHARS:
        end = _boundary(text, start + _PASSAGE_CHARS // 2, start + _PASSAGE_CHARS)
        overlap_end = _boundary(text, end + _OVERLAP_CHARS // 2, end + _OVERLAP_CHARS)
        yield Passage(line, end - start, text[start:overlap_end])
        line += text.count("\n", start, end)
        start = end
    yield Passage(line, len(text) - start, text[start:])


def _boundary(text: str, earliest: int, latest: int) -> int:
    for separator in "\n ,":
        if (found := text.rfind(separator, earliest, latest)) >= 0:
            return found + 1
    return latest


def pack(passage: Passage) -> bytes:
    return zlib.compress(to_bytes(passage.text), _COMPRESSION_LEVEL)


def unpack(body: bytes) -> str:
    try:
        return from_bytes(zlib.decompress(body))
    except (zlib.error, UnicodeDecodeError, TypeError) as error:
        raise StoreError(f"the store is damaged: a stored text cannot be unpacked ({error})") from error


def passage_id(document: int, position: int) -> int:
    return document << POSITION_BITS | position


def document_of(passage: int) -> int:
    return passage >> POSITION_BITS


def position_of(passage: int) -> int:
    return passage & ((1 << POSITION_BITS) - 1)


def id_range(document: int) -> tuple[int, int]:
    return passage_id(document, 0), passage_id(document + 1, 0) - 1


def load(db: Transaction, document: int) -> Iterator[Passage]:
    sql = "SELECT line, length, body FROM passages WHERE id BETWEEN ? AND ? ORDER BY id"
    return (Passage(line, length, unpack(body)) for line, length, body in db.run(sql, id_range(document)))


def text_of(db: Transaction, document: int) -> str:
    return "".join(passage.text[: passage.length] for passage in load(db, document))


def texts_of(db: Transaction, documents: Iterable[int]) -> Iterator[tuple[int, str]]:
    """A damaged one is left out, so that it never keeps the others from being deleted."""
    for document in sorted(documents):
        try:
            text = text_of(db, document)
        except StoreError:
            continue
        yield document, text
