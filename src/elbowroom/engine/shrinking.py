"""Compress one output with every installed compressor, and keep what must be archived for it."""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom._base.references import ref_of
from elbowroom.compress import SMALL_CHARS, Earlier, Shrunk, shrink
from elbowroom.engine.outbox import Outbox


def shrink_output(
    text: str,
    outbox: Outbox,
    *,
    query: str,
    asked: bool,
    tool: str,
    command: str,
    failed: bool,
    max_chars: int | None = None,
    earlier: Sequence[Earlier] = (),
) -> Shrunk:
    from elbowroom.engine.compressors import installed_compressors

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
        outbox.note_fault("compress", shrunk.fault)
    if shrunk.text != text:
        outbox.keep(shrunk.text, "shown")
    return shrunk
