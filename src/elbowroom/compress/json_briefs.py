"""A JSON document with all of its records, but only some of their keys."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

Path = tuple[str, ...]

_LEAST_RECORDS = 4
_LEAST_KEYS = 3
_MOST_TRIES = 8
_NAMED_KEYS = 12


def _items(value: Any) -> list[Any]:
    return list(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())


def _are_records(value: Any) -> bool:
    items = _items(value)
    return len(items) >= _LEAST_RECORDS and all(isinstance(item, dict) for item in items)


def _plain_values(record: dict[str, Any]) -> Iterator[tuple[Path, Any]]:
    """The values, up to one level down, that hold no others."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from (((key, name), one) for name, one in value.items() if not isinstance(one, dict | list))
        elif not isinstance(value, list):
            yield (key,), value


def _narrowed(record: dict[str, Any], kept: set[Path]) -> dict[str, Any]:
    narrow: dict[str, Any] = {}
    for path, value in _plain_values(record):
        if path in kept:
            holder = narrow.setdefault(path[0], {}) if len(path) > 1 else narrow
            holder[path[-1]] = value
    return narrow


def _bulk(records: list[dict[str, Any]]) -> Counter[Path]:
    """The room that each key takes. A link or a nested key is less likely to say what a record is."""
    sizes: Counter[Path] = Counter()
    for record in records:
        for path, value in _plain_values(record):
            sizes[path] += len(text := str(value)) * len(path) * (3 if "://" in text else 1)
    return sizes


def _left_out(records: list[dict[str, Any]], kept: set[Path]) -> str:
    outer = {path[0] for path in kept}
    names: dict[str, None] = {}
    for record in records:
        for key, value in record.items():
            if key not in outer or (isinstance(value, list) and value):
                names[key] = None
            elif isinstance(value, dict):
                names.update({f"{key}.{name}": None for name in value if (key, name) not in kept})
    more = f" and {len(names) - _NAMED_KEYS} more" if len(names) > _NAMED_KEYS else ""
    return ", ".join(name[:60] for name in list(names)[:_NAMED_KEYS]) + more


def briefer_forms(document: Any, most_records: int) -> Iterator[tuple[Any, str]]:
    """Ever shorter forms, each with the keys that it leaves out.

    The records are the document itself, or the largest collection of them at its top.
    """
    named = document.items() if isinstance(document, dict) else ()
    holders = [(None, document)] if _are_records(document) else [p for p in named if _are_records(p[1])]
    if not holders:
        return
    name, holder = max(holders, key=lambda pair: len(pair[1]))
    if len(records := _items(holder)) > most_records:
        return
    paths = [path for path, _ in _bulk(records).most_common()]
    for dropped in range(min(_MOST_TRIES, len(paths) - _LEAST_KEYS + 1)):
        kept = set(paths[dropped:])
        rows = [_narrowed(record, kept) for record in records]
        form = dict(zip(holder, rows, strict=True)) if isinstance(holder, dict) else rows
        yield form if name is None else document | {name: form}, _left_out(records, kept)
