"""Manage an AI agent's context window as a budget.

Names load on first use, because a hook imports this package at every tool call.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from elbowroom.engine import AskInText, Compressed, Engine, Fitted
    from elbowroom.errors import (
        BadInput,
        BudgetError,
        ElbowroomError,
        Forgotten,
        InvalidRequest,
        StoreError,
        UnknownReference,
    )

__version__ = "0.1.0"
__all__ = [
    "AskInText",
    "BadInput",
    "BudgetError",
    "Compressed",
    "ElbowroomError",
    "Engine",
    "Fitted",
    "Forgotten",
    "InvalidRequest",
    "StoreError",
    "UnknownReference",
]

_IN_ENGINE = ("AskInText", "Compressed", "Engine", "Fitted")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'elbowroom' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("elbowroom.engine" if name in _IN_ENGINE else "elbowroom.errors"), name)
