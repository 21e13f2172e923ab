"""What a query asks for, and how well a passage answers it. Nothing here touches the database.

A query is plain text. Each of its words, or each phrase in quotes, becomes a clause. A passage is scored by
BM25, with more for words that stand together, for the query exactly as it was typed, and for what a person or
an agent said: such prose is a twentieth of a conversation, and holds most of what was understood.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice
from textwrap import dedent

from msgspec import Struct

from elbowroom._base.masking import masked
from elbowroom.store.database import Phrase
from elbowroom.store.index import analyse, index_terms, is_unspaced, plain

_MOST_CLAUSES = 20
_MOST_TERMS = 40  # of one phrase that the index is asked for
_SHORTEST_PREFIX = 4
_SHORTEST_STEM = 3
_LONGEST_UNSPACED_WORD = 3
_PIECES = re.compile(r'(?<![^\s(])["“]([^"”]+)["”](?=[?.,;:!)]*(?!\S))|(\S+)')
_AROUND_A_WORD = "?.,;:!()？。，；：！"
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\b")
# The words that make a question. They are rare in code and logs, so their frequency would overrate them.
_FILLERS = frozenset(
    """a about an and any are as at be been by can could did do does for from had has have how i if in into is
    it its me my of on or our should so than that the their them then there these they this those to us was we
    were what when where which who whom whose why will with would you your""".split()  # noqa: SIM905
)


def _inflections(word: str) -> list[str]:
    """An English word with its other endings. Some are no words, which does no harm."""
    stem = word
    if ending := re.search(r"(?:ie[sd]|ing|ed|es|(?<!s)s|e|(?<![aeiou])y)$", word):
        stem = word[: ending.start()] if ending.start() >= _SHORTEST_STEM else word
    if ending and ending[0] in ("ies", "ied", "y") and stem != word:
        return [stem + one for one in ("y", "ies", "ied", "ying")]
    forms = [stem + one for one in ("", "s", "e", "es", "ed", "ing")]
    if re.search(r"..([bgmnpt])\1$", stem):  # as in "dropped"
        forms += [stem[:-1], stem[:-1] + "s"]
    elif re.search(r"[^aeiou][aeiou][bgmnpt]$", stem):
        forms += [stem + stem[-1] + "ed", stem + stem[-1] + "ing"]
    return forms


class Clause(Struct, frozen=True):
    terms: tuple[str, ...]
    compounds: tuple[str, ...] = ()  # its compound names, each as one term
    quoted: bool = False
    typed: str = ""

    @property
    def phrase(self) -> Phrase:
        return " ".join(self.terms[:_MOST_TERMS])

    @property
    def whole(self) -> str:
        return "".join(self.terms[:_MOST_TERMS])

    @property
    def is_word(self) -> bool:
        word = self.phrase
        return not self.quoted and word.isascii() and word.isalpha() and len(word) >= _SHORTEST_STEM

    @property
    def is_unbroken_run(self) -> bool:
        """Characters of a script without spaces, typed with nothing between them."""
        return len(self.terms) > 1 and all(map(is_unspaced, self.terms)) and self.whole == _folded(self.typed)

    @property
    def forms(self) -> list[Phrase]:
        """As it was typed, and then with other endings or without its separators."""
        others = _inflections(self.phrase) if self.is_word else [self.whole]
        return list(dict.fromkeys([self.phrase, *others]))

    def exact(self) -> list[list[Phrase]]:
        """Compound names are rare terms, so they spare the index a walk through their common parts."""
        if self.whole in self.compounds:
            return [[self.whole]]
        return [*([compound] for compound in self.compounds), [self.phrase]]

    def loose(self) -> list[list[Phrase]]:
        return [self.forms]

    @property
    def may_be_abbreviated(self) -> bool:
        last = self.terms[-1]
        return (
            not self.quoted
            and not is_unspaced(last)
            and (len(last) >= _SHORTEST_PREFIX or not last.isascii())
        )

    def begun(self) -> list[list[Phrase]]:
        """As the start of a word, which is how hashes are abbreviated."""
        return [[self.phrase + "*"]] if self.may_be_abbreviated else self.loose()

    def words(self) -> list[Clause]:
        """Smaller clauses: its terms, or pairs of them in scripts without spaces. A short run is one word."""
        if self.quoted or len(self.terms) == 1:
            return []
        if len(self.terms) <= _LONGEST_UNSPACED_WORD and all(map(is_unspaced, self.terms)):
            return []
        found: list[tuple[str, ...]] = []
        for index, term in enumerate(self.terms):
            if not is_unspaced(term):
                found.append((term,))
            elif index and is_unspaced(self.terms[index - 1]):
                found.append(self.terms[index - 1 : index + 1])
        return telling([Clause(part, typed="".join(part)) for part in found])


def clause_of(text: str, *, quoted: bool = False) -> Clause:
    parts, compounds = analyse(text)
    terms = parts.decode().split()
    whole_names = compounds.decode().split() if len(terms) <= _MOST_TERMS else []
    return Clause(tuple(terms), tuple(whole_names), quoted, text.strip(_AROUND_A_WORD))


def telling(clauses: Sequence[Clause]) -> list[Clause]:
    """Those worth asking the index for."""
    by_terms: dict[tuple[str, ...], Clause] = {}
    for clause in clauses:
        if clause.terms and (clause.quoted or clause.terms not in by_terms):
            by_terms[clause.terms] = clause
    distinct = list(by_terms.values())
    distinct = [clause for clause in distinct if clause.quoted or clause.phrase not in _FILLERS] or distinct
    # Longer words are rarer, so they are the ones to keep from a long query.
    kept = sorted(distinct, key=lambda clause: (not clause.quoted, -len(clause.whole)))[:_MOST_CLAUSES]
    return [clause for clause in distinct if clause in kept]


def clauses_of(query: str) -> list[Clause]:
    pieces = _PIECES.findall(query)
    return telling(
        [clause_of(phrase or _POSSESSIVE.sub("", word), quoted=bool(phrase)) for phrase, word in pieces]
    )


def quoted_signs(query: str) -> list[str]:
    """The phrases in quotes that have no word, such as "<=>". The index cannot be asked for them."""
    phrases = (phrase.strip() for phrase, _ in _PIECES.findall(query))
    return [phrase for phrase in phrases if phrase and not clause_of(phrase).terms]


def literal_of(query: str) -> str:
    return query.strip().strip('"“”') or query


_K1, _B = 1.2, 0.6  # length counts a little less than usual, since long messages are the ones that explain
_USUAL_CHARS = 1000
_PROSE = 1.5
_PROSE_KINDS = ("user", "assistant", "agent", "note")
_OTHER_ENDING = 0.7
_IN_LABEL = 0.4  # a call repeats its label, which must not count twice over
_TOGETHER = 0.5
_QUESTION_CLAUSES = 5
_BREVITY = 0.15
_SNIPPET_CHARS = 240
_LEAD_CHARS = 70
_NEAR_CHARS = _SNIPPET_CHARS - _LEAD_CHARS
_MOST_OCCURRENCES = 24


def worth(occurrences: float, chars: int, kind: str) -> float:
    """Of a word in a passage. It is 1 for a word that occurs once in a tool's output of the usual length."""
    saturated = occurrences * (_K1 + 1) / (occurrences + _K1 * (1 - _B + _B * chars / _USUAL_CHARS))
    return saturated * (_PROSE if kind in _PROSE_KINDS else 1.0)


class Rating(Struct, frozen=True):
    score: float
    held: frozenset[int]  # the indexes of the clauses that the passage or its label holds
    terms: bytes


@lru_cache(maxsize=1_000)
def _label_terms(label: str) -> bytes:
    return b" %b " % index_terms(label)


def _folded(text: str) -> str:
    return plain(text).casefold()


def _is_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


class Ranker:
    """`weights` are the clauses' inverse frequencies. Those at the indexes in `begun` match as prefixes."""

    def __init__(
        self, query: str, clauses: Sequence[Clause], weights: Sequence[float], begun: Sequence[int] = ()
    ) -> None:
        self._literal = literal_of(query)
        self._clauses = clauses
        self._weights = [weight / sum(weights) for weight in weights]
        # Each form as it stands in a passage's terms, with its clause and its share of that clause's weight.
        self._forms: list[tuple[bytes, int, float]] = []
        for index, clause in enumerate(clauses):
            typed = " ".join(clause.terms)
            self._forms.append((f" {typed}{'' if index in begun else ' '}".encode(), index, 1.0))
            share = _OTHER_ENDING if clause.is_word else 1.0
            self._forms += ((f" {form} ".encode(), index, share) for form in clause.forms[1:])
        self._runs = {index: one.whole for index, one in enumerate(clauses) if one.is_unbroken_run}

    def _broken_runs(self, text: str) -> set[int]:
        """Terms drop punctuation, so they would find 所有权 in 所有。权限, where one sentence ends."""
        joined = "".join(_folded(text).split()) if self._runs else ""
        return {index for index, run in self._runs.items() if run not in joined}

    def rate(self, text: str, label: str, kind: str) -> Rating:
        terms, labelled = b" %b " % index_terms(text), _label_terms(label)
        counts, in_label = [0.0] * len(self._clauses), set()
        found, typed = [], set()
        broken = self._broken_runs(f"{text}|{label}")
        for form, index, share in self._forms:
            if index in broken:
                continue
            if label and form in labelled:
                in_label.add(index)
            position = -1
            for _ in range(_MOST_OCCURRENCES):
                if (position := terms.find(form, position + 1)) < 0:
                    break
                found.append((position, index))
                counts[index] += share
                if share == 1:
                    typed.add(index)
        score = sum(
            weight * worth(count, len(text), kind)
            for weight, count in zip(self._weights, counts, strict=True)
        )
        score += _IN_LABEL * sum(self._weights[index] for index in in_label)
        score += _TOGETHER * self._densest(sorted(found))[0]
        if len(self._clauses) >= _QUESTION_CLAUSES:
            # A line that shares a question's words mostly announces the work. The answer takes more room.
            score *= min(len(text) / _USUAL_CHARS, 1) ** _BREVITY
        elif len(typed) == len(self._clauses):
            score += 1  # who gives a few words wants them all
        if self._literal_in(text) >= 0:
            score += 1
        elif len(self._clauses) != 1 and _folded(self._literal) in _folded(text):
            score += 0.7
        return Rating(round(score, 3), frozenset(in_label.union(index for _, index in found)), terms)

    def excerpt(self, text: str, *, mask: bool) -> tuple[str, int]:
        """The part of a passage that shows the most of the query, and its line within the passage, from 0."""
        if (position := self._literal_in(text)) < 0:
            folded = _folded(text)
            if len(self._clauses) == 1 or (position := folded.find(_folded(self._literal))) < 0:
                position = self._densest(self._occurrences(folded))[1]
            position = _unfolded_position(text, folded, position)
        return _snippet(text, position, mask=mask), text.count("\n", 0, position)

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        spellings = (
            [r"[\W_]{0,40}".join(map(re.escape, form.split())) for form in clause.forms]
            for clause in self._clauses
        )
        return [re.compile("|".join(forms)) for forms in spellings]

    def _occurrences(self, folded: str) -> list[tuple[int, int]]:
        """Where a clause starts a word. Failing that, where it stands inside one, as in a name with humps."""
        found = []
        for index, pattern in enumerate(self._patterns):
            starts = [match.start() for match in islice(pattern.finditer(folded), 10 * _MOST_OCCURRENCES)]
            own = [start for start in starts if not _is_letter(folded[start - 1 : start])]
            found += [(start, index) for start in own or starts]
        return sorted(found)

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

    def _densest(self, found: Sequence[tuple[int, int]]) -> tuple[float, int]:
        """The most weight that one snippet can show, and where that snippet starts."""
        best, best_position, stop, weight = 0.0, 0, 0, 0.0
        inside: Counter[int] = Counter()
        for position, index in found:
            while stop < len(found) and found[stop][0] < position + _NEAR_CHARS:
                entering = found[stop][1]
                weight += 0.0 if inside[entering] else self._weights[entering]
                inside[entering] += 1
                stop += 1
            if weight > best + 1e-9:
                best, best_position = weight, position
            inside[index] -= 1
            weight -= 0.0 if inside[index] else self._weights[index]
        return best, best_position


def _snippet(text: str, position: int, *, mask: bool) -> str:
    line_start = text.rfind("\n", 0, position) + 1
    start = max(line_start, position - _LEAD_CHARS)
    end = start + _SNIPPET_CHARS
    if end < len(text) and (line_end := text.rfind("\n", position + _NEAR_CHARS // 2, end)) >= 0:
        end = line_end
    snippet = dedent(masked(text, start, end) if mask else text[start:end]).strip("\n").rstrip()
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


_ALIKE = 0.8
_SHORTEST_ALIKE = 100  # in a shorter text, the little that differs is probably the point
_WITHOUT_DIGITS = bytes.maketrans(b"0123456789", b" " * 10)


def fingerprint(terms: bytes) -> frozenset[bytes]:
    """Its words without numbers, since line numbers and timings differ between two reads or runs."""
    if len(terms) < _SHORTEST_ALIKE:
        return frozenset()
    return frozenset(terms.translate(_WITHOUT_DIGITS).split())


def are_alike(one: frozenset[bytes], other: frozenset[bytes]) -> bool:
    if not one or min(len(one), len(other)) < _ALIKE * max(len(one), len(other)):
        return False
    shared = len(one & other)
    return shared >= _ALIKE * (len(one) + len(other) - shared)
