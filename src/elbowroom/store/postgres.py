"""A shared database for several replicas. The tables live in a schema of their own, `elbowroom`."""

from __future__ import annotations

import hashlib
import logging
import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from elbowroom.errors import BadInput, StoreError
from elbowroom.store import deadlines
from elbowroom.store.database import (
    HIGHEST_ID,
    Condition,
    Effort,
    Match,
    Row,
    latest_format,
    steps_from,
)

try:
    import psycopg
    from psycopg.abc import PQGen
    from psycopg.conninfo import conninfo_to_dict
    from psycopg_pool import ConnectionPool, PoolTimeout
except ImportError as missing:
    raise StoreError(
        "a PostgreSQL store needs psycopg and its pool; install Elbowroom with its `postgres` extra"
    ) from missing

_MOST_CONNECTIONS = 10
_MOST_WRITERS = 4  # of one tenant, in one process
_MOST_LOCKS = 64  # the server's default for one transaction
_PATIENCE_SECONDS = 0.5  # with the pool, before asking why it has no connection
_REPORT_SECONDS = 0.5  # for the server to say that a lock has timed out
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

T = TypeVar("T")

# The driver and its pool warn of each failure, which the caller gets as a `StoreError` anyway.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class _Silence(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Row]):
    """Gives up on a silent server. One that is frozen keeps its sockets open, and enforces no timeout."""

    answer_seconds = deadlines.WAIT_SECONDS

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._until_silent(gen), *args, **kwargs)

    def _until_silent(self, steps: PQGen[T]) -> PQGen[T]:
        """The driver resumes an operation when its socket is ready, and also ten times a second."""
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    wanted, heard = steps.send(ready), time.monotonic()
                elif time.monotonic() - heard > self.answer_seconds:
                    self.close()
                    raise _Silence(f"no answer in {self.answer_seconds:.0f} s")
        except StopIteration as done:
            result: T = done.value
            return result


_Pool = ConnectionPool[_Connection]


def _left_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def _lock_key(name: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"elbowroom " + name).digest()[:8], signed=True)


def _locking(lock: bytes, only: Collection[bytes]) -> str:
    """Take a lock whole, or share it and take the parts that are named. Their order rules out a deadlock."""
    if not 0 < len(only) < _MOST_LOCKS:
        return f"SELECT pg_advisory_xact_lock({_lock_key(lock)})"
    parts = sorted(_lock_key(b"%b\0%b" % (lock, name)) for name in only)
    return f"""SELECT pg_advisory_xact_lock_shared({_lock_key(lock)});
        SELECT pg_advisory_xact_lock(part) FROM unnest(ARRAY{parts}::bigint[]) part"""


def _lexeme_query(phrase: str) -> str:
    """A term is letters and digits only, so quoting it is enough."""
    query = " & ".join(f"'{term}'" for term in phrase.rstrip("*").split())
    return query + ":*" if phrase.endswith("*") else query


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
    def __init__(self, connection: _Connection) -> None:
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
        """Left to itself, the planner walks the whole table for a word that it wrongly takes to be common."""
        condition, values = _condition(scope, match)
        if only:
            condition, values = f"{condition} AND {only[0].format(entry='entry')}", [*values, *only[1]]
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
        # Plans are not kept, because the best one for a search depends on how rare its words are.
        fixed = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        self._options: dict[str, Any] = {**_DEFAULTS, **options, **fixed}
        address = ":".join(str(options[key]) for key in ("host", "port") if key in options)
        self.name = f"postgresql://{address}/{options.get('dbname', '')}"
        # One for each process, since a forked child must not speak on its parent's sockets.
        self._pools: dict[int, _Pool] = {}
        self._turns: WeakValueDictionary[tuple[int, bytes], threading.Semaphore] = WeakValueDictionary()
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

    @deadlines.upkeep()
    def _migrate(self) -> None:
        with self.reading() as db:
            if not self._pending_steps(db):
                return
            if db.run("SHOW server_encoding")[0][0] not in ("UTF8", "SQL_ASCII"):
                raise StoreError(f"the store {self.name} needs a database with ENCODING 'UTF8'")
        with self._transaction("READ COMMITTED", lock=b"format") as db:
            pending = self._pending_steps(db)  # another replica may have come first
            if not db.run("SELECT 1 FROM pg_namespace WHERE nspname = 'elbowroom'"):
                db.run("CREATE SCHEMA elbowroom")  # IF NOT EXISTS would need the right to create one anyway
            db.run("CREATE TABLE IF NOT EXISTS format (version INTEGER NOT NULL); DELETE FROM format")
            for statement in pending:
                db.run(statement)
            db.run("INSERT INTO format VALUES (?)", (latest_format(),))

    def _pool(self) -> _Pool:
        process = os.getpid()
        if process not in self._pools:
            # A failed attempt to connect is not repeated in the background: the next call makes its own.
            fresh = _Pool(
                connection_class=_Connection,
                kwargs=self._options,
                min_size=0,
                max_size=_MOST_CONNECTIONS,
                reconnect_timeout=0,
                open=False,
            )
            self._pools.setdefault(process, fresh)
        self._pools[process].open()
        return self._pools[process]

    def _borrow(self, pool: _Pool, deadline: float) -> _Connection:
        with suppress(PoolTimeout):
            return pool.getconn(_PATIENCE_SECONDS)
        # The pool can only time out. Connecting here tells a server that is down from a busy one.
        options: dict[str, Any] = {**self._options, "connect_timeout": max(int(_left_until(deadline)), 1)}
        psycopg.connect(**options).close()
        try:
            return pool.getconn(_left_until(deadline))
        except PoolTimeout:
            raise StoreError(
                f"the store {self.name} is busy: all {_MOST_CONNECTIONS} connections are in use"
            ) from None

    def _begin(
        self, pool: _Pool, isolation: str, locking: str, deadline: float, *, may_retry: bool = True
    ) -> _Connection:
        connection = self._borrow(pool, deadline)
        left, answer_seconds = _left_until(deadline), deadlines.current().answer
        # Settings last for one transaction, so that they also hold behind a pooler.
        statement = f"""BEGIN ISOLATION LEVEL {isolation};
            SET LOCAL search_path = elbowroom; SET LOCAL jit = off;
            SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0;
            SET LOCAL lock_timeout = {round(left * 1000)};
            SET LOCAL idle_in_transaction_session_timeout = '60s'; {locking}"""
        try:
            connection.answer_seconds = left + _REPORT_SECONDS
            connection.execute(statement.encode())
            connection.answer_seconds = answer_seconds + _REPORT_SECONDS
        except BaseException as error:
            is_silent, was_dead = isinstance(error, _Silence), connection.broken
            self._give_back(pool, connection)
            if is_silent or was_dead:
                pool.drain()  # the server has restarted or moved, so every idle connection is dead too
            if is_silent or not (was_dead and may_retry):
                raise
            return self._begin(pool, isolation, locking, deadline, may_retry=False)  # nothing is written yet
        return connection

    @staticmethod
    def _give_back(pool: _Pool, connection: _Connection) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
        pool.putconn(connection)

    @contextmanager
    def _turn(self, lock: bytes | None, deadline: float) -> Iterator[None]:
        """Writers queue here first. Queueing at the server, they would hold every connection of the pool."""
        if lock is None:
            yield
            return
        turn = self._turns.setdefault((os.getpid(), lock), threading.Semaphore(_MOST_WRITERS))
        if not turn.acquire(timeout=_left_until(deadline)):
            raise StoreError(f"the store {self.name} is locked by another process or thread, or is silent")
        try:
            yield
        finally:
            turn.release()

    @contextmanager
    def _transaction(
        self, isolation: str, *, lock: bytes | None = None, only: Collection[bytes] = ()
    ) -> Iterator[_Transaction]:
        if self._closed:
            raise StoreError(f"the store {self.name} is closed")
        deadline = time.monotonic() + deadlines.current().begin
        try:
            with self._turn(lock, deadline):
                pool = self._pool()
                connection = self._begin(pool, isolation, _locking(lock, only) if lock else "", deadline)
                try:
                    yield _Transaction(connection)
                    connection.commit()
                finally:
                    self._give_back(pool, connection)
        except psycopg.Error as error:
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                self._pool().drain()  # after a failover, only a new connection reaches the new primary
            cause = _CAUSES.get(error.sqlstate or "", "failed" if error.sqlstate else "cannot be reached")
            detail = error.diag.message_primary or " ".join(str(error).split())
            raise StoreError(f"the store {self.name} {cause} ({detail})") from error

    @contextmanager
    def reading(self) -> Iterator[_Transaction]:
        with self._transaction("REPEATABLE READ READ ONLY") as db:
            yield db

    @contextmanager
    def writing(self, tenant: bytes, only: Collection[bytes] = ()) -> Iterator[_Transaction]:
        with self._transaction("READ COMMITTED", lock=b"tenant " + tenant, only=only) as db:
            yield db

    def scrub(self, *, effort: Effort) -> bool:
        return True  # the server's files are its own affair, and its autovacuum does this

    def check(self) -> list[str]:
        with self.reading() as db:
            sql = """SELECT count(*) FROM entries e FULL JOIN words w ON w.entry = e.id
                WHERE w.entry IS NULL OR e.id IS NULL"""
            strays = db.run(sql)[0][0]
        return [f"{strays:,} entries of the search index have no counterpart"] if strays else []

    def close(self) -> None:
        self._closed = True
        if pool := self._pools.get(os.getpid()):
            pool.close()
