"""Apply switches to settings, and record what they changed."""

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
