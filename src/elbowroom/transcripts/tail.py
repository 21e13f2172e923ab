"""The newest usage in a transcript, read from its end. Hooks call this, so it imports little."""

from __future__ import annotations

import json
import os

from elbowroom._base.fields import count_at, table_at, text_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_FIRST_BLOCK_BYTES = 1 << 15
_LIMIT_BYTES = 64 << 20


class LatestUsage:
    """What the last request used. Straight after a compaction, only `context_tokens` may be known."""

    model = ""
    timestamp = ""  # ISO 8601, as logged
    input = output = cache_read = cache_write = 0
    context_tokens: int | None = None  # prompt and answer: what the next request starts from
    compacted = False  # a compaction is newer than the last request
    window: int | None = None  # only Codex logs it
    cache_seconds: int | None = None  # the lifetime of this request's cache write, if it made one

    def __repr__(self) -> str:
        return f"LatestUsage({vars(self)})"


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
    latest = LatestUsage()
    latest.timestamp = text_at(row, "timestamp")
    if row.get("subtype") == "compact_boundary" or row.get("type") == "compacted":
        latest.compacted = True
        latest.context_tokens = count_at(table_at(row, "compactMetadata"), "postTokens") or None
        return latest
    if row.get("type") == "assistant":
        message = table_at(row, "message")
        usage = table_at(message, "usage")
        latest.model = text_at(message, "model")
        latest.input = count_at(usage, "input_tokens")
        latest.cache_read = count_at(usage, "cache_read_input_tokens")
        latest.cache_write = count_at(usage, "cache_creation_input_tokens")
        if latest.cache_write:
            long_lived = count_at(table_at(usage, "cache_creation"), "ephemeral_1h_input_tokens")
            latest.cache_seconds = 3600 if long_lived else 300
    else:
        info = table_at(table_at(row, "payload"), "info")
        usage = table_at(info, "last_token_usage")
        latest.cache_read = count_at(usage, "cached_input_tokens")
        latest.input = max(0, count_at(usage, "input_tokens") - latest.cache_read)
        latest.window = count_at(info, "model_context_window") or None
    latest.output = count_at(usage, "output_tokens")
    prompt = latest.input + latest.cache_read + latest.cache_write
    latest.context_tokens = prompt + latest.output
    # The client logs its own error messages as answers that used nothing.
    return latest if prompt else None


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
