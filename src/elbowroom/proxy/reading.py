"""Parse only what a request has added to the last one of its conversation, and encode only what is changed.

The messages and tools that it repeats are the same objects as before, which also makes them quick to compare.
Requests therefore share them, and nothing may change them in place.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from elbowroom._base.recent import Recent
from elbowroom.conversation import Json
from elbowroom.formats.replies import MessageKey, WireFormat
from elbowroom.formats.wire import parse_object, serialize

_leaving_items = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None])
_COPIES = 4  # the body, its texts at up to two bytes a character, and the UTF-8 that encoding leaves on them
_ITEM_BYTES = 1_000
_OPENING_ITEMS = 2  # tell conversations apart, even behind a system message


class _Item(Struct):
    value: Any
    key: MessageKey | None = None  # of a message, once it is asked for


class _Items(NamedTuple):
    raw: list[Raw]
    parsed: list[_Item]


def _parsed(raw: list[Raw], earlier: _Items | None) -> _Items:
    known_raw, known = earlier or ([], [])
    pairs = enumerate(zip_longest(raw, known_raw[: len(raw)]))
    return _Items(
        raw, [known[at] if new == old else _Item(msgspec.json.decode(new)) for at, (new, old) in pairs]
    )


class Reading:
    """A client's request, and the bytes that each item of its lists came as."""

    def __init__(self, request: Json, lists: dict[str, _Items]) -> None:
        self.request, self._lists = request, lists

    def message_keys(self, codec: WireFormat) -> list[MessageKey]:
        if codec.key not in self._lists:
            return list(map(codec.message_key, codec.history(self.request)))
        keys = []
        for item in self._lists[codec.key].parsed:
            item.key = item.key or codec.message_key(item.value)
            keys.append(item.key)
        return keys

    def serialize(self, changed: Json) -> bytes:
        """An item that is still the client's own object is sent in the client's own bytes."""
        spliced = dict(changed)
        for key, items in self._lists.items():
            if isinstance(values := changed.get(key), list):
                raws = {id(item.value): raw for raw, item in zip(*items, strict=True)}
                spliced[key] = list(map(raws.get, map(id, values), values))
        try:
            return msgspec.json.encode(spliced)
        except UnicodeEncodeError:
            return serialize(changed)


def _afresh(body: bytes) -> Reading | None:
    request = parse_object(body)
    return None if request is None else Reading(request, {})


class RequestReader:
    def __init__(self, most_bytes: int) -> None:
        self.recent: Recent[Hashable, dict[str, _Items]] = Recent(most_bytes)

    def read(self, body: bytes, history_key: str, owner: Hashable) -> Reading | None:
        """Its request is what `parse_object` gives. Only requests of one `owner` share anything."""
        if _COPIES * len(body) > self.recent.most_bytes:
            return _afresh(body)
        try:
            request: Json = _leaving_items.decode(body)
            raws = {key: value for key, value in request.items() if isinstance(value, list)}
            name = owner, hash(tuple(map(bytes, raws.get(history_key, [])[:_OPENING_ITEMS])))
            earlier = self.recent.get(name) or {}
            lists = {key: _parsed(raw, earlier.get(key)) for key, raw in raws.items()}
        except (ValueError, RecursionError):
            return _afresh(body)
        self.recent.put(name, lists, _COPIES * len(body) + _ITEM_BYTES * sum(map(len, raws.values())))
        values = {key: [item.value for item in items.parsed] for key, items in lists.items()}
        return Reading(request | values, lists)
