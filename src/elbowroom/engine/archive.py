"""Messages as the archive holds them.

Each text is a document of its own. What is left of a message is its skeleton, which names those texts and
the skeleton before it. So a skeleton's reference stands for the whole history up to that message.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from elbowroom._base.references import MARK, is_own_tool, ref_of
from elbowroom.conversation import Call, Json, Message, Opaque, Result, Text
from elbowroom.conversation.actions import action_of
from elbowroom.conversation.calls import CallLog
from elbowroom.digest.index import Index
from elbowroom.digest.steps import StepReader
from elbowroom.digest.voices import after_digest
from elbowroom.formats import codec_for, decode_at
from elbowroom.formats.marks import normalised
from elbowroom.store.contract import Document, Store

_INLINE_CHARS = 60


def _hollowed(value: Any, texts: set[str], path: list[str | int], places: list[list[str | int]]) -> Any:
    if isinstance(value, dict):
        return {key: _hollowed(value[key], texts, [*path, key], places) for key in sorted(value)}
    if isinstance(value, list):
        return [_hollowed(item, texts, [*path, index], places) for index, item in enumerate(value)]
    if isinstance(value, str) and len(value) > _INLINE_CHARS and value in texts:
        places.append(path)
        return ref_of(value)
    return value


def skeleton_of(raw: Json, message: Message, after: str) -> str:
    texts = {part.text for part in message.parts if isinstance(part, Text | Result)}
    places: list[list[str | int]] = []
    hollow = _hollowed(normalised(raw), texts, [], places)
    # Escaped to ASCII, so that the reference does not depend on how a client spelled a character.
    return json.dumps({"after": after, "message": hollow, "refs_at": places}, separators=(",", ":"))


def texts_of(messages: Iterable[Message]) -> Iterator[Document]:
    calls = CallLog()
    for message in messages:
        calls.see(message)
        for part in message.parts:
            if isinstance(part, Call):
                yield Document(part.text, "call", action_of(part).label, not is_own_tool(part.name))
            elif isinstance(part, Result):
                call = calls.call_for(part)
                # What Elbowroom wrote only repeats an original, and would crowd it out of searches.
                repeats = is_own_tool(call.name) or part.text.startswith(MARK)
                yield Document(part.text, "result", action_of(call).label, not repeats)
            elif isinstance(part, Text):
                yield Document(part.text, message.role, "", not part.text.startswith(MARK))
                if joined := after_digest(part.text):
                    yield Document(joined, message.role)
            elif isinstance(part, Opaque):
                yield Document(part.text, "block", part.kind)


def read_history(store: Store, chain: str) -> list[tuple[str, Json]]:
    """Every message up to the one whose reference is `chain`, oldest first, each with its reference."""
    found = []
    while chain:
        skeleton = json.loads(store.read(chain))
        for *steps, last in skeleton["refs_at"]:
            holder = skeleton["message"]
            for step in steps:
                holder = holder[step]
            holder[last] = store.read(holder[last])
        found.append((chain, skeleton["message"]))
        chain = skeleton["after"]
    return found[::-1]


def archive(request: Mapping[str, Any], store: Store, session: str, project: str) -> str:
    """Archive a history for a host that compacts it by itself."""
    codec = codec_for(request)
    reader, index = StepReader(), Index()
    messages, documents, chain = [], [], ""
    for position, raw in enumerate(codec.history(request)):
        copy, message = decode_at(codec, raw, position)
        skeleton = skeleton_of(copy, message, chain)
        chain = ref_of(skeleton)
        messages.append(message)
        documents.append(Document(skeleton, "message", "", False))
        for step in reader.read(message, position, chain):
            index.see(step)
        index.see_rest(message, position, reader.turn, chain)
    told = index.pages(len(messages))
    pages = [Document(page, "summary", "", False) for page in told.texts]
    store.save(session=session, project=project, documents=[*texts_of(messages), *documents, *pages])
    return told.root.ref
