"""The embedded database: one file in WAL mode, with an FTS5 index that keeps no copy of the text."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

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

# A file up to this size is rewritten in a second or two, so that is always done.
QUICK_SCRUB_BYTES = 128 << 20

_APPLICATION_ID = 0x456C626F  # "Elbo"
_MEMORY = ":memory:"
_IDLE_CONNECTIONS = 4
_RETRY_SECONDS = 0.002
_YIELD_SECONDS = 0.01
_CHECKPOINT_TRIES = 30
_SCRUB_PAGES = 2000  # written in one transaction, so that other writers get their turn
_ERA_BITS = 18
_DIALECT = {
    "id": "INTEGER PRIMARY KEY",
    "given_id": "INTEGER PRIMARY KEY",
    "lasting_id": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "bytes": "BLOB",
    "real": "REAL",
    "keyed": "WITHOUT ROWID",
    "index": "CREATE VIRTUAL TABLE words USING fts5 (terms, content='', columnsize=0, tokenize='ascii')",
}
_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another process",
    sqlite3.SQLITE_LOCKED: "is locked by another process",
    sqlite3.SQLITE_FULL: "cannot grow, because its disk is full",
    sqlite3.SQLITE_IOERR: "cannot be read or written; its disk may be full or failing",
    sqlite3.SQLITE_CORRUPT: "is damaged; restore a copy, or move it aside to start a new one",
    sqlite3.SQLITE_NOTADB: "is damaged or not a store; restore a copy, or move it aside to start a new one",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened",
}

# Closing any descriptor of a file drops the process's locks on it, so no thread may connect meanwhile.
_creating = threading.Lock()
# For the same reason a forked child must never close what it inherited.
_inherited: list[sqlite3.Connection] = []


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _era(entry: int) -> str:
    """FTS5 checks a bound on ids only when it finds a match, so it takes a term to end a fruitless walk."""
    return f"§e{entry >> _ERA_BITS}"


def _dated(entry: int, terms: bytes) -> bytes:
    return b"%b %b" % (terms, _era(entry).encode())


def _expression(scope: str, match: Match) -> str:
    groups = [" OR ".join(f'"{p[:-1]}"*' if p[-1] == "*" else f'"{p}"' for p in group) for group in match]
    return " AND ".join([*(f"({group})" for group in groups), f'"{scope}"'])


class _Connection(sqlite3.Connection):
    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self.execute(sql, values).fetchall()

    def run_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.executemany(sql, rows)

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[int]:
        return [self.execute(sql, row).lastrowid or 0 for row in rows]

    def index(self, entries: Iterable[tuple[int, bytes]]) -> None:
        rows = [(entry, _dated(entry, terms)) for entry, terms in entries]
        self.run_many("INSERT INTO words (rowid, terms) VALUES (?, ?)", rows)

    def unindex(self, entry: int, terms: bytes) -> None:
        self.execute(
            "INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)", (entry, _dated(entry, terms))
        )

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
        if since >> _ERA_BITS:
            newest = self.run("SELECT max(id) FROM entries")[0][0]
            match = [
                *match,
                [_era(entry) for entry in range(since, newest + (1 << _ERA_BITS), 1 << _ERA_BITS)],
            ]
        test, tested = only or ("TRUE", ())
        sql = f"""SELECT rowid FROM words(?) WHERE rowid < ? AND {test.format(entry="words.rowid")}
            ORDER BY rowid DESC LIMIT ? OFFSET ?"""
        values = (_expression(scope, match), below, *tested, limit, skip)
        return [entry for (entry,) in self.execute(sql, values)]

    def run_when_free(self, sql: str, deadline: float | None = None) -> None:
        """SQLite's own waiting backs off to a tenth of a second, so busy writers starve a quiet one."""
        deadline = deadline or time.monotonic() + deadlines.current().begin
        while True:
            try:
                self.execute(sql)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)
            else:
                return


class Sqlite:
    def __init__(self, path: str) -> None:
        if not path or "\0" in path:
            raise BadInput(f"{path!r} is not a path for a store")
        self.name = path if path == _MEMORY else os.path.abspath(os.path.expanduser(path))
        self._idle: list[_Connection] = []
        self._process = os.getpid()
        self._writer = threading.RLock()
        self._closed = False
        if self.name != _MEMORY:
            self._create_file()
        with self._connection() as connection:
            self._migrate(connection)

    def _create_file(self) -> None:
        """SQLite gives its WAL and shared-memory files the same owner-only mode."""
        try:
            with _creating:
                if not os.path.exists(self.name):
                    os.makedirs(os.path.dirname(self.name), mode=0o700, exist_ok=True)
                    os.close(os.open(self.name, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"the store {self.name} cannot be created: {error.strerror}") from error
        if os.path.isdir(self.name):
            raise StoreError(f"the store {self.name} is a folder; name a file")

    def _connect(self) -> _Connection:
        connection = sqlite3.connect(
            self.name, timeout=0.02, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        try:
            # A commit then survives the death of any process, and a power cut cannot damage the file.
            connection.run_when_free("PRAGMA synchronous = NORMAL")
            # Always on, because merges of the index free pages that hold words which may be forgotten later.
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA journal_size_limit = 16777216")
        except (sqlite3.Error, UnicodeDecodeError):
            connection.close()
            raise
        return connection

    def _pending_steps(self, connection: _Connection) -> list[str]:
        ((application,),) = connection.run("PRAGMA application_id")
        if application != _APPLICATION_ID and connection.run("SELECT 1 FROM sqlite_master LIMIT 1"):
            raise StoreError(f"{self.name} is another program's database, not an Elbowroom store")
        return steps_from(connection.run("PRAGMA user_version")[0][0], self.name, _DIALECT)

    def _migrate(self, connection: _Connection) -> None:
        self._begin_reading(connection)
        pending = self._pending_steps(connection)
        connection.execute("COMMIT")
        self._keep_private()
        if not pending:
            return
        connection.run_when_free("PRAGMA auto_vacuum = INCREMENTAL")
        connection.run_when_free("PRAGMA journal_mode = WAL")
        connection.run_when_free("BEGIN IMMEDIATE")
        for statement in self._pending_steps(connection):  # another process may have come first
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {latest_format()}")
        connection.run_when_free("COMMIT")

    def _keep_private(self) -> None:
        if os.name != "posix" or self.name == _MEMORY:
            return
        for path in (self.name, self.name + "-wal", self.name + "-shm"):
            with suppress(OSError):  # absent, or on a file system without modes
                if (mode := os.stat(path).st_mode) & 0o077 and os.path.isfile(path):
                    os.chmod(path, mode & 0o700)

    @staticmethod
    def _begin_reading(connection: _Connection) -> None:
        connection.execute("BEGIN")
        connection.run_when_free("PRAGMA schema_version")  # the first read is the one that can meet a lock

    @contextmanager
    def _connection(self) -> Iterator[_Connection]:
        if self._closed:
            raise StoreError(f"the store {self.name} is closed")
        if self._process != os.getpid() and self.name != _MEMORY:
            _inherited.extend(self._idle)
            self._idle, self._process, self._writer = [], os.getpid(), threading.RLock()
        connection = None
        with suppress(IndexError):
            connection = self._idle.pop()
        try:
            connection = connection or self._connect()
            try:
                yield connection
            finally:
                if connection.in_transaction:
                    connection.rollback()
        except sqlite3.Error as error:
            cause = _CAUSES.get(_code(error), "failed")
            raise StoreError(f"the store {self.name} {cause} ({error})") from error
        except UnicodeDecodeError as error:  # all that is decoded here was encoded by the store itself
            raise StoreError(f"the store {self.name} {_CAUSES[sqlite3.SQLITE_CORRUPT]}") from error
        finally:
            if connection is not None:
                self._release(connection)

    def _release(self, connection: _Connection) -> None:
        if self._closed or connection.in_transaction or len(self._idle) >= _IDLE_CONNECTIONS:
            connection.close()
        else:
            self._idle.append(connection)

    @contextmanager
    def reading(self) -> Iterator[_Connection]:
        if self.name == _MEMORY:  # its one connection is the database, so readers take turns too
            with self.writing(b"") as connection:
                yield connection
            return
        with self._connection() as connection:
            self._begin_reading(connection)
            yield connection

    @contextmanager
    def _turn(self) -> Iterator[_Connection]:
        writer = self._writer
        if not writer.acquire(timeout=deadlines.current().begin):
            raise StoreError(f"the store {self.name} is locked by another process or thread")
        try:
            with self._connection() as connection:
                yield connection
        finally:
            writer.release()

    @contextmanager
    def writing(self, tenant: bytes, only: Collection[bytes] = ()) -> Iterator[_Connection]:
        deadline = time.monotonic() + deadlines.current().begin  # for both locks together
        with self._turn() as connection:
            connection.run_when_free("BEGIN IMMEDIATE", deadline)
            yield connection
            connection.execute("COMMIT")

    def scrub(self, *, effort: Effort) -> bool:
        with self.reading() as connection:
            ((size,),) = connection.run(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
        if size <= QUICK_SCRUB_BYTES:
            effort = "whole"
        if effort != "quick":
            self._merge_index()
        self._release_pages()
        is_done = self._rewrite() if effort == "whole" else effort == "index"
        return self._empty_log() and is_done

    def _rewrite(self) -> bool:
        """A row that once moved to another page may have left a copy behind, which `secure_delete` misses."""
        with (
            suppress(StoreError),
            self._turn() as connection,
        ):  # it needs room for two more copies of the file
            connection.run_when_free("VACUUM")
            return True
        return False

    def _merge_index(self) -> None:
        """FTS5 records a deletion by adding the words again; only a merge of all segments drops them."""
        pages = -_SCRUB_PAGES
        while True:
            with self.writing(b"") as connection:
                before = connection.total_changes
                connection.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (pages,))
                if connection.total_changes - before < 2:
                    return
            pages = _SCRUB_PAGES
            time.sleep(_YIELD_SECONDS)

    def _release_pages(self) -> None:
        while True:
            with self.writing(b"") as connection:
                ((free,),) = connection.run("PRAGMA freelist_count")
                for _ in range(min(free, _SCRUB_PAGES)):
                    connection.run("PRAGMA incremental_vacuum(1)")
                if connection.run("PRAGMA freelist_count")[0][0] in (0, free):
                    return
            time.sleep(_YIELD_SECONDS)

    def _empty_log(self) -> bool:
        """The log holds old versions of pages, and can be emptied only between other processes' reads."""
        for _ in range(_CHECKPOINT_TRIES):
            with self._turn() as connection:
                if not connection.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    return True
            time.sleep(_YIELD_SECONDS)
        return False

    def check(self) -> list[str]:
        with self.reading() as connection:
            return [problem for (problem,) in connection.run("PRAGMA integrity_check") if problem != "ok"]

    def close(self) -> None:
        self._closed = True
        while self._idle and self._process == os.getpid():
            self._idle.pop().close()
