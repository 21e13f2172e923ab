"""A query is plain text. Each of its words, or each phrase in quotes, becomes a clause."""

from __future__ import annotations

import re

from msgspec import Struct

from elbowroom.store import terms
from elbowroom.store.database import Phrase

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
    parts, compounds = terms.analyse(text)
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
        if not terms.is_unspaced(term):
            found.append((term,))
        elif index and terms.is_unspaced(clause.terms[index - 1]):
            found.append(clause.terms[index - 1 : index + 1])
    return [Clause("".join(part), part) for part in dict.fromkeys(found)][:_MOST_CLAUSES]
