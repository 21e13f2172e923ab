"""The tables, the values in their columns, and the little that differs between SQLite and PostgreSQL.

All other SQL is written once, for both. Users' strings are stored as bytes, because neither database's text
type takes every Python string.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from elbowroom._base.references import REFERENCE, from_bytes, to_bytes
from elbowroom.errors import BadInput, StoreError, UnknownReference
from elbowroom.store.contract import Source

Row = tuple[Any, ...]
Item = TypeVar("Item")

# Index terms that must be adjacent, separated by spaces. A final `*` makes the last term a prefix.
Phrase = str
# A passage matches when it holds at least one phrase of every group.
Match = Sequence[Sequence[Phrase]]

# How far to go in a large file. `quick` leaves deleted words in the index, and so never counts as done.
# `index` rewrites the index, in steps. `whole` also rewrites the file, which keeps other writers waiting.
Effort = Literal["quick", "index", "whole"]

# SQL with its parameters.
Condition = tuple[str, Sequence[Any]]

HIGHEST_ID = (1 << 63) - 1

_BATCH = 500


class Transaction(Protocol):
    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Parameters are written as `?`."""

    def run_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[int]:
        """Returns the ids of the new rows."""

    def index(self, entries: Iterable[tuple[int, bytes]]) -> None: ...

    def unindex(self, entry: int, terms: bytes) -> None:
        """`terms` are those that the entry was indexed with."""

    def matching(
        self,
        scope: str,
        match: Match,
        *,
        limit: int,
        skip: int = 0,
        below: int = HIGHEST_ID,
        since: int = 0,
        only: Condition | None = None,
    ) -> list[int]:
        """The entries that hold the scope's term and match, highest first.

        Those lower than `since` may be left out, to save work. `only` is a further test of `{entry}`.
        """


class Database(Protocol):
    name: str  # for messages, so it never holds a password

    def reading(self) -> AbstractContextManager[Transaction]:
        """A consistent view that does not wait for writers."""

    def writing(self, tenant: bytes, only: Collection[bytes] = ()) -> AbstractContextManager[Transaction]:
        """All or nothing, while no other process writes for this tenant.

        `only` names everything that the caller will change. Writers that name nothing in common may overlap.
        """

    def scrub(self, *, effort: Effort) -> bool:
        """Give back the space of deleted rows. Returns whether all that this effort covers could be done."""

    def check(self) -> list[str]: ...

    def close(self) -> None: ...


def batches(items: Sequence[Item]) -> Iterator[tuple[str, Sequence[Item]]]:
    """Pieces small enough for an `IN (...)` list, each with its placeholders."""
    for start in range(0, len(items), _BATCH):
        batch = items[start : start + _BATCH]
        yield ",".join("?" * len(batch)), batch


_FIRST = (
    """CREATE TABLE sessions (
        id {lasting_id}, tenant {bytes} NOT NULL, name {bytes} NOT NULL, project {bytes} NOT NULL,
        first_used {real} NOT NULL, last_used {real} NOT NULL, UNIQUE (tenant, name))""",
    # `ref` is the reference's 64 bits. A forgotten document keeps its row, with no size and no passages.
    """CREATE TABLE documents (
        id {id}, tenant {bytes} NOT NULL, ref BIGINT NOT NULL, size BIGINT, UNIQUE (tenant, ref))""",
    # A passage's id is its document's id, then its position: see `passages.passage_id`.
    """CREATE TABLE passages (
        id {given_id}, line BIGINT NOT NULL, length BIGINT NOT NULL, body {bytes} NOT NULL)""",
    """CREATE TABLE links (
        id {id}, session BIGINT NOT NULL, document BIGINT NOT NULL, project {bytes} NOT NULL,
        kind {bytes} NOT NULL, label {bytes} NOT NULL, searchable SMALLINT NOT NULL,
        UNIQUE (session, document))""",
    "CREATE INDEX links_by_document ON links (document, searchable, project)",
    # One row for each row of the full-text index.
    """CREATE TABLE entries (
        id {lasting_id}, link BIGINT NOT NULL, passage BIGINT NOT NULL, scopes TEXT NOT NULL)""",
    "CREATE INDEX entries_by_link ON entries (link)",
    "{index}",
    """CREATE TABLE records (
        id {id}, tenant {bytes} NOT NULL, name {bytes} NOT NULL, value {bytes} NOT NULL,
        UNIQUE (tenant, name))""",
    """CREATE TABLE record_links (
        session BIGINT NOT NULL, record BIGINT NOT NULL, PRIMARY KEY (session, record)) {keyed}""",
    "CREATE INDEX record_links_by_record ON record_links (record)",
    """CREATE TABLE state (
        tenant {bytes} NOT NULL, name {bytes} NOT NULL, session BIGINT, value {bytes} NOT NULL,
        PRIMARY KEY (tenant, name))""",
    "CREATE INDEX state_by_session ON state (session)",
    """CREATE TABLE events (
        id {id}, session BIGINT NOT NULL, project {bytes} NOT NULL, kind {bytes} NOT NULL,
        time {real} NOT NULL, data {bytes} NOT NULL)""",
    "CREATE INDEX events_by_session ON events (session, kind, time)",
)

# Where a text stands in its conversation. These columns are empty in what format 1 saved.
_SECOND = (
    "ALTER TABLE links ADD COLUMN turn BIGINT",
    "ALTER TABLE links ADD COLUMN parent BIGINT",
    "ALTER TABLE links ADD COLUMN time {real}",
    "ALTER TABLE links ADD COLUMN failed SMALLINT",
    # The session that started a subagent.
    "ALTER TABLE sessions ADD COLUMN parent {bytes}",
    # Set where `gc` deleted a text for its age. Unlike a forgotten one, it may be imported again.
    "ALTER TABLE documents ADD COLUMN expired SMALLINT",
    # A client sends its history again and again. Up to this turn, that brings no forgotten text back.
    """CREATE TABLE forgotten_links (
        session BIGINT NOT NULL, document BIGINT NOT NULL, turn BIGINT,
        PRIMARY KEY (session, document)) {keyed}""",
    # For a search by a speaker who says little, or for failures.
    "CREATE INDEX links_by_kind ON links (kind) WHERE searchable = 1",
    "CREATE INDEX links_that_failed ON links (failed) WHERE failed = 1",
)

# A store at format N has had the first N steps. A released step never changes.
MIGRATIONS: list[tuple[str, ...]] = [_FIRST, _SECOND]


def latest_format() -> int:
    return len(MIGRATIONS)


def steps_from(version: int, name: str, dialect: dict[str, str]) -> list[str]:
    """The statements that a store at this format still needs."""
    if version > len(MIGRATIONS):
        raise StoreError(
            f"the store {name} has format {version}, and this version of Elbowroom reads formats up to "
            f"{len(MIGRATIONS)}; upgrade Elbowroom"
        )
    return [statement.format_map(dialect) for step in MIGRATIONS[version:] for statement in step]


# Names are index keys, and PostgreSQL limits a key to about 2,700 bytes.
MAX_NAME_BYTES = 2048
MAX_TENANT_BYTES = 256
MAX_LABEL_CHARS = 500


def name_bytes(value: str, what: str, limit: int = MAX_NAME_BYTES) -> bytes:
    if not isinstance(value, str):
        raise BadInput(f"a {what} must be a string, not {type(value).__name__}")
    encoded = to_bytes(value)
    if len(encoded) > limit:
        raise BadInput(f"a {what} may have at most {limit:,} bytes, and this one has {len(encoded):,}")
    return encoded


def keys_bytes(keys: Sequence[str]) -> list[bytes]:
    """As `name_bytes`, but quick for the hundreds of keys that one request looks up."""
    with suppress(TypeError, UnicodeEncodeError):
        names = list(map(str.encode, keys))
        if max(map(len, names), default=0) <= MAX_NAME_BYTES:
            return names
    return [name_bytes(key, "key") for key in keys]


def ref_number(ref: str) -> int:
    if not isinstance(ref, str) or not REFERENCE.fullmatch(ref):
        raise UnknownReference(f"{ref!r:.60} is not a reference; one is er_ and 16 hexadecimal digits")
    return int.from_bytes(bytes.fromhex(ref[3:]), signed=True)


def ref_text(number: int) -> str:
    return "er_" + number.to_bytes(8, signed=True).hex()


TIME = "COALESCE(l.time, s.last_used)"
SOURCES = f"""SELECT s.name, l.project, l.kind, l.label, l.turn, l.parent, {TIME}, l.failed
    FROM links l JOIN sessions s ON s.id = l.session"""


def source_from(row: Row) -> Source:
    session, project, kind, label = map(from_bytes, row[:4])
    turn, parent, time, failed = row[4:]
    return Source(
        session=session,
        project=project,
        kind=kind,
        label=label,
        turn=turn,
        parent="" if parent is None else ref_text(parent),
        time=time,
        failed=bool(failed),
    )


def event_bytes(data: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(data)
    except UnicodeEncodeError:
        import json  # slower to load, but it takes lone surrogates

        return json.dumps(msgspec.to_builtins(data)).encode()
    except TypeError as error:
        raise BadInput(f"an event's data must be JSON: {error}") from error


def event_data(stored: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(stored, type=dict[str, Any])
    except ValueError:
        import json

        try:
            return dict(json.loads(stored))
        except (ValueError, TypeError) as error:
            raise StoreError(f"the store is damaged: an event cannot be read ({error})") from error
