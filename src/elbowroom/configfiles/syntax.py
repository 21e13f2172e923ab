"""Change values in a JSON, JSON5, YAML or TOML text, and leave the rest as it was typed."""

from __future__ import annotations

import json
import re
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from textwrap import indent
from typing import Any, NamedTuple

import yaml

from elbowroom._base.fields import value_at


class Syntax(NamedTuple):
    name: str
    parse: Callable[[str], Any]  # raises ValueError; gives None for a text with nothing but comments
    rewrite: Callable[[str, Any], str]  # the text, changed as little as it takes to mean the value
    max_bytes: int = 256 << 20
    utf8_only: bool = False  # the host reads no other encoding, so the file is written in this one


def same(one: Any, other: Any) -> bool:
    """Not `==`, under which NaN differs from itself and true equals 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return repr(one) == repr(other)


_SPACE = re.compile(r"(?:[\s\ufeff]+|//[^\n\r\u2028\u2029]*|/\*.*?\*/)*+", re.DOTALL)
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[{}\[\]:,]|[^\s\ufeff{}\[\]:,/"']+""", re.DOTALL
)
_INDENT = re.compile(r"\n([ \t]+)\S")


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _parse_json5(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)  # many times faster, and what most such files are
    import json5

    return json5.loads(text) if _after(_SPACE, text, 0) < len(text) else None


def _value_end(text: str, start: int) -> int:
    """The text is known to be valid."""
    if text[start] not in "{[":
        return _after(_TOKEN, text, start)
    with suppress(ValueError):
        return json.JSONDecoder().raw_decode(text, start)[1]
    end = start + 1
    while text[end := _after(_SPACE, text, end)] not in "]}":
        end = _value_end(text, end)
    return end + 1


class _Member(NamedTuple):
    lead: str  # white space and comments
    head: str  # an object's key and colon
    key: str | int
    text: str
    trail: str  # what stands before the comma


def _members(text: str) -> tuple[list[_Member], str, str]:
    """The members of an object or array, the comma after the last if it has one, and the space after that."""
    members: list[_Member] = []
    position, comma = 1, ""
    while text[start := _after(_SPACE, text, position)] not in "]}":
        key, value_start = len(members), start
        if text[0] == "{":
            after_key = _after(_TOKEN, text, start)
            [key] = _parse_json5(f"{{{text[start:after_key]}:0}}")
            value_start = _after(_SPACE, text, _after(_SPACE, text, after_key) + 1)
        end = _value_end(text, value_start)
        after = _after(_SPACE, text, end)
        comma = "," if text[after] == "," else ""
        trail = text[end:after] if comma else ""
        members.append(
            _Member(text[position:start], text[start:value_start], key, text[value_start:end], trail)
        )
        position = end + len(trail + comma)
    return members, comma, text[position:-1]


def _staying(old: Any, new: Any) -> dict[Any, Any]:
    """The new value of each key or index that stays. A list's surplus is taken from the items that differ."""
    if isinstance(new, dict):
        return {key: value for key, value in new.items() if key in old}
    staying: dict[int, Any] = {}
    for index, item in enumerate(old):
        wanted = len(new) - len(staying)
        if wanted and (same(item, new[len(staying)]) or len(old) - index <= wanted):
            staying[index] = new[len(staying)]
    return staying


class _JsonWriter:
    """A `margin` is the line break and indentation that start a value's line; empty inside a line."""

    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._indent = found[1] if (found := _INDENT.search(text)) else "  "
        self._escapes = text.isascii() and "\\u" in text

    def _fresh(self, value: Any, margin: str) -> str:
        text = json.dumps(value, indent=self._indent if "\n" in margin else None, ensure_ascii=self._escapes)
        # A lone surrogate has to stay an escape.
        return text.encode("utf-8", "backslashreplace").decode().replace("\n", margin)

    def _margin(self, lead: str) -> str:
        return self.newline + re.split(r"\S", lead.rpartition("\n")[2])[0] if "\n" in lead else ""

    def rewrite(self, text: str, old: Any, new: Any, margin: str) -> str:
        if same(old, new):
            return text
        if type(old) is not type(new) or not isinstance(new, dict | list):
            return self._fresh(new, margin)
        members, comma, closing = _members(text)
        staying = _staying(old, new)
        last = {member.key: member for member in members}  # of a repeated key, the last counts
        kept, comments = [], ""
        for member in members:
            lead = _joined(comments, member.lead)
            if member.key not in staying:
                comments = lead if lead.strip() else ""
                continue
            value, comments = member.text, ""
            if last[member.key] is member:
                value = self.rewrite(value, old[member.key], staying[member.key], self._margin(lead))
            kept.append(lead + member.head + value + member.trail)
        closing = _joined(comments, closing)

        if isinstance(new, dict):
            added = [(f"{self._fresh(key, '')}: ", value) for key, value in new.items() if key not in old]
        else:
            added = [("", value) for value in new[len(staying) :]]
        if members:
            lead = self._margin(members[-1].lead) or re.split(r"\S", members[-1].lead)[0]
        else:
            lead = margin and margin + self._indent
        for head, value in added:
            # A comment after the last member stays beside that member.
            comments, closing = (
                (closing, closing[len(closing.rstrip()) :]) if closing.strip() else ("", closing)
            )
            kept.append(_joined(comments, lead) + head + self._fresh(value, self._margin(lead)))
        if not members:
            closing = margin + closing
        elif not kept and not closing.strip():
            closing = closing.removeprefix(margin)
        return f"{text[0]}{','.join(kept)}{comma if kept else ''}{closing}{text[-1]}"


def _joined(comments: str, space: str) -> str:
    """Comments keep their own line break unless the space after them starts with one."""
    return (comments.rstrip() if space.startswith(("\n", "\r\n")) else comments) + space


def rewrite_json(text: str, new: Any) -> str:
    writer, start = _JsonWriter(text), _after(_SPACE, text, 0)
    if start == len(text):
        line_break = writer.newline if text.strip() and not text.endswith("\n") else ""
        return rewrite_json(f"{text}{line_break}{{}}{writer.newline}", new)
    end = _value_end(text, start)
    return (
        text[:start] + writer.rewrite(text[start:end], _parse_json5(text), new, writer.newline) + text[end:]
    )


_MAX_YAML_DEPTH = 64


def _parse_yaml(text: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH:
                raise RecursionError
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error))
        raise ValueError(f"{problem} at line {mark.line + 1}" if mark else problem) from None


def _dumped(value: Any, *, flow: bool = False) -> str:
    return yaml.safe_dump(
        value, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _lines_of(text: str, first: yaml.Node, last: yaml.Node) -> tuple[int, int]:
    """The whole lines from one node to another, without the comments that follow them."""
    while _is_block(last):
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    return text.rfind("\n", 0, first.start_mark.index) + 1, text.index("\n", last.end_mark.index - 1) + 1


def _yaml_edits(text: str, node: yaml.Node, old: Any, new: Any) -> Iterator[tuple[int, int, str]]:
    """The spans to replace in a mapping or sequence that is written in block style."""
    start, end = _lines_of(text, node, node)
    margin = " " * node.start_mark.column
    if isinstance(new, list):
        staying = _staying(old, new)
        for index, item in enumerate(node.value):
            if index not in staying:
                yield *_lines_of(text, item, item), ""
            elif not same(old[index], staying[index]):
                yield *_lines_of(text, item, item), indent(_dumped([staying[index]]), margin)
        if added := new[len(staying) :]:
            yield end, end, indent(_dumped(added), margin)
        return
    pairs = {key.value: (key, value) for key, value in node.value}
    for name in {**old, **new}:
        if name in old and name in new and same(old[name], new[name]):
            continue
        written = indent(_dumped({name: new[name]}), margin) if name in new else ""
        if name not in pairs:
            place = start if margin else len(text)
            yield place, place, written
            continue
        key, value = pairs[name]
        if new.get(name) and _is_block(value) and type(old[name]) is type(new[name]):
            yield from _yaml_edits(text, value, old[name], new[name])
        elif written and not _is_block(value) and old[name] not in (None, {}):
            yield value.start_mark.index, value.end_mark.index, _dumped([new[name]], flow=True).strip()[1:-1]
        else:
            yield *_lines_of(text, key, value), written


def rewrite_yaml(text: str, new: Any) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text += newline
    root, old = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    if root is None or old is None:
        edits = [(len(text), len(text), _dumped(new))]
    elif _is_block(root):
        edits = list(_yaml_edits(text, root, old, new))
    else:
        edits = [(root.start_mark.index, root.end_mark.index, _dumped(new, flow=bool(old)).rstrip())]
    # From the end, so that the earlier positions hold.
    for start, end, written in reversed(sorted(edits, key=lambda edit: edit[:2])):  # noqa: C413
        text = text[:start] + written.replace("\n", newline) + text[end:]
    return text


class _Statement(NamedTuple):
    """A TOML header, a key with its value, or a line of neither, whose `keys` are empty."""

    text: str
    keys: tuple[str, ...]  # from the root
    is_header: bool = False


_TOML_KEY = re.compile(r"""(?:[^="']|"(?:[^"\\]|\\.)*"|'[^']*')*=[ \t]*""")
_TOML_COMMENT = re.compile(r"""(?:[ \t]*#[^\r\n"']*)?[ \t]*\r?\n?\Z""")


def _key_path(text: str) -> tuple[str, ...]:
    """Of a text with one key or header."""
    keys, value = [], tomllib.loads(text)
    while isinstance(value, dict) and value:
        [(key, value)] = value.items()
        keys.append(key)
    return tuple(keys)


def _statements(text: str) -> Iterator[_Statement]:
    table: tuple[str, ...] = ()
    lines = iter(re.findall(r".*\n|.+", text))
    for line in lines:
        if line.lstrip().startswith("["):
            yield _Statement(line, table := _key_path(line), is_header=True)
        elif line.strip() and not line.lstrip().startswith("#"):
            keys = table + _key_path(line[: _after(_TOML_KEY, line, 0)] + "0")
            whole = line
            while not (any(end in line for end in ("=", "]", "}", '"""', "'''")) and _is_toml(whole)):
                whole += (line := next(lines))
            yield _Statement(whole, keys)
        else:
            yield _Statement(line, ())


def _is_toml(text: str) -> bool:
    with suppress(ValueError):
        return tomllib.loads(text) is not None
    return False


def _spelled_key(*keys: str) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key) for key in keys)


def _spelled(value: Any) -> str:
    """Texts, numbers, switches and lists of them are the same in TOML as in JSON."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _added(old: Any, new: Any, table: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """The line for each new value, and its table."""
    for key, value in new.items():
        if isinstance(value, dict):
            yield from _added(old.get(key, {}), value, (*table, key))
        elif key not in old:
            yield table, f"{_spelled_key(key)} = {_spelled(value)}"


def _is_gone(keys: tuple[str, ...], old: Any, new: Any) -> bool:
    """What stands in an array of tables has no path, and so stays."""
    return value_at(old, *keys) is not None and value_at(new, *keys) is None


def rewrite_toml(text: str, new: Any) -> str:
    """A new table goes at the end, after a blank line that leaves with it again."""
    newline, old = "\r\n" if "\r\n" in text else "\n", tomllib.loads(text)
    kept: list[_Statement] = []
    statements = list(_statements(text))
    for one in statements:
        before, now = value_at(old, *one.keys), value_at(new, *one.keys)
        if _is_gone(one.keys, old, new):
            if one.is_header and kept and kept[-1].text == newline:
                kept.pop()
            elif one.is_header and kept and _is_gone(statements[-1].keys, old, new):
                # The table was added to a text that had no line break at its end.
                kept[-1] = kept[-1]._replace(text=kept[-1].text.removesuffix(newline))
        elif one.keys and not one.is_header and not same(before, now):
            key, comment = one.text[: _after(_TOML_KEY, one.text, 0)], _TOML_COMMENT.findall(one.text)[0]
            kept.append(one._replace(text=key + _spelled(now) + comment))
        else:
            kept.append(one)
    for table, line in _added(old, new):
        headers = [at for at, one in enumerate(kept) if one.is_header]
        start = next((at + 1 for at in headers if kept[at].keys == table), 0)
        if table and not start:
            kept.append(
                _Statement(f"{newline if kept else ''}[{_spelled_key(*table)}]{newline}", table, True)
            )
            start = len(kept)
        end = next((at for at in headers if at >= start), len(kept))
        place = next((at + 1 for at in reversed(range(start, end)) if kept[at].keys), start)
        kept.insert(place, _Statement(line + newline, (*table, line)))
    written = ""
    for one in kept:
        is_joined = written and not written.endswith("\n") and not one.text.startswith(newline + "[")
        written += newline + one.text if is_joined else one.text
    return written


JSON = Syntax("JSON", json.loads, rewrite_json)
JSON5 = Syntax("JSON5", _parse_json5, rewrite_json, max_bytes=1 << 20, utf8_only=True)
TOML = Syntax("TOML", tomllib.loads, rewrite_toml, max_bytes=16 << 20)
YAML = Syntax("YAML", _parse_yaml, rewrite_yaml, max_bytes=1 << 20, utf8_only=True)
