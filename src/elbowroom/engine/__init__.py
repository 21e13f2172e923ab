"""Fit a request into a budget, and read back whatever was cut.

Names load on first use, so that a hook or a command pays only for the modules that it needs.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from elbowroom.engine.api import Engine
    from elbowroom.engine.results import AskInText, Compressed, Fitted

__all__ = ["AskInText", "Compressed", "Engine", "Fitted"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "api" if name == "Engine" else "results"
    return getattr(__import__(f"{__name__}.{module}", fromlist=[name]), name)
