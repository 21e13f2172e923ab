"""Compress one output with every installed compressor, and keep what must be archived for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from elbowroom._base.references import ref_of
from elbowroom.compress import SMALL_CHARS, shrink
from elbowroom.compress.contract import Compressor, Earlier, Shrunk

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from elbowroom.store.batch import WriteBatch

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


def _may_name_compressors(folder: str) -> bool:
    try:
        names = os.listdir(folder or ".")
    except OSError:
        return os.path.isfile(folder)  # a zip file may hold packages
    for name in names:
        if name.lower().endswith((".dist-info", "egg-info")):
            with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                if GROUP.encode() in file.read():
                    return True
    return False


@cache
def installed_compressors() -> tuple[Compressor, ...]:
    """In order of name, so that the result does not depend on the order of installation."""
    # Importing the library for entry points takes longer than a whole compression, and few users have any.
    if not any(map(_may_name_compressors, sys.path)):
        return ()
    from importlib.metadata import entry_points

    return tuple(map(_Installed, sorted(entry_points(group=GROUP), key=lambda found: found.name)))


def shrink_output(
    text: str,
    *,
    query: str,
    asked: bool,
    tool: str,
    command: str,
    failed: bool,
    max_chars: int | None = None,
    earlier: Sequence[Earlier] = (),
) -> Shrunk:
    return shrink(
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


def keep_shown(text: str, shrunk: Shrunk, batch: WriteBatch) -> None:
    if shrunk.fault:
        batch.note_fault("compress", shrunk.fault)
    if shrunk.text != text:
        batch.keep(shrunk.text, "shown")


def keep_output(
    text: str,
    shrunk: Shrunk,
    batch: WriteBatch,
    count: Callable[[str], int],
    *,
    tool: str,
    command: str,
    shown: int | None,
) -> tuple[int, int]:
    """Archive an output and record its saving. Returns its tokens before and after.

    The host would have sent `shown` characters of it, so no saving is claimed beyond those.
    """
    batch.keep_result(text, ": ".join(filter(None, (tool, command))))
    keep_shown(text, shrunk, batch)
    before = after = count(text)
    if shrunk.text != text:
        after, sent = count(shrunk.text), text[:shown]
        credited = before if len(sent) == len(text) else count(sent)
        batch.note_saving(
            text, shrunk, tool=tool, command=command, before=credited, after=after, via="compress"
        )
    return before, after
