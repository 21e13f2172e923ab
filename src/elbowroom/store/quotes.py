"""Whether one text quotes another. Nothing here touches the database.

A digest, a short form or a note changes what it quotes: it joins lines, cuts them short and escapes them. So
texts are compared by *prints*, which are a few words in a row, without case or punctuation.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from elbowroom._base.masking import secret_spans
from elbowroom.store.index import analyse

Print = tuple[bytes, ...]

_WORDS = 5
_SHORTEST_LINE = 8  # letters and digits; a shorter line, such as `else:`, tells nothing
_CODE = re.compile(rb"(?=.*\d)(?![0-9a-f]{16}$).{6,}")  # a PIN or an id, but no reference
_LEAD = re.compile(r"\s*\d+\W|\w+: ")  # a line's number or an argument's name, which a quote may leave out
_SHORT_TEXT_CHARS = 500
_MOST_DEPTH = 3


def _strings(text: str, depth: int = _MOST_DEPTH) -> Iterator[str]:
    """The text, or the strings in it if it is JSON. A call's arguments may be JSON inside JSON."""
    try:
        waiting = [json.loads(text)] if depth and text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        waiting = None
    if waiting is None:
        yield text
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            yield from _strings(value, depth - 1)


def _words(text: str) -> list[bytes]:
    return analyse(text)[0].split()


def _runs(words: list[bytes], length: int) -> Iterator[Print]:
    return zip(*(words[start:] for start in range(length)), strict=False)


def _spellings(text: str) -> list[str]:
    return list(dict.fromkeys([text, *_strings(text)]))


def secrets_of(text: str) -> set[str]:
    return {one[start:end] for one in _spellings(text) for start, end in secret_spans(one)}


def prints_of(text: str) -> set[Print]:
    prints = {tuple(_words(secret)[:_WORDS]) for secret in secrets_of(text)}
    if len(text) < _WORDS * _SHORTEST_LINE:
        prints.add(tuple(_words(text)[:_WORDS]))
    for line in (line for spelling in _spellings(text) for line in spelling.splitlines()):
        words = _words(line)
        prints.update((word,) for word in set(words) if _CODE.match(word))
        prints.update(_runs(words, _WORDS))
        for short in (words, _words(line[lead.end() :]) if (lead := _LEAD.match(line)) else []):
            if len(short) < _WORDS and sum(map(len, short)) >= _SHORTEST_LINE:
                prints.add(tuple(short))
    return prints - {()}


def long_words_of(text: str) -> set[Print]:
    """A note may retell a short text, and keep only the word that matters."""
    words = _words(text) if len(text) <= _SHORT_TEXT_CHARS else []
    return {(word,) for word in words if len(word) >= _SHORTEST_LINE and word != b"elbowroom"}


def prints_in(text: str, prints: set[Print]) -> set[Print]:
    """Those of `prints` that the text holds."""
    found: set[Print] = set()
    for words in map(_words, _spellings(text)):
        for length in range(1, _WORDS + 1):
            found |= prints.intersection(_runs(words, length))
    return found


def escaped_forms(literal: str) -> set[str]:
    """As it is, and as it stands in a JSON string, or in JSON inside one."""
    forms = {literal}
    for _ in range(2):
        forms |= {
            json.dumps(form, ensure_ascii=is_ascii)[1:-1] for form in forms for is_ascii in (True, False)
        }
    return forms


def holds_any(text: str, literals: Iterable[str]) -> bool:
    return any(literal in text for literal in literals)
