"""Fields of JSON that another program wrote. One that is missing or of the wrong type reads as empty.

Hooks use this, so it imports nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def value_at(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table_at(value: object, key: str) -> dict[str, Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def text_at(value: object, key: str) -> str:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else ""


def count_at(value: object, key: str) -> int:
    found = value.get(key) if isinstance(value, dict) else None
    return found if type(found) is int and found > 0 else 0


def items_at(value: object, key: str) -> list[Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def tables_at(value: object, key: str) -> list[dict[str, Any]]:
    return [item for item in items_at(value, key) if isinstance(item, dict)]


def texts_at(value: object, key: str) -> list[str]:
    return [item for item in items_at(value, key) if isinstance(item, str)]
