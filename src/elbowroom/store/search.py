"""Search in two stages: the index names a bounded number of passages, and their text decides the ranking.

Each clause of a query votes, with its rarity, for the newest passages that hold it. Where a clause has more
passages than can be counted, the index is also asked for those that hold several clauses at once. So the work
follows the number of hits wanted, and not the size of the archive.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct, structs

from elbowroom._base.masking import masked
from elbowroom._base.references import from_bytes
from elbowroom.errors import BadInput, StoreError
from elbowroom.store import passages, ranking
from elbowroom.store.contract import Hit
from elbowroom.store.database import (
    SOURCES,
    TIME,
    Match,
    Transaction,
    batches,
    ref_text,
    source_from,
)
from elbowroom.store.index import scope_term
from elbowroom.store.ranking import Clause, Ranker, Rating
from elbowroom.store.scopes import Scope, Sieve

MAX_QUERY_CHARS = 10_000
MAX_HITS = 1000

_SPARE_CANDIDATES = 30  # rated beyond the number of hits wanted
_PASSAGES_A_DOCUMENT = 3
_PAGE = 200
_MOST_PAGES = 50
_VOTES = 2000  # a clause with more matches than this is common, and costly to walk through
_FILTERED_VOTES = 200
_WEIGHED = 400  # of the passages with the most votes, so many have their length and kind looked up
_SCANNED_PASSAGES = 250
_MOST_SIMILAR = 20


def check_arguments(query: str, limit: int) -> None:
    if not isinstance(query, str):
        raise BadInput(f"a query must be a string, not {type(query).__name__}")
    if len(query) > MAX_QUERY_CHARS:
        raise BadInput(f"a query may have at most {MAX_QUERY_CHARS:,} characters")
    if not isinstance(limit, int) or not 1 <= limit <= MAX_HITS:
        raise BadInput(f"the limit must be a whole number from 1 to {MAX_HITS:,}, not {limit!r:.40}")


class _Reading(Struct, frozen=True):
    """The strictest way to read a clause that matches at all."""

    clause: Clause
    match: Match
    entries: list[int]  # the newest that match, highest first

    @property
    def is_common(self) -> bool:
        return len(self.entries) == _VOTES


class _Rated(Struct, frozen=True):
    entry: int
    document: int
    ref: str
    line: int
    text: str
    kind: bytes
    failed: bool
    rating: Rating


class _Search:
    def __init__(self, db: Transaction, query: str, scope: Scope, limit: int) -> None:
        self._db, self._query, self._scope, self._limit = db, query, scope, limit
        self._term, self._sieve = scope_term(scope.name), Sieve(db, scope)
        self._room = limit + _SPARE_CANDIDATES
        self._asked: list[Match] = []
        self._candidates: set[int] = set()
        self._documents: set[int] = set()

    def hits(self) -> list[Hit]:
        asked = ranking.clauses_of(self._query)
        readings = [self._read(clause) for clause in asked]
        # A name or a sentence that is nowhere is sought by its words.
        words = [word for reading in readings if not reading.entries for word in reading.clause.words()]
        known = {clause.terms for clause in asked}
        readings += [self._read(word) for word in ranking.telling(words) if word.terms not in known]
        weights = self._weights(readings)
        if len(readings) == 1:
            self._gather_one(readings[0])
        elif readings:
            self._gather_several(readings, weights)
        begun = [index for index, reading in enumerate(readings) if reading.match[0][0].endswith("*")]
        ranker = Ranker(self._query, [reading.clause for reading in readings], weights, begun)
        if not self._candidates:
            return self._best(ranker, self._scan(ranker), [])
        # A hit may lack a word, and then says so. It never lacks what is in quotes.
        phrases = {index for index, clause in enumerate(asked) if clause.quoted}
        signs = ranking.quoted_signs(self._query)
        rated = [
            one
            for one in self._rate(ranker, self._candidates)
            if one.rating.held and phrases <= one.rating.held and all(sign in one.text for sign in signs)
        ]
        return self._best(ranker, rated, asked)

    def _read(self, clause: Clause) -> _Reading:
        ways = [clause.loose()] if clause.is_word else [clause.exact(), clause.loose()]
        for match in [*ways, clause.begun()]:
            if entries := self._db.matching(self._term, match, limit=_VOTES):
                return _Reading(clause, match, entries)
        return _Reading(clause, clause.loose(), [])

    def _weights(self, readings: Sequence[_Reading]) -> list[float]:
        """Inverse frequencies. In a large scope, the number of passages is estimated from the newest ids."""
        if len(readings) <= 1:
            return [1.0] * len(readings)
        newest = self._db.matching(self._term, [], limit=2 * _VOTES)[::-1]

        def passages_from(entry: int) -> float:
            if len(newest) < 2 * _VOTES or entry >= newest[0]:
                return len(newest) - bisect_left(newest, entry)
            return len(newest) * (newest[-1] - entry) / (newest[-1] - newest[0])

        weights = []
        for reading in readings:
            total = passages_from(reading.entries[-1] if reading.is_common else 0)
            holding = len(reading.entries)
            # A word that is nowhere cannot tell passages apart, so it gets no more than a middling weight.
            weights.append(
                math.log(1 + (max(total - holding, 0) + 0.5) / (holding + 0.5)) if holding else 1.0
            )
        return weights

    def _gather_one(self, reading: _Reading) -> None:
        if not reading.entries:
            return
        clause = reading.clause
        self._vote([reading], [1.0])
        self._gather(clause.exact())
        if len(self._documents) < self._limit and self._is_cheap(clause):
            self._gather(clause.loose())

    def _is_cheap(self, clause: Clause) -> bool:
        """A phrase costs as much as its rarest term has matches."""
        return len(clause.terms) == 1 or any(
            not self._db.matching(self._term, [[term]], limit=1, skip=_VOTES)
            for term in sorted(set(clause.terms), key=lambda term: (-len(term), term))[:3]
        )

    def _gather_several(self, readings: Sequence[_Reading], weights: Sequence[float]) -> None:
        holding_all = self._vote(readings, weights)
        by_weight = sorted(zip(weights, readings, strict=True), key=lambda pair: -pair[0])
        rarest_first = [reading for _, reading in by_weight if reading.entries]
        if not rarest_first:
            return
        if phrases := [group for reading in readings if reading.clause.quoted for group in reading.match]:
            self._gather(phrases)
        # If even the rarest word is common, only its newest matches are compared with the other words.
        since = rarest_first[0].entries[-1] if rarest_first[0].is_common else 0
        if any(reading.is_common for reading in readings):
            for size in sorted({len(rarest_first), len(rarest_first) // 2}, reverse=True):
                if size > 1:
                    found = self._gather([group for one in rarest_first[:size] for group in one.match], since)
                    holding_all = max(holding_all, found if size == len(rarest_first) else 0)
        if holding_all >= self._room:
            # More passages hold all the words than can be rated, and an older one may hold the very phrase.
            self._gather(ranking.clause_of(self._query).exact(), since)

    def _vote(self, readings: Sequence[_Reading], weights: Sequence[float]) -> int:
        """Take the passages whose clauses weigh most for their length. Returns how many hold every clause."""
        votes: dict[int, float] = {}
        for reading, weight in zip(readings, weights, strict=True):
            entries = reading.entries
            if self._sieve.has_filters and entries:
                most = _FILTERED_VOTES + self._room if reading.is_common else _VOTES
                entries = self._sieve.newest(reading.match, most)
            for entry in entries:
                votes[entry] = votes.get(entry, 0.0) + weight
        leading = sorted(votes, key=lambda entry: (votes[entry], entry), reverse=True)[
            : _WEIGHED + self._room
        ]
        sql = """SELECT e.id, l.document, p.length, l.kind FROM entries e
            JOIN links l ON l.id = e.link JOIN passages p ON p.id = e.passage WHERE e.id IN ({})"""
        weighed = [
            (votes[entry] * ranking.worth(1, length, from_bytes(kind)), entry, document)
            for marks, batch in batches(leading)
            for entry, document, length, kind in self._db.run(sql.format(marks), batch)
        ]
        self._take((entry, document) for _, entry, document in sorted(weighed, reverse=True))
        # A long passage that holds most of the words may be the answer, however little each counts in it.
        self._candidates.update(leading[: _SPARE_CANDIDATES // 2])
        return sum(votes[entry] > sum(weights) - 1e-9 for entry in leading)

    def _take(self, found: Iterable[tuple[int, int]]) -> int:
        """Room is kept for many documents when a long one matches throughout. Returns how many were taken."""
        taken: Counter[int] = Counter()
        passed_over = []
        count = 0
        for entry, document in found:
            if taken[document] < _PASSAGES_A_DOCUMENT:
                taken[document] += 1
                count += 1
                self._candidates.add(entry)
            else:
                passed_over.append(entry)
            if len(taken) >= self._limit and count >= self._room:
                break
        self._candidates.update(passed_over[: max(self._room - count, 0)])
        self._documents.update(taken)
        return count + len(passed_over)

    def _gather(self, match: Match, since: int = 0) -> int:
        """Take the newest passages that match."""
        if match in self._asked:
            return 0
        self._asked.append(match)
        return self._take(self._matching(match, since))

    def _matching(self, match: Match, since: int) -> Iterator[tuple[int, int]]:
        for found in islice(self._sieve.pages(match, self._room, then=_PAGE, since=since), _MOST_PAGES):
            for marks, batch in batches(found):
                sql = f"SELECT id, passage FROM entries WHERE id IN ({marks}) ORDER BY id DESC"
                for entry, passage in self._db.run(sql, batch):
                    yield entry, passages.document_of(passage)

    def _scan(self, ranker: Ranker) -> list[_Rated]:
        """The index knows neither punctuation nor the insides of words, so recent text is read for those."""
        newest = self._sieve.newest([], _SCANNED_PASSAGES)
        return self._rate(ranker, newest, ranking.literal_of(self._query).casefold())

    def _rate(self, ranker: Ranker, chosen: Iterable[int], holding: str = "") -> list[_Rated]:
        sql = """SELECT e.id, d.id, d.tenant, d.ref, e.passage, p.line, p.body, l.kind, l.label, l.failed
            FROM entries e JOIN links l ON l.id = e.link JOIN passages p ON p.id = e.passage
            JOIN documents d ON d.id = l.document WHERE e.id IN ({})"""
        rated = []
        for marks, batch in batches(sorted(chosen)):
            for entry, document, tenant, ref, passage, line, body, kind, label, failed in self._db.run(
                sql.format(marks), batch
            ):
                try:
                    text = passages.unpack(body)
                except StoreError:
                    continue  # one damaged text must not hide the others; recall and `check` report it
                # A scope's term is a short hash, which is not enough to trust.
                if tenant == self._scope.tenant and (not holding or holding in text.casefold()):
                    rating = ranker.rate(
                        text, "" if passages.position_of(passage) else from_bytes(label), from_bytes(kind)
                    )
                    rated.append(
                        _Rated(entry, document, ref_text(ref), line, text, kind, bool(failed), rating)
                    )
        return rated

    def _best(self, ranker: Ranker, rated: list[_Rated], asked: Sequence[Clause]) -> list[Hit]:
        """One hit for each document, or for each group of near-duplicates, of which the newest is shown."""
        best: dict[int, _Rated] = {}
        for one in sorted(rated, key=lambda one: (-one.rating.score, -one.entry)):
            best.setdefault(one.document, one)
        groups: list[tuple[frozenset[bytes], list[_Rated]]] = []
        for one in best.values():
            words = ranking.fingerprint(one.rating.terms)
            for first_words, group in groups:
                if _may_stand_for(group[0], one) and ranking.are_alike(first_words, words):
                    group.append(one)
                    break
            else:
                if len(groups) < self._limit:
                    groups.append((words, [one]))
        hits = (self._hit(ranker, group, asked) for _, group in groups)
        return [hit for hit in hits if hit]

    def _hit(self, ranker: Ranker, group: list[_Rated], asked: Sequence[Clause]) -> Hit | None:
        condition, values = self._scope.links
        sql = f"{SOURCES} WHERE l.document = ? AND {condition} ORDER BY {TIME} DESC, l.id DESC LIMIT 1"
        found = [
            (source_from(row), one)
            for one in group[: _MOST_SIMILAR + 1]
            for row in self._db.run(sql, [one.document, *values])
        ]
        if not found:
            return None
        found.sort(key=lambda pair: (pair[0].time, pair[0].turn or 0, pair[1].entry), reverse=True)
        source, shown = found[0]
        leaves_its_session = self._scope.session is None
        snippet, line = ranker.excerpt(shown.text, mask=leaves_its_session)
        if leaves_its_session:
            source = structs.replace(source, label=masked(source.label))
        missing = tuple(clause.typed for at, clause in enumerate(asked) if at not in shown.rating.held)
        return Hit(
            ref=shown.ref,
            snippet=snippet,
            line=shown.line + line,
            kind=source.kind,
            label=source.label,
            session=source.session,
            score=group[0].rating.score,
            speaker=source.speaker,
            turn=source.turn,
            time=source.time,
            project=source.project,
            failed=source.failed,
            partial=bool(missing),
            missing=missing,
            similar=tuple(one.ref for _, one in found[1:]),
        )


def _may_stand_for(one: _Rated, other: _Rated) -> bool:
    """A failure is never folded into a success, nor one speaker's words into another's."""
    return (one.kind, one.failed, one.rating.held) == (other.kind, other.failed, other.rating.held)


def find(db: Transaction, query: str, scope: Scope, limit: int) -> list[Hit]:
    return _Search(db, query, scope, limit).hits() if query.strip() else []
