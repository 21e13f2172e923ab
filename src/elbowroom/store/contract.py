"""What every store offers. Each method raises `StoreError` when the database cannot do its part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from elbowroom.errors import BadInput

if TYPE_CHECKING:
    from elbowroom._base.moments import Moment


_SHORTEST_FORGOTTEN_TEXT = 6

# The kinds of document that each role of a search takes in.
ROLES = {
    "user": ("user",),
    "assistant": ("assistant", "call", "note"),
    "tool": ("result", "block"),
    "agent": ("agent",),
    "system": ("system", "order", "client"),
}


class Document(Struct, frozen=True):
    """An original. It is stored once for each tenant, under `ref_of(text)`.

    The other fields belong to its use in one session. If the text comes again there, the latest use counts.
    """

    text: str
    kind: str  # one of those in `ROLES`, or unsure, message, summary, shown, ...
    label: str = ""  # where it came from, such as `Bash: pytest -v`
    searchable: bool = True
    turn: int | None = None
    parent: str = ""  # the reference of the message that holds it; for a message, of the one before it
    time: float | None = None  # by default, when it is saved
    failed: bool = False


class Source(Struct, frozen=True, kw_only=True):
    """A session's use of a document."""

    session: str
    project: str
    kind: str
    label: str
    turn: int | None  # None if it was saved outside a history, or by release 0.1.0
    parent: str
    time: float  # release 0.1.0 kept none, so its session's last use stands in
    failed: bool

    @property
    def speaker(self) -> str:
        """user, assistant, tool, agent, order, client, system, or unsure for what may be the user's."""
        if self.kind == "user" and self.turn is None:
            return "unsure"  # release 0.1.0 did not tell the user from others who write in that role
        return next((role for role in ("assistant", "tool") if self.kind in ROLES[role]), self.kind)


class Filters(Struct, frozen=True, kw_only=True):
    role: str | None = None  # a key of `ROLES`
    failed: bool | None = None  # only the results of calls that failed, or only all else
    since: float | None = None
    until: float | None = None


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
    speaker: str = ""  # as in a `Source`
    turn: int | None = None
    time: float = 0.0
    project: str = ""
    failed: bool = False
    partial: bool = False  # a near miss: it lacks a word of the query
    similar: tuple[str, ...] = ()  # the references of older near-duplicates
    missing: tuple[str, ...] = ()  # the words of the query that a near miss lacks, as they were typed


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


class Purged(Struct, frozen=True, kw_only=True):
    """What a deletion reached, and what it had to leave."""

    removed: Removed
    quotes: int = 0  # short forms, digests, notes, labels and records that quoted it
    refs: frozenset[str] = frozenset()  # of every deleted document
    sessions: frozenset[str] = frozenset()  # those that held the text or a quote of it
    forks: tuple[str, ...] = ()  # sessions that keep their own copy of a deleted one's messages
    repeats: tuple[str, ...] = ()  # originals that stay, and repeat the text or a secret in it


def forgettable(text: str) -> str:
    """A few letters would take most of the archive with them."""
    if len(text.strip()) < _SHORTEST_FORGOTTEN_TEXT:
        raise BadInput(f"a text to forget needs at least {_SHORTEST_FORGOTTEN_TEXT} characters")
    return text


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
        imported: bool = False,
        parent: str = "",
    ) -> dict[str, bytes]:
        """Write all of it in one transaction, and link the documents and records to the session.

        A record never changes: the first writer of a key wins. Returns the keys that already held a
        different value, with that value. Saving a forgotten text again brings it back, unless it is
        `imported`. An import also dates the session by its documents, and not by today.
        `parent` is the session that started this one as a subagent.
        """

    def read(self, ref: str) -> str:
        """The exact original. Raises `UnknownReference`, or `Forgotten` if its owner deleted it."""

    def records(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The records that exist among these keys, whichever session wrote them."""

    def search(
        self,
        query: str,
        *,
        session: str | None = None,
        project: str | None = None,
        limit: int = 10,
        role: str | None = None,
        failed: bool | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> list[Hit]:
        """The best hits first. The query is plain text. Secrets are masked unless one session is searched."""

    def source(self, ref: str, session: str | None = None) -> Source | None:
        """This session's use of a document if it has one, and otherwise the latest."""

    def next_message(self, ref: str, session: str) -> str | None:
        """The reference of the message that follows this one; after a rewind, on the newest branch."""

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

    def first_prompt(self, session: str) -> str | None:
        """The reference of the earliest text that the user typed in a session."""

    def forget(self, *, ref: str | None = None, session: str | None = None) -> Removed:
        """Delete one original, or a session and its subagents with all that no other session uses.

        What quotes them goes too. In a large file the index is not rewritten, and traces remain.
        """

    def purge(
        self,
        *,
        ref: str | None = None,
        sessions: Sequence[str] | None = None,
        text: str | None = None,
        dry_run: bool = False,
    ) -> Purged:
        """As `forget`, but also for all that holds a text, and however long it takes to leave no trace."""

    def forgotten(self, refs: Iterable[str]) -> set[str]:
        """Those texts and hand-offs that their owner has deleted. What `gc` deleted is not among them."""

    def forgotten_singly(self) -> set[str]:
        """Every text that was deleted for what it says, and not just with the rest of its session."""

    def was_forgotten(self, session: str) -> bool:
        """Whether its owner has ever deleted a session of this name."""

    def gc(self, *, unused_since: float, dry_run: bool = False) -> Removed:
        """Forget every session that was last used before this time, and give the space back.

        An original that a remaining session cites stays, and becomes that session's.
        With a time of 0 nothing is deleted, and the file is rewritten without the traces of what was.
        """

    def check(self) -> list[str]:
        """What is damaged; empty for a sound store."""

    def for_tenant(self, tenant: str) -> Store:
        """Another tenant's view, sharing this one's connections."""

    def close(self) -> None: ...
