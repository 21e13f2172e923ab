"""Rows that stand out from the others in some column, and a summary of each column."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Scores, raise_to
from elbowroom.compress.relevance import mentions, wants_extremes, wants_last
from elbowroom.compress.signals import Severity, severity

Column = tuple[str, Sequence[str]]

_QUANTITY = pattern(
    r"(?:[A-Za-z ]{1,20}: {0,12})?[\"($€£]?(-?\d{1,18}(?:,\d{3}){0,4}"
    r"(?:\.\d{1,18})?(?:[eE][-+]?\d\d?)?) ?([a-zA-Zµ%]{0,3})[\")]?"
)
_DATE = pattern(r'"?\d{4}-\d\d-\d\d')
_UNITS = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_NO_DIGITS = bytes.maketrans(b"", b""), b"0123456789"
_FEW_VALUES = 24
_MAX_COLUMNS = 200


def _quantity(value: str) -> float | None:
    match = _QUANTITY.fullmatch(value)
    if not match:
        return None
    return float(match[1].replace(",", "")) * (_UNITS.get(match[2]) or _UNITS.get(match[2][:1], 1))


def _quantities(values: Sequence[str], distinct: Collection[str]) -> dict[str, float]:
    """The size of each distinct value, or nothing if the column is not mostly numbers."""
    sample = values[:: max(len(values) // 12, 1)]
    if sum(_quantity(value) is not None for value in sample) < 0.7 * sum(map(bool, sample)):
        return {}
    with suppress(ValueError):  # plain numbers, at a fraction of the cost
        sizes = dict(zip(distinct, map(float, distinct), strict=True))
        if math.isfinite(sum(sizes.values())):
            return sizes
    return {value: size for value in distinct if (size := _quantity(value)) is not None}


def _rare(values: Sequence[str], counts: Counter[str], named: bool, scores: Scores) -> None:
    """The holders of a value that few rows have, in a column where most rows agree."""
    worth = {}
    commonest = max(counts.values()) / len(values)
    for value, count in counts.items():
        share = count / len(values)
        if share < 0.5 and severity(value) >= Severity.SUSPECT:
            worth[value] = 0.8
        elif share <= 0.25 and share < commonest / 3 and (named or commonest > 0.4):
            worth[value] = (0.3 + 0.3 * commonest) * (1 - share) + 0.25 * named
        else:
            raise_to(scores, values.index(value), 0.14 + 0.2 * named)
    seen: Counter[str] = Counter()
    for row in [row for row, value in enumerate(values) if value in worth]:
        value = values[row]
        raise_to(
            scores, row, worth[value] / (1 + seen[value] * (0.1 if named or worth[value] == 0.8 else 0.4))
        )
        seen[value] += 1


def _extremes(values: Sequence[str], sizes: dict[str, float], named: int, scores: Scores) -> None:
    ordered = sorted(sizes.values())
    middle, high = ordered[len(ordered) // 2], ordered[len(ordered) * 9 // 10]
    for rank, value in enumerate(heapq.nlargest(8, sizes, key=sizes.__getitem__)):
        is_far = sizes[value] > 4 * abs(middle) and (sizes[value] > 2 * high or len(sizes) < 100)
        score = (0.6 if is_far else 0.22) + 0.3 * named
        raise_to(scores, values.index(value), score / (1 + rank * (0.12 if is_far or named else 1)))
    for rank, value in enumerate(heapq.nsmallest(3 if named else 1, sizes, key=sizes.__getitem__)):
        raise_to(scores, values.index(value), (0.18 + 0.35 * named) / (1 + rank / 4))


def outliers(columns: Sequence[Column], query: str = "") -> Scores:
    """Scores by row for rare values, trouble and extremes. Columns that the query names count more."""
    scores: Scores = {}
    for name, values in columns[:_MAX_COLUMNS]:
        counts = Counter(values)
        if len(counts) < 2:
            continue
        named = bool(name and query) and mentions(query, name)
        sizes = _quantities(values, counts)
        if len(sizes) > 2:
            _extremes(values, sizes, named + wants_extremes(query), scores)
        if len(counts) <= min(_FEW_VALUES, len(values) // 3 + 1) or max(counts.values()) > 0.7 * len(values):
            if len(counts) <= 20 * _FEW_VALUES:
                _rare(values, counts, named, scores)
        elif not sizes and _DATE.match(values[0]):
            if named or wants_extremes(query) or wants_last(query):
                for value in (max(counts), min(filter(None, counts))):
                    raise_to(scores, values.index(value), 0.8)
        elif not sizes:
            _rare_forms(values, scores)
    return scores


def _rare_forms(values: Sequence[str], scores: Scores) -> None:
    """Values that all differ may still share a few forms, once their digits are gone."""
    joined = "\n".join(values).encode("utf-8", "replace").translate(*_NO_DIGITS)
    forms = joined.decode().split("\n")
    counts = Counter(forms)
    if len(forms) == len(values) and 1 < len(counts) <= min(_FEW_VALUES, len(values) // 6):
        _rare(forms, counts, False, scores)


def summary(columns: Sequence[Column], limit: int, title: str = "") -> list[str]:
    """Lines of counts and ranges over all rows, shown or not, within `limit` characters."""
    if not columns or len(columns[0][1]) < 20:
        return []
    parts = []
    for name, values in columns[:_MAX_COLUMNS]:
        counts = Counter(values)
        sizes = _quantities(values, counts)
        if len(sizes) > 6:
            part = f"{name}: {min(sizes, key=sizes.__getitem__)} to {max(sizes, key=sizes.__getitem__)}"
        elif 1 < len(counts) <= len(values) // 3:
            common = [f"{value[:60] or '(none)'} ×{count}" for value, count in counts.most_common(8)]
            more = f" and {len(counts) - 8} more" if len(counts) > 8 else ""
            part = f"{name}: {', '.join(common)}{more}"
        else:
            continue
        if len(part) <= limit:
            parts.append(part)
            limit -= len(part) + 2
    rows = f"rows of {title[:80]}" if title else "rows"
    return [f"[over all {len(columns[0][1]):,} {rows}: {'; '.join(parts)}]"] if parts else []
