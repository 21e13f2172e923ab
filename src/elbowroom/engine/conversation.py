"""Keep a state up to date with a history. Nothing is read until a fold needs it."""

from __future__ import annotations

import json
from collections.abc import Iterator

from elbowroom.conversation import Message, Text
from elbowroom.digest.envelope import after_digest, root_of
from elbowroom.digest.state import DigestState
from elbowroom.engine.archive import read_history
from elbowroom.engine.history import History
from elbowroom.errors import UnknownReference
from elbowroom.formats import codec_for
from elbowroom.store.contract import Store


def origin_record(root: str, history: History, length: int) -> dict[str, bytes]:
    """Lets a later fold look through this digest, should the host store it in place of its history."""
    origin = {"chain": history.chain_of(length), "format": history.codec.format}
    return {f"digest/{root}": json.dumps(origin).encode()}


def _behind(store: Store, root: str) -> list[tuple[str, Message]]:
    record = store.records([f"digest/{root}"]).get(f"digest/{root}")
    if record is None:
        return []
    origin = json.loads(record)
    codec = codec_for({}, origin["format"])
    try:
        return [(ref, codec.decode(raw)) for ref, raw in read_history(store, origin["chain"])]
    except UnknownReference:
        return []


def _unfolded(store: Store, ref: str, message: Message, opened: set[str]) -> Iterator[tuple[str, Message]]:
    """The message, with the originals in place of any digest in it."""
    waiting = [(ref, message)]
    while waiting:
        ref, message = waiting.pop()
        first = message.parts[0] if message.role == "user" and message.parts else None
        text = first.text if isinstance(first, Text) else ""
        if (root := root_of(text)) and root not in opened and (originals := _behind(store, root)):
            opened.add(root)
            waiting += [
                (ref, Message("user", (Text(after_digest(text)), *message.parts[1:]))),
                *reversed(originals),
            ]
        else:
            yield ref, message


def catch_up(state: DigestState, history: History, store: Store) -> None:
    opened: set[str] = set()
    for position in range(state.read_up_to, len(history)):
        for ref, message in _unfolded(
            store, history.items[position].chain, history.messages[position], opened
        ):
            state.read(message, position, ref)
