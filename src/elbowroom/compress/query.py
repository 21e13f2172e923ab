"""The search terms in a question: stems, identifiers and their parts, quotations, and related words."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from elbowroom.compress.vocabulary import RELATED

_FILLER = frozenset(
    """a about after again all also am an and any anything apart are as at be because been before being
    between both but by can could d did do does doing done each else ever for from get gets give go goes got
    had has have here how i if in into is it its just let like look m many may me might much must my need no
    not now of off on one only or other our out over please really s same say says see shall should show so
    some something still such t take tell than that the their them then there these they this those to too
    under up us use used uses using very want was way we went were what when where whether which while who
    whom whose why will with without would yet you your""".split()  # noqa: SIM905
)
# Words that a question about almost any output might hold.
_COMMONPLACE = frozenset(
    """broke broken build cause caused change changed code error errors fail failed failing fails failure
    file files find fix happen happened happens line lines list log logs make new output pass problem reason
    root run running set test tests work wrong""".split()  # noqa: SIM905
)
_SUFFIXES = (
    "ations",
    "ation",
    "ities",
    "ings",
    "ions",
    "ing",
    "ion",
    "ies",
    "ied",
    "ity",
    "est",
    "ers",
    "ed",
)
_SHORT_SUFFIXES = ("es", "er", "ly", "s", "e", "y")

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_TOKEN = re.compile(r"\w+(?:[-./:@]+\w+)*")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_QUOTED = re.compile(r"[\"`“「]([^\"`”」\n]{3,120})[\"`”」]|(?<!\w)'([^'\n]{3,120})'(?!\w)")

_SUPERLATIVE = re.compile(
    r"\b(?:most|least|top|worst|best|max(?:imum)?|min(?:imum)?|slow\w*|heav\w+|huge|expensive"
    r"|(?:larg|bigg|small|long|short|high|low|fast|old|new|cheap|busi|great|few|deep|lat|earli|quick|wid)est"
    r"|peak|spike|outliers?|(?:more|less|over|under|above|below|\w+er than)(?: than)? \d\w*"
    r"|сам(?:ый|ая|ое|ые))\b|最|一番|가장|제일",
    re.IGNORECASE,
)
_LAST = re.compile(
    r"\b(?:last|latest|final(?:ly)?|newest|recent(?:ly)?|end(?:ed)? up)\b|最[后後新]|마지막", re.I
)
_COUNT = re.compile(
    r"\bhow (?:many|often)\b|\bnumber of\b|多少[个次条]|几[个次条]|いくつ|何[回件個]|몇|сколько", re.I
)
_BRITISH = re.compile(r"(?<=\w{3})ou(?=r$)|(?<=\w{4}[iy])s(?=e?$|at|ing|ed)|(?<=licen)c")
_QUANTITY = re.compile(
    r"\bhow (?:many|much|often|long|big|large|old|fast)\b|\bversions?\b|多少|多久|몇", re.I
)
_ACCENTED = re.compile("[\u00c0-\u024f\u1e00-\u1effёά-ώ]")

_MAX_QUERY_CHARS = 2_000
_MAX_TERMS = 48
COMMONPLACE_WEIGHT = 0.3


class Term(NamedTuple):
    text: str
    weight: float


def plain(text: str) -> str:
    """Lower case without accents, which people leave out when they type. Each letter keeps its place."""
    if text.isascii():
        return text.lower()
    text = text.replace("İ", "i").lower()
    for letter in set(_ACCENTED.findall(text)):
        text = text.replace(letter, unicodedata.normalize("NFD", letter)[0])
    return text


def _stem(word: str) -> str:
    if not word.isascii():  # no list of endings serves every language, but most are short
        return word[: max(len(word) - 3, 5 if len(word) > 5 else 4)]
    for suffix in _SUFFIXES + _SHORT_SUFFIXES:
        if word.endswith(suffix) and len(word) - len(suffix) >= 4:
            stem = word[: -len(suffix)]
            return stem[:-1] if len(stem) > 4 and stem[-1] == stem[-2] else stem
    return word[:-1] if len(word) == 4 and word.endswith("s") and not word.endswith("ss") else word


@lru_cache(maxsize=8)
def terms_of(query: str) -> tuple[Term, ...]:
    """The query's search terms in its own order, so that neighbours can be matched as a phrase."""
    query = query[:_MAX_QUERY_CHARS]
    found: dict[str, float] = {}
    for match in _QUOTED.finditer(query):
        found[plain(match[1] or match[2])] = 2.0
    as_typed = []
    for position, token in enumerate(_TOKEN.findall(_UNSPACED_RUN.sub(" ", query))):
        word, parts = plain(token), _PART.findall(token)
        if len(parts) > 1 or token.isdigit():
            found.setdefault(word, 1.6 if len(word) > 2 else 0.6)
            for part in map(plain, parts):
                if len(part) > 3 and part not in _FILLER:
                    found.setdefault(_stem(part), 0.35)
        elif len(word) == 1:  # a key or a flag, as in "-v"
            if word.isascii() and word not in _FILLER:
                found.setdefault(word, 0.6)
        elif word not in _FILLER or token.isupper():
            is_name = position > 0 and token[0].isupper()
            strength = 1.4 if is_name else COMMONPLACE_WEIGHT if word in _COMMONPLACE else 1.0
            stem = word if token.isupper() else _stem(word)
            found[stem] = max(strength, found.get(stem, 0))
            if len(word) - len(stem) > 1 and strength >= 1:
                as_typed.append(word)
    for word in as_typed:  # a stem also matches other words, as `cook` from `cookies` does
        found.setdefault(word, 0.4)
    # Chinese and Japanese have no spaces and Korean joins its particles on, so pairs of characters serve.
    for run in _UNSPACED_RUN.findall(query):
        for start in range(max(len(run) - 1, 1)):
            found.setdefault(run[start : start + 2], 0.7)
    strongest = set(sorted(found, key=lambda text: -found[text])[:_MAX_TERMS])
    return tuple(Term(text, strength) for text, strength in found.items() if text in strongest)


def spellings(term: Term) -> list[str]:
    """The British term as Americans write it, which code and tools mostly do."""
    other = _BRITISH.sub(lambda found: {"ou": "o", "s": "z", "c": "s"}[found[0]], term.text)
    return [other] if other != term.text else []


@lru_cache(maxsize=256)
def relatives(term: Term) -> tuple[str, ...]:
    """Other words for a term, and the start of a long one, since output is full of abbreviations."""
    if term.weight < 0.9 or not term.text.isascii():
        return ()
    forms = {term.text, _stem(term.text)}
    groups = (group for group in _related_stems() if not forms.isdisjoint(group))
    words = [word for group in groups for word in group if word not in forms]
    if term.weight < 1.5 and len(term.text) > 5:
        words += [term.text[:4], term.text[:3]]
    return tuple(dict.fromkeys(words))


@lru_cache(maxsize=1)
def _related_stems() -> list[list[str]]:
    return [[_stem(word) for word in group.split()] for group in re.split(r"[|\n]", RELATED)]


def wants_extremes(query: str) -> bool:
    return bool(_SUPERLATIVE.search(query, 0, _MAX_QUERY_CHARS))


def wants_last(query: str) -> bool:
    return bool(_LAST.search(query, 0, _MAX_QUERY_CHARS))


def wants_quantity(query: str) -> bool:
    return bool(_QUANTITY.search(query, 0, _MAX_QUERY_CHARS))


def wants_count(query: str) -> bool:
    return bool(_COUNT.search(query, 0, _MAX_QUERY_CHARS))


def mentions(query: str, name: str) -> bool:
    """Whether the query speaks of a column or key."""
    name = plain(name)
    return any(
        len(term.text) > 2
        and (term.text in name or (len(name) > 2 and term.text.startswith(name)) or name in relatives(term))
        for term in terms_of(query)
    )
