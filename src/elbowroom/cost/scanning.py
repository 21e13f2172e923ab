"""Find a client's sessions on disk, and read those that have changed."""

from __future__ import annotations

import os
import sys
import time
from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from elbowroom.cost.condensing import fullest, fullness, summarize
from elbowroom.transcripts.ledger import Ledger, Skipped
from elbowroom.transcripts.locations import Transcript, walk_logs

# Below this, starting processes takes longer than it saves.
PARALLEL_BYTES = 32 << 20
_MOST_WORKERS = 4
_BATCH_BYTES = 16 << 20

_SUBAGENTS = f"{os.sep}subagents{os.sep}"

decode_ledger = msgspec.msgpack.Decoder(Ledger).decode


class Log(NamedTuple):
    path: bytes
    stamp: str  # differs once the file has changed; empty if the file must be read again in any case
    size: int
    modified: float
    ledger: bytes = b""


class Reading(NamedTuple):
    """A session in the forms that the index keeps."""

    key: bytes
    logs: list[Log]
    claims: bytes  # pairs of 64-bit numbers: the hash of an id, and how fully this session holds it
    summary: bytes
    models: set[str]
    unreadable: list[str]


def _stamp(stat: os.stat_result, now: int) -> str:
    # A second write within one tick of the file system's clock would leave the same times behind.
    changed = max(stat.st_mtime_ns, stat.st_ctime_ns)
    tick = 2_000_000_000 if changed % 10_000_000 == 0 else 20_000_000
    if abs(now - changed) < tick:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"


def find_sessions(folders: Sequence[str], unreadable: list[str]) -> dict[bytes, list[Log]]:
    """Each session's logs: its own, then its subagents'."""
    sessions = defaultdict(list)
    now = time.time_ns()
    for folder in folders:
        for path, stat in walk_logs(folder, unreadable):
            inside = path.find(_SUBAGENTS, len(folder))
            key = path[:inside] if inside >= 0 else path.removesuffix(".jsonl")
            sessions[os.fsencode(key)].append(
                Log(os.fsencode(path), _stamp(stat, now), stat.st_size, stat.st_mtime)
            )
    return {key: sorted(logs) for key, logs in sessions.items()}


def id_hash(request_id: str) -> int:
    return int.from_bytes(blake2b(request_id.encode(), digest_size=8).digest())


def printable(path: bytes | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _read_log(client: str, log: Log) -> Ledger:
    path = os.fsdecode(log.path)
    session = printable(Transcript(path, client, 0, 0).id)
    if client == "codex":
        from elbowroom.transcripts.codex_usage import CodexBookkeeper

        return CodexBookkeeper(path, session, log.modified).read()
    from elbowroom.transcripts.claude_usage import ClaudeBookkeeper

    return ClaudeBookkeeper(path, session, log.modified).read()


def encoded_summary(
    client: str, paths: Sequence[bytes], ledgers: Sequence[Ledger], counted_elsewhere: Container[str] = ()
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
    claims = array("Q")
    for request_id, request in requests.items():
        claims.extend((id_hash(request_id), fullness(request)))
    for tally in ledgers[0].tallies:
        claims.extend((id_hash(tally.id), len(requests)))
    summary = encoded_summary(client, [log.path for log in logs], ledgers)
    return Reading(
        key, read, claims.tobytes(), summary, {each.model for each in requests.values()}, unreadable
    )


def _read_batch(client: str, sessions: Iterable[tuple[bytes, list[Log]]]) -> list[Reading]:
    return [_read_session(client, key, logs) for key, logs in sessions]


def _batches(sessions: dict[bytes, list[Log]]) -> Iterator[list[tuple[bytes, list[Log]]]]:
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
        from elbowroom.cost.workers import in_processes

        tasks = {number: (client, batch) for number, batch in batches.items()}
        for number, readings in in_processes(_read_batch, tasks, _workers()):
            del batches[number]
            yield from readings
    for batch in batches.values():
        yield from _read_batch(client, batch)
