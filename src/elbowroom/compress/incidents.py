"""Find what matters in a log: group its lines by template, and score those around each incident.

Lines share a template if they differ only in numbers, paths and quoted names. An incident is an error, a
warning or a match of the query.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from itertools import chain, islice
from operator import and_, eq
from typing import NamedTuple

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, merge, raise_to
from elbowroom.compress.job import Job
from elbowroom.compress.outliers import outliers
from elbowroom.compress.relevance import Matches
from elbowroom.compress.signals import FRAME, LIBRARY, QUOTED_SUBJECT, Severity, is_evidence, severity

_READ_CHARS = 320
_FORM_CHARS = 160
_FEW_SHAPES = 6
_FAMILY_WORDS = 12
_QUOTED_NAME = pattern(
    r"'(?<![\w:{,].)[^'\n]{1,60}'|\"(?<![\w:{,].)[^\"\s]{1,60}\"(?![:,}])"
    r"|`(?<![\w:{,].)[^`\n]{1,60}`|‘(?<![\w:{,].)[^’\n]{1,60}’"
)
_FIELD_BREAKS = bytes.maketrans(b",=123456789/\\_", b"  " + b"0" * 12)
_JSON_BREAKS = bytes.maketrans(b',="123456789/\\_', b"   " + b"0" * 12)
_DIGITS = pattern(r"\d+")
_WORD = pattern(r'[^\s,="]+|[\s,="]+')
_STARS = pattern(r"\*(?:[ ,]*\*)+")
_LEAST_FOR_OUTLIERS = 12


def _shapes(lines: Sequence[str]) -> list[bytes]:
    """Each line without its digits, but for those that can tell success from failure."""
    data = "\n".join(lines).encode("utf-8", "replace")
    for lead in (b'" ', b'status":', b'status": ', b"status=", b'level":'):
        if lead in data:
            data = data.replace(lead + b"5", lead + b"\x05").replace(lead + b"4", lead + b"\x04")
    return (
        data.replace(b" 0 ", b" \x01 ")
        .replace(b": 0,", b": \x01,")
        .translate(None, b"0123456789")
        .split(b"\n")
    )


def _template(line: str) -> tuple[bytes, ...]:
    """The line's words, with a star for each that holds a number, a path or a quoted name."""
    if line.startswith("{"):
        data = line.encode("utf-8", "replace").translate(_JSON_BREAKS)
    else:
        if "'" in line or '"' in line or "`" in line or "‘" in line:
            line = _QUOTED_NAME.sub("0", line)
        data = line.encode("utf-8", "replace").translate(_FIELD_BREAKS)
    return tuple([b"*" if 48 in word else word for word in data.split()])


class Group:
    """The lines of one template."""

    __slots__ = ("family", "is_error", "members", "severity", "shapes")

    def __init__(self, level: Severity, family: object, shapes: list[list[int]]) -> None:
        self.shapes = shapes  # the members, by their text without digits
        self.members = shapes[0] if len(shapes) == 1 else sorted(chain.from_iterable(shapes))
        self.severity = level
        self.is_error = level is Severity.ERROR
        self.family = family


def _family(template: tuple[bytes, ...], usual_words: set[bytes]) -> object:
    """Templates that differ in a name, as `Compiling serde` and `Compiling libc` do, are no surprise."""
    words = [word for word in template[:_FAMILY_WORDS] if word != b"*"]
    usual = [word for word in words if word in usual_words]
    if len(words) - len(usual) > 1:
        usual = words[: 1 if len(words) < 4 else 3]
    return (*usual[:4], len(words) // 3)


class Templates:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        shapes = _shapes(lines)
        by_shape: dict[bytes, list[int]] = defaultdict(list)
        for index, shape in enumerate(shapes):
            by_shape[shape].append(index)
        alike: dict[tuple[Severity, tuple[bytes, ...]], list[list[int]]] = defaultdict(list)
        for members in by_shape.values():
            level = severity(lines[members[0]])
            alike[level, () if level is Severity.PASSED else _template(lines[members[0]])].append(members)
        self.groups: list[Group] = []
        self.family_sizes: Counter[object] = Counter()
        of_shape: dict[bytes, Group] = {}
        uses = Counter(chain.from_iterable([template[:_FAMILY_WORDS] for _, template in alike]))
        usual_words = {word for word, count in uses.items() if count >= _ROUTINE_COUNT}
        for (level, template), variants in alike.items():
            family = level, _family(template, usual_words)
            # A name with only a few values, as in `payment_ok` and `payment_lost`, tells events apart.
            is_few = template and len(variants) <= min(_FEW_SHAPES, sum(map(len, variants)) // 8)
            for part in [[variant] for variant in variants] if is_few else [variants]:
                group = Group(level, family, part)
                self.groups.append(group)
                self.family_sizes[group.family] += len(group.members)
                for variant in part:
                    of_shape[shapes[variant[0]]] = group
        self.groups.sort(key=lambda group: group.members[0])
        self.of_line = list(map(of_shape.__getitem__, shapes))

    def form(self, group: Group) -> str:
        """What all the group's lines have in common, in order. A star stands for whatever differs."""
        rows = (self._lines[members[0]] for members in group.shapes)
        words = _WORD.findall(_DIGITS.sub("0", next(rows)))
        is_common = [("0" not in word) for word in words]
        for row in rows:
            others = _WORD.findall(row)
            if len(others) == len(words):
                is_common = list(map(and_, is_common, map(eq, words, others)))
            else:
                rest = iter(others)
                is_common = [
                    same and word in others and word in rest
                    for same, word in zip(is_common, words, strict=True)
                ]
        form = _STARS.sub(
            "*", "".join(word if same else "*" for word, same in zip(words, is_common, strict=True))
        )
        return (
            " ".join(form.split()) if len(form) <= _FORM_CHARS else " ".join(form[:_FORM_CHARS].split()) + "*"
        )

    def novelty(self) -> Scores:
        """Up to 1 for the first line of each template, and much less for its second and last."""
        scores: Scores = {}
        families: dict[object, int] = defaultdict(int)
        for group in self.groups:
            families[group.family] += 1
        met: dict[object, int] = defaultdict(int)
        for group in self.groups:
            first = group.members[0]
            met[group.family] += 1
            score = 1 / (met[group.family] * families[group.family]) ** 0.2
            score /= 1 + min(len(self._lines[first]), 600) / 1_000
            for place, index in enumerate(group.members[1:4], 1):
                scores[index] = score * (0.5 if len(group.members) <= 4 else 0.15) / place
            scores[group.members[-1]] = 0.4 * score
            scores[first] = score
        return scores

    def oddities(self, query: str) -> Scores:
        """Lines of a common template in which some field is rare or extreme."""
        scores: Scores = {}
        for group in self.groups:
            if len(group.members) < _LEAST_FOR_OUTLIERS or group.severity is Severity.PASSED:
                continue
            text = "\n".join([self._lines[i][: 2 * _READ_CHARS] for i in group.members])
            rows = [
                row.split() for row in text.replace(",", " ").replace("=", " ").replace('":', " ").split("\n")
            ]
            by_width: dict[int, list[int]] = defaultdict(list)
            for position, row in enumerate(rows):
                by_width[len(row)].append(position)
            for positions in by_width.values():
                if len(positions) >= _LEAST_FOR_OUTLIERS:
                    columns = [("", column) for column in zip(*[rows[p] for p in positions], strict=True)]
                    for row_number, score in outliers(columns, query).items():
                        scores[group.members[positions[row_number]]] = score
        return scores


def fitting(form: str, lines: Sequence[str], indexes: Sequence[int]) -> list[int]:
    """Those of the indexes whose lines have the form's words, in its order and with its opening."""
    words = form.replace("*", " ").split()
    longest, opening = max(words, key=len, default=""), form.partition("*")[0].partition(" ")[0]

    def fits(line: str) -> bool:
        position = 0
        for word in words:
            if (position := line.find(word, position)) < 0:
                return False
            position += len(word)
        return line.lstrip().startswith(opening)

    return [index for index in indexes if longest in lines[index] and fits(lines[index])]


_WORTH = {Severity.ERROR: 1.0, Severity.SUSPECT: 0.62}
_MAX_INCIDENTS = 60
_MAX_SUBJECTS = 5
_SURE_MATCHES = 12
_MAX_TRACE_LINES = 400
_MAX_COMPLAINTS = 3_000
_EVIDENCE_REACH = 45
_ROUTINE_COUNT = 10
_FAINT, _NOTABLE, _ESSENTIAL = 0.15, 0.38, 0.7
_LEVEL_TAG = pattern(r"\[[A-Z]{4,7}\] ?|#\d+ [\d.]+ |npm (?:error|ERR!) |==\d+== |[\w-]{1,30} {1,20}\| ")
_ID = pattern(r"(?<![\w.:,-])(?!\d{4}-\d\d-)(?=[\w-]{0,30}\d[a-f]?\d)[\w-]{5,40}(?![\w-]|[.:]\d)")


class Manner(NamedTuple):
    """How one kind of log values what it holds."""

    repeat_penalty: float  # for each earlier incident of the same template
    warnings: float  # the worth of a warning, against an error
    library_frames: float  # the worth of a frame in someone else's code, against one's own
    following: float  # how much of its worth an incident hands to an unindented next line


class Incidents:
    def __init__(self, lines: Sequence[str], templates: Templates, manner: Manner) -> None:
        self._lines = lines
        self._text = "\n".join(lines)
        self._templates = templates
        self._manner = manner
        self._read: dict[int, tuple[float, float, bool]] = {}

    def take(self, excerpt: Excerpt, background: Scores, found: Matches, job: Job, *, room: float) -> None:
        """Troubles and the query's matches each get a share of the room, so neither crowds the other out."""
        anchors, matches = self._troubles(), self._varied(found)
        troubles = self._spread(anchors, excerpt.reserved)
        if not job.in_passing:
            merge(troubles, self._same_subject(anchors))
            matches.update(self._same_subject(matches) | matches)
        merge(troubles, {index: score for index, score in matches.items() if index in anchors}, 0.9)
        merge(troubles, background)
        matches = self._spread(matches, excerpt.reserved)
        excerpt.take(troubles, 0.6 * room, least=_NOTABLE)
        excerpt.take(matches, excerpt.more(0.3 * job.room), least=_NOTABLE)
        excerpt.take(troubles, min(room + 0.8 * job.room, job.ceiling), least=_ESSENTIAL)
        merge(troubles, matches, 0.8)
        excerpt.take(troubles, room, least=0.12)
        if job.asked:  # many errors must not leave a question about something else without its answer
            excerpt.take(matches, excerpt.more(0.15 * job.room), least=0.55)
            excerpt.reserve(dict(islice(found.items(), _SURE_MATCHES)), 0.15 * job.room)

    def _same_subject(self, anchors: Scores) -> Scores:
        """Lines that share a rare id with an incident. In interleaved work they are not its neighbours."""
        scores: Scores = {}
        for index in heapq.nlargest(_MAX_SUBJECTS, anchors, key=anchors.__getitem__):
            for name in _ID.findall(self._lines[index][:400])[:4]:
                if 1 < self._text.count(name) <= _ROUTINE_COUNT:
                    for other in (other for other, line in enumerate(self._lines) if name in line):
                        if other != index:
                            raise_to(scores, other, 0.6 * min(anchors[index], 1))
        return scores

    def _spread(self, anchors: Scores, reserved: Container[int]) -> Scores:
        anchors = {index: score for index, score in anchors.items() if index not in reserved}
        scores = dict(anchors)
        for index in heapq.nlargest(_MAX_INCIDENTS, anchors, key=anchors.__getitem__):
            if anchors[index] > 2 * _FAINT:
                self._spread_down(index, min(anchors[index], 1.1), scores)
                if self._templates.of_line[index].severity is not Severity.WARNING:
                    self._spread_up(index, min(anchors[index], 1.1), scores)
        return scores

    def _troubles(self) -> Scores:
        anchors: Scores = {}
        families: Counter[object] = Counter()
        first_error = True
        worst = max(group.severity for group in self._templates.groups)
        for group in self._templates.groups:
            if group.severity < Severity.WARNING:
                continue
            worth = self._manner.warnings if group.severity is Severity.WARNING else _WORTH[group.severity]
            worth += 0.2 * (worst < Severity.ERROR)  # with no errors, these are the worst there is
            worth *= 0.55 + 0.45 / (1 + families[group.family] / 6)
            families[group.family] += 1
            # A template that fires all the time is background, and its later lines say little.
            penalty = self._manner.repeat_penalty * (1 if len(group.members) <= 12 else 4)
            seen: set[str] = set()
            for index in [*group.members[:60], group.members[-1]]:
                line = self._lines[index]
                # What stops a run comes late in it, while early complaints were often survived.
                lateness = 0.9 + 0.15 * index / len(self._lines)
                repeats = len(seen) * penalty + 1.5 * (line in seen)
                raise_to(anchors, index, worth * lateness / (1 + repeats))
                seen.add(line)
            raise_to(anchors, group.members[-1], 0.45 * worth)
            if first_error and group.severity is Severity.ERROR:
                anchors[group.members[0]], first_error = 1.1, False
        merge(anchors, self._forewarnings(anchors))
        return anchors

    def _forewarnings(self, anchors: Scores) -> Scores:
        """An earlier complaint about a name that an error quotes is often that error's cause."""
        scores: Scores = {}
        complaints = sorted(anchors)[:_MAX_COMPLAINTS]
        errors = [
            index for index in complaints if self._templates.of_line[index].severity >= Severity.SUSPECT
        ]
        for index in heapq.nlargest(30, errors, key=anchors.__getitem__):
            for name in QUOTED_SUBJECT.findall(self._lines[index][:400]):
                earlier = next(other for other in complaints if name in self._lines[other][:400])
                if earlier < index:
                    scores[earlier] = 0.6
        return scores

    def _varied(self, found: Scores) -> Scores:
        matches = dict(found)
        met: Counter[int] = Counter()
        for index in matches:  # best first
            group = self._templates.of_line[index]
            matches[index] /= (1 + 0.3 * met[id(group)]) * (2 if group.severity is Severity.PASSED else 1)
            met[id(group)] += 1
        return matches

    def _reading(self, index: int) -> tuple[float, float, bool]:
        """How much worth passes through a line, how much of that it takes, and whether it is evidence."""
        if index not in self._read:
            self._read[index] = self._read_line(index)
        return self._read[index]

    def _read_line(self, index: int) -> tuple[float, float, bool]:
        line, group = self._lines[index][:300], self._templates.of_line[index]
        if tag := _LEVEL_TAG.match(line):
            line = line[tag.end() :]
        if group.severity is Severity.PASSED:
            return 0.1, 0.7, False
        if not line.strip():
            return 0.93, 0.5, False
        if FRAME.match(line):
            return (0.998, self._manner.library_frames, False) if LIBRARY.search(line) else (0.998, 1, True)
        if line[0] in " \t":
            above = self._lines[index - 1][:300]
            if line.strip(" ^~") == "" or (above.lstrip().startswith('File "') and index):
                return (
                    1,
                    self._reading(index - 1)[1] if line.strip(" ^~") else self._manner.library_frames,
                    False,
                )
            return 0.93, 1, is_evidence(line)
        if group.severity >= Severity.SUSPECT and len(group.members) >= _ROUTINE_COUNT:
            return 0.6, 0.5, False
        is_routine = len(group.members) >= _ROUTINE_COUNT
        tells = group.severity is not Severity.WARNING and is_evidence(line)
        if is_routine and not tells:
            return 0.55, 1, False
        return self._manner.following, 1, tells

    def _spread_down(self, anchor: int, worth: float, scores: Scores) -> None:
        level, evidence = 0.97 * worth, 0.92 * worth
        for index in range(anchor + 1, min(anchor + _MAX_TRACE_LINES, len(self._lines))):
            passes, takes, tells = self._reading(index)
            level *= passes
            if level < _FAINT / 2:
                break
            if tells and index - anchor < _EVIDENCE_REACH and level > _FAINT:
                level = max(level, min(evidence, 2.5 * level))
                evidence *= 0.95
            raise_to(scores, index, level * takes)

    def _spread_up(self, anchor: int, worth: float, scores: Scores) -> None:
        level = worth
        for index in range(anchor - 1, max(anchor - 12, -1), -1):
            passes, takes, tells = self._reading(index)
            level *= 0.9 if tells else min(passes + 0.1, 0.82)
            if level < _FAINT:
                break
            raise_to(scores, index, level * takes)


def headings(lines: Sequence[str]) -> list[int]:
    """For an indented line, the unindented one above it, such as the file that a linter's remark is about."""
    parents, heading = [], -1
    for index, line in enumerate(lines):
        if line[:1] in (" ", "\t"):
            parents.append(heading)
        else:
            parents.append(-1)
            heading = index if line else -1
    return parents
