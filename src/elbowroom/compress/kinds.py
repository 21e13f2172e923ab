"""Tell the kind of an output from its content. The tool and the command only settle close calls."""

import re
from collections.abc import Callable
from functools import partial

from elbowroom.compress import (
    builds,
    diffs,
    hints,
    listings,
    logs,
    pages,
    prose,
    searches,
    source,
    tables,
    trees,
)
from elbowroom.compress.job import Draft, Job

Method = Callable[[list[str], Job], Draft]

_SAMPLE_LINES = 100
_LONGEST_USUAL_LINE = 3_000
_MARKUP_FILE = re.compile(r"\.(?:mdx?|rst|adoc)\b", re.IGNORECASE)
_LOG_FILE = re.compile(r"\.log['\"]?$")
_DIFF_START = re.compile(r"^\+\+\+ [^\n]{1,1000}\n@@ -", re.MULTILINE)


def _sample(lines: list[str]) -> list[str]:
    """Short runs from all over the text, so that lines that come in pairs or threes are all seen."""
    step = max(4 * len(lines) // _SAMPLE_LINES, 4)
    runs = (lines[start : start + 4] for start in range(0, len(lines), step))
    return [line[:400] for run in runs for line in run if line.strip()] or [""]


def _is_diff(text: str, sample: list[str]) -> bool:
    signed = sum(line.startswith((" ", "+", "-", "@@", "diff ", "index ")) for line in sample)
    return signed > 0.6 * len(sample) and bool(_DIFF_START.search(text, 0, 50_000))


def _is_source(lines: list[str], sample: list[str], job: Job) -> bool:
    if _LOG_FILE.search(job.command):
        return False
    if source.recognises(sample):
        return True
    return source.declares_much(lines) and not (job.failed or builds.recognises(lines, sample))


def method_for(text: str, lines: list[str], job: Job) -> Method:
    """How to compress text that is not JSON."""
    sample = _sample(lines)
    is_document = hints.reading(job.tool, job.command) is hints.Reading.DOCUMENT
    is_looked_up = is_document or hints.lists(job.tool, job.command)
    is_search = hints.searches(job.tool, job.command)
    is_build_command = not is_looked_up and hints.builds(job.command)
    if is_document and _MARKUP_FILE.search(job.command):
        return prose.compress
    if not is_build_command and pages.recognises(text):
        return pages.compress
    if not is_build_command and _is_diff(text, sample):
        return diffs.compress
    if not is_build_command and searches.recognises(sample, is_search):
        return searches.compress
    if trees.is_snapshot(sample):
        return partial(trees.compress, snapshot=True)
    if len(text) > _LONGEST_USUAL_LINE * len(lines) and len(lines) < 20:
        return prose.compress
    delimiter = tables.delimiter_of(sample)
    is_report = builds.is_report(lines, sample)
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
    if not is_looked_up and (job.failed or builds.recognises(lines, sample)):
        return builds.compress
    if trees.recognises(sample):
        return trees.compress
    return prose.compress if prose.recognises(sample) else tables.compress
