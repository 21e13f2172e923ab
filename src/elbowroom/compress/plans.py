"""Decide what may be done to an output: leave it, or look inside its wrappers and choose a method."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from elbowroom._base.references import MARK
from elbowroom.compress import builds, hints, json_data, kinds, logs, sieve, source
from elbowroom.compress.job import COMPLETE_MOST, Draft, Job
from elbowroom.compress.json_layout import Layout, TooDeep
from elbowroom.compress.terminal import clean

# A method bound to its text. None stands for text that must stay exact.
Plan = Callable[[Job], Draft]

_EDITABLE_WEIGHT = 8_000
# What a host puts above a command's output: its exit status, its duration and so on.
_HOST_HEADER = re.compile(
    r"(?:[A-Z][^\n]{0,200}\n){1,8}?Output:\n|<returncode>-?\d+</returncode>\n<output>\n|Exit code:? \d+\n"
)


def _host_header(text: str) -> str:
    return found[0] if (found := _HOST_HEADER.match(text)) else ""


def is_already_short(text: str, job: Job) -> bool:
    return text.startswith(MARK, len(_host_header(text))) or hints.is_already_short(job.tool, job.command)


def may_be_edited(job: Job) -> bool:
    """Whether the text is a file that the agent could go on to quote in an edit."""
    reading = hints.reading(job.tool, job.command)
    if reading is hints.Reading.DOCUMENT and not job.asked:
        return job.size <= (2 * COMPLETE_MOST if job.in_passing else _EDITABLE_WEIGHT)
    return reading is hints.Reading.CODE


def _json_plan(document: json_data.Document, size: int, job: Job) -> Plan | None:
    wrapped = json_data.unwrap(document, size)
    if wrapped is None:
        layout = Layout(document.value)
        return lambda job: json_data.compress(document, layout, job)
    path, text = wrapped
    frame = document.before + json_data.complete(Layout(document.value)) + "\n" + document.after
    inner = plan_for(text, job)
    if inner is None or is_already_short(text, job):
        return None

    def plan(job: Job) -> Draft:
        draft = inner(job._replace(first_line=1))
        return Draft(draft.kind, frame + draft.body, f"JSON; of its {path[:80]}, {draft.extent}", "path")

    return plan


def _lines_plan(body: str, job: Job, must_fit: bool) -> Plan | None:
    if sieve.is_needed(body):
        return partial(sieve.compress, body)
    lines = body.removesuffix("\n").split("\n")
    method = kinds.method_for(body, lines, job)
    is_exact = method is source.compress
    if job.in_passing and job.size <= COMPLETE_MOST and method not in (builds.compress, logs.compress):
        is_exact |= hints.reading(job.tool, job.command) is hints.Reading.OTHER
    return None if is_exact and not must_fit else partial(method, lines)


def _content_plan(body: str, job: Job, must_fit: bool) -> Plan | None:
    if document := json_data.parse(body):
        with suppress(TooDeep):
            return _json_plan(document, len(body), job)
    return _lines_plan(body, job, must_fit)


def plan_for(text: str, job: Job) -> Plan | None:
    must_fit = not job.allows(text)
    if may_be_edited(job):
        if not must_fit:
            return None
        if sieve.is_needed(text):
            return partial(sieve.compress, text)
        return partial(source.compress, text.removesuffix("\n").split("\n"))
    header = _host_header(text)
    plan = _content_plan(clean(text[len(header) :]), job, must_fit)
    if plan is None:
        return None

    def under_header(job: Job) -> Draft:
        draft = plan(job._replace(first_line=1 + header.count("\n")))
        return draft._replace(body=header + draft.body)

    return under_header
