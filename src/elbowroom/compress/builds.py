"""Build and test output: every failure and finding, the lines like no other, and the final counts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain, groupby, takewhile

from elbowroom._base.patterns import pattern
from elbowroom.compress import diffs, origins
from elbowroom.compress.excerpt import Excerpt, Scores, clip, complete, ends, gap_marker, merge, raise_to
from elbowroom.compress.incidents import Incidents, Manner, Templates, fitting, headings
from elbowroom.compress.job import USUAL_MOST, Draft, Job, weight
from elbowroom.compress.records import records
from elbowroom.compress.relevance import relevance
from elbowroom.compress.reports import Report
from elbowroom.compress.signals import FRAME, Severity, has_counts, passing, reports_trouble, severity

KIND = "build"
_RUNNER_STAMP = pattern(
    r"^(?:[^\t\n]{1,80}\t[^\t\n]{1,80}\t)?\ufeff?\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z ?", re.MULTILINE
)

_STEP = pattern(
    r"\s*(?:[A-Z][a-z]{2,12}ing \S|\[ *\d+(?:%|/\d+)\] |\[?(?:INFO|DEBUG|WARN|TRACE)|\+ [\w/]|#\d+ "
    r"|> Task|checking |\S*(?:cc|\+\+|clang) -)"
)
_DIAGNOSTIC = pattern(r"\S+[:(]\d+[:,]\d*\)?:? ?(?:error|warning|[A-Z]+\d{3})")
_VERDICTS = (Severity.PASSED, Severity.ERROR)
_MANNER = Manner(repeat_penalty=0.08, warnings=0.46, library_frames=0.35, following=0.84)
_CLOSING_LINES = 150
_LEGEND_LINES = 12
_LEAST_NOISE_LINES = 3
_ROUTINE_COUNT = 10
_ANNOUNCEMENTS = ("=== ", "[ RUN", "Start ", "# Subtest")
_CLOCK = pattern(r".{0,40}?\d\d:\d\d:\d\d")
_ROW = pattern(r"\S.*\S(?: {2,}| *\| *)[\d.]+%?(?: {2,}| *\| *)\d|[\d.]+s (?:call|setup|teardown) ")
_TEST_NAME = pattern(r"test\w* \([\w.]+\)|# [^#:]{1,200}")
_TABLE_LINES = 400


def is_stamped(lines: list[str]) -> bool:
    """Whether a CI runner has put its clock before each line."""
    return bool(_RUNNER_STAMP.match(lines[len(lines) // 2]) or _RUNNER_STAMP.match(lines[0]))


def is_report(lines: list[str], sample: list[str]) -> bool:
    """Whether the text ends with counts or is full of a checker's remarks, whatever else it resembles."""
    remarks = sum(bool(_DIAGNOSTIC.match(line)) for line in sample)
    return remarks > 0.15 * len(sample) or any(map(has_counts, lines[-12:]))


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


def _noise(lines: list[str]) -> list[bool]:
    """The lines of passing tests, with their names. A name stays if its test has more to say."""
    noise = passing(lines)
    for index in range(len(lines) - 2, -1, -1) if any(noise) else ():
        line = lines[index]
        if noise[index + 1]:
            is_heading = line[:1] == " " and lines[index + 1].startswith(f"{_indentation(line)}  ")
            is_suite = is_heading and lines[index + 1].lstrip()[0:1] in "✓✔√"
            noise[index] = noise[index] or is_suite or not line or bool(_TEST_NAME.fullmatch(line))
        elif noise[index] and line.lstrip().startswith(_ANNOUNCEMENTS):
            noise[index] = False
    return noise


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _gaps(noise: list[bool], job: Job) -> Callable[[int, int], str]:
    def gap(first: int, last: int) -> str:
        marker = gap_marker(first + job.first_line, last + job.first_line)
        return f"{marker[:-1]}: passing tests]" if all(noise[first : last + 1]) else marker

    return gap


def _without_noise(lines: list[str], noise: list[bool], job: Job) -> Draft:
    rows: list[str] = []
    start, gap = 0, _gaps(noise, job)
    for is_noise, run in groupby(noise):
        end = start + len(list(run))
        rows += [gap(start, end - 1)] if is_noise and end - start >= _LEAST_NOISE_LINES else lines[start:end]
        start = end
    if len(rows) == len(lines):
        return complete(KIND, lines)
    return Draft(KIND, "\n".join(rows), "every line shown but those of passing tests", drops_only_noise=True)


def compress(lines: list[str], job: Job) -> Draft:
    stamped = is_stamped(lines)
    if stamped:
        lines = _RUNNER_STAMP.sub("", "\n".join(lines)).split("\n")
    noise = _noise(lines)
    draft = _without_noise(lines, noise, job)
    size = weight(draft.body)
    must_cut = size > job.ceiling
    if must_cut or (job.is_worthwhile(size, job.room // 2) and not job.is_picked):
        excerpt = _excerpt(lines, noise, job)
        if must_cut or job.is_worthwhile(size, weight(excerpt.body)):
            draft = excerpt
    if stamped:
        return draft._replace(extent=f"{draft.extent}, timestamps removed", drops_only_noise=False)
    return draft


def _closing(lines: list[str], templates: Templates) -> Scores:
    scores = ends(len(lines), 3, 0, 0.5)
    for index, score in ends(len(lines), 0, 30, 1.2).items():
        is_routine = len(templates.of_line[index].members) >= _ROUTINE_COUNT and index < len(lines) - 3
        raise_to(scores, index, 0.3 * score if is_routine else score)
    worth = 1.3
    for index in range(len(lines) - 1, max(len(lines) - _CLOSING_LINES, -1), -1):
        group = templates.of_line[index]
        if group.severity is not Severity.PASSED and has_counts(lines[index]):
            raise_to(scores, index, worth)
            worth *= 0.88 if len(group.members) < 5 else 0.6
    return scores


def _unexplained(lines: list[str], plain: list[int], templates: Templates, job: Job) -> list[int]:
    """The lines that are not routine. In an output of usual size, only steps of work and log entries are."""
    is_sure = job.asked or job.size > USUAL_MOST
    routine = {
        group
        for group in templates.groups
        if templates.family_sizes[group.family] >= _ROUTINE_COUNT
        and (first := lines[group.members[0]]).strip()
        and (is_sure or _STEP.match(first) or _CLOCK.match(first) or FRAME.match(first))
    }
    return [index for index in plain if templates.of_line[index] not in routine and lines[index].strip()]


def _outside_the_run(lines: list[str], plain: set[int]) -> tuple[list[int], list[int]]:
    """The lines before the first test or finding, and those after the last of them and the final counts."""

    def is_outside(index: int) -> bool:
        return index in plain and not has_counts(lines[index])

    before = list(takewhile(is_outside, range(min(len(lines), _TABLE_LINES))))
    after = list(takewhile(is_outside, range(len(lines) - 1, -1, -1)))
    return before, after[::-1][:_TABLE_LINES]


def _closing_table(lines: list[str], plain: list[int]) -> list[int]:
    """Rows of figures near the end, as of coverage or durations, with their header."""
    rows = (index for index in plain[-_TABLE_LINES:] if _ROW.match(lines[index][:300]))
    return sorted({near for index in rows for near in (index - 2, index - 1, index)} & {*plain})


def _long_table(lines: list[str], plain: list[int]) -> range:
    """Rows of figures too many to show, as a profiler prints, with their header. The top ones come first."""
    for index in plain[:: _TABLE_LINES // 4]:
        if _is_figures(lines[index]):
            start = next((i + 1 for i in range(index, -1, -1) if not _is_figures(lines[i])), 0)
            rows = sum(1 for _ in takewhile(_is_figures, lines[start : start + _TABLE_LINES]))
            if rows >= _TABLE_LINES // 4:
                return range(max(start - _LEGEND_LINES, 0), start + rows)
    return range(0)


def _is_figures(line: str) -> bool:
    cells = line.split(None, 3)[:3]
    return len(cells) == 3 and not "".join(cells).strip("0123456789./%")


def _excerpt(lines: list[str], noise: list[bool], job: Job) -> Draft:
    excerpt = Excerpt(lines, job, line_chars=260, gap=_gaps(noise, job))
    report = Report(excerpt, list(records(lines, noise)), job)
    changes = [piece for piece in diffs.pieces_among(lines) if piece[-1] not in report.lines]
    excerpt.reserved = owned = {*report.lines, *chain.from_iterable(changes)}
    # Grouping lines is most of the work, and a record's lines need none, but for those that name an error.
    skipped = owned - report.error_lines()
    templates = Templates(["" if index in skipped else line for index, line in enumerate(lines)])
    excerpt.parents = [-1 if parent in owned else parent for parent in headings(lines)]
    plain = [index for index in range(len(lines)) if not noise[index] and index not in owned]
    scores, matches = _closing(lines, templates), relevance(job.query, lines)

    def take_changes(room: float) -> None:
        for piece in changes:
            excerpt.take_together(piece, room)

    excerpt.take(scores, job.room // 4, least=0.9)
    if origins.looks_besides(job):
        share = min(job.ceiling / 4, job.room_for_records)
        take_changes(excerpt.more(share))
        for part in _outside_the_run(lines, {*plain, *chain.from_iterable(changes)}):
            excerpt.take({index: 1 / (1 + rank) for rank, index in enumerate(part)}, excerpt.more(share))
    if job.asked:
        report.take_matches(matches, excerpt.more(job.room / 2))
        changes.sort(key=lambda piece: -max(matches.get(index, 0) for index in piece))
    report.take_forewarnings(lines[group.members[0]] for group in templates.groups if group.is_error)
    table = [] if job.asked else _closing_table(lines, plain)
    excerpt.take_together(table, excerpt.more(job.room_for_records / 2))
    report.take_briefs()
    excerpt.take_together(table, excerpt.more(job.room_for_records))  # a long one waits for the failures
    report.take_details(excerpt.more(job.room_for_records / 2))
    take_changes(excerpt.more(job.room_for_records / 2))
    if not job.asked:
        excerpt.take_in_order(
            (i for i in _long_table(lines, plain) if i not in owned), excerpt.more(job.room)
        )
        # The agent is likely to go and mend every one of them.
        errors = {i: 1 / len(group.members) for i in plain if (group := templates.of_line[i]).is_error}
        excerpt.take(errors, excerpt.more(job.room_for_records / 2))
    unexplained = _unexplained(lines, plain, templates, job)
    excerpt.take_together(unexplained, excerpt.more(job.room_for_records * (0.5 if job.asked else 1)))

    # A failure in words that nothing here knows is still rare, and still near the end.
    troubled = any(group.is_error for group in templates.groups)
    merge(scores, templates.novelty(), 0.36 if troubled else 0.6)
    room = max(job.room, excerpt.more(job.room / 2))
    Incidents(lines, templates, _MANNER).take(excerpt, scores, matches, job, room=room - job.room // 4)
    report.take_in_full(max(room, excerpt.more(job.room / 4)))

    notes, unseen = _account_for_troubles(lines, templates, excerpt)
    return excerpt.draft(KIND, notes, report.closing() + unseen)


def _account_for_troubles(
    lines: list[str], templates: Templates, excerpt: Excerpt
) -> tuple[dict[int, str], list[str]]:
    """For omitted warnings and errors outside records: notes under lines like them, and a closing line."""
    omitted: dict[Severity, list[int]] = defaultdict(list)
    forms: dict[tuple[Severity, str], int] = {}
    for group in templates.groups:
        if group.severity >= Severity.WARNING:
            plain = [index for index in group.members if index not in excerpt.reserved]
            hidden = [index for index in plain if index not in excerpt.kept]
            shown = [index for index in plain if index in excerpt.kept]
            omitted[group.severity] += hidden
            if shown and len(hidden) >= 3:
                forms[group.severity, templates.form(group)] = shown[-1]
    # A form may also fit lines of other templates, and a reader takes its count to be of all that it fits.
    notes, counted = {}, set()
    for (level, form), index in forms.items():
        if alike := fitting(form, lines, omitted[level]):
            notes[index] = f"[{len(alike):,} more like: {form}]"
            counted.update(alike)
    unseen = [i for i in omitted[Severity.ERROR] if i not in counted and not lines[i].endswith("=====")]
    if not unseen:
        return notes, []
    first = clip(lines[min(unseen)].strip(), 100)
    return notes, [f"[{len(unseen):,} other omitted lines look like errors, the first: {first}]"]
