"""Limits for continuous integration."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

import msgspec

from elbowroom.audit.report import VERSION, Report
from elbowroom.errors import BadInput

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
    if min_score is not None and report.score < min_score:
        yield f"the score of {report.score} is under the minimum of {min_score}"
    if baseline and report.resident_tokens > baseline.resident_tokens:
        change = f"from {baseline.resident_tokens:,} to {report.resident_tokens:,}"
        yield f"resident tokens grew {change} ({_grown(report, baseline)})"
    if baseline and report.score < baseline.score:
        yield f"the score fell from {baseline.score} to {report.score}"
