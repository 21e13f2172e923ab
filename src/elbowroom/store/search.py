"""Search in two stages: the index names a bounded number of passages, and their text decides the ranking.

The index is asked from the strictest reading of the query to the loosest, newest passages first, so the work
follows the number of hits wanted and not the size of the archive.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from elbowroom._base.references import from_bytes
from elbowroom.errors import BadInput, StoreError
from elbowroom.store import columns, entries, passages
from elbowroom.store.contract import Hit
from elbowroom.store.database import HIGHEST_ID, Match, Row, Transaction, batches
from elbowroom.store.query import Clause, clause_of, clauses_of, words_within
from elbowroom.store.ranking import Ranker

MAX_QUERY_CHARS = 10_000
MAX_HITS = 1000

_SPARE_CANDIDATES = 30  # rated beyond the number of hits wanted
_PASSAGES_A_DOCUMENT = 3
_PAGE = 200
_MOST_PAGES = 50
_RARITY_SAMPLE = 48
_SCOPE_SAMPLE = 1500
_COMMON = 2000  # a term with more matches than this is costly to walk through
_SCANNED_PASSAGES = 250


class Scope(Struct, frozen=True):
    tenant: bytes
    session: int | None
    project: bytes | None

    @property
    def term(self) -> str:
        if self.session is not None:
            return entries.scope_term(entries.session_scope(self.session))
        if self.project is not None:
            return entries.scope_term(entries.project_scope(self.tenant, self.project))
        return entries.scope_term(entries.tenant_scope(self.tenant))


def check_arguments(query: str, limit: int) -> None:
    if not isinstance(query, str):
        raise BadInput(f"a query must be a string, not {type(query).__name__}")
    if len(query) > MAX_QUERY_CHARS:
        raise BadInput(f"a query may have at most {MAX_QUERY_CHARS:,} characters")
    if not isinstance(limit, int) or not 1 <= limit <= MAX_HITS:
        raise BadInput(f"the limit must be a whole number from 1 to {MAX_HITS:,}, not {limit!r:.40}")


class _Candidates:
    """Entries worth rating, with room kept for many documents when a long one matches throughout."""

    def __init__(self, db: Transaction, scope: str, wanted: int) -> None:
        self._db, self._scope, self._wanted = db, scope, wanted
        self._asked: list[Match] = []
        self._documents: set[int] = set()
        self.entries: set[int] = set()

    @property
    def enough(self) -> bool:
        return len(self._documents) >= self._wanted

    def gather(self, match: Match, since: int = 0) -> None:
        if match in self._asked:
            return
        self._asked.append(match)
        room = self._wanted + _SPARE_CANDIDATES
        taken: Counter[int] = Counter()
        passed_over = []
        for entry, document in self._matching(match, since):
            if taken[document] < _PASSAGES_A_DOCUMENT:
                taken[document] += 1
                self.entries.add(entry)
            else:
                passed_over.append(entry)
            if len(taken) >= self._wanted and taken.total() >= room:
                break
        self.entries.update(passed_over[: max(room - taken.total(), 0)])
        self._documents.update(taken)

    def _matching(self, match: Match, since: int) -> Iterator[tuple[int, int]]:
        page, below = self._wanted + _SPARE_CANDIDATES, HIGHEST_ID
        for _ in range(_MOST_PAGES):
            found = self._db.matching(self._scope, match, limit=page, below=below, since=since)
            for marks, batch in batches(found):
                sql = f"SELECT id, passage FROM entries WHERE id IN ({marks}) ORDER BY id DESC"
                for entry, passage in self._db.run(sql, batch):
                    yield entry, passages.document_of(passage)
            if len(found) < page:
                return
            page, below = _PAGE, found[-1]


class _Search:
    def __init__(self, db: Transaction, query: str, scope: Scope, limit: int) -> None:
        self._db, self._query, self._scope, self._limit = db, query, scope.term, limit
        self._tenant = scope.tenant
        self._candidates = _Candidates(db, self._scope, limit)

    def hits(self) -> list[Hit]:
        clauses = clauses_of(self._query)
        weights = [1.0] * len(clauses)
        if len(clauses) == 1:
            self._gather_one(clauses[0])
            if not self._candidates.entries and len(words := words_within(clauses[0])) > 1:
                clauses = words
        if len(clauses) > 1:
            weights = self._gather_several(clauses)
        ranker = Ranker(self._query, clauses, weights)
        return (
            self._rated(ranker, self._candidates.entries) if self._candidates.entries else self._scan(ranker)
        )

    def _is_cheap(self, clause: Clause) -> bool:
        """A phrase costs as much as its rarest term has matches."""
        return len(clause.terms) == 1 or any(
            not self._db.matching(self._scope, [[term]], limit=1, skip=_COMMON)
            for term in sorted(set(clause.terms), key=lambda term: (-len(term), term))[:3]
        )

    def _gather_one(self, clause: Clause) -> None:
        found = self._candidates
        found.gather(clause.exact())
        if not found.entries or (not found.enough and self._is_cheap(clause)):
            found.gather(clause.loose())
        if not found.entries:
            found.gather(clause.begun())

    def _gather_several(self, clauses: Sequence[Clause]) -> list[float]:
        """Returns each clause's weight."""
        found = self._candidates
        newest = self._db.matching(self._scope, [], limit=_SCOPE_SAMPLE)
        readings = [self._reading(clause, newest) for clause in clauses]
        rarest_first = [match for weight, match in sorted(readings, key=lambda pair: -pair[0]) if match]
        if not rarest_first:
            return [weight for weight, _ in readings]
        # If even the rarest word is common, only its newest matches are compared with the other words.
        since = max(self._db.matching(self._scope, rarest_first[0], limit=1, skip=_COMMON), default=0)
        found.gather([group for match in rarest_first for group in match], since)
        if len(found.entries) >= self._limit + _SPARE_CANDIDATES:
            # More passages hold all the words than can be rated, and an older one may hold the very phrase.
            found.gather(clause_of(self._query).exact(), since)
        sizes = sorted({len(rarest_first) - 1, len(rarest_first) // 2, 2}, reverse=True)
        for size in sizes:
            if 1 < size < len(rarest_first) and not found.enough:
                found.gather([group for match in rarest_first[:size] for group in match], since)
        for match in rarest_first[:3]:
            if not found.enough:
                found.gather(match)
        return [weight for weight, _ in readings]

    def _reading(self, clause: Clause, newest: Sequence[int]) -> tuple[float, Match]:
        """The strictest reading of a clause that matches at all, with its inverse frequency."""
        readings = [clause.loose()] if clause.stem else [clause.exact(), clause.loose()]
        for match in readings if clause.stem else [*readings, clause.begun()]:
            if sample := self._db.matching(self._scope, match, limit=_RARITY_SAMPLE):
                oldest = sample[-1] if len(sample) == _RARITY_SAMPLE else 0
                return math.log(1 + sum(entry >= oldest for entry in newest) / len(sample)), match
        return 1.0, []

    def _scan(self, ranker: Ranker) -> list[Hit]:
        """The index knows neither punctuation nor the insides of words, so recent text is read for those."""
        wanted = self._query.strip().casefold()
        newest = self._db.matching(self._scope, [], limit=_SCANNED_PASSAGES)
        holding = {entry for entry, text, _ in self._texts(set(newest)) if wanted in text.casefold()}
        return self._rated(ranker, holding)

    def _texts(self, chosen: set[int]) -> Iterator[tuple[int, str, Row]]:
        sql = """SELECT e.id, p.body, d.tenant, d.ref, p.line, l.kind, l.label, s.name FROM entries e
            JOIN links l ON l.id = e.link JOIN passages p ON p.id = e.passage
            JOIN documents d ON d.id = l.document JOIN sessions s ON s.id = l.session WHERE e.id IN ({})"""
        for marks, batch in batches(sorted(chosen)):
            for entry, body, tenant, *source in self._db.run(sql.format(marks), batch):
                try:
                    text = passages.unpack(body)
                except StoreError:
                    continue  # one damaged text must not hide the others; recall and `check` report it
                if tenant == self._tenant:  # a scope is a short hash, which is not enough to trust
                    yield entry, text, tuple(source)

    def _rated(self, ranker: Ranker, chosen: set[int]) -> list[Hit]:
        rated = []
        for entry, text, (ref, line, *names) in self._texts(chosen):
            kind, label, session = map(from_bytes, names)
            rating = ranker.rate(text, label if line == 1 else "")
            hit = Hit(
                columns.ref_text(ref), rating.snippet, line + rating.line, kind, label, session, rating.score
            )
            rated.append((entry, hit))
        best: dict[str, Hit] = {}
        for _, hit in sorted(rated, key=lambda pair: (-pair[1].score, -pair[0])):
            best.setdefault(hit.ref, hit)
        return list(best.values())[: self._limit]


def find(db: Transaction, query: str, scope: Scope, limit: int) -> list[Hit]:
    return _Search(db, query, scope, limit).hits() if query.strip() else []
