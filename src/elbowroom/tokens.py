"""Offline token counts: exact for o200k, scaled from it for Claude, whose tokenizer is not public."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from elbowroom._base.patterns import pattern
from elbowroom.errors import BadInput


class Scale(NamedTuple):
    """Claude's tokens for each o200k token and each byte of a kind, and bounds on the ratio that results."""

    token: float
    capital: float
    letter: float
    mark: float
    least: float
    most: float


# Claude's vocabularies split words, names in capitals and runs of punctuation more finely than o200k does.
# `claude-1` serves models up to 4.6 and `claude-2` those from 4.7 on. benchmarks/tokens.py fits the weights.
SCALES = {
    "o200k": None,
    "claude-1": Scale(0.76, 0.15, 0.075, 0.64, least=1.05, most=1.65),
    "claude-2": Scale(1.0, 0.73, 0.15, 0.42, least=1.4, most=2.1),
}

# Each byte's kind: capital, other letter (as is any byte outside ASCII), punctuation mark, digit, or none.
_KINDS = bytes(
    1 if char.isupper() else 2 if char.islower() else 4 if char.isdigit() else 3 if " " < char <= "~" else 0
    for char in map(chr, range(128))
).ljust(256, b"\2")
# The o200k tokens that each kind of byte, and each change of kind, adds to a tool's output.
_ROUGH_TOKENS = {
    b"\1": 0.4,
    b"\2": 0.15,
    b"\3": 0.53,
    b"\4": 0.3,
    b"\0\4": 1.83,
    b"\2\4": 0.86,
    b"\4\2": 0.86,
    b"\0\2": 0.77,
    b"\0\3": 0.77,
    b"\3\4": 0.52,
    b"\4\3": 0.52,
}

# The scales were measured on code and Latin text. CJK takes about a token a character in either generation,
# so it is counted by the character instead.
_CJK = pattern("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]+")
_TOKENS_PER_CJK_CHARACTER = 1.1

# The tokenizer returns a list of every id, so a long text is counted in pieces to bound memory.
_PIECE_CHARS = 1 << 18
# No token spans the end of a line, or the start of a space between words.
_SAFE_SPLIT = pattern(r"[\n ](?:(?<=\n)(?=[^\s/])|(?<=\w )(?=\w))")


@cache
def _counter() -> Callable[[str], int]:
    from splintr import Tokenizer  # type: ignore[import-untyped]

    tokenizer = Tokenizer.from_pretrained("o200k_base")

    def count(text: str) -> int:
        if "<|" in text:  # it may spell a special token, which must count as the text that it is
            return len(tokenizer.encode_ordinary(text))
        return len(tokenizer.encode_flat(text)) // 4  # bytes are made faster than a list

    return count


def _count_piece(text: str) -> int:
    try:
        return _counter()(text)
    except UnicodeEncodeError:
        return _counter()(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _count_o200k(text: str) -> int:
    total = start = 0
    while len(text) - start > 2 * _PIECE_CHARS:
        earliest = start + _PIECE_CHARS
        split = _SAFE_SPLIT.search(text, earliest, earliest + _PIECE_CHARS)
        end = split.start() + (split[0] == "\n") if split else earliest
        total += _count_piece(text[start:end])
        start = end
    return total + _count_piece(text[start:])


def check_tokenizer(name: str) -> str:
    if name not in SCALES:
        raise BadInput(f"unknown tokenizer {name!r}; choose auto, {', '.join(SCALES)}")
    return name


def traits(text: str, *, roughly: bool = False) -> tuple[int, int, int, int]:
    """What a `Scale` weighs, in its order."""
    kinds = text.encode(errors="surrogatepass").translate(_KINDS)
    if roughly:
        base = round(sum(tokens * kinds.count(kind) for kind, tokens in _ROUGH_TOKENS.items()))
    else:
        base = _count_o200k(text)
    return base, kinds.count(1), kinds.count(2), kinds.count(3)


def count(text: str, tokenizer: str = "o200k", *, roughly: bool = False) -> int:
    """`roughly` is for hooks, which cannot wait for the vocabulary to load. It is often a tenth out."""
    scale = SCALES[check_tokenizer(tokenizer)]
    if scale is None:
        return traits(text, roughly=True)[0] if roughly else _count_o200k(text)
    rest = text if text.isascii() else _CJK.sub("", text)
    base, capitals, letters, marks = traits(rest, roughly=roughly)
    weighed = scale.token * base + scale.capital * capitals + scale.letter * letters + scale.mark * marks
    bounded = min(max(weighed, scale.least * base), scale.most * base)
    return math.ceil(bounded + _TOKENS_PER_CJK_CHARACTER * (len(text) - len(rest)))
