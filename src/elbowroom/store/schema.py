"""The tables, and the steps that bring an older store up to date.

Users' strings are stored as bytes, because neither database's text type takes every Python string.
"""

from __future__ import annotations

from elbowroom.errors import StoreError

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

# A store at format N has had the first N steps. A released step never changes.
MIGRATIONS: list[tuple[str, ...]] = [_FIRST]


def steps_from(version: int, name: str, dialect: dict[str, str]) -> list[str]:
    """The statements that a store at this format still needs."""
    if version > len(MIGRATIONS):
        raise StoreError(
            f"the store {name} has format {version}, and this version of Elbowroom reads formats up to "
            f"{len(MIGRATIONS)}; upgrade Elbowroom"
        )
    return [statement.format_map(dialect) for step in MIGRATIONS[version:] for statement in step]
