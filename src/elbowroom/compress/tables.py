"""Tables, CSV and plain lists: the header, the rows that the query names, and those that stand out."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, around, complete, ends, evenly, merge
from elbowroom.compress.incidents import Templates
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.outliers import Column, outliers, summary
from elbowroom.compress.relevance import relevance
from elbowroom.compress.signals import reports_trouble

_DELIMITERS = ("|", "│", "\t", ",", ";")
_RULE = pattern(r"[-=+|:─━┼┬┴├┤┌┐└┘│ ]{6,}")
# A row of blank cells, or of single dashes, is no border.
_BORDER = pattern(r"(?=.*[-=─━]{3})[-=+|:─━┼┬┴├┤┌┐└┘│ ]+|")
_TITLE = pattern(r"total \S+|[^|]*:|\[[^|]*\]")
_MARGIN = pattern(r" *[|│][^|│]*")
_INK = re.compile(b"\x01+")
_PADDING = pattern(" {2,}")
_CELL_CHARS = 2_000
_QUOTED_CELL = pattern(r'"[^"]*"')
_FOLDER = pattern(r"(?<![\w./@+~-])[\w./@+~-]{1,300}/")
_HEADER_LINES = 12
_INKED = bytes(byte != ord(" ") for byte in range(256))


def delimiter_of(sample: list[str]) -> str | None:
    """The character that splits nearly every line into the same number of cells."""
    rows = [line for line in sample if not _RULE.fullmatch(line)] or sample
    if sum(row.startswith("\t") for row in rows) > len(rows) / 2:  # indentation, not empty cells
        rows = [row.lstrip("\t") for row in rows]
    if sum(bool(_MARGIN.fullmatch(row)) for row in rows) > 0.8 * len(rows):
        return None
    for delimiter in _DELIMITERS:
        if sum(delimiter in row for row in rows) >= 0.85 * len(rows):
            counts = Counter(_QUOTED_CELL.sub("", row).count(delimiter) for row in rows)
            [(count, holders)] = counts.most_common(1)
            is_punctuation = delimiter in ",;" and sum(f"{delimiter} " in row for row in rows) > 0.8 * len(
                rows
            )
            if count and holders >= 0.85 * len(rows) and not is_punctuation:
                return delimiter
    return None


def _cells(lines: list[str], delimiter: str | None) -> list[list[str]]:
    if delimiter is None:
        gaps = Counter(len(_PADDING.findall(line[:_CELL_CHARS].strip())) for line in lines[:200])
        words = Counter(len(line[:_CELL_CHARS].split()) for line in lines[:200])
        # A column's widest number has no padding before it, so words are safer if they are as regular.
        is_padded = (usual := gaps.most_common(1)[0])[0] > 1 and usual[1] > 0.95 * gaps.total()
        if is_padded and usual[1] > max(words.values()):
            return [_PADDING.split(line[:_CELL_CHARS].strip()) for line in lines]
        widths = sorted(len(line[:_CELL_CHARS].split()) for line in lines[:: len(lines) // 200 + 1] if line)
        last = max(widths[len(widths) // 6] - 1, 0) if widths else 0
        return [line[:_CELL_CHARS].split(None, last) for line in lines]
    if delimiter in "|│":
        return [list(map(str.strip, line[:_CELL_CHARS].split(delimiter))) for line in lines]
    return [
        next(csv.reader([line[:_CELL_CHARS].replace("\r", " ")], delimiter=delimiter))
        if '"' in line
        else line[:_CELL_CHARS].split(delimiter)
        for line in lines
    ]


class _Grid(NamedTuple):
    header: int  # its line, or -1
    rows: list[int]  # the line of each row
    columns: list[Column]


def _grid(lines: list[str], delimiter: str | None) -> _Grid:
    cells = _cells(lines, delimiter)
    [(width, _)] = Counter(map(len, cells)).most_common(1)
    rows = [index for index, row in enumerate(cells) if len(row) == width]
    rows = [index for index in rows[:_HEADER_LINES] if not _RULE.fullmatch(lines[index])] + rows[
        _HEADER_LINES:
    ]
    if len(rows) < 4:
        return _Grid(-1, rows, [])
    header, names = -1, [f"column {number + 1}" for number in range(width)]
    first = cells[rows[0]]
    is_named = delimiter is not None or all(cell[:1].isupper() or cell[:1] == "%" for cell in first)
    if rows[0] < _HEADER_LINES and is_named and not any(cell[:1].isdigit() for cell in first):
        header, names = rows.pop(0), first
    values = zip(*[cells[index] for index in rows], strict=True)
    return _Grid(header, rows, list(zip(names, values, strict=True)))


def _headings(lines: list[str]) -> list[int]:
    """Records start with one word, as `commit` does in git's log, or else after an empty line."""
    word = f"{lines[0].partition(' ')[0]} "
    starts = {index for index, line in enumerate(lines) if line.startswith(word)}
    if len(word) < 3 or not 1 < len(starts) < len(lines) / 3:
        starts = {index for index, above in enumerate(["", *lines[:-1]]) if not above and lines[index]}
    parents, heading = [], -1
    for index in range(len(lines)):
        parents.append(-1 if index in starts else heading)
        heading = index if index in starts and len(starts) > 1 else heading
    return parents


def _aligned_columns(rows: list[str], is_headed: bool) -> list[Sequence[str]]:
    """Columns are parted by places at which every row has a space, so a blank cell stays in its own."""
    width, inked = max(map(len, rows)), 0
    for row in rows:
        inked |= int.from_bytes(row.ljust(width).encode().translate(_INKED))
    spans: list[tuple[int, int]] = []
    was_constant = True
    for found in _INK.finditer(inked.to_bytes(width)):
        start, end = found.span()
        values = {row[start:end] for row in rows[is_headed:]}
        is_constant = len(values) == 1 and bool(values.pop().strip())
        # A single space may be inside a value, so it parts only a constant from its neighbours.
        if spans and start == spans[-1][1] + 1 and is_constant == was_constant:
            start = spans.pop()[0]
        spans.append((start, end))
        was_constant = is_constant
    return [[row[start:end] for row in rows] for start, end in spans]


def _unpadded(column: Sequence[str], is_headed: bool) -> list[str]:
    """Space before a value stays, as it may be indentation, unless the column holds numbers."""
    cells = [cell.rstrip(" ") for cell in column[is_headed:]]
    filled = [cell for cell in cells if cell]
    if all(cell.lstrip(" +-")[:1].isdigit() for cell in filled):
        cells = [cell.lstrip(" ") for cell in cells]
    elif indent := min(len(cell) - len(cell.lstrip(" ")) for cell in filled):
        cells = [cell[indent:] for cell in cells]
    return [column[0].strip(" "), *cells] if is_headed else cells


def _dense(lines: list[str], delimiter: str | None) -> str | None:
    """A drawn or aligned table without its padding, and with each constant column once.

    None unless every cell's place is certain.
    """
    if delimiter not in (None, "|", "│") or max(map(len, lines)) > _CELL_CHARS:
        return None
    body = [index for index, line in enumerate(lines) if not _BORDER.fullmatch(line)]
    body = [index for index in body if delimiter in lines[index]] if delimiter else body
    if not delimiter and body and _TITLE.fullmatch(lines[body[0]]):
        body = body[1:]
    rows = [lines[index] for index in body]
    text = "".join(rows)
    if len(rows) < _HEADER_LINES or not text.isprintable() or (delimiter != "|" and "|" in text):
        return None
    is_headed = body[1] > body[0] + 1 or (rows[0].isupper() and not rows[1].isupper())
    if delimiter:
        if len({row.count(delimiter) for row in rows}) > 1:
            return None
        padded: Iterable[Sequence[str]] = zip(*(row.split(delimiter) for row in rows), strict=True)
    elif text.isascii():  # wide letters would shift the columns
        padded = _aligned_columns(rows, is_headed)
    else:
        return None
    columns = [cells for column in padded if any(cells := _unpadded(column, is_headed))]
    varying = [column for column in columns if len(set(column[is_headed:])) > 1]
    if len(varying) < 2:
        return None
    shown = dict(zip(body, map("|".join, zip(*varying, strict=True)), strict=True))
    if len(varying) < len(columns):
        row = (column[-1] if len(set(column[is_headed:])) == 1 else "*" for column in columns)
        names = f" {'|'.join(column[0] for column in columns)}:" if is_headed else ""
        legend = f"# every row is{names} {'|'.join(row)}, with the cells below in place of the stars"
        if any(column[-1] == "*" and column not in varying for column in columns):
            return None
        shown[body[0]] = f"{legend}\n{shown[body[0]]}"
    rules = {index for index in (body[0] - 1, body[0] + 1, body[-1] + 1) if index not in shown}
    kept = (i for i, line in enumerate(lines) if not (i in rules and line and _BORDER.fullmatch(line)))
    return "\n".join(shown.get(index, lines[index]) for index in kept)


def _common_folder(lines: list[str]) -> str:
    """The folder whose name takes the most room, if most lines hold it."""
    sample = lines[:: len(lines) // 60 + 1]
    counts: Counter[str] = Counter()
    for line in sample:
        paths = _FOLDER.findall(line[:_CELL_CHARS])
        counts.update({path[:at]: 1 for path in paths for at, char in enumerate(path) if char == "/"})
    usual = [folder for folder, count in counts.items() if count > 0.6 * len(sample) and "/" in folder[1:]]
    return max(usual, key=lambda folder: counts[folder] * len(folder), default="")


def _complete_form(kind: str, lines: list[str], delimiter: str | None, job: Job) -> Draft:
    """Every row, as densely as is worth it."""
    whole = complete(kind, lines)
    if not job.may_fit_complete:
        return whole
    body, extent = whole.body, "every row shown"
    if dense := _dense(lines, delimiter):
        body, extent = dense, f"{extent}, with | between its cells"
    if "…" not in body and (folder := _common_folder(lines)):
        brief = f"# … stands for {folder}\n{body.replace(f'{folder}/', '…/')}"
        body = brief if job.is_worthwhile(weight(body), weight(brief), is_complete=True) else body
    # Weight takes padding to be almost free, so a cap on characters is checked by itself.
    is_worthwhile = job.is_worthwhile(job.size, weight(body), is_complete=True)
    if body != whole.body and (is_worthwhile or not job.allows(whole.body)):
        return Draft(kind, body, extent, is_complete=True)
    return whole


def _odd_lines(lines: list[str]) -> Scores:
    """Where nearly all lines are of a few kinds, the others."""
    templates = Templates(lines)
    odd = [i for i, group in enumerate(templates.of_line) if templates.family_sizes[group.family] < 4]
    return dict.fromkeys(odd, 0.7) if len(odd) < 0.05 * len(lines) else {}


def _is_ranked(columns: list[Column]) -> bool:
    """Whether the rows are sorted by a figure, the largest first, as a profiler's are."""
    for _, values in columns[:_HEADER_LINES]:
        with suppress(ValueError):
            sizes = list(map(float, values[1:]))  # the first may be a header
            if sizes[0] > sizes[-1] and sizes == sorted(sizes, reverse=True):
                return True
    return False


def compress(lines: list[str], job: Job, delimiter: str | None = None) -> Draft:
    kind = "table" if delimiter else "lines"
    whole = _complete_form(kind, lines, delimiter, job)
    if job.fits_complete(whole.body):
        return whole
    header, rows, columns = _grid(lines, delimiter)
    is_regular = len(rows) > 0.9 * len(lines)
    parents = None if delimiter else _headings(lines)
    matches = relevance(job.query, lines, parents)
    scores = evenly(len(lines), 12 if matches.coverage > 0.5 else 40, 0.08)
    merge(scores, ends(len(lines), 4, 3, 0.7))
    merge(scores, {rows[row]: score for row, score in outliers(columns, job.query).items()}, 0.85)
    merge(scores, around(reports_trouble(lines), len(lines), 0.55), 0.6)
    if is_regular:  # a line that does not fit the columns is a remark, a total or a damaged row
        misfits = sorted(set(range(len(lines))) - set(rows))
        merge(scores, {index: 0.45 / (1 + rank / 8) for rank, index in enumerate(misfits)})
    merge(scores, around(matches, len(lines), 0.25 if is_regular and len(columns) > 1 else 0.75), 1.1)
    if (
        matches.coverage < 0.5 and not delimiter
    ):  # a remark among a script's steps need not have any word of trouble
        merge(scores, _odd_lines(lines))
    if header >= 0:
        scores[header] = 2
    closing = summary(columns, job.room // 6) if is_regular and header >= 0 else []
    excerpt = Excerpt(lines, job, parents)
    excerpt.spent = sum(map(weight, closing))
    if not job.asked and _is_ranked(columns):
        excerpt.take_in_order(range(max(rows[0] - 1, 0), len(lines)), 0.6 * job.room)
    excerpt.fill(scores, matches)
    return excerpt.draft(kind, closing=closing)
