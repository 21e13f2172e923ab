"""Service logs: each template once with its count and time span, and incidents with their surroundings."""

import re

from elbowroom.compress.excerpt import Excerpt, Scores, complete, ends, merge, raise_to
from elbowroom.compress.incidents import Group, Incidents, Manner, Templates, headings
from elbowroom.compress.job import Draft, Job, weight

KIND = "log"
TIME = re.compile(r"(?:\d{4}-\d\d-\d\d[T ]|\d\d/\w{3}/\d{4}:|\b[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d")

_LEVEL = re.compile(
    r"(?<!^\[)\b(?:INFO|DEBUG|WARN(?:ING)?|ERROR|TRACE|NOTICE|LOG)\b|\[(?:info|warn|error|notice|debug)\]"
    r"|(?:level|severity|lvl|\"s)\"?[=:]"
)
_MANNER = Manner(repeat_penalty=0.35, warnings=0.66, library_frames=0.85, following=0.76)
_NOTE_WEIGHT = 50


def recognises(sample: list[str], delimiter: str | None) -> bool:
    """Most lines start with a time or a level. A table may have times too, but has no levels."""
    heads = [line[:120] for line in sample if line[:1] not in " \t"]
    levelled = sum(bool(_LEVEL.search(line)) for line in heads)
    timed = sum(bool(TIME.search(line, 0, 90)) for line in heads)
    return (levelled if delimiter else max(timed, levelled)) > max(0.5 * len(heads), 0.15 * len(sample))


def _note(group: Group, lines: list[str]) -> str:
    first, last = (TIME.search(lines[index][:200]) for index in (group.members[0], group.members[-1]))
    span = ""
    if first and last:
        same_day = first[0][:-8] == last[0][:-8]
        start, end = (first[0][-8:], last[0][-8:]) if same_day else (first[0], last[0])
        span = f", at {start}" if start == end else f", {start} to {end}"
    return f"[{len(group.members):,} lines like this{span}]"


def compress(lines: list[str], job: Job) -> Draft:
    if sum(map(len, lines)) < 4 * job.room and weight("\n".join(lines)) <= job.room:
        return complete(KIND, lines)
    templates = Templates(lines)
    scores: Scores = {}
    merge(scores, templates.novelty(), 0.42)
    merge(scores, templates.oddities(job.query), 0.7)
    merge(scores, ends(len(lines), 2, 6, 0.75))
    common = sorted((g for g in templates.groups if len(g.members) >= 5), key=lambda g: -len(g.members))
    for group in common[:12]:
        raise_to(scores, group.members[0], 0.4 + 2 * min(len(group.members) / len(lines), 0.2))

    excerpt = Excerpt(lines, job, headings(lines), line_chars=360)
    excerpt.spent = min(_NOTE_WEIGHT * len(common), job.room // 8)
    Incidents(lines, templates, _MANNER).take(excerpt, scores, job)
    notes = {}
    for group in common:
        shown = [index for index in group.members if index in excerpt.kept]
        # A note inside a stack trace would break it up.
        if shown and len(shown) < len(group.members) and lines[shown[0]][:1].strip():
            notes[shown[0]] = _note(group, lines)
    return excerpt.draft(KIND, notes)
