"""The newest usage in a transcript, read from its end. Hooks call this, so it imports little."""

from __future__ import annotations

import json
import os

from elbowroom._base.fields import count_at, table_at, text_at
from elbowroom.usage import last_pass, read_usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_FIRST_BLOCK_BYTES = 1 << 15
_LIMIT_BYTES = 64 << 20


class LatestUsage:
    """`context_tokens` is what the next request starts from. A compaction may leave it unknown."""

    def __init__(self, context_tokens: int | None, model: str = "") -> None:
        self.context_tokens, self.model = context_tokens, model


def _lines_backwards(path: str | os.PathLike[str]) -> Iterator[bytes]:
    with open(path, "rb") as file:
        position = size = file.seek(0, os.SEEK_END)
        block, partial = _FIRST_BLOCK_BYTES, b""
        while position and size - position < _LIMIT_BYTES:
            step = min(block, position)
            position = file.seek(position - step)
            partial, *lines = (file.read(step) + partial).split(b"\n")
            yield from reversed(lines)
            block *= 2
        if not position:
            yield partial


def _from_row(row: dict[str, Any]) -> LatestUsage | None:
    if row.get("subtype") == "compact_boundary" or row.get("type") == "compacted":
        return LatestUsage(count_at(table_at(row, "compactMetadata"), "postTokens") or None)
    message = table_at(row, "message")
    if row.get("type") == "assistant":
        usage = last_pass(message.get("usage"))
    else:
        usage = read_usage(table_at(table_at(row, "payload"), "info").get("last_token_usage"))
    # The client logs its own error messages as answers that used nothing.
    return LatestUsage(usage.prompt + usage.output, text_at(message, "model")) if usage.prompt else None


def latest_usage(path: str | os.PathLike[str]) -> LatestUsage | None:
    """`None` means unknown: no readable file, or no usage in its last 64 MB."""
    # Older clients mix a subagent's turns into the main file, and they say nothing about the main window.
    is_subagent = os.path.basename(path).startswith("agent-")
    try:
        for line in _lines_backwards(path):
            if not (b'"usage"' in line or b'"compact' in line or b'"last_token_usage"' in line):
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if not isinstance(row, dict) or (row.get("isSidechain") and not is_subagent):
                continue
            if latest := _from_row(row):
                return latest
    except (OSError, ValueError):
        return None
    return None
