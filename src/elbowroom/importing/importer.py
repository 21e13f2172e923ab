"""Put logs into the archive, one at a time and in small transactions, so that hooks never wait long.

A log's stamp is saved after the last of its messages. So an interrupted import reads that one log again, and
what it had saved is recognised by its hash.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat

from msgspec import Struct, field
from msgspec.structs import replace

from elbowroom._base.references import ref_of, to_bytes
from elbowroom.conversation import Call, Result
from elbowroom.conversation.calls import CallLog
from elbowroom.errors import BadInput, InvalidRequest
from elbowroom.formats import codec_for, decode_at
from elbowroom.importing.logs import Log, Origin
from elbowroom.recall.archive import message_document, quoted_in, skeleton_of, texts_in
from elbowroom.settings import is_excluded
from elbowroom.store import Document, Store
from elbowroom.store.quotes import holds_any
from elbowroom.transcripts import Recording
from elbowroom.transcripts.rows import Lines, open_log

_BATCH_CHARS = 1 << 19


class Outcome(Struct):
    """Counts of logs, but for `messages`."""

    imported: Counter[str] = field(default_factory=Counter)  # by host
    messages: int = 0
    unchanged: int = 0
    empty: int = 0
    excluded: int = 0
    forgotten: int = 0
    warnings: dict[str, list[str]] = {}  # about rows that were left out, by path
    failed: dict[str, str] = {}  # the cause, by path


def _stamp_key(log: Log) -> str:
    return f"import/1/{ref_of(log.path)}"


def is_new(store: Store, log: Log) -> bool:
    return store.state(_stamp_key(log)) != log.stamp.encode()


class _Message(Struct):
    documents: list[Document]  # its texts, and last its skeleton
    calls: list[str]  # the references of the calls that its results answer


def _spoken(document: Document, typed: dict[str, str], is_subagent: bool) -> Iterator[Document]:
    """A log knows more than a request does about who wrote in the user's role."""
    words = typed.get(document.text.strip())
    if document.kind == "user" and is_subagent:
        yield replace(document, kind="agent")
    elif document.kind == "user" and words == "":
        yield replace(document, kind="client")
    else:
        yield document
        if words and document.kind == "client":
            yield replace(document, text=words, kind="user")


def _messages(recording: Recording, origin: Origin, time: float) -> Iterator[_Message]:
    """`time` stands in where the log tells none."""
    codec = codec_for(recording.request)
    typed = {sent.strip(): words for sent, words in recording.typed.items()}
    calls, ref, turn, is_replying = CallLog(), "", 0, False
    time = next(filter(None, recording.times), time)
    times = chain(recording.times, repeat(None))
    for position, (raw, logged) in enumerate(zip(codec.history(recording.request), times, strict=False)):
        try:
            copy, message = decode_at(codec, raw, position)
        except InvalidRequest as error:
            recording.warnings.append(f"skipped a message: {error}")
            continue
        time = logged or time
        turn += message.role == "assistant" and not is_replying
        is_replying = message.role == "assistant"
        skeleton = skeleton_of(copy, message, ref)
        before, ref = ref, ref_of(skeleton)
        texts = texts_in(message, turn, ref, calls)
        documents = [one for text in texts for one in _spoken(text, typed, origin.is_subagent)]
        documents.append(message_document(skeleton, codec.format, turn, before))
        answered: list[Call] = [calls.call_for(part) for part in message.parts if isinstance(part, Result)]
        yield _Message(
            [replace(one, time=time) for one in documents], [ref_of(call.text) for call in answered]
        )


def _batches(messages: Iterable[_Message]) -> Iterator[list[_Message]]:
    batch, size = [], 0
    for message in messages:
        batch.append(message)
        size += sum(len(document.text) for document in message.documents)
        if size > _BATCH_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _without_forgotten(store: Store, batch: Sequence[_Message]) -> Iterator[Document]:
    refs = [[{ref_of(one.text), *quoted_in(one)} for one in message.documents] for message in batch]
    answered = (ref for message in batch for ref in message.calls)
    gone = store.forgotten(chain(answered, *chain.from_iterable(refs)))
    for message, own in zip(batch, refs, strict=True):
        documents = [one for one, its in zip(message.documents, own, strict=True) if gone.isdisjoint(its)]
        if len(documents) < len(message.documents):
            # The skeleton holds short texts itself, and a text of several voices holds each of them.
            documents = [one for one in documents if one.searchable]
        if not gone.isdisjoint(message.calls):  # a result's label repeats its call
            documents = [replace(one, label="") if one.kind == "result" else one for one in documents]
        yield from documents


def _was_forgotten(store: Store, origin: Origin) -> bool:
    return any(map(store.was_forgotten, filter(None, (origin.session, origin.parent))))


def _save(store: Store, origin: Origin, documents: Sequence[Document]) -> None:
    store.save(
        session=origin.session,
        project=origin.folder,
        documents=documents,
        imported=True,
        parent=origin.parent,
    )


def _import(store: Store, log: Log, outcome: Outcome) -> Iterator[float]:
    origin = log.origin()
    if is_excluded(origin.folder):
        outcome.excluded += 1
        return  # without a stamp, so that it is imported once it is no longer excluded
    if _was_forgotten(store, origin):
        outcome.forgotten += 1
        return
    recording, done = log.read(), 0
    for batch in _batches(_messages(recording, origin, log.modified)) if recording else ():
        if documents := list(_without_forgotten(store, batch)):
            _save(store, origin, documents)
        done += len(batch)
        yield done / max(len(recording.times if recording else ()), done)
    store.update_state(_stamp_key(log), lambda _: log.stamp.encode())
    if not recording or not done:
        outcome.empty += 1
        return
    outcome.imported[recording.client] += 1
    outcome.messages += done
    if recording.warnings:
        outcome.warnings[log.path] = list(dict.fromkeys(recording.warnings))


def import_logs(store: Store, logs: Sequence[Log], outcome: Outcome) -> Iterator[int]:
    """Yields how many of the logs' bytes are done. `outcome` is up to date whenever it is interrupted."""
    done = 0
    for log in logs:
        try:
            for share in _import(store, log, outcome):
                yield done + int(share * log.size)
        except FileNotFoundError:
            pass  # hosts delete their old logs
        except (BadInput, OSError) as error:
            outcome.failed[log.path] = getattr(error, "strerror", None) or str(error)
        done += log.size
        yield done


def _may_hold(log: Log, forms: Collection[str]) -> bool:
    if not os.path.isfile(log.path):
        return True  # a session in a database
    needles = list(map(to_bytes, forms))
    with open_log(log.path) as file:
        return any(needle in block for block in map(bytes, Lines(file).blocks()) for needle in needles)


def import_holding(store: Store, logs: Iterable[Log], forms: Collection[str]) -> None:
    """Archive just the texts that hold one of these spellings, so that they can be forgotten.

    The archive knows what was forgotten by the hashes of whole texts. It could not refuse one later that it
    had never seen.
    """
    for log in logs:
        with suppress(BadInput, OSError):  # nor can an import or a hand-off read such a log
            if not _may_hold(log, forms):
                continue
            origin = log.origin()
            if is_excluded(origin.folder) or _was_forgotten(store, origin) or not (recording := log.read()):
                continue
            documents = (
                one for message in _messages(recording, origin, log.modified) for one in message.documents
            )
            if holding := [one for one in documents if holds_any(one.text, forms)]:
                _save(store, origin, holding)
