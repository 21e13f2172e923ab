"""What a process remembers of a conversation. It is only a cache: the store and a request can rebuild it."""

from __future__ import annotations

import json
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from elbowroom._base.recent import Recent, bytes_in
from elbowroom._base.references import ref_of
from elbowroom.conversation import Json, Message, Text
from elbowroom.digest import planner
from elbowroom.digest.notes import notes_in
from elbowroom.digest.state import DigestState
from elbowroom.digest.voices import opens_with_a_task, stored_digest
from elbowroom.engine.history import FixedPart, History, TokenCounter
from elbowroom.engine.journal import Previous
from elbowroom.engine.view import View
from elbowroom.errors import UnknownReference
from elbowroom.formats import Codec, codec_for, decode_at
from elbowroom.recall.archive import read_history
from elbowroom.store.batch import WriteBatch
from elbowroom.store.contract import Store
from elbowroom.store.outage import BufferedStore

# Beside their JSON, by tracemalloc on recorded conversations: what is decoded of a message, and its views.
_MESSAGE_BYTES = 1_500
_CONVERSATION_BYTES = 20_000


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


class Conversation:
    def __init__(
        self, store: Store, codec: Codec, tokenizer: str, typed: Mapping[str, str] | None = None
    ) -> None:
        self._typed = typed
        counter = TokenCounter(codec, tokenizer)
        self.store = store
        self.fixed = FixedPart(codec, counter)
        self.history = History(codec, counter)
        self.known = 0  # how many messages of this request an earlier one had too
        self.last_view: View | None = None
        self._state = DigestState(self._typed)
        self._bytes_so_far = [0]  # of the history up to each message
        self._lock = threading.Lock()

    @property
    def bytes(self) -> int:
        """An estimate of the memory that it holds."""
        return _CONVERSATION_BYTES + self.fixed.bytes + self._bytes_so_far[-1]

    def _weigh_new_messages(self) -> None:
        del self._bytes_so_far[self.known + 1 :]
        for raw in self.history.raws[len(self._bytes_so_far) - 1 :]:
            self._bytes_so_far.append(self._bytes_so_far[-1] + _MESSAGE_BYTES + bytes_in(raw))

    @contextmanager
    def decoded(self, request: Mapping[str, Any]) -> Iterator[History]:
        """Take in a request's new messages, and keep other threads out until it is fitted."""
        with self._lock:
            try:
                self.fixed.follow(request)
                lead = len(self.fixed.messages)
                raws = self.history.codec.history(request)[lead:]
                self.known = self.history.follow(raws, lead)
                self.fixed.load(self.history.state.loaded)
                if self.last_view and self.last_view.length > self.known:
                    self.last_view = None
                if self._state.read_up_to > self.known:
                    self._state = DigestState(self._typed)
                yield self.history
            except BaseException:
                self.last_view, self._state = None, DigestState(self._typed)  # they may be ahead of the store
                raise
            finally:
                self._weigh_new_messages()
            if self.last_view and self.last_view.fold:
                self.history.settle(raws, self.last_view.fold.cut)

    def digest_state(self) -> DigestState:
        """Messages are read into it only once a fold or a reminder needs them."""
        history, opened = self.history, set[str]()
        if not self._state.read_up_to:
            self._state.reader.is_subagent = opens_with_a_task(self.fixed.prompt, history.messages)
        for position in range(self._state.read_up_to, len(history)):
            chain = history.items[position].chain
            for ref, message in self._unfolded(chain, history.messages[position], opened):
                self._state.read(message, position, ref)
        return self._state

    def _unfolded(self, ref: str, message: Message, opened: set[str]) -> Iterator[tuple[str, Message]]:
        """The message, with the originals in place of any digest in it."""
        waiting, newest_notes = [(ref, message)], ""
        while waiting:
            ref, message = waiting.pop()
            for at, part in enumerate(message.parts if message.role in ("user", "system") else ()):
                if not (isinstance(part, Text) and (found := stored_digest(part.text))):
                    continue
                root, after = found
                if root not in opened and (originals := _behind(self.store, root)):
                    opened.add(root)
                    newest_notes = newest_notes or notes_in(part.text)
                    self._state.earlier_notes = newest_notes or self._state.earlier_notes
                    rest = (*message.parts[:at], Text(after), *message.parts[at + 1 :])
                    waiting += [(ref, Message(message.role, rest)), *reversed(originals)]
                    break
            else:
                yield ref, message

    def unarchived(self, previous: Previous, now: float) -> WriteBatch:
        """The originals that this session does not hold yet."""
        batch = WriteBatch(now)
        if self.fixed.changed or not previous.own:
            batch.documents += self.fixed.documents()
        batch.documents += self.history.documents(previous.own.length if previous.own else 0)
        if previous.own:
            return batch
        # The session is new or was forgotten, so no page of the digest may be taken as archived.
        self._state = DigestState(self._typed)
        if fold := previous.start.fold:
            # This session must hold the pages too, or they would go when the other one is forgotten.
            for page in (*self.digest_state().pages(fold.told), fold.summary, fold.memory, fold.notes.text):
                batch.keep(page, "summary")
        return batch

    def unrecorded(self, previous: Previous) -> int:
        """How many messages may have been sent during an outage, by a process whose record never came."""
        since = previous.view.time if previous.view else None
        if isinstance(self.store, BufferedStore) and self.store.may_have_missed(since):
            return planner.newest_input(self.history.messages)
        return 0

    def was_sent(self, short_form: str) -> bool:
        """A short form is always archived before it is sent."""
        return self.store.source(ref_of(short_form)) is not None

    def saved(self, view: View, *, folded: bool) -> None:
        self.last_view = view
        if folded:
            self._state.mark_archived()


def _opening(codec: Codec, raws: Sequence[Json]) -> int:
    """A session may hold many conversations, such as subagents. Their first messages tell them apart."""
    for position, raw in enumerate(raws):
        message = decode_at(codec, raw, position)[1]
        if message.role != "system":
            return hash(message.text)
    return 0


class ConversationCache:
    """The conversations that a process has fitted lately, whichever store or tenant they belong to."""

    def __init__(self, most_bytes: int) -> None:
        self._recent: Recent[Hashable, Conversation] = Recent(most_bytes)
        self._lock = threading.Lock()

    @property
    def bytes(self) -> int:
        return self._recent.bytes

    @contextmanager
    def using(
        self, store: Store, session: str, codec: Codec, tokenizer: str, raws: Sequence[Json]
    ) -> Iterator[Conversation]:
        # A conversation holds its store, so no other store can have that id meanwhile.
        key = id(store), session, codec.format, tokenizer, _opening(codec, raws)
        with self._lock:
            conversation = self._recent.get(key) or Conversation(store, codec, tokenizer)
            self._recent.put(key, conversation, conversation.bytes)
        try:
            yield conversation
        finally:
            self._recent.put(key, conversation, conversation.bytes)
