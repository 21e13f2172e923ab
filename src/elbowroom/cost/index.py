"""The incremental index: one SQLite file for each client, holding what its logs said when last read.

It is only a cache. It can be deleted at any time, and one that is damaged or from another version is rebuilt.

A session is its own log and its subagents'. Each log is read into a ledger, and a session's ledgers are
condensed into a summary, which is all that most reports need. A fork or a resume copies requests into
another session, so each session also records its claims: the ids of the requests that it holds. Where two
sessions claim one request, one of them loses it, and its summary is made again without it.
"""

from __future__ import annotations

import gc
import os
import signal
import sqlite3
import sys
import threading
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct

from elbowroom import __version__
from elbowroom.cost.pricing import cache_file
from elbowroom.cost.summary import Summary, fullest, fullness, summarize
from elbowroom.transcripts.ledger import Ledger, Request, Skipped
from elbowroom.transcripts.locations import Transcript, log_folders, walk_logs
from elbowroom.transcripts.opencode_database import SessionStat
from elbowroom.transcripts.reading import readers_of

# Below this, starting processes takes longer than it saves.
PARALLEL_BYTES = 32 << 20
_MOST_WORKERS = 8
_BATCH_BYTES = 16 << 20

_SUBAGENTS = f"{os.sep}subagents{os.sep}"

decode_ledger = msgspec.msgpack.Decoder(Ledger).decode


class Log(NamedTuple):
    path: bytes
    stamp: str  # differs once the file has changed; empty if the file must be read again in any case
    size: int
    modified: float
    ledger: bytes = b""


_Batch = list[tuple[bytes, list[Log]]]  # sessions that one worker reads: the key and logs of each


class Reading(NamedTuple):
    """A session in the forms that the index keeps."""

    key: bytes
    logs: list[Log]
    claims: bytes  # pairs of 64-bit numbers: the hash of an id, and how fully this session holds it
    summary: bytes
    models: set[str]
    unreadable: list[str]


def _stamp(stat: os.stat_result | SessionStat, now: int) -> str:
    # A second write within one tick of the file system's clock would leave the same times behind.
    changed = max(stat.st_mtime_ns, stat.st_ctime_ns)
    tick = 2_000_000_000 if changed % 10_000_000 == 0 else 20_000_000
    if abs(now - changed) < tick:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def session_key(path: str, folder: str) -> bytes:
    """The same for a session's log and for its subagents', which are all below `folder`."""
    inside = path.find(_SUBAGENTS, len(folder))
    return os.fsencode(path[:inside] if inside >= 0 else path.removesuffix(".jsonl"))


def find_sessions(folders: Sequence[str], unreadable: list[str]) -> dict[bytes, list[Log]]:
    """Each session's logs: its own, then its subagents'."""
    sessions = defaultdict(list)
    now = time.time_ns()
    for folder in folders:
        for path, stat in walk_logs(folder, unreadable):
            sessions[session_key(path, folder)].append(
                Log(os.fsencode(path), _stamp(stat, now), stat.st_size, stat.st_mtime)
            )
    return {key: sorted(logs) for key, logs in sessions.items()}


def id_hash(request_id: str) -> int:
    data = request_id.encode()
    return crc32(data) << 32 | crc32(data[::-1])  # several times as fast as a cryptographic hash


def _claims(requests: dict[str, Request]) -> array[int]:
    """`id_hash` and `fullness` of each request, with one loop in place of two calls."""
    claims = array("Q", bytes(16 * len(requests)))
    claims[::2] = array("Q", [crc32(data) << 32 | crc32(data[::-1]) for data in map(str.encode, requests)])
    claims[1::2] = array("Q", map(fullness, requests.values()))
    return claims


def printable(path: bytes | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _read_log(client: str, log: Log) -> Ledger:
    path = os.fsdecode(log.path)
    session = printable(Transcript(path, client, 0, 0).id)
    keeper, _ = readers_of(client)
    return keeper(path, session, log.modified).read()


def encoded_summary(
    client: str, paths: Sequence[bytes], ledgers: Sequence[Ledger], counted_elsewhere: Collection[str] = ()
) -> bytes:
    summary = summarize(ledgers, client, counted_elsewhere)
    damaged = (path for path, ledger in zip(paths, ledgers, strict=True) if ledger.skipped != Skipped())
    summary.damaged_log = printable(next(damaged, b""))
    return msgspec.msgpack.encode(summary)


def _read_session(client: str, key: bytes, logs: Sequence[Log]) -> Reading:
    """A changed log is read from its start, so no edit, however small, can leave an old count behind."""
    ledgers, read, unreadable = [], [], []
    for log in logs:
        if log.ledger:
            ledger = decode_ledger(log.ledger)
        else:
            try:
                ledger = _read_log(client, log)
            except OSError as error:
                if not isinstance(error, FileNotFoundError):
                    unreadable.append(os.fsdecode(log.path))
                ledger, log = (
                    Ledger(printable(os.path.basename(key)), "", [], Skipped()),
                    log._replace(stamp=""),
                )
            log = log._replace(ledger=msgspec.msgpack.encode(ledger))
        ledgers.append(ledger)
        read.append(log)
    requests = fullest(ledgers)
    claims = _claims(requests)
    if alias := ledgers[0].alias:
        claims.extend((id_hash(alias), fullness(ledgers[0].requests[0])))
    for tally in ledgers[0].tallies:
        claims.extend((id_hash(tally.id), len(requests)))
    summary = encoded_summary(client, [log.path for log in logs], ledgers)
    return Reading(
        key, read, claims.tobytes(), summary, {each.model for each in requests.values()}, unreadable
    )


def _read_batch(client: str, sessions: _Batch) -> list[Reading]:
    return [_read_session(client, key, logs) for key, logs in sessions]


def _batches(sessions: dict[bytes, list[Log]]) -> Iterator[_Batch]:
    """The largest first, so that the workers finish together."""
    sizes = {key: sum(log.size for log in logs if not log.ledger) for key, logs in sessions.items()}
    batch, size = [], 0
    for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
        batch.append((key, sessions[key]))
        size += sizes[key]
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _workers() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(_MOST_WORKERS, cores or 1)


def read_sessions(client: str, sessions: dict[bytes, list[Log]]) -> Iterator[Reading]:
    """Logs that come with their ledger are not opened."""
    batches = dict(enumerate(_batches(sessions)))
    unread = sum(log.size for logs in sessions.values() for log in logs if not log.ledger)
    if unread >= PARALLEL_BYTES and min(len(batches), _workers()) > 1:
        yield from _read_in_processes(client, batches)
    for batch in batches.values():
        yield from _read_batch(client, batch)


def _follow_parent() -> None:
    """An interrupt is the parent's to handle, and a worker must not outlive a parent that was killed."""
    import multiprocessing.connection

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # reading makes no cycles, and a visit to an inherited object would copy its page
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            multiprocessing.connection.wait([parent.sentinel])
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def _read_in_processes(client: str, batches: dict[int, _Batch]) -> Iterator[Reading]:
    """Removes each batch that it has read. If processes cannot start or one dies, the rest stay."""
    # Imported here, because most runs find too little to read and these take long to load.
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    # A fork copies the locks of other threads, such as the dashboard's, in whatever state they are.
    context = multiprocessing.get_context("spawn" if threading.active_count() > 1 else None)
    try:
        pool = ProcessPoolExecutor(_workers(), context, _follow_parent)
    except (OSError, NotImplementedError):
        return
    try:
        numbers = {pool.submit(_read_batch, client, batch): number for number, batch in batches.items()}
        for future in as_completed(numbers):
            yield from future.result()
            del batches[numbers.pop(future)]
    except (OSError, BrokenExecutor):
        return
    finally:
        pool.shutdown(cancel_futures=True)


# Raise this whenever a ledger or a summary changes in shape or in meaning.
_FORMAT = 8

_WAIT_SECONDS = 20
_SCHEMA = (
    "CREATE TABLE about (version TEXT)",
    "CREATE TABLE sessions (key BLOB PRIMARY KEY, stamp TEXT, lost BLOB, summary BLOB, claims BLOB)",
    "CREATE TABLE logs (key BLOB, path BLOB, stamp TEXT, ledger BLOB, PRIMARY KEY (key, path))",
)

_decode_summary = msgspec.msgpack.Decoder(Summary).decode


class Session(Struct):
    summary: Summary
    ledgers: list[Ledger] = []  # only if asked for
    counted_elsewhere: set[str] = set()
    key: bytes = b""  # `session_key` of its logs
    proxied_as: set[str] = set()  # the archive's names for it, which differ if its client sent no id


def _session_stamp(logs: list[Log]) -> str:
    if not all(log.stamp for log in logs):
        return ""
    return blake2b(
        b"\0".join([log.path + b"\0" + log.stamp.encode() for log in logs]), digest_size=16
    ).hexdigest()


def _hashes(claims: bytes) -> Sequence[int]:
    return array("Q", claims)[::2]


def _ids_among(ledgers: list[Ledger], lost: bytes) -> set[str]:
    if not lost:
        return set()
    hashes = set(array("Q", lost))
    ids = {request.id for ledger in ledgers for request in ledger.requests}
    ids.update(tally.id for tally in ledgers[0].tallies)
    return {each for each in ids if id_hash(each) in hashes}


class _Index:
    def __init__(self, database: sqlite3.Connection, client: str) -> None:
        self._run = database.execute
        self._client = client
        self.unreadable: list[str] = []

    def prepare(self) -> None:
        self._run("BEGIN IMMEDIATE")
        version = f"{_FORMAT} {__version__}"
        tables = [name for (name,) in self._run("SELECT name FROM sqlite_master WHERE type = 'table'")]
        if "about" not in tables or self._run("SELECT version FROM about").fetchone() != (version,):
            for statement in (*(f'DROP TABLE "{name}"' for name in tables), *_SCHEMA):
                self._run(statement)
            self._run("INSERT INTO about VALUES (?)", (version,))

    def refresh(self, folders: list[str], on_models: Callable[[set[str]], None]) -> None:
        found = find_sessions(folders, self.unreadable)
        known = dict(self._run("SELECT key, stamp FROM sessions"))
        gone = known.keys() - found.keys()
        changed = {
            key: self._with_ledgers(key, logs) if key in known else logs
            for key, logs in found.items()
            if not known.get(key) or known[key] != _session_stamp(logs)
        }
        touched: set[int] = set()
        for key in gone | (known.keys() & changed.keys()):
            for (claims,) in self._run("SELECT claims FROM sessions WHERE key = ?", (key,)):
                touched.update(_hashes(claims))
            self._run("DELETE FROM sessions WHERE key = ?", (key,))
            self._run("DELETE FROM logs WHERE key = ?", (key,))
        for reading in read_sessions(self._client, changed):
            row = reading.key, _session_stamp(reading.logs), b"", reading.summary, reading.claims
            self._run("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", row)
            for log in reading.logs:
                self._run(
                    "INSERT INTO logs VALUES (?, ?, ?, ?)", (reading.key, log.path, log.stamp, log.ledger)
                )
            self.unreadable += reading.unreadable
            on_models(reading.models)
            if len(changed) == 1:
                touched.update(_hashes(reading.claims))
        # The usual case is one live session that shares no request with any other.
        if len(changed) > 1 or (touched and self._is_shared(touched, changed)):
            self._settle_claims()

    def _is_shared(self, hashes: set[int], apart_from: Container[bytes]) -> bool:
        rows = self._run("SELECT key, claims FROM sessions").fetchall()
        return any(key not in apart_from and not hashes.isdisjoint(_hashes(claims)) for key, claims in rows)

    def _with_ledgers(self, key: bytes, logs: list[Log]) -> list[Log]:
        rows = self._run("SELECT path, stamp, ledger FROM logs WHERE key = ? AND stamp != ''", (key,))
        ledgers = {(path, stamp): ledger for path, stamp, ledger in rows}
        return [log._replace(ledger=ledgers.get((log.path, log.stamp), b"")) for log in logs]

    def _settle_claims(self) -> None:
        """A resumed or forked session copies requests. Each belongs to the session that holds it most fully.

        Among equals it goes to the session with the fewest requests, since a copy tends to go on from there.
        """
        rows = self._run("SELECT key, lost, claims FROM sessions").fetchall()
        rows.sort(key=lambda row: (len(row[2]), row[0]))
        seen: set[int] = set()
        shared: set[int] = set()
        for _, _, claims in rows:
            hashes = _hashes(claims)
            if not seen.isdisjoint(hashes):
                shared.update(seen.intersection(hashes))
            seen.update(hashes)
        owners: dict[int, tuple[int, bytes]] = {}
        losses: dict[bytes, list[int]] = defaultdict(list)
        for key, _, claims in rows if shared else ():
            pairs = array("Q", claims)
            if shared.isdisjoint(pairs[::2]):
                continue
            for hashed, held in zip(pairs[::2], pairs[1::2], strict=True):
                if hashed in shared:
                    best, owner = owners.setdefault(hashed, (held, key))
                    if held > best:
                        owners[hashed] = held, key
                        losses[owner].append(hashed)
                    elif owner != key:
                        losses[key].append(hashed)
        for key, lost_before, _ in rows:
            if (lost := array("Q", sorted(losses.get(key, ()))).tobytes()) != lost_before:
                paths, ledgers = self._ledgers(key)
                summary = encoded_summary(self._client, paths, ledgers, _ids_among(ledgers, lost))
                self._run("UPDATE sessions SET lost = ?, summary = ? WHERE key = ?", (lost, summary, key))

    def _ledgers(self, key: bytes) -> tuple[list[bytes], list[Ledger]]:
        rows = self._run("SELECT path, ledger FROM logs WHERE key = ? ORDER BY path", (key,)).fetchall()
        return [path for path, _ in rows], [decode_ledger(ledger) for _, ledger in rows]

    def sessions(self, in_detail: Callable[[Summary], bool]) -> list[Session]:
        sessions = []
        for key, lost, encoded in self._run(
            "SELECT key, lost, summary FROM sessions ORDER BY key"
        ).fetchall():
            session = Session(_decode_summary(encoded), key=key)
            if in_detail(session.summary):
                session.ledgers = self._ledgers(key)[1]
                session.counted_elsewhere = _ids_among(session.ledgers, lost)
            sessions.append(session)
        return sessions


def load_sessions(
    client: str,
    warnings: list[str],
    *,
    in_detail: Callable[[Summary], bool],
    on_models: Callable[[set[str]], None],
) -> list[Session]:
    """Bring the index up to date and return every session, with its ledgers where `in_detail` says so.

    `on_models` hears of models as they are found, so that their prices can load while workers read on.
    """
    folders = [os.path.abspath(folder) for folder in log_folders(client)]
    if not any(map(os.path.exists, folders)):
        return []

    def load(path: str) -> list[Session]:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
            index = _Index(database, client)
            index.prepare()
            index.refresh(folders, on_models)
            sessions = index.sessions(in_detail)
            database.commit()
        if paths := sorted(index.unreadable):
            warnings.append(
                f"could not read {len(paths):,} of the logs and folders, such as {printable(paths[0])}"
            )
        return sessions

    # Each set of folders has its own index, so that switching between two accounts rereads neither.
    name = f"{client}-{blake2b(os.fsencode(folders[0]), digest_size=6).hexdigest()}.db"
    try:
        try:
            return load(cache_file(name))
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            # Neither a lock nor a full disk is a reason to throw the index away.
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_FULL")):
                raise
            os.remove(cache_file(name))
            return load(cache_file(name))
    except (sqlite3.DatabaseError, OSError) as error:
        warnings.append(f"the index is not usable ({error}), so every log was read")
        return load(":memory:")
