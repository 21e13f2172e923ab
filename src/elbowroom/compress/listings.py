"""Lists of files, as `find` and `ls -R` print them."""

from collections import Counter
from itertools import groupby

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, around, complete, ends, merge
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.relevance import relevance
from elbowroom.compress.signals import reports_trouble

KIND = "listing"

_PATH = pattern(r"(?:[A-Za-z]:)?[^\s:=,]{0,200}[/\\][^:=\t]{0,200}")
_FOLDER = pattern(r"[^\s:]{1,300}:")


def recognises(sample: list[str]) -> bool:
    paths = sum(bool(_PATH.fullmatch(line)) and line.count(" ") < 3 for line in sample)
    names = sum(" " not in line and "=" not in line and "," not in line for line in sample)
    return paths > 0.8 * len(sample) or (names > 0.9 * len(sample) and any(map(_FOLDER.fullmatch, sample)))


def _folder(path: str) -> str:
    return path[: max(path.rfind("/", 0, -1), path.rfind("\\", 0, -1)) + 1]


def _grouped(lines: list[str]) -> str:
    """A folder once, then its names on one line. A name with a space keeps a line of its own."""
    is_plain = [line.isprintable() and " " not in line and line[-1:] not in ":" for line in lines]
    if any(": " in line or (" " in line.lstrip() and not _folder(line)) for line in lines):
        return "\n".join(lines)  # such a line would read as a group
    rows: list[str] = []
    pairs = zip(lines, is_plain, strict=True)
    for folder, run in groupby(pairs, key=lambda pair: _folder(pair[0]) if pair[1] else None):
        names = [line for line, _ in run]
        if (
            folder is None
            or len(names) == 1
            or (not folder and any("/" in name or "\\" in name for name in names))
        ):
            rows += names
        else:
            rows.append(f"{folder}{folder and ': '}{' '.join(name[len(folder) :] for name in names)}")
    return "\n".join(rows)


def _headings(lines: list[str]) -> list[int]:
    parents, heading = [], -1
    for index, line in enumerate(lines):
        is_heading = line.endswith(":")
        parents.append(-1 if is_heading else heading)
        heading = index if is_heading else heading
    return parents


def compress(lines: list[str], job: Job) -> Draft:
    whole = "\n".join(lines)
    if job.fits_complete(body := _grouped(lines) if job.may_fit_complete else whole):
        return (
            complete(KIND, lines)
            if body == whole
            else Draft(KIND, body, "every name shown, after its folder", is_complete=True)
        )
    parents = _headings(lines)
    folders = [
        lines[parent][:-1] if parent >= 0 else _folder(line)
        for line, parent in zip(lines, parents, strict=True)
    ]
    scores: Scores = {}
    met: Counter[str] = Counter()
    for index, folder in enumerate(folders):
        if lines[index] and not lines[index].endswith(":"):
            met[folder] += 1
            scores[index] = 0.2 / met[folder] / (1 + folder.count("/") / 2)
    merge(scores, ends(len(lines), 1, 2, 0.5))
    merge(scores, reports_trouble(lines), 0.6)
    matches = relevance(job.query, lines, parents)
    merge(scores, around(matches, len(lines), 0.4), 1.1)
    most = ", ".join(
        f"{folder[-80:] or '.'} ×{count}" for folder, count in met.most_common(job.room // 1_000)
    )
    closing = [f"[{met.total():,} names in {len(met):,} folders{most and '; most in '}{most}]"]
    excerpt = Excerpt(lines, job, parents)
    excerpt.spent = weight(closing[0])
    excerpt.fill(scores, matches)
    return excerpt.draft(KIND, closing=closing)
