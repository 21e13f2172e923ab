"""Prose, and text without lines: the passages that the query points at, under their headings."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, around, complete, counted_gap, ends, evenly, gap_marker, merge
from elbowroom.compress.job import Draft, Job
from elbowroom.compress.relevance import relevance

KIND = "prose"
_PASSAGE_CHARS = 700

_PARAGRAPH = pattern(r"\n[ \t]*\n\s*(?<=\n)|\n(?=#{1,6} )")
_BREAKS = (". ", ".\n", "。", "？", "！", "\n", "; ", ", ", "，", " ")
_HEADING = pattern(r"(#{1,6}) \S|[^\n]{1,100}\n([=~^*-])\2{2}")
_SENTENCE = pattern(
    r"[a-zа-я]{2,20},? [a-zа-я]{1,20},? [a-zа-я]{2,20},? [a-zа-я]{2}"
    r"|[\u3040-\u9fff]{8}|[\uac00-\ud7af]{2} [\uac00-\ud7af]{2}"
)
_FULL_STOP = pattern(r"\w[)*`\"]?[.?!](?: [A-ZА-Я\uac00-\ud7af]|$)|[。？！]")


def recognises(sample: list[str]) -> bool:
    total = sum(map(len, sample))
    worded = sum(len(line) for line in sample if _SENTENCE.search(line))
    stops = sum(bool(_FULL_STOP.search(line)) for line in sample)
    return worded > 0.45 * total and stops > 0.15 * len(sample)


def pieces(text: str, start: int, end: int) -> Iterator[int]:
    """Where each passage of a paragraph starts. A long one is cut between sentences if it has any."""
    yield start
    while end - start > _PASSAGE_CHARS:
        window = (start + _PASSAGE_CHARS // 3, start + _PASSAGE_CHARS * 3 // 4)
        cuts = (at + len(mark) for mark in _BREAKS if (at := text.rfind(mark, *window)) >= 0)
        start = next(cuts, window[1])
        yield start


def _sections(passages: Sequence[str]) -> list[int]:
    """For each passage, the heading above it."""
    parents: list[int] = []
    open_headings: list[tuple[int, int]] = []
    underlines: dict[str, int] = {}
    for index, passage in enumerate(passages):
        if heading := _HEADING.match(passage):
            level = len(heading[1]) if heading[1] else underlines.setdefault(heading[2], len(underlines) + 1)
            open_headings = [entry for entry in open_headings if entry[0] < level]
        parents.append(open_headings[-1][1] if open_headings else -1)
        if heading:
            open_headings.append((level, index))
    return parents


def choose(passages: Sequence[str], job: Job) -> Excerpt:
    parents = _sections(passages)
    scores = evenly(len(passages), 60, 0.02)
    merge(scores, ends(len(passages), 2 if job.asked else 30, 2, 0.15 if job.asked else 0.5))
    for heading in set(parents) - {-1}:
        merge(scores, {heading: 0.14} if job.asked else {heading: 0.4, heading + 1: 0.2})
    matches = relevance(job.query, passages, parents)
    merge(scores, around(matches, len(passages), 0.6), 1.1)
    firsts = {passage: index for index, passage in reversed(list(enumerate(passages)))}
    scores = {
        index: score for index, score in scores.items() if firsts[passages[index]] == index or score > 0.4
    }
    excerpt = Excerpt(passages, job, parents, 2 * _PASSAGE_CHARS, gap=counted_gap)
    excerpt.take_ending()
    # The passage that shares the most words with a question is often not the one that answers it.
    excerpt.take(scores, max(matches.room(job), job.room))
    return excerpt


def compress(lines: list[str], job: Job) -> Draft:
    text = "\n".join(lines)
    if job.fits_complete(text):
        return complete(KIND, lines)
    paragraphs = [0, *(found.end() for found in _PARAGRAPH.finditer(text)), len(text)]
    starts = [*(at for start, end in pairwise(paragraphs) for at in pieces(text, start, end)), len(text)]
    passages = [text[start:end] for start, end in pairwise(starts)]
    excerpt = choose(passages, job)

    parts, following, line = [], 0, job.first_line
    for index in [*sorted(excerpt.kept), len(passages)]:
        start, end = starts[following], starts[index]
        if start < end:
            last = line + text.count("\n", start, end - 1)
            is_whole_lines = (not start or text[start - 1] == "\n") and (
                end == len(text) or text[end - 1] == "\n"
            )
            within = f"[… {end - start:,} characters omitted, to line {last} …]"
            parts.append(f"{gap_marker(line, last)}\n" if is_whole_lines else within)
        parts.append(excerpt.kept.get(index, ""))
        following = min(index + 1, len(passages))
        line += text.count("\n", start, starts[following])
    return Draft(
        KIND, "".join(parts).rstrip("\n"), f"{len(excerpt.kept):,} of {len(passages):,} passages shown"
    )
