"""Shorten what a user has pasted into a message, and keep every sentence that they typed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import groupby

from elbowroom._base.references import ref_of
from elbowroom.compress import shrink
from elbowroom.digest.sizing import Measure

# A paste is shortened only if it is longer than this many times what would be left of it.
_WORTH_CUTTING = 1.5
_SHORTEST_PASTE = 500
_ALWAYS_WHOLE = 1_500  # in a message this short, a wrong guess would lose more than a right one saves
_LONGEST_ASIDE = 500
_BULLET = re.compile(r"\s{0,8}(?:(?:[-*•>#]+|\d{1,3}[.)]|\[[ x]\])\s+)*")
_LIST_ITEM = re.compile(r" {0,3}(?:[-*•|]|\d{1,3}[.)]) \S")
_LONGEST_LIST = 12_000  # more than this was hardly typed
# Words before, between and after bracketed data on one line.
_BESIDE_DATA = re.compile(r"""((?:^|(?<=[\]}])[.,]? )(?!["'])[^\[\]{}]{2,500}(?:(?<= )(?=[\[{])|$))""")
_MOST_ON_A_LINE = 9
_CODE_SPAN = re.compile(r"`[^`]+`")
_WORD = re.compile(r"[(\"'*_“‘]*[^\W\d_]+(?:['’-][^\W\d_]+)*[)\"'*_”’.,:;!?।؟،]*")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_MACHINE_LINE = re.compile(
    r"\s*(?:\W?\d{2,4}[-/:.]\d\d|[A-Z][a-z]{2} +\d+ \d\d:"
    r"|\W?(?:INFO|DEBUG|TRACE|WARN(?:ING)?|ERROR)\b[^:]|[{\[]\")"
)


def _reads_as_words(line: str, *, among_code: bool) -> bool:
    """Logs, code and data have many more digits and signs than any language's sentences."""
    if _MACHINE_LINE.match(line):
        return False
    text = _CODE_SPAN.sub("code", _BULLET.sub("", line, count=1))
    if not text.isascii():
        text = "".join(one for one in text if not unicodedata.category(one).startswith("M"))
        if len(_UNSPACED_SCRIPT.findall(text)) > (
            0.1 if text.rstrip().endswith(("。", "！", "？")) else 0.3
        ) * len(text):
            return True
    pieces = text.split()
    words = sum(_WORD.fullmatch(piece) is not None for piece in pieces)
    if among_code or text.rstrip().endswith(("{", ";")):
        return words >= 5 and words >= 0.7 * len(pieces)
    is_sentence = text[:1].isalpha() and text.rstrip().endswith((".", "?", "!")) and words >= 2
    return is_sentence or (words >= 3 and words >= 0.5 * len(pieces)) or 0 < words == len(pieces)


def _pasted(lines: list[str]) -> Iterator[bool]:
    """Whether each line is pasted. A line is kept as typed unless it plainly is not."""
    fences = [at for at, line in enumerate(lines) if line.lstrip().startswith("```")]
    in_fence = {
        at for start, end in zip(fences[::2], fences[1::2], strict=False) for at in range(start + 1, end)
    }
    filled = [at for at, line in enumerate(lines) if line.strip()]
    # Terse rules in a list or a table may have as many signs as code has.
    listed = {
        at
        for at in filled
        if at not in in_fence and _LIST_ITEM.match(lines[at]) and any(map(_WORD.fullmatch, lines[at].split()))
    }
    if sum(len(lines[at]) for at in listed) > _LONGEST_LIST:
        listed = set()
    is_pasted = False
    for at, line in enumerate(lines):
        if line.strip():
            stands_apart = not "".join([*lines[max(at - 1, 0) : at], *lines[at + 1 : at + 2]]).strip()
            is_aside = (stands_apart or at in (filled[0], filled[-1])) and line[0].isalpha()
            is_aside = is_aside and len(line) <= _LONGEST_ASIDE and at not in in_fence
            is_typed = is_aside or at in listed or _reads_as_words(line, among_code=at in in_fence)
            is_pasted = not (is_typed or line.lstrip().startswith("```"))
        yield is_pasted


def with_short_pastes(text: str, paste_chars: int, keep: Callable[[str], None]) -> str:
    """The text with each paste cut to `paste_chars`, as a tool's output would be. `keep` archives a paste."""
    if len(text) <= max(_WORTH_CUTTING * paste_chars, _ALWAYS_WHOLE):
        return text

    def shortened(paste: str) -> str:
        if len(paste) <= _WORTH_CUTTING * paste_chars:
            return paste
        keep(paste)
        return shrink(paste, ref=ref_of(paste), max_chars=paste_chars).text

    lines = text.split("\n")
    pieces = []
    for is_pasted, run in groupby(zip(_pasted(lines), lines, strict=True), key=lambda pair: pair[0]):
        piece = "\n".join(line for _, line in run)
        if is_pasted:
            parts = [piece] if "\n" in piece.strip() else _BESIDE_DATA.split(piece)
            parts = parts if len(parts) <= _MOST_ON_A_LINE else [piece]
            piece = "".join(part if at % 2 else shortened(part) for at, part in enumerate(parts))
        pieces.append(piece)
    return "\n".join(pieces)


def within_tokens(text: str, allowance: int, measure: Measure, keep: Callable[[str], None]) -> str:
    """The text with its pastes cut as little as the allowance needs, or as far as they can be."""
    paste_chars = int(0.8 * len(text) * allowance / max(measure(text), 1))
    while True:
        short = with_short_pastes(text, max(paste_chars, _SHORTEST_PASTE), keep)
        if paste_chars <= _SHORTEST_PASTE or measure(short) <= allowance:
            return short
        paste_chars //= 2
