"""What the adapters for agents and frameworks share: their engine, their budget and their faults."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from elbowroom._base.faults import Guard, cause_of
from elbowroom._base.home import elbowroom_home, settings_path
from elbowroom._base.references import MARK
from elbowroom.configfiles.syntax import TOML
from elbowroom.engine import Engine
from elbowroom.errors import BadInput, BudgetError, StoreError
from elbowroom.models import budget_for_window
from elbowroom.recall import tools
from elbowroom.settings import HostSettings, read_settings
from elbowroom.store import deadlines
from elbowroom.store.contract import Event


def engine_for(engine: Engine | None, budget: int | None) -> Engine:
    if engine is None:
        return Engine(budget=budget)
    if not isinstance(engine, Engine):
        raise BadInput(f"engine must be an Engine, but it is {type(engine).__name__}; a budget is `budget=`")
    if budget is not None:
        raise BadInput("give either an engine or a budget; an engine has a budget of its own")
    return engine


def configured_budget(host: str) -> int | None:
    """`budget` in the host's table of the settings file."""
    settings: HostSettings = getattr(read_settings(host), host)
    return settings.budget


def put_budget(receipt: Receipt, host: str, budget: int | None) -> None:
    """For `install HOST --budget N`. Without N, an earlier budget stays."""
    if budget is not None:
        os.makedirs(elbowroom_home(), 0o700, exist_ok=True)
        receipt.choose(receipt.edit(os.path.abspath(settings_path()), TOML), host, "budget", value=budget)


def take_budget(receipt: Receipt) -> None:
    if (path := os.path.abspath(settings_path())) in receipt.notes.get("files", {}):
        receipt.undo(path, TOML)


def budgets_for(configured: int | None, window: int) -> list[int]:
    """The budgets to try in turn. One that proves too small must not leave the host with no folds at all."""
    default = budget_for_window(window)
    if configured is None:
        return [default]
    return [configured, default] if configured < default else [min(configured, window)]


if TYPE_CHECKING:
    from elbowroom.configfiles.editing import Receipt

T = TypeVar("T")

_log = logging.getLogger("elbowroom")


def record_fault(engine: Engine, session: str, where: str, cause: str) -> None:
    _log.warning("Elbowroom could not handle %s. %s", where, cause)
    with Guard(None), deadlines.at_most(1):  # the fault may be that the store has just made the host wait
        engine.store.save(
            session=session, events=[Event("fault", time.time(), {"where": where, "error": cause})]
        )


def passing_faults(
    engine: Engine, where: str, session: str, *, but: tuple[type[Exception], ...] = ()
) -> Guard:
    return Guard(where, partial(record_fault, engine, session), but=but)


def within_first(budgets: Sequence[int], fit: Callable[[int], T], engine: Engine, session: str) -> T:
    """Fit within the first budget that leaves room."""
    for budget in budgets[:-1]:
        try:
            return fit(budget)
        except BudgetError as error:
            record_fault(engine, session, "the configured budget", cause_of(error))
    return fit(budgets[-1])


def answer_tool(
    engine: Engine, name: str, arguments: object, session: str, *, with_files: bool = False
) -> tools.Answer:
    """A store that cannot be opened is news for the model, and no reason to end the run."""
    try:
        return tools.answer(engine.store, name, arguments, session=session, with_files=with_files)
    except StoreError as error:
        return tools.Answer(f"{MARK}: the call failed: {error}.]", False)
