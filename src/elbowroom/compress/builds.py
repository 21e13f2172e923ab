"""Build and test output: the first cause, each failure with its place and assertion, and the final counts."""

import re
from collections import Counter

from elbowroom.compress.excerpt import Excerpt, Scores, complete, ends, merge, raise_to
from elbowroom.compress.incidents import Incidents, Manner, Templates, headings
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.signals import COUNTS, FRAME, Severity, reports_trouble, severity

KIND = "build"
_RUNNER_STAMP = re.compile(
    r"^(?:[^\t\n]{1,80}\t[^\t\n]{1,80}\t)?\ufeff?\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z ?", re.MULTILINE
)

_STEP = re.compile(
    r"\s*(?:[A-Z][a-z]{2,12}ing \S|\[ *\d+(?:%|/\d+)\] |\[?(?:INFO|DEBUG|WARN|TRACE)|\+ [\w/]|#\d+ "
    r"|> Task|checking |\S*(?:cc|\+\+|clang) -)"
)
_DIAGNOSTIC = re.compile(r"\S+[:(]\d+[:,]\d*\)?:? ?(?:error|warning|[A-Z]+\d{3})")
_VERDICTS = (Severity.PASSED, Severity.ERROR)
_MANNER = Manner(repeat_penalty=0.08, warnings=0.46, library_frames=0.35, following=0.84)
_CLOSING_LINES = 150
_LEGEND_LINES = 12
_EVERY_FAULT_WEIGHT = 12_000


def is_stamped(lines: list[str]) -> bool:
    """Whether a CI runner has put its clock before each line."""
    return bool(_RUNNER_STAMP.match(lines[len(lines) // 2]) or _RUNNER_STAMP.match(lines[0]))


def is_report(lines: list[str], sample: list[str]) -> bool:
    """Whether the text ends with counts or is full of a checker's remarks, whatever else it resembles."""
    remarks = sum(bool(_DIAGNOSTIC.match(line)) for line in sample)
    return remarks > 0.15 * len(sample) or any(COUNTS.search(line[:200]) for line in lines[-12:])


def recognises(lines: list[str], sample: list[str]) -> bool:
    """Whether the text reports on a run: it has verdicts, complaints, or steps of work."""
    if is_report(lines, sample) or any(severity(line) is Severity.ERROR for line in lines[-25:]):
        return True
    for index in reports_trouble(lines):
        if severity(lines[index]) is Severity.ERROR and any(map(FRAME.match, lines[index + 1 : index + 4])):
            return True
    telling = sum(
        bool(_STEP.match(line) or FRAME.match(line)) or severity(line) in _VERDICTS for line in sample
    )
    return telling > 0.15 * len(sample)


def is_interrupted(lines: list[str], sample: list[str]) -> bool:
    """Whether one step is repeated throughout, as in an echoed script, and some other line complains."""
    [(opening, count)] = Counter("".join(line.split()[:1]) for line in sample).most_common(1)
    if count < 0.9 * len(sample):
        return False
    troubles = (index for index in reports_trouble(lines) if index >= _LEGEND_LINES)
    return any(not lines[index].lstrip().startswith(opening) for index in troubles)


def compress(lines: list[str], job: Job) -> Draft:
    text, stamped = "\n".join(lines), is_stamped(lines)
    if stamped:
        text = _RUNNER_STAMP.sub("", text)
        lines = text.split("\n")
    draft = complete(KIND, lines) if weight(text) <= job.room else _excerpt(lines, job)
    return draft._replace(extent=f"{draft.extent}, timestamps removed") if stamped else draft


def _excerpt(lines: list[str], job: Job) -> Draft:
    templates = Templates(lines)
    scores: Scores = {}
    troubled = any(group.severity is Severity.ERROR for group in templates.groups)
    # A failure in words that nothing here knows is still rare, and still near the end.
    merge(scores, templates.novelty(), 0.6 if job.failed and not troubled else 0.36)
    merge(scores, ends(len(lines), 3, 0, 0.5))
    for index, score in ends(len(lines), 0, 30, 1.2).items():
        is_routine = len(templates.of_line[index].members) >= 10 and index < len(lines) - 3
        raise_to(scores, index, 0.3 * score if is_routine else score)
    worth = 1.3
    for index in range(len(lines) - 1, max(len(lines) - _CLOSING_LINES, -1), -1):
        group = templates.of_line[index]
        if group.severity is not Severity.PASSED and COUNTS.search(lines[index][:200]):
            raise_to(scores, index, worth)
            worth *= 0.88 if len(group.members) < 5 else 0.6

    excerpt = Excerpt(lines, job, headings(lines), line_chars=260)
    Incidents(lines, templates, _MANNER).take(excerpt, scores, job)
    if job.in_passing:  # the agent is likely to go and mend every one of them
        faults = (
            index for index, group in enumerate(templates.of_line) if group.severity >= Severity.SUSPECT
        )
        excerpt.take(dict.fromkeys(faults, 0.5), min(_EVERY_FAULT_WEIGHT, job.ceiling))
    notes = {}
    for group in templates.groups:
        shown = [index for index in group.members if index in excerpt.kept]
        hidden = len(group.members) - len(shown)
        if shown and hidden >= 3 and group.severity >= Severity.WARNING:
            notes[shown[-1]] = f"[{hidden:,} more like this]"
    return excerpt.draft(KIND, notes, _unseen_errors(templates, excerpt))


def _unseen_errors(templates: Templates, excerpt: Excerpt) -> list[str]:
    hidden = [
        index
        for group in templates.groups
        if group.severity is Severity.ERROR
        for index in group.members
        if index not in excerpt.kept
    ]
    return [f"[{len(hidden):,} of the omitted lines look like errors]"] if hidden else []
