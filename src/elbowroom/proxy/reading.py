"""Parse only what a request has added to the last one of its conversation.

The messages and tools that it repeats are the same objects as before, which also makes them quick to compare
and to encode. Requests therefore share them, and nothing may change them in place.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from elbowroom._base.recent import Recent
from elbowroom.conversation import Json
from elbowroom.formats.wire import parse_object

_leaving_items = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None])
_COPIES = 4  # the body, its texts at up to two bytes a character, and the UTF-8 that encoding leaves on them
_ITEM_BYTES = 1_000
_OPENING_ITEMS = 2  # tell conversations apart, even behind a system message


class _Items(NamedTuple):
    raw: list[Raw]
    parsed: list[Any]


def _parsed(raw: list[Raw], earlier: _Items | None) -> _Items:
    known_raw, known = earlier or ([], [])
    pairs = enumerate(zip_longest(raw, known_raw[: len(raw)]))
    return _Items(raw, [known[at] if new == old else msgspec.json.decode(new) for at, (new, old) in pairs])


class RequestReader:
    def __init__(self, most_bytes: int) -> None:
        self.recent: Recent[Hashable, dict[str, _Items]] = Recent(most_bytes)

    def parse(self, body: bytes, history_key: str, owner: Hashable) -> Json | None:
        """The same value as `parse_object` gives. Only requests of one `owner` share anything."""
        if _COPIES * len(body) > self.recent.most_bytes:
            return parse_object(body)
        try:
            request: Json = _leaving_items.decode(body)
            raws = {key: value for key, value in request.items() if isinstance(value, list)}
            name = owner, hash(tuple(map(bytes, raws.get(history_key, [])[:_OPENING_ITEMS])))
            earlier = self.recent.get(name) or {}
            lists = {key: _parsed(raw, earlier.get(key)) for key, raw in raws.items()}
        except (ValueError, RecursionError):
            return parse_object(body)
        self.recent.put(name, lists, _COPIES * len(body) + _ITEM_BYTES * sum(map(len, raws.values())))
        return request | {key: items.parsed[:] for key, items in lists.items()}
