"""Archived messages as a model reads them: the neighbours of a text, and a message's images and PDFs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from elbowroom._base.references import ref_of
from elbowroom.conversation import Json, Media, Message
from elbowroom.digest.sizing import both_ends, fair_cap
from elbowroom.errors import BadInput, UnknownReference
from elbowroom.formats import codec_for
from elbowroom.formats.media import File, files_in, in_parts, without_binary
from elbowroom.recall.archive import read_message, texts_of
from elbowroom.store import Store

_MOST_MESSAGES = 40
_IMAGES_A_PAGE = 4
_FRAME_CHARS = 250


def quoted(text: str) -> str:
    """Every line is quoted, so that none can pass for a hit or a marker."""
    return "".join(f"\n  > {line}" for line in text.splitlines() if line.strip())


def _message(store: Store, chain: str, session: str) -> tuple[Message, str, int | None]:
    """With the reference of the message before it, and its turn."""
    raw, before = read_message(store, chain)
    source = store.source(chain, session)
    codec = codec_for({"messages": [raw]}, source.label or None if source else None)
    return codec.decode(raw), before, source.turn if source else None


def _is_waiting(messages: Sequence[Message]) -> bool:
    answered = {result.call_id for message in messages for result in message.results}
    return any(call.id not in answered for message in messages for call in message.calls)


def neighbours(store: Store, ref: str, count: int, session: str | None, max_chars: int) -> str:
    """The message that holds a text, `count` messages on each side, and the results of their calls."""
    store.read(ref)  # says why, if the reference is unknown or forgotten
    source = store.source(ref, session)
    if source is None or source.turn is None:
        raise BadInput("this text was archived without its place in a conversation; recall it by itself")
    middle = ref if source.kind == "message" else source.parent
    found = {middle: _message(store, middle, source.session)}
    with suppress(UnknownReference):  # a neighbour may have been forgotten
        while len(found) <= count and (before := next(iter(found.values()))[1]):
            found = {before: _message(store, before, source.session), **found}
    last, wanted = middle, len(found) + count
    with suppress(UnknownReference):
        while len(found) < wanted or (_is_waiting([one[0] for one in found.values()])):
            if len(found) >= _MOST_MESSAGES or not (last := store.next_message(last, source.session) or ""):
                break
            found[last] = _message(store, last, source.session)

    placed = ((message, turn, chain) for chain, (message, _, turn) in found.items())
    texts = [one for one in texts_of(placed) if one.kind != "shown"]
    cap = max(fair_cap([len(one.text) for one in texts], max_chars - _FRAME_CHARS * len(texts)), 100)
    lines = []
    for chain, (message, _, turn) in found.items():
        for one in (one for one in texts if one.parent == chain):
            what, own = " ".join(f"{one.kind} {one.label}".split())[:120], ref_of(one.text)
            heading = f"turn {turn} {what}{' FAILED' if one.failed else ''} ref={own}"
            lines.append(heading + quoted(both_ends(one.text, cap, own)))
        lines += [f"turn {turn} {part.name} ref={chain}" for part in message.parts if isinstance(part, Media)]
    return "\n".join(lines)


def readable(original: str) -> str:
    """A message's skeleton without its binary data, which a model cannot read. Any other text as it is."""
    if original.startswith('{"after":'):
        with suppress(ValueError, RecursionError):
            skeleton = json.loads(original)
            shown, left_out = without_binary(skeleton)
            if left_out and "refs_at" in skeleton:
                return json.dumps(shown, separators=(",", ":"))
    return original


def attachments(store: Store, ref: str, original: str) -> list[list[File]]:
    """Those of the message with this reference, page by page. Empty for any other text."""
    if not original.startswith('{"after":') or not (source := store.source(ref)) or source.kind != "message":
        return []
    raw: Json = json.loads(original)["message"]
    files = files_in(raw)
    images = [file for file in files if file.is_image]
    pages = [images[start : start + _IMAGES_A_PAGE] for start in range(0, len(images), _IMAGES_A_PAGE)]
    return pages + [[part] for file in files if not file.is_image for part in in_parts(file)]
