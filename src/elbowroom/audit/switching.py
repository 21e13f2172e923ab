"""Apply switches to settings, and take them back."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from elbowroom.audit.files import Json


class Switch(NamedTuple):
    """A change to the settings: a value to set, or an item to add to a list."""

    keys: tuple[str, ...]
    value: object
    appends: bool = False


class Applied(Struct):
    """A switch that changed something, with what is needed to take it back."""

    keys: list[str]
    value: Any
    appends: bool
    previous: list[Any]  # the value that it replaced, if there was one


def switched(settings: Json, switches: Iterable[Switch]) -> tuple[Json, list[Applied]]:
    settings, applied = copy.deepcopy(settings), []
    members: dict[tuple[str, ...], set[str]] = {}
    for keys, value, appends in switches:
        holder = settings
        for key in keys[:-1]:
            holder = holder.setdefault(key, {})
        key = keys[-1]
        if not appends:
            if holder.get(key) != value:
                applied.append(Applied(list(keys), value, False, [holder[key]] if key in holder else []))
                holder[key] = value
        elif isinstance(listed := holder.setdefault(key, []), list):
            if keys not in members:
                members[keys] = set(map(json.dumps, listed))
            if (item := json.dumps(value)) not in members[keys]:
                members[keys].add(item)
                listed.append(value)
                applied.append(Applied(list(keys), value, True, []))
    return settings, applied


def _take_back(holder: Json, keys: list[str], change: Applied) -> None:
    key, inner = keys[0], holder.get(keys[0])
    if len(keys) > 1 and isinstance(inner, dict):
        _take_back(inner, keys[1:], change)
    elif change.appends and isinstance(inner, list) and change.value in inner:
        inner.remove(change.value)
    elif len(keys) == 1 and not change.appends and inner == change.value:
        holder.update({key: change.previous[0]}) if change.previous else holder.pop(key)
    if inner in ({}, []):
        del holder[key]


def reverted(settings: Json, applied: list[Applied]) -> Json:
    """A value that someone has changed since is left as it is."""
    settings = copy.deepcopy(settings)
    for change in applied:
        _take_back(settings, change.keys, change)
    return settings
