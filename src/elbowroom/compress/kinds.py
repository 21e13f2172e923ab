"""Decide what may be done to an output: leave it, or look inside its wrappers and choose a method.

The kind of an output is told from its content. The tool and the command only settle close calls.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache, partial

from elbowroom._base.references import MARK, is_own_tool
from elbowroom.compress import (
    builds,
    diffs,
    json_data,
    listings,
    logs,
    pages,
    prose,
    searches,
    source,
    tables,
    trees,
)
from elbowroom.compress.excerpt import needs_sifting, sift
from elbowroom.compress.job import COMPLETE_MOST, Draft, Job
from elbowroom.compress.json_data import Layout, TooDeep
from elbowroom.compress.signals import clean
from elbowroom.conversation import shell

_READ_TOOL = re.compile(r"read|view|open|^cat$|get_?file|edit|write|patch")
_FILE_TOOL = re.compile(r"read(?:_?file)?|view")
_SUMMARY_TOOL = re.compile(
    r"task|skill\w*|\w*agent|delegate\w*|\w*summar\w*|(?:exit|enter)planmode|update_plan|todo\w*|askuser\w*"
)
_LISTERS = shell.LISTERS | {"git", "du", "df", "ps", "printenv", "man", "echo"}
_FILE_NAME = re.compile(r"[^\s'\"]*(?:\.[A-Za-z]\w{0,11}|(?:[Mm]ake|Docker|Gem|Rake|Jenkins)file)")
_DOCUMENTS = re.compile(r"\.(?:\w{0,4}json|x?html?|mdx?|rst|adoc|xml|ya?ml)$", re.IGNORECASE)
_QUERY_WORD = re.compile(r"[\w:-]*(?:list|tree|metadata|help|show|collect-only)")


class Reading(Enum):
    """The kind of file that a call prints. The agent may go on to edit code and documents."""

    NOTHING = auto()
    OTHER = auto()  # often a log or data
    DOCUMENT = auto()
    CODE = auto()


def _short_name(tool: str) -> str:
    return tool.rpartition("__")[2].lower()[:100]


@lru_cache(maxsize=4)
def _pipelines(command: str) -> list[shell.Pipeline]:
    return shell.pipelines(command)


def _gives_summary(tool: str, command: str) -> bool:
    """Whether the output is a summary, instructions, or an original that the model asked to have back."""
    is_summary = _SUMMARY_TOOL.fullmatch(_short_name(tool))
    return is_own_tool(tool) or bool(is_summary or shell.own_subcommand(command))


def _command_builds(command: str) -> bool:
    """Whether it builds, checks, tests or installs, and prints no files, matches or diffs besides."""
    found = False
    for stage, *_ in _pipelines(command):
        if stage[0] in shell.SEARCHERS or stage[:2] in (["git", "diff"], ["git", "show"]):
            return False
        kind = shell.pipeline_kind([stage])
        if kind != shell.LOOK and not any(_QUERY_WORD.fullmatch(word[:60]) for word in stage):
            found = found or kind in shell.CHECKS or shell.installs(stage)
    return found


def _command_searches(tool: str, command: str) -> bool:
    words = {word for pipeline in _pipelines(command) for stage in pipeline for word in stage[:2]}
    return "grep" in _short_name(tool) or not shell.SEARCHERS.isdisjoint(words)


def _command_lists(tool: str, command: str) -> bool:
    """Whether the command only looks things up, so that words of trouble in its output are mere content."""
    pipelines = _pipelines(command)
    looks = _LISTERS | shell.SEARCHERS
    is_tool = "grep" in _short_name(tool) or "glob" in _short_name(tool)
    return is_tool or (bool(pipelines) and all(pipeline[0][0] in looks for pipeline in pipelines))


@lru_cache(maxsize=4)
def reading(tool: str, command: str) -> Reading:
    paths = [command]
    if not _READ_TOOL.search(_short_name(tool)):
        paths = [path for pipeline in _pipelines(command) for path in shell.printed_paths(pipeline)]
    names = [
        path for path in paths if "://" not in path and _FILE_NAME.fullmatch(path[-200:].rpartition(" ")[2])
    ]
    if any(map(shell.is_code_file, names)) or (not command and _FILE_TOOL.fullmatch(_short_name(tool))):
        return Reading.CODE
    if any(_DOCUMENTS.search(name) for name in names):
        return Reading.DOCUMENT
    return Reading.OTHER if names or _FILE_TOOL.fullmatch(_short_name(tool)) else Reading.NOTHING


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
    is_document = reading(job.tool, job.command) is Reading.DOCUMENT
    is_looked_up = is_document or _command_lists(job.tool, job.command)
    is_search = _command_searches(job.tool, job.command)
    is_build_command = not is_looked_up and _command_builds(job.command)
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
    return text.startswith(MARK, len(_host_header(text))) or _gives_summary(job.tool, job.command)


def may_be_edited(job: Job) -> bool:
    """Whether the text is a file that the agent could go on to quote in an edit."""
    printed = reading(job.tool, job.command)
    if printed is Reading.DOCUMENT and not job.asked:
        return job.size <= (2 * COMPLETE_MOST if job.in_passing else _EDITABLE_WEIGHT)
    return printed is Reading.CODE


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
    if needs_sifting(body):
        return partial(sift, body)
    lines = body.removesuffix("\n").split("\n")
    method = method_for(body, lines, job)
    is_exact = method is source.compress
    if job.in_passing and job.size <= COMPLETE_MOST and method not in (builds.compress, logs.compress):
        is_exact |= reading(job.tool, job.command) is Reading.OTHER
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
        if needs_sifting(text):
            return partial(sift, text)
        return partial(source.compress, text.removesuffix("\n").split("\n"))
    header = _host_header(text)
    plan = _content_plan(clean(text[len(header) :]), job, must_fit)
    if plan is None:
        return None

    def under_header(job: Job) -> Draft:
        draft = plan(job._replace(first_line=1 + header.count("\n")))
        return draft._replace(body=header + draft.body)

    return under_header
