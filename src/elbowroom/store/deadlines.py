"""How long a call to a store may wait. The caller sets it for a block, so no method has to pass it on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from msgspec import Struct

WAIT_SECONDS = 10.0
_UPKEEP_SECONDS = 600.0


class Deadlines(Struct, frozen=True):
    begin: float  # for a connection and the lock together
    answer: float  # for a server that has gone silent in the middle of a transaction


_chosen: ContextVar[Deadlines] = ContextVar("deadlines")


def current() -> Deadlines:
    return _chosen.get(None) or Deadlines(WAIT_SECONDS, WAIT_SECONDS)


@contextmanager
def _using(deadlines: Deadlines) -> Iterator[None]:
    token = _chosen.set(deadlines)
    try:
        yield
    finally:
        _chosen.reset(token)


def at_most(seconds: float) -> AbstractContextManager[None]:
    """For a caller that has something better to do than wait."""
    seconds = min(seconds, current().begin)
    return _using(Deadlines(seconds, seconds))


@contextmanager
def upkeep() -> Iterator[None]:
    """For statements that go through a whole archive, and so may rightly take minutes."""
    with _using(Deadlines(current().begin, _UPKEEP_SECONDS)):
        yield
