"""Service logs: each template once with its count and time span, every error, and their surroundings."""

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, complete, ends, merge, raise_to
from elbowroom.compress.incidents import Group, Incidents, Manner, Templates, headings
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.records import Failure, records
from elbowroom.compress.relevance import relevance
from elbowroom.compress.reports import Report
from elbowroom.compress.signals import Severity

KIND = "log"
TIME = pattern(r"(?:\d{4}-\d\d-\d\d[T ]|\d\d/\w{3}/\d{4}:|\b[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d")

_LEVEL = pattern(
    r"(?<!^\[)\b(?:INFO|DEBUG|WARN(?:ING)?|ERROR|TRACE|NOTICE|LOG)\b|\[(?:info|warn|error|notice|debug)\]"
    r"|(?:level|severity|lvl|\"s)\"?[=:]"
)
_MANNER = Manner(repeat_penalty=0.35, warnings=0.66, library_frames=0.85, following=0.76)
_NOTE_WEIGHT = 90
_LEAST_FOR_NOTE = 5


def recognises(sample: list[str], delimiter: str | None) -> bool:
    """Most lines start with a time or a level. A table may have times too, but has no levels."""
    heads = [line[:120] for line in sample if line[:1] not in " \t"]
    if not any(_LEVEL.search(line) or TIME.search(line, 0, 90) for line in heads[::7]):
        return False
    levelled = sum(bool(_LEVEL.search(line)) for line in heads)
    timed = sum(bool(TIME.search(line, 0, 90)) for line in heads)
    is_table = delimiter or sum(len(line.strip().split("  ")) > 3 for line in heads) > 0.8 * len(heads)
    return (levelled if is_table else max(timed, levelled)) > max(0.5 * len(heads), 0.15 * len(sample))


def _note(group: Group, lines: list[str], form: str) -> str:
    first, last = (TIME.search(lines[index][:200]) for index in (group.members[0], group.members[-1]))
    span = ""
    if first and last:
        same_day = first[0][:-8] == last[0][:-8]
        start, end = (first[0][-8:], last[0][-8:]) if same_day else (first[0], last[0])
        span = f", at {start}" if start == end else f", {start} to {end}"
    return f"[{len(group.members):,} lines{span}, like: {form}]"


def compress(lines: list[str], job: Job) -> Draft:
    if job.is_picked or (sum(map(len, lines)) < 4 * job.room and weight("\n".join(lines)) <= job.room):
        return complete(KIND, lines)
    templates = Templates(lines)
    scores: Scores = {}
    merge(scores, templates.novelty(), 0.42)
    merge(scores, templates.oddities(job.query), 0.7)
    merge(scores, ends(len(lines), 2, 6, 0.75))
    common = [group for group in templates.groups if len(group.members) >= _LEAST_FOR_NOTE]
    common.sort(key=lambda group: -len(group.members))
    for group in common[:12]:
        raise_to(scores, group.members[0], 0.4 + 2 * min(len(group.members) / len(lines), 0.2))

    is_json = lines[len(lines) // 2].startswith("{")
    excerpt = Excerpt(lines, job, headings(lines), line_chars=800 if is_json else 360)
    excerpt.spent = min(_NOTE_WEIGHT * len(common), job.room // 6)

    has_traces = any(line.startswith("Traceback (most") for line in lines)
    found = records(lines, [False] * len(lines)) if has_traces else ()
    report = Report(excerpt, [record for record in found if isinstance(record, Failure)], job)
    excerpt.reserved = owned = report.lines
    matches = relevance(job.query, lines)
    report.take_matches(matches, excerpt.more(job.room / 2))
    report.take_briefs()
    report.take_details(excerpt.more(job.room / 2))
    report.take_in_full(excerpt.more(job.room / 2))
    if not job.asked:
        errors = [group for group in templates.groups if group.severity >= Severity.SUSPECT]
        excerpt.take(
            {i: 1 / len(g.members) for g in errors for i in g.members}, excerpt.more(job.room_for_records / 2)
        )
        firsts = [group.members[0] for group in templates.groups if group.members[0] not in owned]
        excerpt.take_together(firsts, excerpt.more(job.room_for_records))
    room = max(job.room, excerpt.more(job.room / 2))
    Incidents(lines, templates, _MANNER).take(excerpt, scores, matches, job, room=room)
    notes = {}
    for group in common:
        shown = [index for index in group.members if index in excerpt.kept]
        # A note inside a stack trace would break it up.
        if (
            shown
            and len(shown) < len(group.members)
            and lines[shown[0]][:1].strip()
            and shown[0] not in owned
        ):
            notes[shown[0]] = _note(group, lines, templates.form(group))
    return excerpt.draft(KIND, notes, report.closing())
