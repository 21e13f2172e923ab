"""Decide what may be done to an output: leave it, or look inside its wrappers and choose a method.

The kind of an output is told from its content. The tool and the command only settle close calls.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from elbowroom._base.patterns import pattern
from elbowroom._base.references import MARK
from elbowroom.compress import (
    builds,
    diffs,
    json_data,
    listings,
    logs,
    origins,
    pages,
    prose,
    searches,
    source,
    tables,
    trees,
)
from elbowroom.compress.excerpt import complete, needs_sifting, sift
from elbowroom.compress.job import Draft, Job
from elbowroom.compress.json_data import Layout, TooDeep
from elbowroom.compress.origins import Reading, may_be_edited, reading
from elbowroom.compress.signals import clean, has_counts, without_colours

Method = Callable[[list[str], Job], Draft]

_SAMPLE_LINES = 80
_ENDING_LINES = 60
_LONGEST_USUAL_LINE = 3_000
_MARKUP_FILE = pattern(r"\.(?:mdx?|rst|adoc)\b", re.IGNORECASE)
_DIFF_START = pattern(r"^\+\+\+ [^\n]{1,1000}\n@@ -", re.MULTILINE)


def _sample(lines: list[str]) -> list[str]:
    """Short runs from all over the text, so that lines that come in pairs or threes are all seen."""
    step = max(4 * len(lines) // _SAMPLE_LINES, 4)
    runs = (lines[start : start + 4] for start in range(0, len(lines), step))
    return [line[:400].rstrip("\r") for run in runs for line in run if line.strip()] or [""]


def _is_diff(text: str, sample: list[str]) -> bool:
    signed = sum(line.startswith((" ", "+", "-", "@@", "diff ", "index ")) for line in sample)
    return signed > 0.6 * len(sample) and bool(_DIFF_START.search(text, 0, 50_000))


def _is_source(lines: list[str], sample: list[str], job: Job) -> bool:
    if job.command.rstrip("'\"").endswith(".log"):
        return False
    if source.recognises(sample):
        return True
    return source.declares_much(lines) and not (job.failed or builds.recognises(lines, sample))


def _ends_in_failure(lines: list[str], job: Job) -> bool:
    """Whether a failed run's report follows whatever else was printed. That report is then what matters."""
    if not origins.runs_a_program(job) or job.asked or job.size <= job.ceiling:
        return False
    last = [line for line in lines[-_ENDING_LINES:] if line.strip()]
    return any(has_counts(line) or line.startswith("Traceback (most") for line in last)


def _every_line(lines: list[str], _: Job) -> Draft:
    return complete(searches.KIND, lines)


def method_for(text: str, lines: list[str], job: Job) -> Method:
    """How to compress text that is not JSON."""
    sample = _sample(lines)
    is_document = reading(job.tool, job.command) is Reading.DOCUMENT and not origins.runs_a_program(job)
    is_looked_up = is_document or origins.lists(job)
    is_search = origins.searches(job)
    is_build_command = not is_looked_up and origins.builds(job)
    if is_document and _MARKUP_FILE.search(job.command):
        return prose.compress
    if job.failed and _ends_in_failure(lines, job):
        return builds.compress
    if not is_build_command and pages.recognises(text):
        return source.compress if job.is_printed or pages.is_template(text) else pages.compress
    if _is_diff(text, sample) and (not is_build_command or diffs.is_nearly_all(lines)):
        return diffs.compress
    if not is_build_command and searches.recognises(sample, is_search):
        return searches.compress
    if not is_build_command and trees.is_snapshot(sample):
        return partial(trees.compress, snapshot=True)
    if len(text) > _LONGEST_USUAL_LINE * len(lines) and len(lines) < 20:
        return prose.compress
    delimiter = tables.delimiter_of(sample)
    is_report = builds.is_report(lines, sample)
    if is_search and not job.asked and job.size <= job.ceiling:  # every match was asked for
        return _every_line
    if builds.is_stamped(lines) or (is_build_command and (is_report or not delimiter or delimiter in ",;")):
        return builds.compress
    if (is_search or not is_looked_up) and logs.recognises(sample, delimiter):
        return logs.compress
    if not is_report and _is_source(lines, sample, job):
        return source.compress
    if not is_looked_up and builds.is_interrupted(lines, sample):
        return builds.compress
    if delimiter and not (is_report and delimiter in ",;"):
        return partial(tables.compress, delimiter=delimiter)
    if listings.recognises(sample):
        return listings.compress
    if not is_looked_up and ((job.failed and not job.is_printed) or builds.recognises(lines, sample)):
        return builds.compress
    if trees.recognises(sample):
        return trees.compress
    return prose.compress if prose.recognises(sample) else tables.compress


# A method bound to its text. None stands for text that must stay exact.
Plan = Callable[[Job], Draft]

# What a host puts above a command's output: its exit status, its duration and so on.
_HOST_HEADER = pattern(
    r"(?:[A-Z][^\n]{0,200}\n){1,8}?Output:\n|<returncode>-?\d+</returncode>\n<output>\n|Exit code:? \d+\n"
)


def _host_header(text: str) -> str:
    return found[0] if (found := _HOST_HEADER.match(text)) else ""


def is_already_short(text: str, job: Job) -> bool:
    return text.startswith(MARK, len(_host_header(text))) or origins.gives_summary(job)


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
        extent = f"JSON; of its {path[:80]}, {draft.extent}"
        return draft._replace(body=frame + draft.body, extent=extent, selector="path")

    return plan


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _lines_plan(raw: str, body: str, job: Job, must_fit: bool) -> Plan | None:
    if needs_sifting(body):
        return partial(sift, body)
    lines = _split(body)
    method = method_for(body, lines, job)
    if method in (builds.compress, logs.compress):
        # Where every line ends in CRLF, that is the terminal's doing. Anywhere else it may be the fault.
        is_uniform = "\r" in body and body.count("\r\n") == body.count("\n")
        return partial(method, _split(body.replace("\r\n", "\n")) if is_uniform else lines)
    if not must_fit and (method is source.compress or (job.is_printed and job.size <= job.ceiling)):
        return None
    if job.is_printed or method is source.compress:
        return partial(method, _split(raw))
    if method in (diffs.compress, searches.compress, _every_line) and body != raw:
        return partial(method, _split(without_colours(raw)))
    return partial(method, lines)


def _content_plan(raw: str, job: Job, must_fit: bool) -> Plan | None:
    body = clean(raw)
    if document := json_data.parse(body):
        is_exact = job.is_printed or (not job.asked and origins.searches(job))
        if is_exact and job.size <= job.ceiling and not must_fit:
            return None
        with suppress(TooDeep):
            return _json_plan(document, len(body), job)
    return _lines_plan(raw, body, job, must_fit)


def plan_for(text: str, job: Job) -> Plan | None:
    must_fit = not job.allows(text)
    if may_be_edited(job) and not must_fit:
        return None
    if reading(job.tool, job.command) is Reading.CODE and not origins.runs_a_program(job):
        return partial(sift, text) if needs_sifting(text) else partial(source.compress, _split(text))
    header = _host_header(text)
    plan = _content_plan(text[len(header) :], job, must_fit)
    if plan is None:
        return None

    def under_header(job: Job) -> Draft:
        draft = plan(job._replace(first_line=1 + header.count("\n")))
        return draft._replace(body=header + draft.body)

    return under_header
