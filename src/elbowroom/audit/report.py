"""The audit's result. This is also its JSON, and so the format of a baseline."""

from __future__ import annotations

from msgspec import Struct

VERSION = 1


class Part(Struct):
    """A section of a file, or a tool of a server."""

    name: str
    tokens: int


class ComponentReport(Struct):
    kind: str
    name: str
    scope: str
    state: str
    path: str
    note: str
    lines: int
    resident_chars: int
    resident_tokens: int
    on_use_tokens: int
    estimated: bool
    bucket: str
    evidence: list[str]
    after_compaction: str
    copies: list[str]
    parts: list[Part]
    repeated_lines: list[str]


class Subject(Struct):
    name: str
    path: str
    detail: str


class Finding(Struct):
    check: str
    message: str
    advice: str
    path: str  # when one file is concerned
    subjects: list[Subject]
    saves_chars: int
    saves_tokens: int
    saves_on_use_tokens: int
    fixable: bool


class Action(Struct):
    text: str
    saves_tokens: int


class ScoreCheck(Struct):
    name: str
    detail: str
    points: float
    out_of: int


class FixPromise(Struct):
    """What `--fix` would do. Findings overlap, so this is not the sum of theirs."""

    switches: int = 0
    saves_chars: int = 0
    saves_tokens: int = 0
    descriptions_restored: int = 0


class Report(Struct):
    version: int
    directory: str
    client: str
    model: str
    window: int | None
    resident_chars: int
    resident_tokens: int
    on_use_tokens: int
    estimated: bool  # some of the resident size was not measured
    sessions_read: int
    score: int
    score_checks: list[ScoreCheck]
    components: list[ComponentReport]
    findings: list[Finding]
    actions: list[Action]
    fix: FixPromise
    advice: list[str]
    warnings: list[str]
