"""What every store offers. Each method raises `StoreError` when the database cannot do its part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct


class Document(Struct, frozen=True):
    """An original. It is stored once for each tenant, under `ref_of(text)`."""

    text: str
    kind: str  # user, assistant, system, call, result, summary, message, shown, ...
    label: str = ""  # where it came from, such as `Bash: pytest -v`
    searchable: bool = True


class Event(Struct, frozen=True):
    """Something that happened, for reports. The store fills in `session` and `project` when it saves one."""

    kind: str
    time: float  # seconds since the epoch
    data: dict[str, Any]
    session: str = ""
    project: str = ""


class Hit(Struct, frozen=True):
    ref: str
    snippet: str
    line: int  # where the snippet is in the original, from 1
    kind: str
    label: str
    session: str
    score: float  # higher is better


class Session(Struct, frozen=True):
    id: str
    project: str
    first_used: float
    last_used: float


class Removed(Struct, frozen=True):
    sessions: int
    documents: int
    bytes: int
    traces_remain: bool = False  # in the files, out of reach of recall and search, until the next `gc`


class Store(Protocol):
    """One tenant's view of an archive. Threads may share it, and processes the archive."""

    def save(
        self,
        *,
        session: str,
        project: str = "",
        documents: Sequence[Document] = (),
        records: Mapping[str, bytes] | None = None,
        events: Sequence[Event] = (),
    ) -> dict[str, bytes]:
        """Write all of it in one transaction, and link the documents and records to the session.

        A record never changes: the first writer of a key wins. Returns the keys that already held a
        different value, with that value. Saving a forgotten text again brings it back.
        """

    def read(self, ref: str) -> str:
        """The exact original. Raises `UnknownReference`, or `Forgotten` if its owner deleted it."""

    def records(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The records that exist among these keys, whichever session wrote them."""

    def search(
        self, query: str, *, session: str | None = None, project: str | None = None, limit: int = 10
    ) -> list[Hit]:
        """The best hits first, one for each document. The query is plain text, never query syntax."""

    def state(self, key: str) -> bytes | None:
        """A small value that may change, such as a host's bookkeeping."""

    def update_state(
        self, key: str, change: Callable[[bytes | None], bytes | None], *, session: str = ""
    ) -> bytes | None:
        """Replace a value atomically and return the old one. `None`, or forgetting `session`, removes it."""

    def events(
        self, *, kinds: Sequence[str] = (), session: str | None = None, since: float = 0.0
    ) -> list[Event]:
        """Oldest first."""

    def sessions(self) -> list[Session]:
        """Most recently used first."""

    def forget(self, *, ref: str | None = None, session: str | None = None) -> Removed:
        """Delete one original, or a session with all that no other session uses."""

    def gc(self, *, unused_since: float, dry_run: bool = False) -> Removed:
        """Forget every session that was last used before this time, and give the space back."""

    def check(self) -> list[str]:
        """What is damaged; empty for a sound store."""

    def for_tenant(self, tenant: str) -> Store:
        """Another tenant's view, sharing this one's connections."""

    def close(self) -> None: ...
