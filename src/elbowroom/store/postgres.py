"""A shared database for several replicas. The tables live in a schema of their own, `elbowroom`."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from elbowroom.errors import BadInput, StoreError
from elbowroom.store.database import HIGHEST_ID, LOCK_WAIT_SECONDS, Match, Row, latest_format, steps_from

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError as missing:
    raise StoreError(
        "a PostgreSQL store needs psycopg; install Elbowroom with its `postgres` extra"
    ) from missing

_MOST_CONNECTIONS = 10
_NEWEST_ROWS = 500
_FEW_MATCHES = 5000
_DEFAULTS = {"connect_timeout": 10, "application_name": "elbowroom", "keepalives_idle": 30}
_IDENTITY = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
_DIALECT = {
    "id": _IDENTITY,
    "given_id": "BIGINT PRIMARY KEY",
    "lasting_id": _IDENTITY,
    "bytes": "BYTEA",
    "real": "DOUBLE PRECISION",
    "keyed": "",
    # A tsvector keeps only 256 positions of a word, so phrases are checked against the terms themselves.
    "index": """CREATE TABLE words (
        entry BIGINT PRIMARY KEY, lexemes TSVECTOR NOT NULL, terms BYTEA NOT NULL);
        CREATE INDEX words_by_lexeme ON words USING gin (lexemes) WITH (gin_pending_list_limit = 256)""",
}
_CAUSES = {
    "55P03": "is locked by another process",
    "53100": "cannot grow, because its disk is full",
    "25006": "is read-only",
    "42501": "refuses this user",
    "XX001": "is damaged",
    "XX002": "is damaged",
}


def _lock_key(name: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"elbowroom " + name).digest()[:8], signed=True)


def _lexeme_query(phrase: str) -> str:
    """A term is letters and digits only, so quoting it is enough."""
    return " & ".join(f"'{term}'" for term in phrase.rstrip("*").split()) + ":*" * phrase.endswith("*")


def _condition(scope: str, match: Match) -> tuple[str, list[Any]]:
    groups = [" | ".join(f"({_lexeme_query(phrase)})" for phrase in group) for group in [*match, [scope]]]
    condition = "lexemes @@ ?::tsquery"
    values: list[Any] = [" & ".join(f"({group})" for group in groups)]
    for group in match:
        if any(" " in phrase for phrase in group):
            condition += f" AND ({' OR '.join(['position(? IN terms) > 0'] * len(group))})"
            values += [f" {phrase} ".removesuffix("* ").encode() for phrase in group]
    return condition, values


class _Transaction:
    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self._connection = connection

    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        cursor = self._connection.execute(
            sql.replace("?", "%s").encode(), values or None, binary=bool(values)
        )
        return cursor.fetchall() if cursor.description else []

    def run_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._connection.cursor().executemany(sql.replace("?", "%s").encode(), rows)

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[int]:
        if not rows:
            return []
        cursor = self._connection.cursor()
        cursor.executemany(f"{sql} RETURNING id".replace("?", "%s").encode(), rows, returning=True)
        return [row[0] for result in cursor.results() for row in result.fetchall()]

    def index(self, entries: Iterable[tuple[int, bytes]]) -> None:
        split = ((entry, terms.split()) for entry, terms in entries)
        self.run_many(
            "INSERT INTO words VALUES (?, array_to_tsvector(string_to_array(?, ' ')), ?)",
            [(entry, b" ".join(set(words)).decode(), b" %b " % b" ".join(words)) for entry, words in split],
        )

    def unindex(self, entry: int, terms: bytes) -> None:
        self.run("DELETE FROM words WHERE entry = ?", (entry,))

    def matching(
        self, scope: str, match: Match, *, limit: int, skip: int = 0, below: int = HIGHEST_ID, since: int = 0
    ) -> list[int]:
        """Left to itself, the planner walks the whole table for a word that it wrongly takes to be common."""
        condition, values = _condition(scope, match)
        wanted = skip + limit
        # A common word fills the page from the newest rows.
        newest = "SELECT * FROM words WHERE entry < ? AND entry >= ? ORDER BY entry DESC LIMIT ?"
        sql = f"SELECT entry FROM ({newest}) w WHERE {condition} ORDER BY entry DESC LIMIT ?"
        rows = self.run(sql, [below, since, _NEWEST_ROWS + wanted, *values, wanted])
        if len(rows) < wanted:
            # A rare one has few matches in all. Adding 0 keeps the planner to the index of words.
            sql = f"SELECT entry FROM words WHERE {condition} AND entry + 0 < ? AND entry + 0 >= ?"
            few = f"SELECT entry, count(*) OVER () FROM ({sql} LIMIT {_FEW_MATCHES}) w"
            rows = self.run(f"{few} ORDER BY entry DESC LIMIT ?", [*values, below, since, wanted])
            if rows and rows[0][1] == _FEW_MATCHES:
                rows = self.run(f"{sql} ORDER BY entry DESC LIMIT ?", [*values, below, since, wanted])
        return [row[0] for row in rows[skip:]]


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            options = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            # The parser's message quotes the URL, password and all.
            raise BadInput(
                "the store's postgresql:// URL cannot be parsed; percent-encode its password"
            ) from None
        if "@" in f"{options.get('host')}{options.get('port')}{options.get('dbname')}".lstrip("@"):
            raise BadInput("the store's postgresql:// URL has a stray @; percent-encode its password")
        self._options: dict[str, Any] = {**_DEFAULTS, **options, "client_encoding": "UTF8"}
        address = ":".join(str(options[key]) for key in ("host", "port") if key in options)
        self.name = f"postgresql://{address}/{options.get('dbname', '')}"
        self._idle: list[psycopg.Connection[Row]] = []
        self._slots = threading.BoundedSemaphore(_MOST_CONNECTIONS)
        self._process = os.getpid()
        self._closed = False
        try:
            self._migrate()
        except StoreError:
            self.close()
            raise

    def _pending_steps(self, db: _Transaction) -> list[str]:
        exists = db.run("SELECT 1 FROM pg_tables WHERE schemaname = 'elbowroom' AND tablename = 'format'")
        version = db.run("SELECT version FROM elbowroom.format")[0][0] if exists else 0
        return steps_from(version, self.name, _DIALECT)

    def _migrate(self) -> None:
        with self.reading() as db:
            if not self._pending_steps(db):
                return
            if db.run("SHOW server_encoding")[0][0] not in ("UTF8", "SQL_ASCII"):
                raise StoreError(f"the store {self.name} needs a database with ENCODING 'UTF8'")
        with self._transaction(f"BEGIN; SELECT pg_advisory_xact_lock({_lock_key(b'format')})") as db:
            pending = self._pending_steps(db)  # another replica may have come first
            if not db.run("SELECT 1 FROM pg_namespace WHERE nspname = 'elbowroom'"):
                db.run("CREATE SCHEMA elbowroom")  # IF NOT EXISTS would need the right to create one anyway
            db.run("CREATE TABLE IF NOT EXISTS format (version INTEGER NOT NULL); DELETE FROM format")
            for statement in pending:
                db.run(statement)
            db.run("INSERT INTO format VALUES (?)", (latest_format(),))

    def _begin(self, statement: str) -> psycopg.Connection[Row]:
        """An idle connection dies when the server restarts. Nothing is written yet, so try another."""
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                # Plans are not kept, because the best one for a search depends on how rare its words are.
                connection = psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)
                is_new = True
            try:
                connection.execute(statement.encode())
            except psycopg.Error:
                was_dead = connection.broken and not is_new
                connection.close()
                if not was_dead:
                    raise
            else:
                return connection

    @contextmanager
    def _transaction(self, statement: str) -> Iterator[_Transaction]:
        if self._closed:
            raise StoreError(f"the store {self.name} is closed")
        if self._process != os.getpid():  # a forked child must not speak on its parent's sockets
            self._idle, self._process = [], os.getpid()
            self._slots = threading.BoundedSemaphore(_MOST_CONNECTIONS)
        if not self._slots.acquire(timeout=2 * LOCK_WAIT_SECONDS):
            raise StoreError(f"the store {self.name} is busy: all {_MOST_CONNECTIONS} connections are in use")
        # Settings last for one transaction, so that they also hold behind a pooler.
        begin, _, rest = statement.partition(";")
        settings = f"""SET LOCAL search_path = elbowroom; SET LOCAL jit = off;
            SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0;
            SET LOCAL lock_timeout = {round(LOCK_WAIT_SECONDS * 1000)};
            SET LOCAL idle_in_transaction_session_timeout = '60s'"""
        try:
            connection = self._begin(f"{begin}; {settings}; {rest}")
            try:
                yield _Transaction(connection)
                connection.commit()
            finally:
                self._release(connection)
        except psycopg.Error as error:
            cause = _CAUSES.get(error.sqlstate or "", "failed" if error.sqlstate else "cannot be reached")
            detail = error.diag.message_primary or " ".join(str(error).split())
            raise StoreError(f"the store {self.name} {cause} ({detail})") from error
        finally:
            self._slots.release()

    def _release(self, connection: psycopg.Connection[Row]) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
            if not self._closed:
                self._idle.append(connection)
                return
        connection.close()

    @contextmanager
    def reading(self) -> Iterator[_Transaction]:
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as db:
            yield db

    @contextmanager
    def writing(self, tenant: bytes) -> Iterator[_Transaction]:
        lock = f"SELECT pg_advisory_xact_lock({_lock_key(b'tenant ' + tenant)})"
        with self._transaction(f"BEGIN ISOLATION LEVEL READ COMMITTED; {lock}") as db:
            yield db

    def scrub(self, *, however_long: bool) -> bool:
        return True  # the server's files are its own affair, and its autovacuum does this

    def check(self) -> list[str]:
        with self.reading() as db:
            sql = """SELECT count(*) FROM entries e FULL JOIN words w ON w.entry = e.id
                WHERE w.entry IS NULL OR e.id IS NULL"""
            strays = db.run(sql)[0][0]
        return [f"{strays:,} entries of the search index have no counterpart"] if strays else []

    def close(self) -> None:
        self._closed = True
        while self._idle and self._process == os.getpid():
            self._idle.pop().close()
