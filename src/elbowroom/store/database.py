"""The little that differs between SQLite and PostgreSQL. All other SQL is written once, for both."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

Row = tuple[Any, ...]
Item = TypeVar("Item")

# Index terms that must be adjacent, separated by spaces. A final `*` makes the last term a prefix.
Phrase = str
# A passage matches when it holds at least one phrase of every group.
Match = Sequence[Sequence[Phrase]]

HIGHEST_ID = (1 << 63) - 1
LOCK_WAIT_SECONDS = 10.0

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
        self, scope: str, match: Match, *, limit: int, skip: int = 0, below: int = HIGHEST_ID, since: int = 0
    ) -> list[int]:
        """The entries that hold the scope's term and match, highest first.

        Those lower than `since` may be left out, to save work.
        """


class Database(Protocol):
    name: str  # for messages, so it never holds a password

    def reading(self) -> AbstractContextManager[Transaction]:
        """A consistent view that does not wait for writers."""

    def writing(self, tenant: bytes) -> AbstractContextManager[Transaction]:
        """All or nothing, while no other process writes for this tenant."""

    def scrub(self, *, however_long: bool) -> bool:
        """Give back the space of deleted rows. Returns whether their traces have gone from the files too."""

    def check(self) -> list[str]: ...

    def close(self) -> None: ...


def batches(items: Sequence[Item]) -> Iterator[tuple[str, Sequence[Item]]]:
    """Pieces small enough for an `IN (...)` list, each with its placeholders."""
    for start in range(0, len(items), _BATCH):
        batch = items[start : start + _BATCH]
        yield ",".join("?" * len(batch)), batch
