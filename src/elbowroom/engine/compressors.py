"""Compressors that other packages add through the `elbowroom.compressors` entry point group."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from elbowroom.compress import Compressor

GROUP = "elbowroom.compressors"


class _Installed:
    """Loads at first use, so that a broken package is a recorded fault and not a failure to start."""

    def __init__(self, entry_point: EntryPoint) -> None:
        self._entry_point = entry_point

    @property
    def name(self) -> str:
        return self._entry_point.name

    def __call__(self, text: str, *, query: str, tool: str, command: str) -> str | None:
        short: str | None = self._entry_point.load()(text, query=query, tool=tool, command=command)
        return short


@cache
def installed_compressors() -> tuple[Compressor, ...]:
    """In order of name, so that the result does not depend on the order of installation."""
    return tuple(map(_Installed, sorted(entry_points(group=GROUP), key=lambda found: found.name)))
