"""How well each line, row or passage answers a query, by the rarity of the words that they share."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from elbowroom.compress.job import Job
from elbowroom.compress.query import (
    COMMONPLACE_WEIGHT,
    Term,
    plain,
    relatives,
    spellings,
    terms_of,
    wants_last,
    wants_quantity,
)

_MAX_CHECKED_HITS = 3_000
_MAX_ANCESTORS = 12
_RELATIVE_WORTH = 0.45
_KEY_WORTH = 1.3
_MAX_KEY_HITS = 100
_FEW_HITS = 6
_KEY_END = re.compile(r'e?s?"?(?:=|: | = )')
_IN_NAME = re.compile(r"[\w-]")
_NUMBER = re.compile(r"(?<![\w.])\d")
_NAME_WEIGHT = 1.4


class Matches(dict[int, float]):
    """Scores by unit, best first."""

    coverage = 0.0  # how much of the query the best unit and its surroundings hold, up to 1

    def room(self, job: Job) -> int:
        """Less room when the question has plainly been found, and more when it has not."""
        if not job.asked:
            return job.room
        # The room for a large output has a cap, which is too tight for a guess.
        room = job.room + max(0.5 - self.coverage, 0) * min(job.share - job.room, 2 * job.room)
        return min(int(max(room, job.room) * (1.95 - 1.45 * self.coverage)), job.ceiling)


def _is_key(term: str, unit: str) -> bool:
    return any(
        _KEY_END.match(unit, at + len(term)) and not _IN_NAME.match(unit[at - 1 : at])
        for at in (unit.find(term), unit.rfind(term))
    )


class _Units:
    """The lines, rows or passages that are searched."""

    def __init__(self, written: Sequence[str]) -> None:
        self._written = written
        self.lowered = list(map(plain, written))
        self.everything = "\n".join(self.lowered)

    def _stands_alone(self, term: str, index: int) -> bool:
        """Whether the term is a word or a number there, or a part in camelCase. A stem may end anyhow."""
        unit, written = self.lowered[index], self._written[index]
        same_class = str.isdigit if term[-1].isdigit() else str.isalpha
        start = unit.find(term)
        for _ in range(8):
            if start < 0:
                break
            end = start + len(term)
            before, first, after = unit[start - 1 : start], written[start : start + 2], written[end : end + 2]
            starts_word = (
                not same_class(before)
                or first.istitle()
                or written[start - 1 : start + 1].swapcase().istitle()
            )
            open_ended = same_class is str.isalpha and (len(term) > 3 or after[:1] == "s" or after.istitle())
            if starts_word and (open_ended or not same_class(after[:1])):
                return True
            start = unit.find(term, end)
        return False

    def _hits(self, term: Term) -> dict[int, float]:
        text = term.text
        if text not in self.everything:
            return {}
        holding = [i for i, unit in enumerate(self.lowered) if text in unit]
        if len(holding) > _MAX_CHECKED_HITS or not text.isascii():
            alone, inside = holding, []
        else:
            alone = [i for i in holding if self._stands_alone(text, i)]
            inside = holding if len(text) > (3 if alone else 2) and not text.isdigit() else []
        hits: dict[int, float] = {}
        for indexes, share in ((inside, 0.7), (alone, 1.0)):
            rarity = math.log((len(self.lowered) + 1) / (max(len(indexes), len(inside) / 2) + 0.5))
            hits.update(dict.fromkeys(indexes, share * term.weight * rarity))
        if 1 < len(alone) <= _MAX_KEY_HITS:  # a key of exactly that name is where its value stands
            hits.update({i: _KEY_WORTH * hits[i] for i in alone if _is_key(text, self.lowered[i])})
        return hits

    def hits(self, term: Term) -> dict[int, float]:
        """The units that hold the term, or a relative of it if few do, each with the term's worth there."""
        hits = self._hits(term)
        for word in spellings(term):
            hits = self._hits(Term(word, term.weight)) | hits
        if len(hits) < _FEW_HITS:
            for word in relatives(term):
                hits = self._hits(Term(word, _RELATIVE_WORTH * term.weight)) | hits
        return hits


def _add_phrases(totals: dict[int, float], hits: dict[str, dict[int, float]], units: Sequence[str]) -> None:
    for (first, first_hits), (second, second_hits) in pairwise(hits.items()):
        for i in sorted(first_hits.keys() & second_hits.keys())[:_MAX_CHECKED_HITS]:
            end = units[i].find(first) + len(first)
            if second in units[i][end : end + len(second) + 6]:
                totals[i] += 0.3 * (first_hits[i] + second_hits[i])


def relevance(query: str, units: Sequence[str], parents: Sequence[int] | None = None) -> Matches:
    """A score up to 1 for each unit that shares a word with the query. A weak best match scores low.

    `parents` gives each unit's heading, or -1.
    """
    terms = terms_of(query)
    if not terms or not units:
        return Matches()
    searched = _Units(units)
    hits = {term.text: searched.hits(term) for term in terms}
    totals: dict[int, float] = defaultdict(float)
    matched: dict[int, int] = defaultdict(int)
    for bit, worths in enumerate(hits.values()):
        for i, worth in worths.items():
            totals[i] += worth
            matched[i] |= 1 << bit
    if not totals:
        return Matches()
    _add_phrases(totals, hits, searched.lowered)
    if parents is not None:
        _add_surroundings(totals, matched, list(hits.values()), parents)
    usual = len(searched.everything) / len(units) + 40
    for i in totals:
        totals[i] /= 0.9 + 0.1 * min(len(units[i]) / usual, 6)

    telling = sum(1 << bit for bit, term in enumerate(terms) if term.weight > COMMONPLACE_WEIGHT)
    for i in totals:
        totals[i] *= 1 if matched[i] & telling else 0.5
    if wants_quantity(query):
        for i in totals:
            totals[i] *= 1 if _NUMBER.search(units[i], 0, 2_000) else 0.75
    best = max(*totals.values(), 0.8 * math.log(len(units) + 2))
    scores = Matches()
    alike: Counter[int] = Counter()
    copies: Counter[str] = Counter()
    covered = 0
    direction = -1 if wants_last(query) else 1
    for i in sorted(totals, key=lambda i: (-totals[i], direction * i)):
        share = totals[i] / best
        # Many matches of one set of words must not crowd out the best match of another word.
        scores[i] = share**0.7 if matched[i] & ~covered else share**1.2 / (1 + alike[matched[i]] / 40)
        scores[i] /= 1 + copies[units[i]] / 2
        copies[units[i]] += 1
        covered |= matched[i]
        alike[matched[i]] += 1
    top = next(iter(scores))
    # Of equally good matches, the first and the last say when something began and how it ended.
    equals = [i for i in scores if matched[i] == matched[top]]
    for i in (min(equals), max(equals)):
        scores[i] = max(scores[i], 0.85 * scores[top])
    held = sum(term.weight for bit, term in enumerate(terms) if matched[top] >> bit & 1)
    scores.coverage = held / sum(term.weight for term in terms) / (1 + alike[matched[top]] / 20)
    names = [bit for bit, term in enumerate(terms) if term.weight >= _NAME_WEIGHT]
    if names and all(matched[top] >> bit & 1 for bit in names) and alike[matched[top]] < _FEW_HITS:
        scores.coverage = max(scores.coverage, 0.6)
    return scores


def _add_surroundings(
    totals: dict[int, float], matched: dict[int, int], hits: list[dict[int, float]], parents: Sequence[int]
) -> None:
    """A word counts for the matches under it, and, the smaller their common branch, for those beside it."""
    sizes = [1] * len(parents)
    for i in range(len(parents) - 1, -1, -1):
        if parents[i] >= 0:
            sizes[parents[i]] += sizes[i]
    own = dict(matched)
    within: dict[int, int] = defaultdict(int)
    for i, bits in own.items():
        while i >= 0 and bits & ~within[i]:
            within[i] |= bits
            i = parents[i]
    worths = [max(found.values(), default=0) for found in hits]
    worth_of = cache(lambda bits: sum(worth for bit, worth in enumerate(worths) if bits >> bit & 1))
    for i in heapq.nlargest(_MAX_CHECKED_HITS, own, key=totals.__getitem__):
        branch, counted = i, own[i]
        for _ in range(_MAX_ANCESTORS):
            if (branch := parents[branch]) < 0:
                break
            above = own.get(branch, 0) & ~counted
            beside = within[branch] & ~counted & ~above
            closeness = 1 - math.log(sizes[branch]) / math.log(len(parents) + 1)
            totals[i] += 0.8 * worth_of(above) + 0.8 * closeness * worth_of(beside)
            matched[i] |= above
            counted |= within[branch]
