"""Group lines that differ only in their numbers, paths and quoted names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from elbowroom.compress.excerpt import Scores
from elbowroom.compress.outliers import outliers
from elbowroom.compress.signals import Severity, severity

_READ_CHARS = 320
_QUOTED_NAME = re.compile(
    r"(?<![\w:{,])(?:'[^'\n]{1,60}'|\"[^\"\s]{1,60}\"(?![:,}])|`[^`\n]{1,60}`|‘[^’\n]{1,60}’)"
)
_FIELD_BREAKS = bytes.maketrans(b",=", b"  ")
_JSON_BREAKS = bytes.maketrans(b',="', b"   ")
_VARIABLE_MARKS = bytes.maketrans(b"123456789/\\_", b"0" * 12)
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
    line = line[:_READ_CHARS]
    if line.startswith("{"):
        data = line.encode("utf-8", "replace").translate(_JSON_BREAKS)
    else:
        if "'" in line or '"' in line or "`" in line or "‘" in line:
            line = _QUOTED_NAME.sub("0", line)
        data = line.encode("utf-8", "replace").translate(_FIELD_BREAKS)
    return tuple([word for word in data.translate(_VARIABLE_MARKS).split() if 48 not in word])


class Group:
    """The lines of one template."""

    __slots__ = ("family", "members", "severity")

    def __init__(self, template: tuple[bytes, ...], level: Severity) -> None:
        self.members: list[int] = []
        self.severity = level
        # Templates that open alike, as `Compiling serde` and `Compiling libc` do, are less of a surprise.
        self.family = (level, template[: 1 if len(template) < 4 else 3], len(template) // 3)


class Templates:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        groups: dict[tuple[Severity, tuple[bytes, ...]], Group] = {}
        by_shape: dict[bytes, Group] = {}
        self.of_line: list[Group] = []
        for index, shape in enumerate(_shapes(lines)):
            group = by_shape.get(shape)
            if group is None:
                level = severity(lines[index])
                template = () if level is Severity.PASSED else _template(lines[index])
                group = groups.get((level, template))
                if group is None:
                    group = groups[level, template] = Group(template, level)
                by_shape[shape] = group
            group.members.append(index)
            self.of_line.append(group)
        self.groups = list(groups.values())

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
