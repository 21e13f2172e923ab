"""Text with too many lines to weigh each: both ends, and lines with a rare term or a word of trouble."""

from collections.abc import Iterator

from elbowroom.compress.excerpt import clip, gap_marker
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.query import terms_of

KIND = "sieve"
MAX_LINES = 1_000_000

_TROUBLE = ("FATAL", "ERROR", "FAIL", "panic", "Traceback", "Exception", "Error", "error", "fail", "WARN")
_HITS_A_WORD = 12
_END_LINES = 10


def is_needed(text: str) -> bool:
    lines = text.count("\n")
    return lines > MAX_LINES or (lines > MAX_LINES // 20 and len(text) < 4 * lines)


def _starts_of(word: str, text: str) -> Iterator[int]:
    """Where the first lines that hold the word start, and the last."""
    position = 0
    for _ in range(_HITS_A_WORD):
        if (at := text.find(word, position)) < 0:
            return
        yield text.rfind("\n", 0, at) + 1
        position = text.find("\n", at) + 1
    yield text.rfind("\n", 0, text.rfind(word)) + 1


def _wanted(text: str, query: str) -> Iterator[int]:
    """The starts of lines, the most wanted first."""
    head, tail = 0, len(text)
    for _ in range(_END_LINES):
        yield (tail := text.rfind("\n", 0, max(tail - 1, 0)) + 1)
        yield head
        head = (text.find("\n", head) + 1) % len(text)
    strongest = sorted(terms_of(query), key=lambda term: -term.weight)[:12]
    forms = dict.fromkeys(form(term.text) for term in strongest for form in (str, str.capitalize, str.upper))
    for word in sorted([*forms, *_TROUBLE], key=text.count):
        yield from _starts_of(word, text)


def compress(text: str, job: Job) -> Draft:
    text = text if text.endswith("\n") else f"{text}\n"
    kept: dict[int, str] = {}
    left = job.room
    for start in _wanted(text, job.query):
        if start not in kept:
            line = clip(text[start : text.find("\n", start)], 400, job.query)
            if (cost := weight(line) + 30) <= left:
                kept[start], left = line, left - cost
    rows, position, number = [], 0, job.first_line
    for start in [*sorted(kept), len(text)]:
        if skipped := text.count("\n", position, start):
            rows.append(gap_marker(number, number + skipped - 1))
        if start in kept:
            rows.append(kept[start])
        position, number = text.find("\n", start) + 1, number + skipped + 1
    return Draft(KIND, "\n".join(rows), f"{len(kept):,} of {text.count(chr(10)):,} lines shown")
