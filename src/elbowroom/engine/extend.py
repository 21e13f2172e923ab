"""Give new messages the form in which they are first sent, which they keep until they are folded."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from elbowroom._base.references import MARK, is_own_tool, ref_of
from elbowroom.compress import MAX_CHARS, SMALL_CHARS
from elbowroom.compress.contract import Earlier, Shrunk
from elbowroom.compress.exemptions import Exemptions
from elbowroom.conversation import Call, Message, Result, Text
from elbowroom.conversation.actions import action_of, tools_called
from elbowroom.conversation.calls import CallLog
from elbowroom.conversation.outcomes import is_stub
from elbowroom.digest import planner
from elbowroom.digest.pastes import within_tokens
from elbowroom.digest.sizing import fair_cap, shortened_to
from elbowroom.digest.working_set import render_reminder
from elbowroom.engine.conversation import Conversation
from elbowroom.engine.journal import Previous
from elbowroom.engine.outputs import keep_shown, shrink_output
from elbowroom.engine.reruns import is_rerun
from elbowroom.engine.results import FitOptions
from elbowroom.engine.view import Draft, Entry, Fold, View, raw_of, tokens_in, written
from elbowroom.formats.pairing import repair
from elbowroom.store.batch import WriteBatch

_SAID_CHARS = 500
_OUTPUTS_COMPARED = 200
_LATELY_MESSAGES = 12
# A script may print what recall returned in a later call, inside JSON, or behind other output.
_RETURNED_TEXT = re.compile(rf"{re.escape(MARK)} (?:recall er_|search: |hand-off for )")


def extend(conversation: Conversation, previous: Previous, room: int, options: FitOptions) -> Draft | None:
    """The last view with the new messages at its end; `None` if it is plain that they will not fit."""
    history, start, writes = conversation.history, previous.start, WriteBatch(options.now)
    extension = Extension(conversation, start, writes, room, compress=options.compress)
    extension.unrecorded = conversation.unrecorded(previous)
    added = extension.extend(start.length, start.entries, start.stale_before)
    if added is None:
        return None
    parent = start if start is previous.own and not start.is_base else None
    if parent and previous.is_of(history):
        return Draft(view=parent, writes=writes, parent=parent)
    view = View(
        length=len(history),
        entries=_with_reminder(conversation, start, (*start.entries, *added.entries), room),
        fold=start.fold,
        time=options.now,
        ends_open=added.ends_open,
        tools_version=start.tools_version,
        first_budget=0 if previous.view else options.budget,
    )
    return Draft(view=view, writes=writes, parent=parent, repairs=added.repairs)


class Extended(Struct, frozen=True):
    entries: list[Entry]
    repairs: int
    ends_open: bool


def _is_bulky(result: Result) -> bool:
    return SMALL_CHARS <= len(result.text) <= MAX_CHARS and not result.text.startswith(MARK)


class _Outputs:
    """The bulky outputs in view, of which a new one may be a repeat. They are read only once one comes."""

    def __init__(self, in_view: Sequence[Entry]) -> None:
        self.unread = list(in_view)
        self._calls = CallLog()
        self._found: list[Earlier] = []

    def latest(self) -> list[Earlier]:
        for entry in self.unread:
            self._calls.see(entry.message)
            for result in filter(_is_bulky, entry.message.results):
                label = action_of(self._calls.call_for(result)).label
                self._found.append(Earlier(ref_of(result.text), result.text, label))
        self.unread.clear()
        return self._found[-_OUTPUTS_COMPARED:]


class Extension:
    """Pairs and compresses a stretch of the history, for a view that follows `last`."""

    def __init__(
        self,
        conversation: Conversation,
        last: View,
        batch: WriteBatch,
        room: int,
        *,
        compress: Exemptions | None,
    ) -> None:
        self._history = conversation.history
        self._batch = batch
        self._room = room
        self._compress = compress
        # A fold compresses the newest turns a second time, but each saving is to be counted once.
        self._first_new = max(last.length, conversation.known)
        self._calls = CallLog()
        self._said = ""
        self._was_sent = conversation.was_sent
        self.unrecorded = 0  # a result before this position may have been sent whole, during an outage

    def extend(self, start: int, in_view: Sequence[Entry], stale_before: int) -> Extended | None:
        """The history from `start` on; `None` once it is plain that it will not fit behind `in_view`."""
        history = self._history
        before = (entry.message for entry in in_view)
        repaired = repair(history.codec, history.raws[start:], history.messages[start:], before)
        tied = history.codec.tied_to_thinking(history.raws[start:stale_before])
        entries = []
        for placed in repaired.messages:
            source = None if placed.source is None else start + placed.source
            stale = (
                source is not None and source < stale_before and history.messages[source].role == "assistant"
            )
            is_tied = source is not None and source - start in tied
            raw = history.codec.without_thinking(placed.raw) if stale and not is_tied else placed.raw
            if raw is not None:
                entries.append(written(history, source, raw))

        # Thinking is bound to what stood before it, so only what follows the last of it may be shortened.
        unbound = next(
            (at + 1 for at in reversed(range(len(entries))) if entries[at].message.has_thinking), 0
        )
        newest = planner.newest_input([entry.message for entry in entries])
        left, outputs = self._room - tokens_in(in_view), _Outputs(in_view)
        for index, entry in enumerate(entries):
            self._see(entry.message)
            if self._compress and index >= unbound and any(map(_is_bulky, entry.message.results)):
                entries[index] = self._compressed(entry, outputs.latest())
            outputs.unread.append(entries[index])
            left -= entries[index].tokens
            if left < 0 and index < newest and start < planner.newest_exchange(history.messages):
                return None
        if left < 0 and tokens_in(entries[newest:]) > planner.WHOLE_INPUT_SHARE * self._room:
            entries[newest:] = self._cut_down(entries[newest:], int(planner.CUT_INPUT_SHARE * self._room))
        return Extended(entries, repaired.repairs, repaired.ends_open)

    def _see(self, message: Message) -> None:
        self._calls.see(message)
        if message.role == "assistant" and (message.text or not self._history.codec.splits_replies):
            self._said = message.text[-_SAID_CHARS:]

    def _shrunk(
        self,
        entry: Entry,
        result: Result,
        call: Call,
        *,
        earlier: Sequence[Earlier] = (),
        cap: int | None = None,
    ) -> Shrunk:
        asked = "" if entry.source is None else self._history.items[entry.source].asked
        shrunk = shrink_output(
            result.text,
            query=f"{asked}\n{self._said}".strip(),
            asked=False,
            tool=call.name,
            command=action_of(call).subject,
            failed=result.failed,
            max_chars=cap,
            earlier=earlier,
        )
        keep_shown(result.text, shrunk, self._batch)
        return shrunk

    def _is_exempt(self, entry: Entry, call: Call) -> bool:
        if (
            not self._compress
            or any(map(is_own_tool, tools_called(call)))
            or self._compress.cover(call.name, action_of(call).command)
        ):
            return True
        return entry.source is not None and is_rerun(call, self._history.messages, entry.source)

    def _compressed(self, entry: Entry, earlier: Sequence[Earlier]) -> Entry:
        count = self._history.counter.count
        replacements = {}
        for index, part in enumerate(entry.message.parts):
            if isinstance(part, Result) and _is_bulky(part):
                call = self._calls.call_for(part)
                if (
                    self._is_exempt(entry, call)
                    or call.by_program
                    or _RETURNED_TEXT.search(part.text)
                    or self._calls.is_typed(part, entry.message)
                ):
                    continue
                shrunk = self._shrunk(entry, part, call, earlier=earlier)
                if shrunk.text == part.text or (after := count(shrunk.text)) >= (before := count(part.text)):
                    continue
                if (entry.source or 0) < self.unrecorded and not self._was_sent(shrunk.text):
                    continue
                replacements[index] = shrunk.text
                if entry.source is None or entry.source >= self._first_new:
                    self._batch.note_saving(
                        part.text,
                        shrunk,
                        tool=call.name,
                        command=action_of(call).subject,
                        before=before,
                        after=after,
                        via="fit",
                    )
        return self._rewritten(entry, replacements)

    def _rewritten(self, entry: Entry, replacements: dict[int, str]) -> Entry:
        if not replacements:
            return entry
        history = self._history
        return written(history, entry.source, history.codec.rewrite(raw_of(history, entry), replacements))

    def _cut_down(self, entries: Sequence[Entry], allowance: int) -> list[Entry]:
        """Shorten the longest texts to one length, so that the short ones stay whole."""
        count = self._history.counter.count
        sizes = [
            {
                at: count(part.text)
                for at, part in enumerate(entry.message.parts)
                # A program could not parse what is left of a result.
                if isinstance(part, Text)
                or (isinstance(part, Result) and not self._calls.call_for(part).by_program)
            }
            for entry in entries
        ]
        texts = [size for by_part in sizes for size in by_part.values()]
        cap = fair_cap(texts, allowance - (tokens_in(entries) - sum(texts)))
        if cap < planner.SHORTEST_CUT:
            return list(entries)
        return [
            self._rewritten(
                entry, {at: self._cut(entry, at, size, cap) for at, size in by_part.items() if size > cap}
            )
            for entry, by_part in zip(entries, sizes, strict=True)
        ]

    def _cut(self, entry: Entry, index: int, size: int, cap: int) -> str:
        part = entry.message.parts[index]
        assert isinstance(part, Text | Result)
        count = self._history.counter.count
        if self._compress and isinstance(part, Result) and _is_bulky(part):
            chars = int(0.8 * len(part.text) * cap / size)
            short = self._shrunk(entry, part, self._calls.call_for(part), cap=chars).text
            if count(short) <= cap:
                return short
        text = part.text
        if isinstance(part, Text):
            text = within_tokens(text, cap, count, lambda paste: self._batch.keep(paste, "shown"))
        short = shortened_to(text, cap, ref_of(part.text), count)
        # The long text may be one that Elbowroom wrote, and so not yet in the archive.
        self._batch.keep(part.text, "shown")
        self._batch.keep(short, "shown")
        return short


def _touches(messages: Sequence[Message]) -> list[tuple[str, str]]:
    actions = [
        action_of(call) for message in messages if message.role == "assistant" for call in message.calls
    ]
    return [
        (action.kind, path) for action in actions if action.kind in ("edit", "read") for path in action.paths
    ]


def _paths_returned_to(messages: Sequence[Message], newest: int, fold: Fold) -> list[str]:
    """The files that the exchange from `newest` on is the first to read, or to edit, in some time."""
    touches = _touches(messages[newest:])
    lately = set(_touches(messages[max(fold.cut, newest - _LATELY_MESSAGES) : newest])) if touches else set()
    return [path for kind, path in touches if (kind, path) not in lately]


def _unsent_reads(messages: Sequence[Message]) -> list[str]:
    """The files whose read the host answered with "unchanged", trusting a text that may be folded."""
    calls = CallLog()
    paths: list[str] = []
    for message in messages:
        calls.see(message)
        for result in message.results:
            if (action := action_of(calls.call_for(result))).kind == "read" and is_stub(result.text):
                paths += action.paths
    return paths


def _with_reminder(
    conversation: Conversation, last: View, entries: tuple[Entry, ...], room: int
) -> tuple[Entry, ...]:
    """Bring folded lines back into view when the work returns to their file.

    They are added to the newest result before it is first sent, so the request still only grows.
    """
    history = conversation.history
    if not last.fold or last.length != planner.newest_exchange(history.messages):
        return entries
    if any(call.by_program for message in history.messages[last.length :] for call in message.calls):
        return entries
    unsent = _unsent_reads(history.messages[last.length :])
    if not (paths := [*unsent, *_paths_returned_to(history.messages, last.length, last.fold)]):
        return entries
    state, cut = conversation.digest_state(), last.fold.cut
    allowance = planner.reminder_allowance(room, tokens_in(entries))
    files = list({file.path: file for path in paths if (file := state.files.find(path))}.values())
    new = range(len(last.entries), len(entries))
    if (at := next((at for at in reversed(new) if entries[at].message.results), None)) is None:
        return entries
    entry = entries[at]
    results = [(index, part) for index, part in enumerate(entry.message.parts) if isinstance(part, Result)]
    # A result with no text may be a structured one, which has no place for any.
    if not files or not results or not results[-1][1].text:
        return entries
    earlier = (result.text for other in entries if other.written for result in other.message.results)
    in_view = {line for text in (last.digest, *earlier) for line in text.split("\n")}
    reminders = [
        f"{MARK}: the earlier read of this file is folded; recall ref={file.read_ref} for it.]"
        for file in map(state.files.find, unsent)
        if file and file.read_ref and file.read_position < cut
    ]
    reminders.append(render_reminder(state, files, cut, in_view, allowance, history.counter.count))
    if not (reminder := "\n".join(filter(None, reminders))):
        return entries
    index, result = results[-1]
    raw = history.codec.rewrite(raw_of(history, entry), {index: f"{result.text}\n\n{reminder}"})
    return (*entries[:at], written(history, entry.source, raw), *entries[at + 1 :])
