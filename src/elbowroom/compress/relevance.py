"""How well each line, row or passage answers a query, by the rarity of the words that they share.

A query's search terms are its stems, its identifiers and their parts, its quotations, and related words.
"""

import heapq
import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from elbowroom._base.patterns import pattern
from elbowroom.compress.job import Job

# Words that people and tools use for one thing. A word may stand in several groups.
RELATED = """
    size big large space bytes length small | time date timestamp duration elapsed
    slow latency duration elapsed took | fast quick speed performance optimize | memory mem ram oom heap
    disk storage volume filesystem | cpu processor core | delete remove drop destroy purge erase unlink
    clear reset flush empty wipe | add create new insert | stop shutdown close kill terminate halt
    stop cancel abort interrupt quit exit | start launch init boot begin | restart reboot reload respawn
    pause suspend sleep wait delay | retry attempt backoff repeat | limit max cap quota threshold ceiling
    least min lower floor | password secret credential token key | login auth signin logon authenticate
    permission denied forbidden access privilege | reject refuse denied invalid cannot
    allow permit enable accept grant | forbid prevent prohibit disallow block deny | address addr url host ip
    public external internet exposed | private internal hidden | folder directory dir path
    picture image img photo icon | mail email smtp | price cost fee charge amount
    hide suppress disable omit silence quiet | turn switch toggle enable disable
    skip ignore exclude omit bypass
    setting config option param preference flag | version release ver revision | upgrade update bump
    dependency require deps | database db sql | crash panic fatal abort segfault | hang timeout stuck block
    count number total num | argument param args | function func def method | kubernetes k8s
    owner author user maintainer | exception error raise throw | complain warn | deprecate obsolete legacy
    replace substitute instead supersede rename | undo revert rollback restore | copy clone duplicate
    move rename relocate | merge combine join concat | split separate divide | sort order rank
    search find lookup match query | save write written wrote store persist | load read open import
    download fetch pull retrieve | send upload push publish post | print show display output
    check verify validate ensure | compare diff equal | convert transform cast encode parse
    compress zip gzip deflate archive | encrypt cipher crypto | secure ssl tls https | certificate cert pem
    checksum hash digest sha | parallel concurrent thread worker jobs | connection conn socket
    message msg | package pkg module library | request req | response resp reply | context ctx
    transaction txn xact | temporary tmp temp | source src origin | destination dest dst target
    true false boolean bool | integer int numeric | string str text | list array sequence
    dictionary dict map | null none nil empty | default fallback | missing absent lack
    expire ttl lifetime stale | interval period frequency every often | language locale lang translation i18n
    license copyright | documentation docs manual readme
    latitude longitude coordinate
    state status phase | type kind category | name title label | mandatory required must
    javascript js | typescript ts | python py | webassembly wasm | markdown md | windows win32
    macos darwin osx apple | postgresql postgres pg | administrator admin root superuser
    once one single | twice two double
"""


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
_UNSPACED_RUN = pattern(f"[{_UNSPACED}]+")
_TOKEN = pattern(r"\w+(?:[-./:@]+\w+)*")
_PART = pattern(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_QUOTED = pattern(r"[\"`“「]([^\"`”」\n]{3,120})[\"`”」]|(?<!\w)'([^'\n]{3,120})'(?!\w)")

_SUPERLATIVE = pattern(
    r"\b(?:most|least|top|worst|best|max(?:imum)?|min(?:imum)?|slow\w*|heav\w+|huge|expensive"
    r"|(?:larg|bigg|small|long|short|high|low|fast|old|new|cheap|busi|great|few|deep|lat|earli|quick|wid)est"
    r"|peak|spike|outliers?|(?:more|less|over|under|above|below|\w+er than)(?: than)? \d\w*"
    r"|сам(?:ый|ая|ое|ые))\b|最|一番|가장|제일",
    re.IGNORECASE,
)
_LAST = pattern(
    r"\b(?:last|latest|final(?:ly)?|newest|recent(?:ly)?|end(?:ed)? up)\b|最[后後新]|마지막", re.I
)
_COUNT = pattern(
    r"\bhow (?:many|often)\b|\bnumber of\b|多少[个次条]|几[个次条]|いくつ|何[回件個]|몇|сколько", re.I
)
_BRITISH = pattern(r"(?<=\w{3})ou(?=r$)|(?<=\w{4}[iy])s(?=e?$|at|ing|ed)|(?<=licen)c")
_ASKS_QUANTITY = pattern(
    r"\bhow (?:many|much|often|long|big|large|old|fast)\b|\bversions?\b|多少|多久|몇", re.I
)
_ACCENTED = pattern("[\u00c0-\u024f\u1e00-\u1effёά-ώ]")

_ASCII = bytes(range(128))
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
    # Most other text is nearly all ASCII, and what is left without that is quickly searched.
    rest = text.encode("utf-8", "replace").translate(None, _ASCII).decode()
    for letter in set(_ACCENTED.findall(rest)):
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
    if not (query := query[:_MAX_QUERY_CHARS]):
        return ()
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
    return bool(query and _SUPERLATIVE.search(query, 0, _MAX_QUERY_CHARS))


def wants_last(query: str) -> bool:
    return bool(query and _LAST.search(query, 0, _MAX_QUERY_CHARS))


def wants_quantity(query: str) -> bool:
    return bool(_ASKS_QUANTITY.search(query, 0, _MAX_QUERY_CHARS))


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


_MAX_CHECKED_HITS = 3_000
_COMMON_HITS = 300  # a term in so many units is worth too little to check how it stands in each
_MAX_ANCESTORS = 12
_RELATIVE_WORTH = 0.45
_KEY_WORTH = 1.3
_MAX_KEY_HITS = 100
_FEW_HITS = 6
_KEY_END = pattern(r'e?s?"?(?:=|: | = )')
_IN_NAME = pattern(r"[\w-]")
_NUMBER = pattern(r"(?<![\w.])\d")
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
        self.everything = plain("\n".join(written))
        self.lowered = self.everything.split("\n")
        if len(self.lowered) != len(written):  # passages hold line ends of their own
            self.lowered = list(map(plain, written))
        self._ends = list(accumulate([len(unit) + 1 for unit in self.lowered]))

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

    def _holding(self, term: str) -> list[int]:
        found: list[int] = []
        at = self.everything.find(term)
        while at >= 0:
            found.append(index := bisect_right(self._ends, at))
            if len(found) > _COMMON_HITS:
                return found + [i for i in range(index + 1, len(self.lowered)) if term in self.lowered[i]]
            at = self.everything.find(term, self._ends[index])
        return found

    def _hits(self, term: Term) -> dict[int, float]:
        text = term.text
        if not (holding := self._holding(text)):
            return {}
        if (
            (len(holding) > _COMMON_HITS and len(text) > 3)
            or len(holding) > _MAX_CHECKED_HITS
            or not text.isascii()
        ):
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
