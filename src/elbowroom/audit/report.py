"""The audit's result, which is also its JSON and the format of a baseline, and the checks on it for CI."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from elbowroom.cost.rate import Rate
from elbowroom.errors import BadInput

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
    saves_usd: float | None = None  # over the requests of `Report.rate`, like every sum in dollars here


class Action(Struct):
    text: str
    saves_tokens: int
    saves_usd: float | None = None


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
    descriptions_lost: int = 0
    saves_usd: float | None = None
    saves_usd_a_month: float | None = None
    score_after: int | None = None
    spared: list[Subject] = []  # left on, because something else would be lost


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
    project_score: int  # from the project's own files alone, so the same on every machine
    rate: Rate | None
    resident_usd: float | None


_CULPRITS = 3


class _Weighed(msgspec.Struct):
    kind: str
    name: str
    resident_tokens: int


class Baseline(msgspec.Struct):
    """The part of an earlier report that a later one is held to."""

    resident_tokens: int
    score: int
    version: int = VERSION
    components: list[_Weighed] = []
    project_score: int | None = None


def parse_baseline(data: bytes, path: str) -> Baseline:
    try:
        baseline = msgspec.convert(json.loads(data), Baseline)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not the output of `elbowroom audit --json`: {error}") from None
    if baseline.version > VERSION:
        raise BadInput(f"{path} was written by a newer version of Elbowroom")
    return baseline


def _grown(report: Report, baseline: Baseline) -> str:
    growth: Counter[str] = Counter()
    for now in report.components:
        growth[f"{now.kind} {now.name}"] += now.resident_tokens
    for earlier in baseline.components:
        growth[f"{earlier.kind} {earlier.name}"] -= earlier.resident_tokens
    return ", ".join(f"{name} +{tokens:,}" for name, tokens in (+growth).most_common(_CULPRITS))


def failures(
    report: Report, max_tokens: int | None, min_score: int | None, baseline: Baseline | None
) -> Iterator[str]:
    if max_tokens is not None and report.resident_tokens > max_tokens:
        yield f"{report.resident_tokens:,} resident tokens are over the limit of {max_tokens:,}"
    if min_score is not None and report.project_score < min_score:
        yield f"the project's score of {report.project_score} is under the minimum of {min_score}"
    if baseline and report.resident_tokens > baseline.resident_tokens:
        change = f"from {baseline.resident_tokens:,} to {report.resident_tokens:,}"
        yield f"resident tokens grew {change} ({_grown(report, baseline)})"
    if baseline:
        # In a baseline from release 0.1.0, `score` is the project's.
        score = report.project_score if baseline.project_score is None else report.score
        if score < baseline.score:
            yield f"the score fell from {baseline.score} to {score}"
