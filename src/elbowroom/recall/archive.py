"""Messages as the archive holds them.

Each text is a document of its own. What is left of a message is its skeleton, which names those texts and
the skeleton before it. So a skeleton's reference stands for the whole history up to that message.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from elbowroom._base.references import MARK, citations, ref_of
from elbowroom.conversation import Call, Json, Message, Opaque, Result, Text
from elbowroom.conversation.actions import action_of, only_recalls
from elbowroom.conversation.calls import CallLog
from elbowroom.conversation.outcomes import outcome_of
from elbowroom.digest.index import Index
from elbowroom.digest.steps import StepReader, ToolStep
from elbowroom.digest.voices import (
    CLOSING,
    HANDOFF_OPENING,
    after_digest,
    root_of,
    voices_in,
    voices_in_result,
)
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


def texts_of(placed: Iterable[tuple[Message, int | None, str]]) -> Iterator[Document]:
    """Each message comes with its turn and its reference."""
    calls = CallLog()
    for message, turn, chain in placed:
        yield from texts_in(message, turn, chain, calls)


def texts_in(message: Message, turn: int | None, chain: str, calls: CallLog) -> Iterator[Document]:
    """`calls` has seen the messages before this one."""
    calls.see(message)
    document = partial(Document, turn=turn, parent=chain)
    for part in message.parts:
        if isinstance(part, Call):
            yield document(part.text, "call", action_of(part).label, not only_recalls(part))
        elif isinstance(part, Result):
            call = calls.call_for(part)
            # What Elbowroom wrote only repeats an original, and would crowd it out of searches.
            repeats = only_recalls(call) or part.text.startswith(MARK)
            failed = outcome_of(action := action_of(call), part).failed
            yield document(part.text, "result", action.label, not repeats, failed=failed)
            answers = (voice for voice in voices_in_result(call, part) if voice.speaker == "user")
            is_new = HANDOFF_OPENING not in part.text  # else they are another session's words
            yield from (
                document(voice.text, "user", "", is_new) for voice in answers if voice.text != part.text
            )
        elif isinstance(part, Text) and message.role == "user":
            # Hosts send rules, notices and other agents' words in the user's role.
            is_digest = root_of(part.text) is not None
            voices = list(voices_in(after_digest(part.text) if is_digest else part.text))
            if len(voices) == 1 and not part.text.startswith(MARK):
                yield document(part.text, voices[0].speaker)
            else:
                yield document(part.text, "shown", "", False)
                quoted = part.text.rpartition(CLOSING)[0] if part.text.startswith(HANDOFF_OPENING) else ""
                yield from (document(one.text, one.speaker, "", one.text not in quoted) for one in voices)
        elif isinstance(part, Text):
            yield document(part.text, message.role, "", not part.text.startswith(MARK))
        elif isinstance(part, Opaque):
            yield document(part.text, "block", part.kind)


def message_document(skeleton: str, format: str, turn: int, before: str) -> Document:
    return Document(skeleton, "message", format, False, turn=turn, parent=before)


def read_message(store: Store, chain: str) -> tuple[Json, str]:
    """The message with this reference, and the reference of the one before it."""
    skeleton = json.loads(store.read(chain))
    for *steps, last in skeleton["refs_at"]:
        holder = skeleton["message"]
        for step in steps:
            holder = holder[step]
        holder[last] = store.read(holder[last])
    return skeleton["message"], skeleton["after"]


def read_history(store: Store, chain: str) -> list[tuple[str, Json]]:
    """Every message up to the one whose reference is `chain`, oldest first, each with its reference."""
    found = []
    while chain:
        raw, before = read_message(store, chain)
        found.append((chain, raw))
        chain = before
    return found[::-1]


def quoted_in(document: Document) -> list[str]:
    """If Elbowroom wrote it, the references of the texts that it quotes."""
    is_written = MARK in document.text or not document.searchable
    return citations(document.text) if is_written and document.kind != "message" else []


def _unquoted(texts: Sequence[Document], store: Store) -> Iterator[Document]:
    """Without quotes of what was forgotten: a search hit, a hand-off, or the label of a call's result."""
    calls = {ref_of(text.text): text.label for text in texts if text.kind == "call"}
    gone = store.forgotten([*calls, *(ref for text in texts for ref in quoted_in(text))])
    labels = {calls[ref] for ref in gone if ref in calls}
    quotes = {text for text in texts if gone and not gone.isdisjoint(quoted_in(text))}
    messages = {
        quote.parent for quote in quotes
    }  # a hand-off is archived whole, and once more for each voice
    for text in texts:
        if text not in quotes and (text.searchable or text.parent not in messages):
            yield replace(text, label="") if text.kind == "result" and text.label in labels else text


def archive(request: Mapping[str, Any], store: Store, session: str, project: str) -> str:
    """Archive a history for a host that compacts it by itself."""
    codec = codec_for(request)
    reader = StepReader()
    messages, steps, documents, chain = [], [], [], ""
    for position, raw in enumerate(codec.history(request)):
        copy, message = decode_at(codec, raw, position)
        skeleton = skeleton_of(copy, message, chain)
        before, chain = chain, ref_of(skeleton)
        steps.append(list(reader.read(message, position, chain)))
        messages.append((message, reader.turn, chain))
        documents.append(message_document(skeleton, codec.format, reader.turn, before))
    texts = list(texts_of(messages))
    kept = list(_unquoted(texts, store))
    store.save(session=session, project=project, documents=[*kept, *documents])

    # A host's log still has what was forgotten here, and the pages must not quote it anew.
    gone = store.forgotten(ref_of(text.text) for text in texts)
    gone.update(map(ref_of, {text.text for text in texts} - {text.text for text in kept}))
    index = Index()
    for position, (message, turn, chain) in enumerate(messages):
        for step in steps[position]:
            call = ref_of(step.call.text) if isinstance(step, ToolStep) else ""
            if gone.isdisjoint((step.ref, call)):
                index.see(step)
        index.see_rest(message, position, turn, chain)
    told = index.pages(len(messages))
    pages = [Document(page, "summary", "", False) for page in told.texts]
    store.save(session=session, project=project, documents=pages)
    return told.root.ref
