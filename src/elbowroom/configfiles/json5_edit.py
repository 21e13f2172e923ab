"""Change values in a JSON5 text and leave the rest of it, comments included, as it was typed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import json5

_TOKEN = re.compile(
    r"""(?P<skip>[\s\ufeff]+|//[^\n\r\u2028\u2029]*|/\*.*?\*/)
    |"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[{}\[\]:,]|[^\s\ufeff{}\[\]:,/"']+""",
    re.DOTALL | re.VERBOSE,
)
_INDENT = "  "


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    value_end: int
    end: int  # after its comma, if it has one


def _tokens(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token["skip"])


def parse(text: str) -> Any:
    """`None` for a text that holds only comments."""
    try:
        return json.loads(text)  # many times faster, and what OpenClaw itself writes
    except ValueError:
        return json5.loads(text) if any(_tokens(text)) else None


def _members(text: str, brace: int) -> Iterator[_Member]:
    """The members of the object that opens at `brace`. The text is known to be valid."""
    tokens = _tokens(text, brace + 1)
    for key in tokens:
        if key[0] == "}":
            return
        next(tokens)
        first = last = next(tokens)
        depth = int(first[0] in ("{", "["))
        while depth:
            last = next(tokens)
            depth += (last[0] in ("{", "[")) - (last[0] in ("}", "]"))
        after = next(tokens)
        [name] = parse(f"{{{key[0]}:0}}")
        yield _Member(
            name, key.start(), first.start(), last.end(), (after if after[0] == "," else last).end()
        )
        if after[0] == "}":
            return


def _spelled(value: Any, indent: str) -> str:
    text = json.dumps(value, indent=_INDENT, ensure_ascii=False).replace("\n", "\n" + indent)
    return text.encode("utf-8", "backslashreplace").decode()  # a lone surrogate has to stay an escape


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _same(a: Any, b: Any) -> bool:
    # Not `==`, under which NaN differs from itself and true equals 1.
    return json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)


def _without(text: str, member: _Member, previous: _Member | None) -> str:
    start = len(text[: member.start].rstrip(" \t"))
    owns_line = text[start - 1] == "\n" and text.startswith("\n", member.end)
    text = text[: start - owns_line] + text[member.end :]
    if previous and member.end == member.value_end:  # plain JSON allows no comma after the last member
        text = text[: previous.end - 1] + text[previous.end :]
    return text


def _edited(text: str, brace: int, old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    for gone in [key for key in old if key not in new]:
        while found := [at for at, one in enumerate(_members(text, brace)) if one.key == gone]:
            members = list(_members(text, brace))
            text = _without(text, members[found[-1]], members[found[-1] - 1] if found[-1] else None)
    members = list(_members(text, brace))
    # Of a repeated key the last counts. From the end, so that the positions of earlier members hold.
    for member in sorted({one.key: one for one in members}.values(), key=lambda one: -one.start):
        before, after = old[member.key], new[member.key]
        if isinstance(before, dict) and isinstance(after, dict) and before and not _same(before, after):
            text = _edited(text, member.value_start, before, after)
        elif not _same(before, after):
            spelled = _spelled(after, _indent_at(text, member.start))
            text = text[: member.value_start] + spelled + text[member.value_end :]
    outer = _indent_at(text, brace)
    indent = _indent_at(text, members[0].start) if members else outer + _INDENT
    added = [
        f"\n{indent}{_spelled(key, '')}: {_spelled(value, indent)}"
        for key, value in new.items()
        if key not in old
    ]
    if not added:
        return text
    return text[: brace + 1] + ",".join(added) + ("," if members else f"\n{outer}") + text[brace + 1 :]


def edit(text: str, new: Mapping[str, Any]) -> str:
    """`text`, which holds an object or nothing, changed so that it holds `new`."""
    old = parse(text)
    if old is None:
        return f"{text.rstrip()}\n{_spelled(new, '')}\n".lstrip()
    return _edited(text, next(_tokens(text)).start(), old, new)
