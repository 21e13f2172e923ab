"""Tokens used so far, added up from the rows that a transcript has gained since the last hook."""

from __future__ import annotations

import json
import os

from elbowroom.hosts.claude_code.faults import record_fault
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.watch.record import Record

# A longer backlog is worked off over the following hooks, so that none of them is slow.
STEP_BYTES = 1 << 18
_RECENT_ANSWERS = 8

# For each model: input, output, cache reads, 5-minute writes and 1-hour writes, in the order of `Prices`.
Totals = dict[str, list[int]]


def add_totals(totals: Totals, more: Totals) -> None:
    for model, counts in more.items():
        totals[model] = [a + b for a, b in zip(totals.get(model, [0] * 5), counts, strict=True)]


def _counts(usage: Fields) -> list[int]:
    written = usage.count("cache_creation_input_tokens")
    long_lived = min(written, usage.table("cache_creation").count("ephemeral_1h_input_tokens"))
    plain = [usage.count(key) for key in ("input_tokens", "output_tokens", "cache_read_input_tokens")]
    return [*plain, written - long_lived, long_lived]


class Meter(Record):
    def __init__(self) -> None:
        self.offset = 0
        self.totals: Totals = {}
        self.answers: dict[str, list[int]] = {}  # an answer has a row for each block, and the last one counts
        self.reported_size = 0  # of the transcript when a half-written line was last reported

    @property
    def used_tokens(self) -> int | None:
        """Cache reads are left out: they were counted when they were new."""
        return sum(sum(counts) - counts[2] for counts in self.totals.values()) if self.totals else None

    def advance(self, path: str, most_bytes: int = STEP_BYTES) -> Totals:
        """Returns what was added."""
        try:
            with open(path, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                is_whole = file.read(1) in (b"", b"\n", b"}")
                if size < self.offset:
                    self.offset, self.totals, self.answers = 0, {}, {}
                file.seek(self.offset)
                block = file.read(min(most_bytes, size - self.offset))
        except FileNotFoundError:
            return {}  # the client creates it after the first prompt
        if not is_whole and size != self.reported_size:
            self.reported_size = size
            record_fault("transcript", f"skipped a half-written line at the end of {path}", harmless=True)
        *lines, rest = block.split(b"\n")
        # A line longer than a step is a tool's output, and its pieces fail to parse.
        self.offset += len(block) - (len(rest) if len(rest) < most_bytes else 0)
        added: Totals = {}
        for line in lines:
            if b'"usage"' in line and b'"assistant"' in line:
                add_totals(added, self._read(line))
        add_totals(self.totals, added)
        return added

    def _read(self, line: bytes) -> Totals:
        try:
            message = Fields(json.loads(line)).table("message")
        except (ValueError, RecursionError):
            return {}
        counts, answer = _counts(message.table("usage")), message.text("id")
        if not any(counts):
            return {}
        before = self.answers.pop(answer, [0] * 5)
        if answer:
            self.answers = dict([*self.answers.items(), (answer, counts)][-_RECENT_ANSWERS:])
        return {message.text("model")[:100]: [new - old for new, old in zip(counts, before, strict=True)]}
