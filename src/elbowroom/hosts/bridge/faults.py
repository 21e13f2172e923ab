"""The host keeps working: a fault of Elbowroom's is recorded, and the work passes through untouched."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from elbowroom._base.references import MARK
from elbowroom.errors import BudgetError, StoreError
from elbowroom.store.contract import Event

if TYPE_CHECKING:
    from elbowroom.engine import Engine

T = TypeVar("T")

_log = logging.getLogger("elbowroom")


def record_fault(engine: Engine, where: str, session: str, error: Exception) -> None:
    cause = f"{type(error).__name__}: {error}"[:500]
    _log.warning("Elbowroom could not handle %s. %s", where, cause)
    with suppress(Exception):  # the store may be the very thing that failed
        event = Event("fault", time.time(), {"where": where, "error": cause})
        engine.store.save(session=session, events=[event])


@contextmanager
def passing_faults(
    engine: Engine, where: str, session: str, *, but: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Go on after the block if it fails. `but` names the errors that the host's caller has to see."""
    try:
        yield
    except but:
        raise
    except Exception as error:
        record_fault(engine, where, session, error)


def within_first(budgets: Sequence[int], fit: Callable[[int], T], engine: Engine, session: str) -> T:
    """Fit within the first budget that leaves room."""
    for budget in budgets[:-1]:
        try:
            return fit(budget)
        except BudgetError as error:
            record_fault(engine, "the configured budget", session, error)
    return fit(budgets[-1])


def answer_tool(engine: Engine, name: str, arguments: object, session: str) -> str:
    """A store that cannot be opened is news for the model, and no reason to end the run."""
    try:
        return engine.call_tool(name, arguments, session=session)
    except StoreError as error:
        return f"{MARK}: the call failed: {error}.]"
