"""What the audit needs from Markdown: front matter, comments, `@imports` and sections."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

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


# Front matter is read the way Claude Code reads it: YAML 1.2, with a second try for unquoted values.
LIMIT_CHARS = 100_000
LIMIT_DEPTH = 50

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_OPENING = re.compile(r"---\s*\n")
# libyaml refuses or breaks lines at these, and the client passes them through.
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|0x[0-9a-fA-F]+|0o[0-7]+", re.ASCII)
_PAIR = re.compile(r"([A-Za-z_-]+):[ \t]+(\S.*)")
_NEEDS_QUOTES = re.compile(r"[{}\[\]*&#!|>%@`]|: ")
_QUOTED = re.compile(r"""(["']).*\1(\s+#.*)?""")
# In a file with CRLF line ends, the client does not put quotes around these.
_TOO_DOUBTFUL = re.compile(r"[#>|].*|.* #.*|\{.*\}|\[.*[^\]]")
_UNINDENTED = re.compile(r"\n\S")
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


class Number(str):
    """An unquoted number, as it was written. Some fields take it as text, and others refuse it."""


class Document(NamedTuple):
    fields: dict[str, Any]
    body: str
    lines: int
    problem: str = ""

    def text(self, key: str) -> str:
        """A field that holds a single value, as text; anything else is empty."""
        return _as_text(self.fields.get(key))

    def texts(self, key: str) -> list[str]:
        """A field that holds one value or a list of them."""
        value = self.fields.get(key)
        return [text for item in (value if isinstance(value, list) else [value]) if (text := _as_text(item))]

    def flag(self, key: str) -> bool:
        return self.text(key).strip().lower() in ("true", "yes", "on", "1")


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str) else ""


def _starts_its_line(event: Any) -> bool:
    return bool(event.start_mark.column == 0)


def _scalar(event: Any, source: str) -> object:
    if event.style in ("'", '"'):
        start, end = event.start_mark, event.end_mark
        if start.line != end.line and _UNINDENTED.search(source, start.index, end.index):
            raise ValueError(f"a quoted value goes on without indentation after line {start.line + 2}")
    if event.style:
        return event.value
    if event.value in _CONSTANTS:
        return _CONSTANTS[event.value]
    return Number(event.value) if _NUMBER.fullmatch(event.value) else event.value


def load_yaml(source: str) -> Any:
    """Built from events, so that depth is bounded and aliases are never expanded. Raises ValueError."""
    if len(source) > LIMIT_CHARS:
        raise ValueError(f"it is longer than the limit of {LIMIT_CHARS:,} characters")
    source = _UNPRINTABLE.sub("\ufffd", source)
    unclosed: list[tuple[Any, list[Any]]] = [(None, [])]
    anchors: dict[str | None, Any] = {}
    try:
        for event in yaml.parse(source, _LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                if len(unclosed) > LIMIT_DEPTH:
                    raise ValueError(f"it is nested deeper than the limit of {LIMIT_DEPTH}")
                unclosed.append((event, []))
                continue
            value: object
            if isinstance(event, yaml.CollectionEndEvent):
                start, items = unclosed.pop()
                is_mapping = isinstance(start, yaml.MappingStartEvent)
                value = (
                    dict(zip(map(_as_text, items[::2]), items[1::2], strict=True)) if is_mapping else items
                )
                anchors[start.anchor] = value
            elif isinstance(event, yaml.ScalarEvent):
                if len(unclosed) > 2 and unclosed[-1][0].flow_style and _starts_its_line(event):
                    raise ValueError("an item between brackets is not indented")
                value = anchors[event.anchor] = _scalar(event, source)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError("a value that starts with * needs quotes")
                value = anchors[event.anchor]
            else:
                continue
            unclosed[-1][1].append(value)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not YAML"
        raise ValueError(f"{problem} on line {mark.line + 2}" if mark else problem) from None
    return next(iter(unclosed[0][1]), None)


def _is_list(value: str) -> bool:
    try:
        return value.startswith("[") and value.endswith("]") and isinstance(load_yaml(value), list)
    except ValueError:
        return False


def _repair(line: str, is_crlf: bool) -> str:
    if pair := _PAIR.fullmatch(line):
        key, value = pair.groups()
        if not _QUOTED.fullmatch(value) and _NEEDS_QUOTES.search(value) and not _is_list(value):
            if is_crlf and _TOO_DOUBTFUL.fullmatch(value):
                raise ValueError(value)
            return '{}: "{}"'.format(key, value.replace("\\", "\\\\").replace('"', '\\"'))
    unindented = line.lstrip("\t")
    return "  " * (len(line) - len(unindented)) + unindented


def _fields(source: str) -> dict[str, Any]:
    is_crlf, source = "\r\n" in source, source.replace("\r\n", "\n")
    try:
        value = load_yaml(source)
    except ValueError as error:
        if len(source) > LIMIT_CHARS:
            raise
        try:
            value = load_yaml("\n".join(_repair(line, is_crlf) for line in source.split("\n")))
        except ValueError:
            raise error from None
    if value is not None and not isinstance(value, dict):
        raise ValueError("it is not a list of `key: value` lines")
    return value or {}


def parse_document(text: str) -> Document:
    """Never raises. Front matter that cannot be read gives no fields and a `problem`."""
    text = text.removeprefix("\ufeff")
    lines = text.count("\n") + (text[-1:] not in ("", "\n"))
    opening = _OPENING.match(text)
    if not opening:
        return Document({}, text, lines)
    # The client stops at the first three dashes, wherever on a line they stand.
    end = text.find("---", opening.end())
    if end < 0:
        return Document({}, text, lines, "its front matter is never closed, so it counts as text")
    body = text[end + 3 :].lstrip()
    try:
        fields = _fields(text[opening.end() : end])
    except ValueError as error:
        return Document({}, body, lines, f"its front matter is ignored: {error}")
    cut_short = text[end - 1] != "\n"
    return Document(fields, body, lines, "its front matter ends early, at --- inside a line" * cut_short)
