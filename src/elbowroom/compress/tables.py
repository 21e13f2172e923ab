"""Tables, CSV and plain lists: the header, the rows that the query names, and those that stand out."""

import csv
import re
from collections import Counter
from itertools import groupby
from string import digits
from typing import NamedTuple

from elbowroom.compress.excerpt import Excerpt, around, complete, ends, evenly, merge
from elbowroom.compress.job import COMPLETE_MOST, Draft, Job, weight
from elbowroom.compress.outliers import Column, has_rare_failure, outliers, summary
from elbowroom.compress.relevance import relevance
from elbowroom.compress.signals import reports_trouble

_DELIMITERS = ("|", "│", "\t", ",", ";")
_RULE = re.compile(r"[-=+|:─━┼┬┴├┤┌┐└┘│ ]{6,}")
_PADDING = re.compile(" {2,}")
_CELL_CHARS = 2_000
_QUOTED_CELL = re.compile(r'"[^"]*"')
_HEADER_LINES = 12
_EXACT_IN_PASSING = 8_000


def delimiter_of(sample: list[str]) -> str | None:
    """The character that splits nearly every line into the same number of cells."""
    rows = [line for line in sample if not _RULE.fullmatch(line)] or sample
    if sum(row.startswith("\t") for row in rows) > len(rows) / 2:  # indentation, not empty cells
        rows = [row.lstrip("\t") for row in rows]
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


def _without_repetition(lines: list[str], grid: _Grid, delimiter: str | None) -> str:
    """No padding, each constant column once, and a sorted first column as headings."""
    constant = [len(set(values)) == 1 for _, values in grid.columns]
    varying = [column for column, is_constant in zip(grid.columns, constant, strict=True) if not is_constant]
    facts = [
        f"{name}={values[0]}"
        for (name, values), c in zip(grid.columns, constant, strict=True)
        if c and values[0]
    ]
    if len(varying) < 2:
        return "\n".join(lines)
    separator = delimiter or (
        "\t" if any(" " in cell for _, cells in varying[:-1] for cell in cells) else " "
    )
    groups = varying[0][1]
    is_grouped = len(varying) > 2 and 4 * len(list(groupby(groups))) < len(groups)
    shown = list(lines)
    for row, (index, *cells) in enumerate(zip(grid.rows, *(values for _, values in varying), strict=True)):
        heading = (
            f"{varying[0][0]}={cells[0]}:\n"
            if is_grouped and (not row or groups[row - 1] != cells[0])
            else ""
        )
        quoted = (f'"{cell}"' if delimiter and delimiter in cell else cell for cell in cells[is_grouped:])
        shown[index] = heading + separator.join(quoted)
    if grid.header >= 0:
        shown[grid.header] = separator.join(name for name, _ in varying[is_grouped:])
    legend = [f"# in every row: {', '.join(facts)}"] if facts else []
    return "\n".join(legend + [line for line in shown if not _RULE.fullmatch(line)])


def compress(lines: list[str], job: Job, delimiter: str | None = None) -> Draft:
    kind = "table" if delimiter else "lines"
    whole = complete(kind, lines)
    is_moderate = job.in_passing and job.size <= _EXACT_IN_PASSING
    if is_moderate and job.fits_complete(whole.body):
        return whole
    header, rows, columns = grid = _grid(lines, delimiter)
    is_regular = len(rows) > 0.9 * len(lines)
    if is_regular and job.may_fit_complete and max(map(len, lines)) < _CELL_CHARS:
        body = _without_repetition(lines, grid, delimiter)
        if weight(body) < 0.85 * job.size:
            whole = Draft(kind, body, "every row shown, without padding or repetition")
    # Weight counts a digit as a letter, but a number takes about twice the tokens of a word.
    is_long = not job.in_passing and weight(whole.body) + sum(map(whole.body.count, digits)) > COMPLETE_MOST
    if (
        job.fits_complete(whole.body)
        and not is_long
        and (job.in_passing or header < 0 or not has_rare_failure(columns))
    ):
        return whole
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
    if header >= 0:
        scores[header] = 2
    closing = summary(columns, job.room // 6) if is_regular and header >= 0 else []
    excerpt = Excerpt(lines, job, parents)
    excerpt.spent = sum(map(weight, closing))
    excerpt.fill(scores, matches)
    return excerpt.draft(kind, closing=closing)
