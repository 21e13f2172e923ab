"""Keep serving while the archive is locked, full or unreachable.

A server cannot let each request wait for a database that is down, nor forget what it sent meanwhile. So it
uses the archive through a `Backlog`:

- A write that fails is held in memory, and is made when the archive is back. Reads see it meanwhile.
- When records and state cannot be read, the copies that this process saw last stand in.
- After one call has waited in vain, no other call waits. A thread keeps trying, and ends the outage.
  A failure that came at once, such as a full disk, cost nothing, so the next request simply tries again.

A session's writes build on each other, so they are made in order, or all given up together. Giving them up
loses no message: the client sends its whole history again, and what the archive lacks is then saved anew.
"""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from elbowroom._base.recent import Recent
from elbowroom._base.references import ref_of
from elbowroom.errors import BadInput, StoreError
from elbowroom.store import deadlines
from elbowroom.store.contract import Document, Event, Source, Store

T = TypeVar("T")
Change = Callable[[bytes | None], bytes | None]

WAIT_SECONDS = 5.0
HELD_BYTES = 128 << 20
_ITEM_BYTES = 500
_AT_ONCE_SECONDS = 0.25
_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 2.0
# A provider's cache lasts no longer, and after that it costs nothing to send a history in another form.
_CACHE_SECONDS = 3600
_PROBE = "outage/probe"


class _Write(Struct, frozen=True):
    project: str = ""
    documents: Sequence[Document] = ()
    records: Mapping[str, bytes] = {}
    events: Sequence[Event] = ()
    changes: Mapping[str, Change] = {}

    @property
    def size(self) -> int:
        values = [*(document.text for document in self.documents), *self.records.values()]
        return sum(map(sys.getsizeof, values)) + _ITEM_BYTES * (len(values) + len(self.events) + 1)


class _Held:
    """One session's writes that are not made yet, and what a read is to find of them."""

    def __init__(self) -> None:
        self.writes: list[_Write] = []
        self.size = 0
        self.texts: dict[str, str] = {}
        self.records: dict[str, bytes] = {}
        self.state: dict[str, bytes | None] = {}
        self.writing = threading.Lock()


def _make(writes: Sequence[_Write], session: str, store: Store) -> None:
    """In one transaction, since an outage leaves thousands."""
    store.save(
        session=session,
        project=next((write.project for write in reversed(writes) if write.project), ""),
        documents=[document for write in writes for document in write.documents],
        records={key: value for write in reversed(writes) for key, value in write.records.items()},
        events=[event for write in writes for event in write.events],
    )
    for write in writes:
        for key, change in write.changes.items():
            store.update_state(key, change, session=session)


class Backlog:
    """Shared by all tenants of one archive. `report` is told when an outage begins or writes are given up."""

    def __init__(self, opener: Callable[[], Store], report: Callable[[str], None], seen_bytes: int) -> None:
        self._opener, self._report = opener, report
        self._store: Store | None = None
        self._held: dict[tuple[str, str], _Held] = {}  # by tenant and session
        self.seen: Recent[tuple[str, str, str], bytes] = Recent(seen_bytes)  # by tenant, table and key
        self._no_reads = self._no_writes = ""  # why such a call is not to be tried
        self._stalled_tenant = ""
        self._answered_at = -math.inf
        self.given_up: set[tuple[str, str]] = set()  # sessions whose next write may build on dropped ones
        self.started_at, self.failed_at = time.time(), -math.inf
        self._catching_up: threading.Thread | None = None  # runs for as long as there is an outage
        self._closing = threading.Event()
        self._lock, self._opening = threading.RLock(), threading.Lock()

    @property
    def is_out(self) -> bool:
        return self._catching_up is not None

    @property
    def size(self) -> int:
        with self._lock:
            return sum(held.size for held in self._held.values())

    def for_tenant(self, tenant: str) -> BufferedStore:
        return BufferedStore(self, tenant)

    def open(self) -> Store:
        """Every call does this, so an archive that cannot be opened is an outage like any other."""
        if self._store is None:
            if not self._opening.acquire(timeout=deadlines.current().begin):
                raise StoreError("the store is still being opened")
            try:
                self._store = self._store or self._opener()
            finally:
                self._opening.release()
        return self._store

    def call(self, tenant: str, work: Callable[[Store], T], *, writes: bool = False) -> T:
        if why := self._no_writes if writes else self._no_reads:
            raise StoreError(why)
        began = time.monotonic()
        try:
            return self._try(tenant, work)
        except StoreError as error:
            with self._lock:
                if (now := time.monotonic()) - began > _AT_ONCE_SECONDS:
                    self._no_writes, self._stalled_tenant = str(error), tenant
                    # An archive that has answered others meanwhile is only busy or locked, and can be read.
                    if not writes or self._answered_at < (began + now) / 2:
                        self._no_reads = str(error)
                self._note_failure(str(error))
            raise

    def _try(self, tenant: str, work: Callable[[Store], T]) -> T:
        with deadlines.at_most(WAIT_SECONDS):
            result = work(self.open().for_tenant(tenant))
        self._answered_at = time.monotonic()
        return result

    def _note_failure(self, cause: str) -> None:
        self.failed_at = time.time()
        if not self._catching_up and not self._closing.is_set():
            self._catching_up = threading.Thread(target=self._catch_up, name="elbowroom-backlog", daemon=True)
            self._catching_up.start()
            self._report(cause)

    def held_for(self, tenant: str) -> list[_Held]:
        with self._lock:
            return [held for (owner, _), held in self._held.items() if owner == tenant]

    def holds(self, tenant: str, session: str) -> bool:
        return (tenant, session) in self._held

    def hold(self, tenant: str, session: str, write: _Write, state: Mapping[str, bytes | None]) -> None:
        texts = {ref_of(document.text): document.text for document in write.documents}
        with self._lock:
            if (tenant, session) in self.given_up:
                return
            held = self._held.setdefault((tenant, session), _Held())
            held.writes.append(write)
            held.size += write.size
            held.texts |= texts
            held.records = {**write.records, **held.records}
            held.state |= state
            self._note_failure("the store has failed")
            while self.size > HELD_BYTES:
                largest = max(self._held, key=lambda key: self._held[key].size)
                del self._held[largest]
                self.given_up.add(largest)
                self._report("too much is waiting for the store, so one session's writes were given up")

    def flush(self, tenant: str, session: str) -> None:
        """Make what is held for a session. Raises `StoreError` if the archive takes no writes yet."""
        if self._no_writes:
            raise StoreError(self._no_writes)
        if not (held := self._held.get((tenant, session))):
            return
        with held.writing:
            while writes := held.writes[:]:
                try:
                    self.call(tenant, partial(_make, writes, session), writes=True)
                except BadInput as error:
                    self._report(f"the store refused what was waiting for it: {error}")
                    self._release(tenant, session, held)
                    return
                self.remember(tenant, "records", held.records)
                self.remember(tenant, "state", held.state)
                with self._lock:
                    del held.writes[: len(writes)]
                    if not held.writes:
                        self._release(tenant, session, held)

    def _release(self, tenant: str, session: str, held: _Held) -> None:
        with self._lock:
            held.writes.clear()
            if self._held.get((tenant, session)) is held:
                del self._held[tenant, session]

    def remember(self, tenant: str, table: str, values: Mapping[str, bytes | None]) -> None:
        for key, value in list(values.items()):
            if value is None:
                self.seen.drop((tenant, table, key))
            else:
                self.seen.put((tenant, table, key), value, len(value))

    def _flush_all(self) -> None:
        with self._lock:
            waiting = list(self._held)
        for tenant, session in waiting:
            with suppress(StoreError):  # one session's trouble must not hold up the others
                self.flush(tenant, session)

    def _probe(self) -> None:
        with suppress(StoreError):
            if self._no_reads:
                self._try(self._stalled_tenant, lambda store: store.state(_PROBE))
                self._no_reads = ""
            if self._no_writes:
                self._try(self._stalled_tenant, lambda store: store.update_state(_PROBE, lambda _: None))
                self._no_writes = ""

    def _catch_up(self) -> None:
        pause = _RETRY_SECONDS
        while not self._closing.wait(pause):
            self._probe()
            self._flush_all()
            with self._lock:
                is_stalled = bool(self._no_reads or self._no_writes)
                if not (is_stalled or self._held):
                    self._catching_up = None
                    self.given_up.clear()
                    return
                if is_stalled:
                    self.failed_at = time.time()
            pause = _RETRY_SECONDS if is_stalled else min(2 * pause, _LONGEST_RETRY_SECONDS)

    def close(self) -> None:
        """Tries once more, and reports what could not be saved."""
        self._closing.set()
        if self._held:
            self._probe()
            self._flush_all()
        if self._held:
            self._report(
                f"the store is still out, so the latest turns of {len(self._held)} sessions are not in it"
            )
        if self._store:
            self._store.close()


class BufferedStore:
    """One tenant's `Store`, whose writes do not fail. What else a store offers fails at once in an outage."""

    def __init__(self, backlog: Backlog, tenant: str) -> None:
        self._backlog, self._tenant = backlog, tenant

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Store, name):
            raise AttributeError(name)
        return lambda *args, **options: self._call(lambda store: getattr(store, name)(*args, **options))

    def _call(self, work: Callable[[Store], T], *, writes: bool = False) -> T:
        return self._backlog.call(self._tenant, work, writes=writes)

    def _held(self) -> list[_Held]:
        return self._backlog.held_for(self._tenant)

    def catch_up(self, session: str) -> bool:
        """Call it before a request reads. Returns whether the archive is up to date and taking writes."""
        self._backlog.given_up.discard((self._tenant, session))
        with suppress(StoreError):
            self._backlog.flush(self._tenant, session)
            return True
        return False

    def may_have_missed(self, since: float | None) -> bool:
        """Whether a request may have gone unrecorded since this time, or else lately."""
        if since is None:
            return time.time() - self._backlog.failed_at < _CACHE_SECONDS
        return max(self._backlog.failed_at, self._backlog.started_at) >= since

    def save_now(self, *, session: str, **parts: Any) -> dict[str, bytes]:
        """As a plain store saves: when this returns it is in the archive, and otherwise it raises."""
        self._backlog.flush(self._tenant, session)
        conflicts = self._call(lambda store: store.save(session=session, **parts), writes=True)
        self._backlog.remember(self._tenant, "records", {**(parts.get("records") or {}), **conflicts})
        return conflicts

    def save(self, *, session: str, **parts: Any) -> dict[str, bytes]:
        if not self._backlog.holds(self._tenant, session):
            with suppress(StoreError):
                return self.save_now(session=session, **parts)
        write = _Write(**{name: part for name, part in parts.items() if part})
        self._backlog.hold(self._tenant, session, write, {})
        return {}

    def records(self, keys: Iterable[str]) -> dict[str, bytes]:
        keys = set(keys)
        # What is held is read first, since it may be moving to the archive.
        found = {key: held.records[key] for held in self._held() for key in held.records.keys() & keys}
        try:
            stored = self._call(lambda store: store.records(keys))
        except StoreError:
            seen = ((key, self._backlog.seen.get((self._tenant, "records", key))) for key in keys)
            return found | {key: value for key, value in seen if value is not None}
        self._backlog.remember(self._tenant, "records", stored)
        return found | stored

    def state(self, key: str) -> bytes | None:
        for held in self._held():
            if key in held.state:
                return held.state[key]
        try:
            value = self._call(lambda store: store.state(key))
        except StoreError:
            return self._backlog.seen.get((self._tenant, "state", key))
        self._backlog.remember(self._tenant, "state", {key: value})
        return value

    def update_state(self, key: str, change: Change, *, session: str = "") -> bytes | None:
        def remembering(before: bytes | None) -> bytes | None:
            self._backlog.remember(self._tenant, "state", {key: (after := change(before))})
            return after

        before = self.state(key)
        if not self._backlog.holds(self._tenant, session):
            with suppress(StoreError):
                return self._call(
                    lambda store: store.update_state(key, remembering, session=session), writes=True
                )
        self._backlog.hold(self._tenant, session, _Write(changes={key: change}), {key: change(before)})
        return before

    def read(self, ref: str) -> str:
        for held in self._held():
            if ref in held.texts:
                return held.texts[ref]
        return self._call(lambda store: store.read(ref))

    def source(self, ref: str, session: str | None = None) -> Source | None:
        with suppress(StoreError):  # it only adds to what `read` gave
            return self._call(lambda store: store.source(ref, session))
        return None

    def for_tenant(self, tenant: str) -> BufferedStore:
        return BufferedStore(self._backlog, tenant)

    def close(self) -> None:
        self._backlog.close()
