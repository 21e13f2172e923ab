"""What the audit needs from Markdown: comments, `@imports` and sections."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_IMPORT = re.compile(r"(?:^|\s)@((?:[^\s\\]|\\ )+)")
_POSSIBLE_IMPORT = re.compile(r"@((?:[^\s\\]|\\ )+)")
_HEADING = re.compile(r"#{1,3}[ \t]+(\S.*)")


@cache
def _parser(inline: bool) -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table")
    return parser if inline else parser.disable("inline")


def _drop_comments(block: str) -> str:
    kept, position = [], 0
    while (start := block.find("<!--", position)) >= 0 and (end := block.find("-->", start + 4)) >= 0:
        kept.append(block[position:start])
        position = end + 3
    return "".join(kept) + block[position:]


def without_comments(text: str) -> str:
    """Comments that open a top-level block go, with the blank lines behind them. Others stay."""
    if "<!--" not in text:
        return text
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = [line + "\n" for line in text.split("\n")]
    kept, position = [], 0
    for token in _parser(False).parse(text):
        if token.type != "html_block" or token.level or not token.map:
            continue
        if token.content.lstrip().startswith("<!--"):
            start, end = token.map
            while end < len(lines) and lines[end] == "\n":
                end += 1
            rest = _drop_comments("".join(lines[start:end]))
            kept += [*lines[position:start], rest if rest.strip() else ""]
            position = end
    return "".join(kept + lines[position:]).removesuffix("\n")


def _target(mention: str) -> str:
    return mention.split("#")[0].replace("\\ ", " ").rstrip(".,;:!?)")


def possible_imports(text: str) -> set[str]:
    """Every target that `imports` could return, and more, found without parsing."""
    mentions = _POSSIBLE_IMPORT.findall(text)
    return {_target(each) for mention in mentions for each in (mention, re.split(r"[*\]<|`]", mention)[0])}


def imports(text: str) -> list[str]:
    """Paths behind an `@` in running text; code and HTML do not count."""
    return list(dict.fromkeys(_mentions(text)))


def _mentions(text: str) -> Iterator[str]:
    for block in _parser(False).parse(text):
        if block.type == "inline" and "@" in block.content:
            for token in _parser(True).parseInline(block.content)[0].children or ():
                if token.type == "text":
                    yield from filter(None, map(_target, _IMPORT.findall(token.content)))


def sections(text: str) -> list[tuple[str, str]]:
    """Each heading down to the third level, with its text."""
    found: list[tuple[str, list[str]]] = [("(start)", [])]
    fenced = False
    for line in text.split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            fenced = not fenced
        elif not fenced and (heading := _HEADING.match(line)):
            found.append((heading[1].strip(), []))
        found[-1][1].append(line)
    return [(title, "\n".join(lines)) for title, lines in found if any(lines)]
