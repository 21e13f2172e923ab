"""Change a host's JSON file so that the rest keeps its spelling, and undoing gives the same bytes.

That is why no backup is needed, which would be one more copy of the keys that such files hold.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from elbowroom.configfiles.text_file import TextFile
from elbowroom.errors import BadInput

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"\n([ \t]+)\S")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    lead: str  # white space
    head: str  # an object's key and colon
    key: str
    text: str
    value: Any
    trail: str  # white space before the comma


def _skip(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _members(text: str) -> tuple[list[_Member], str]:
    """The members of an object or array, and the white space before its end."""
    members, position = [], 1
    while text[start := _skip(text, position)] not in "]}":
        key, value_start = "", start
        if text[0] == "{":
            key, after_key = _DECODER.raw_decode(text, start)
            value_start = _skip(text, _skip(text, after_key) + 1)
        value, end = _DECODER.raw_decode(text, value_start)
        after = _skip(text, end)
        trail = text[end:after] if text[after] == "," else ""
        members.append(
            _Member(text[position:start], text[start:value_start], key, text[value_start:end], value, trail)
        )
        position = after + 1 if text[after] == "," else end
    return members, text[position:-1]


class _Writer:
    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._indent = found[1] if (found := _INDENT.search(text)) else "  "
        self._escapes = text.isascii() and "\\u" in text

    def _fresh(self, value: Any, margin: str) -> str:
        """`margin` is the line break and indentation of the line that the value starts on."""
        text = json.dumps(value, indent=self._indent if "\n" in margin else None, ensure_ascii=self._escapes)
        return text.replace("\n", margin)

    def _margin(self, lead: str) -> str:
        return self._newline + lead.rpartition("\n")[2] if "\n" in lead else ""

    def rewrite(self, text: str, old: Any, new: Any, margin: str) -> str:
        if old is new or old == new or json.dumps(old) == json.dumps(new):  # NaN differs from itself
            return text
        if type(old) is not type(new) or not isinstance(new, dict | list):
            return self._fresh(new, margin)
        members, closing = _members(text)
        kept, added = self._object(members, new) if isinstance(new, dict) else self._array(members, new)
        lead = (
            (self._margin(members[-1].lead) or members[-1].lead)
            if members
            else margin and margin + self._indent
        )
        kept += [f"{lead}{head}{self._fresh(value, self._margin(lead))}" for head, value in added]
        if not members:
            closing = margin + closing
        elif not kept:
            closing = closing.removeprefix(margin)
        return f"{text[0]}{','.join(kept)}{closing}{text[-1]}"

    def _member(self, member: _Member, value: Any) -> str:
        text = self.rewrite(member.text, member.value, value, self._margin(member.lead))
        return member.lead + member.head + text + member.trail

    def _object(self, members: list[_Member], new: dict[str, Any]) -> tuple[list[str], list[tuple[str, Any]]]:
        # Of two members with one key, the last is the one that counts.
        last = {member.key: member for member in members}
        kept = [self._member(m, new[m.key] if last[m.key] is m else m.value) for m in members if m.key in new]
        return kept, [(f"{self._fresh(key, '')}: ", value) for key, value in new.items() if key not in last]

    def _array(self, members: list[_Member], new: list[Any]) -> tuple[list[str], list[tuple[str, Any]]]:
        kept: list[str] = []
        for index, member in enumerate(members):
            if len(kept) < len(new):
                is_surplus = len(members) - index > len(new) - len(kept)
                if member.value == new[len(kept)] or not is_surplus:
                    kept.append(self._member(member, new[len(kept)]))
        return kept, [("", value) for value in new[len(kept) :]]


def rewrite_json(text: str, new: Any) -> str:
    """`text`, changed as little as it takes to mean `new`."""
    start = _skip(text, 0)
    old, end = _DECODER.raw_decode(text, start)
    writer = _Writer(text)
    return (
        text[:start]
        + writer.rewrite(text[start:end], old, new, "\r\n" if "\r\n" in text else "\n")
        + text[end:]
    )


class JsonFile(TextFile):
    """Change `value`, then `save`. A missing or blank file is an empty object."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._source = self.text if self.text.strip() else self.text + "{}\n"
        try:
            value = json.loads(self._source)
        except ValueError as error:
            raise BadInput(f"{path} is not valid JSON, so nothing was changed: {error}") from None
        except RecursionError:
            raise BadInput(f"{path} is nested too deeply") from None
        if not isinstance(value, dict):
            raise BadInput(f"{path} must hold a JSON object, so nothing was changed")
        self.value: dict[str, Any] = value

    @property
    def is_changed(self) -> bool:
        return rewrite_json(self._source, self.value) != self._source

    def save(self) -> bool:
        """Whether anything changed."""
        text = rewrite_json(self._source, self.value)
        return text != self._source and self.write(text)
