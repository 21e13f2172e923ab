"""JSON values: checked copies, and the text that a model reads in them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from elbowroom.errors import InvalidRequest

MAX_NESTING = 200
_LONGEST_NUMBER_BITS = 14_000  # Python refuses to write much more
_SCALARS = (str, int, float, type(None))


def copy_json(value: Any, depth: int = 0) -> Any:
    """Copy the containers and share the strings, refusing what JSON cannot hold."""
    if isinstance(value, int) and value.bit_length() > _LONGEST_NUMBER_BITS:
        raise InvalidRequest("the request holds a number of over 4,000 digits")
    if isinstance(value, _SCALARS):
        return value
    if depth >= MAX_NESTING:
        raise InvalidRequest(f"the request is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, dict):
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise InvalidRequest("the request holds an object whose keys are not all strings")
            copy[key] = item if type(item) is str else copy_json(item, depth + 1)
        return copy
    if isinstance(value, list | tuple):
        return [copy_json(item, depth + 1) for item in value]
    advice = "; convert it with .model_dump(exclude_none=True)" if hasattr(value, "model_dump") else ""
    raise InvalidRequest(
        f"the request holds a value of type {type(value).__name__}, which is not JSON{advice}"
    )


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def parse_arguments(text: str) -> Any:
    """A call's arguments as an object, or the text itself when it is not one."""
    try:
        value = json.loads(text)
        return copy_json(value) if isinstance(value, dict) else text
    except (ValueError, RecursionError):
        return text


def arguments_text(arguments: Any) -> str:
    """Arguments with their strings unescaped, so that code in them can be searched and read by line."""
    if isinstance(arguments, str):
        return arguments
    return "\n".join(_fields("", arguments))


def _fields(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _fields(f"{path}.{key}" if path else key, item)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _fields(f"{path}[{index}]", item)
    elif isinstance(value, str):
        yield f"{path}:\n{value}" if "\n" in value else f"{path}: {value}"
    elif path:
        yield f"{path}: {json.dumps(value)}"
