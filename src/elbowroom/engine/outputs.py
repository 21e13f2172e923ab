"""Compress one output with every installed compressor, and keep what must be archived for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from elbowroom._base.references import ref_of
from elbowroom.compress import SMALL_CHARS, shrink
from elbowroom.compress.contract import Compressor, Earlier, Shrunk
from elbowroom.store.batch import WriteBatch

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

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
    from importlib.metadata import entry_points

    return tuple(map(_Installed, sorted(entry_points(group=GROUP), key=lambda found: found.name)))


def shrink_output(
    text: str,
    batch: WriteBatch,
    *,
    query: str,
    asked: bool,
    tool: str,
    command: str,
    failed: bool,
    max_chars: int | None = None,
    earlier: Sequence[Earlier] = (),
) -> Shrunk:
    shrunk = shrink(
        text,
        ref=ref_of(text),
        query=query,
        asked=asked,
        tool=tool,
        command=command,
        failed=failed,
        max_chars=max_chars,
        earlier=earlier,
        extra=installed_compressors() if len(text) >= SMALL_CHARS else (),
    )
    if shrunk.fault:
        batch.note_fault("compress", shrunk.fault)
    if shrunk.text != text:
        batch.keep(shrunk.text, "shown")
    return shrunk
