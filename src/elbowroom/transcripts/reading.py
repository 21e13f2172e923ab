"""Read a transcript of any client as a recording or a ledger."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any, Protocol

from elbowroom._base.fields import text_at
from elbowroom._base.plurals import counted
from elbowroom.errors import BadInput
from elbowroom.transcripts.ledger import Bookkeeper
from elbowroom.transcripts.locations import Transcript
from elbowroom.transcripts.rows import Lines, Path, Recording, client_of, open_log, parse_row

MAX_RECORDING_BYTES = 2 << 30

_ROWS_TO_DETECT = 200
_NAMED_TYPES = 3


class Recorder(Protocol):
    def add(self, row: dict[str, Any]) -> None: ...
    def lacks_content(self, row: dict[str, Any]) -> bool: ...
    def finish(self) -> Recording: ...


def readers_of(client: str) -> tuple[type[Bookkeeper[Any]], Callable[[Transcript], Recorder]]:
    """Each client's module is loaded only when one of its logs is read."""
    if client == "codex":
        from elbowroom.transcripts.codex import CodexBookkeeper, CodexRecorder

        return CodexBookkeeper, CodexRecorder
    if client == "pi":
        from elbowroom.transcripts.pi import PiBookkeeper, PiRecorder

        return PiBookkeeper, PiRecorder
    if client == "opencode":
        from elbowroom.transcripts.opencode import OpenCodeBookkeeper, OpenCodeRecorder

        return OpenCodeBookkeeper, OpenCodeRecorder
    from elbowroom.transcripts.claude_code import ClaudeBookkeeper, ClaudeRecorder

    return ClaudeBookkeeper, ClaudeRecorder


def detect_client(path: Path) -> str | None:
    with open_log(path) as file:
        rows = (parse_row(line) for line in islice(filter(bytes.strip, Lines(file)), _ROWS_TO_DETECT))
        return next(filter(None, (client_of(row) for row in rows if row)), None)


def is_transcript(path: Path) -> bool:
    return detect_client(path) is not None


def read_recording(path: Path) -> Recording:
    """Claude Code's log becomes a Messages request, Codex's a Responses request, and others a Chat request.

    Compactions are undone: the history runs through them, and their summaries stand beside it.
    """
    name = os.fspath(path)
    try:
        if os.path.isfile(path) and os.path.getsize(path) > MAX_RECORDING_BYTES:
            raise BadInput(f"{name} is larger than the limit of {MAX_RECORDING_BYTES:,} bytes")
        client = detect_client(path)
        if client is None:
            raise BadInput(f"{name} is not a transcript of Claude Code, Codex, pi or OpenCode")
        keeper, new_recorder = readers_of(client)
        recorder = new_recorder(Transcript(name, client, 0, 0))
        damaged = 0
        unknown: Counter[str] = Counter()
        with open_log(path) as file:
            for line in Lines(file):
                if (row := parse_row(line)) is None:
                    damaged += bool(line.strip())
                    continue
                # Even a row that cannot be used may link others.
                recorder.add(row)
                if not keeper.knows(row):
                    unknown[text_at(row, "type")[:40]] += 1
                elif recorder.lacks_content(row):
                    damaged += 1
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from error
    recording = recorder.finish()
    if damaged:
        recording.warnings.append(f"skipped {counted(damaged, 'cut-off or corrupt row')}")
    if unknown:
        kinds = ", ".join(repr(kind) for kind, _ in unknown.most_common(_NAMED_TYPES))
        recording.warnings.append(
            f"skipped {counted(unknown.total(), 'unknown row')}, of types such as {kinds}"
        )
    return recording


def with_cache_use(recording: Recording, path: Path) -> Recording:
    """Add what the cache served of each prompt. That takes a second reading, which only a replay needs."""
    requests = readers_of(recording.client)[0](os.fspath(path), recording.id, 0).read().requests
    own = [each for each in requests if each.window >= 0]
    recording.cached_tokens = {each.context: min(each.cache_read, each.context) for each in own}
    recording.has_hour_cache = 2 * sum(each.cache_write_1h for each in own) > sum(
        each.cache_write for each in own
    )
    return recording
