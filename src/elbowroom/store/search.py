"""Search in two stages: the index names a bounded number of passages, and their text decides the ranking.

A query is plain text. Each of its words, or each phrase in quotes, becomes a clause. The index is asked from
the strictest reading of the query to the loosest, newest passages first, so the work follows the number of
hits wanted and not the size of the archive.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from textwrap import dedent

from msgspec import Struct

from elbowroom._base.references import from_bytes
from elbowroom.errors import BadInput, StoreError
from elbowroom.store import passages
from elbowroom.store.contract import Hit
from elbowroom.store.database import HIGHEST_ID, Match, Phrase, Row, Transaction, batches, ref_text
from elbowroom.store.index import (
    analyse,
    is_unspaced,
    plain,
    project_scope,
    scope_term,
    session_scope,
    tenant_scope,
)

_MOST_CLAUSES = 12
_MOST_TERMS = 40  # in one phrase
_SHORTEST_PREFIX = 4
_SHORTEST_STEM = 3
_ENDINGS = ("", "s", "es", "e", "ed", "ing")
_PIECES = re.compile(r'(?<!\S)["“]([^"”]+)["”](?!\S)|(\S+)')


class Clause(Struct, frozen=True):
    text: str  # as it was typed
    terms: tuple[str, ...]
    compounds: tuple[str, ...] = ()  # its compound names, each as one term

    @property
    def phrase(self) -> Phrase:
        return " ".join(self.terms)

    @property
    def whole(self) -> str:
        return "".join(self.terms)

    @property
    def stem(self) -> str | None:
        """An English word without its ending; None for anything else."""
        word = self.phrase
        if not (word.isascii() and word.isalpha() and len(word) >= _SHORTEST_STEM):
            return None
        stems = [word.removesuffix(ending) for ending in _ENDINGS]
        return min((stem for stem in stems if len(stem) >= _SHORTEST_STEM), key=len)

    def exact(self) -> list[list[Phrase]]:
        """Compound names are rare terms, so they spare the index a walk through their common parts."""
        if self.whole in self.compounds:
            return [[self.whole]]
        return [*([compound] for compound in self.compounds), [self.phrase]]

    def loose(self) -> list[list[Phrase]]:
        """Also inside a longer name, spelt with other separators, or with another ending."""
        forms = [self.stem + ending for ending in _ENDINGS] if self.stem else [self.whole]
        return [list(dict.fromkeys([self.phrase, *forms]))]

    def begun(self) -> list[list[Phrase]]:
        """As the start of a word, which is how hashes are abbreviated."""
        long_enough = len(self.terms[-1]) >= _SHORTEST_PREFIX or not self.terms[-1].isascii()
        return [[self.phrase + "*"]] if long_enough else self.loose()


def clause_of(text: str) -> Clause:
    parts, compounds = analyse(text)
    found = parts.decode().split()
    whole_names = compounds.decode().split() if len(found) <= _MOST_TERMS else []
    return Clause(text, tuple(found[:_MOST_TERMS]), tuple(whole_names))


def clauses_of(query: str) -> list[Clause]:
    clauses = [clause_of(quoted or word) for quoted, word in _PIECES.findall(query)]
    distinct = list({clause.terms: clause for clause in clauses if clause.terms}.values())
    # Longer words are rarer, so they are the ones to keep from a long query.
    kept = sorted(distinct, key=lambda clause: -len(clause.whole))[:_MOST_CLAUSES]
    return [clause for clause in distinct if clause in kept]


def words_within(clause: Clause) -> list[Clause]:
    """Smaller clauses for one that matches nothing: its terms, or pairs of them in scripts without spaces."""
    found: list[tuple[str, ...]] = []
    for index, term in enumerate(clause.terms):
        if not is_unspaced(term):
            found.append((term,))
        elif index and is_unspaced(clause.terms[index - 1]):
            found.append(clause.terms[index - 1 : index + 1])
    return [Clause("".join(part), part) for part in dict.fromkeys(found)][:_MOST_CLAUSES]


_SNIPPET_CHARS = 240
_LEAD_CHARS = 70
_NEAR_CHARS = _SNIPPET_CHARS - _LEAD_CHARS
_MOST_OCCURRENCES = 24
_INSIDE_A_WORD = 0.3  # the worth of a match that is only part of a word


class Rating(Struct, frozen=True):
    score: float
    snippet: str
    line: int  # within the passage, from 0


def _folded(text: str) -> str:
    return plain(text).casefold()


def _pattern(clause: Clause) -> re.Pattern[str]:
    return re.compile(r"[\W_]{0,40}".join(map(re.escape, [clause.stem] if clause.stem else clause.terms)))


def _is_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


def _quality(clause: Clause, folded: str, match: re.Match[str]) -> float:
    start = match.start()
    if start and _is_letter(folded[start - 1]) and _is_letter(folded[start]):
        return _INSIDE_A_WORD
    if clause.stem and not folded.startswith(clause.phrase, start):
        return 2 * _INSIDE_A_WORD
    end = start + len(clause.phrase) if clause.stem else match.end()
    return 2 * _INSIDE_A_WORD if _is_letter(folded[end - 1]) and _is_letter(folded[end : end + 1]) else 1.0


def _snippet(text: str, position: int) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - _LEAD_CHARS)
    end = start + _SNIPPET_CHARS
    if end < len(text) and (line_end := text.rfind("\n", position + _NEAR_CHARS // 2, end)) >= 0:
        end = line_end
    snippet = dedent(text[start:end]).strip("\n").rstrip()
    if start > line_start:
        snippet = "…" + snippet
    if end < len(text) and text[end] != "\n":
        snippet += "…"
    return snippet


def _unfolded_position(text: str, folded: str, position: int) -> int:
    """Folding keeps line breaks and can change a line's length, so the column is scaled."""
    if len(text) == len(folded):
        return position
    line = folded.count("\n", 0, position)
    lines = text.split("\n", line + 1)
    folded_start = folded.rfind("\n", 0, position) + 1
    column = (position - folded_start) * len(lines[line]) // max(len(_folded(lines[line])), 1)
    return sum(len(before) + 1 for before in lines[:line]) + column


class Ranker:
    """Rare words count most, then words that stand together, then the query exactly as it was typed."""

    def __init__(self, query: str, clauses: Sequence[Clause], weights: Sequence[float]) -> None:
        self._literal = query.strip().strip('"“”') or query
        self._clauses = clauses
        self._patterns = [_pattern(clause) for clause in clauses]
        self._weights = [weight / sum(weights) for weight in weights]

    def rate(self, text: str, label: str) -> Rating:
        folded, folded_label = _folded(text), _folded(label)
        score = 0.0
        found: list[tuple[int, int, float]] = []
        for index, (clause, pattern) in enumerate(zip(self._clauses, self._patterns, strict=True)):
            matches = islice(pattern.finditer(folded), _MOST_OCCURRENCES)
            here = [(match.start(), index, _quality(clause, folded, match)) for match in matches]
            found += here
            best = max((quality for _, _, quality in here), default=0.0)
            repeats = 0.2 * len(here) / (len(here) + 2)
            in_label = 1.2 if pattern.search(folded_label) else 0.0
            score += self._weights[index] * (best * (1 + repeats) + in_label)
        together, position = self._densest(sorted(found))
        score += together
        if (typed := self._literal_in(text)) >= 0:
            score, position = score + 1, typed
        else:
            if len(self._clauses) != 1 and (typed := folded.find(_folded(self._literal))) >= 0:
                score, position = score + 0.7, typed
            position = _unfolded_position(text, folded, position)
        # Of two equal matches, the shorter text is more likely to be about it.
        score *= 1 + 0.1 * _SNIPPET_CHARS / (_SNIPPET_CHARS + len(text))
        return Rating(round(score, 3), _snippet(text, position), text.count("\n", 0, position))

    def _literal_in(self, text: str) -> int:
        """Where the query stands as typed and not inside a longer word, or -1."""
        literal, start = self._literal, -1
        for _ in range(_MOST_OCCURRENCES):
            if (start := text.find(literal, start + 1)) < 0:
                break
            end = start + len(literal)
            edges = ((text[start - 1 : start], literal[0]), (literal[-1], text[end : end + 1]))
            if not any(_is_letter(left) and _is_letter(right) for left, right in edges):
                return start
        return -1

    def _densest(self, found: Sequence[tuple[int, int, float]]) -> tuple[float, int]:
        """The most weight that one snippet can show, and where that snippet starts."""
        best, best_position, stop, weight = 0.0, 0, 0, 0.0
        inside: Counter[int] = Counter()
        for position, index, quality in found:
            while stop < len(found) and found[stop][0] < position + _NEAR_CHARS:
                entering = found[stop][1]
                weight += 0.0 if inside[entering] else self._weights[entering]
                inside[entering] += 1
                stop += 1
            if (value := weight - self._weights[index] * (1 - quality)) > best + 1e-9:
                best, best_position = value, position
            inside[index] -= 1
            weight -= 0.0 if inside[index] else self._weights[index]
        return best, best_position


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
            return scope_term(session_scope(self.session))
        if self.project is not None:
            return scope_term(project_scope(self.tenant, self.project))
        return scope_term(tenant_scope(self.tenant))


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
            hit = Hit(ref_text(ref), rating.snippet, line + rating.line, kind, label, session, rating.score)
            rated.append((entry, hit))
        best: dict[str, Hit] = {}
        for _, hit in sorted(rated, key=lambda pair: (-pair[1].score, -pair[0])):
            best.setdefault(hit.ref, hit)
        return list(best.values())[: self._limit]


def find(db: Transaction, query: str, scope: Scope, limit: int) -> list[Hit]:
    return _Search(db, query, scope, limit).hits() if query.strip() else []
