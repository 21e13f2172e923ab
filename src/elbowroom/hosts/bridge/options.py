"""The engine and budget that an adapter works with."""

from __future__ import annotations

from elbowroom.engine import Engine
from elbowroom.errors import BadInput
from elbowroom.models import budget_for_window
from elbowroom.settings import load_settings, settings_path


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
    table = load_settings().get(host, {})
    if not isinstance(table, dict) or set(table) - {"budget"}:
        raise BadInput(f"[{host}] in {settings_path()} must be a table whose only key is budget")
    budget = table.get("budget")
    if budget is not None and (type(budget) is not int or budget <= 0):
        raise BadInput(f"{host}.budget in {settings_path()} must be a positive number of tokens")
    return budget


def budgets_for(configured: int | None, window: int) -> list[int]:
    """The budgets to try in turn. One that proves too small must not leave the host with no folds at all."""
    default = budget_for_window(window)
    if configured is None:
        return [default]
    return [configured, default] if configured < default else [min(configured, window)]
