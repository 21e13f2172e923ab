"""The way of a request: decode, archive, compress what is new, fold if due, check, encode."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from elbowroom._base.references import ref_of
from elbowroom.digest import planner
from elbowroom.digest.notes import QUESTION_TOKENS, allows_prose, request_for
from elbowroom.engine.conversation import Conversation
from elbowroom.engine.extend import extend
from elbowroom.engine.fold import fold, fold_reason
from elbowroom.engine.history import KINDS, History
from elbowroom.engine.journal import Journal, Previous, notes_key
from elbowroom.engine.results import FitOptions, Fitted, NotesDue
from elbowroom.engine.view import Draft, View, attachments_in, raw_of, request_of, tokens_in
from elbowroom.errors import BudgetError, ElbowroomError, StoreError
from elbowroom.formats.pairing import repair
from elbowroom.store.outage import BufferedStore


def fit(conversation: Conversation, request: Mapping[str, Any], options: FitOptions) -> Fitted:
    with conversation.decoded(request) as history:
        room = _room_after_fixed_part(conversation, options)
        if isinstance(conversation.store, BufferedStore) and not conversation.store.catch_up(options.session):
            options = _in_outage(options)
        while True:
            ceiling = _room_in_outage(room, options) if options.in_outage else room
            journal = Journal(conversation.store, history, ref_of(options.session))
            previous = journal.previous(conversation.last_view, options.budget)
            originals = conversation.unarchived(previous, options.now)
            draft = extend(conversation, previous, ceiling, options)
            if reason := fold_reason(conversation, draft, previous, ceiling, options):
                draft = fold(reason, conversation, request, draft, previous, room, options)
            assert draft  # an extension that does not fit is a reason to fold
            check(history, draft, previous, ceiling)
            fitted = _encode(conversation, request, draft, room, options)
            if options.trial:
                return fitted
            _record(conversation, draft, previous, fitted, options)
            try:
                saved = journal.commit(originals, draft, previous, options)
            except StoreError:
                if options.in_outage or not isinstance(conversation.store, BufferedStore):
                    raise
                options = _in_outage(options)
                continue
            if saved:
                conversation.saved(saved, folded=draft.folded)
                return fitted
            # Another process fitted the same history first, and its view is the one that stands.
            options = structs.replace(options, fold=False)


def _in_outage(options: FitOptions) -> FitOptions:
    """Nothing can be archived, so nothing is cut for as long as the model takes the request."""
    return structs.replace(options, in_outage=True, compress=None)


def _room_in_outage(room: int, options: FitOptions) -> int:
    spare = 0 if options.fold else max(options.longest_prompt() - options.budget, 0)
    return room + int(spare / options.scale)


def _room_after_fixed_part(conversation: Conversation, options: FitOptions) -> int:
    fixed = conversation.fixed
    room = int((options.budget - options.reserve) / options.scale) - fixed.tokens
    if room < 0 or (room == 0 and len(conversation.history)):
        system, tools = options.scaled(fixed.system_tokens), options.scaled(fixed.tool_tokens)
        reserved = f", {options.reserve:,} reserved" if options.reserve else ""
        raise BudgetError(
            f"the fixed part of the request ({system:,} tokens of system prompt, {tools:,} of tools"
            f"{reserved}) leaves no room in the budget of {options.budget:,}"
        )
    return room


def check(history: History, draft: Draft, previous: Previous, room: int) -> None:
    """Refuse a view that breaks a promise. Nothing is saved yet, so a host can pass its request on."""
    entries = draft.view.entries
    sent_before = () if draft.folded else previous.start.entries
    added = entries[len(sent_before) :]
    raws = [raw_of(history, entry) for entry in added]
    mended = repair(
        history.codec, raws, [entry.message for entry in added], (entry.message for entry in sent_before)
    )
    if tokens_in(entries) > room:
        broken = "is over its budget"
    elif entries[: len(sent_before)] != sent_before:
        broken = "changes what was sent before"
    elif [placed.raw for placed in mended.messages] != raws:
        broken = "has a call or a result out of place"
    else:
        return
    raise ElbowroomError(
        f"the fitted request {broken}; this is a fault of Elbowroom's, and nothing was saved"
    )


def _encode(
    conversation: Conversation, request: Mapping[str, Any], draft: Draft, room: int, options: FitOptions
) -> Fitted:
    fixed, history, view = conversation.fixed, conversation.history, draft.view
    codec = history.codec
    return Fitted(
        request=request_of(view, history, request, len(fixed.messages)),
        tokens_before=options.scaled(fixed.tokens + history.tokens),
        tokens_after=options.scaled(fixed.tokens + tokens_in(view.entries)),
        folded=draft.folded,
        budget=options.budget,
        repairs=draft.repairs,
        digest=view.digest or None,
        format=codec.format,
        chain=history.chain_of(len(history)),
        notes_due=_notes_due(history, request, view, room, options),
        tools_version=view.tools_version,
        attachments=attachments_in(view.entries),
    )


def _notes_due(
    history: History, request: Mapping[str, Any], view: View, room: int, options: FitOptions
) -> NotesDue | None:
    if not history or not planner.NOTES_SHARE * room < tokens_in(view.entries) <= room - QUESTION_TOKENS:
        return None
    if not allows_prose(request):
        return None
    return NotesDue(
        question=request_for(room, request),
        session=options.session,
        key=notes_key(options.session, history, view.fold),
        chain=history.chain_of(len(history)),
        length=len(history),
    )


def _record(
    conversation: Conversation,
    draft: Draft,
    previous: Previous,
    fitted: Fitted,
    options: FitOptions,
) -> None:
    """Note what `cost` and the dashboard show of this request."""
    if fitted.digest and not draft.parent:
        draft.writes.keep(fitted.digest, "shown")
    if not options.record:
        return
    fixed = conversation.fixed
    kinds = dict.fromkeys(KINDS, 0) | {"system": fixed.system_tokens, "tools": fixed.tool_tokens}
    for entry in draft.view.entries:
        for kind, tokens in entry.weight.items():
            kinds[kind] += tokens
    cached = fixed.tokens if previous.view else 0
    if not draft.folded:
        cached += tokens_in(previous.start.entries)
    draft.writes.note(
        "fit",
        model=options.model,
        budget=fitted.budget,
        messages=len(fixed.messages) + len(conversation.history),
        tokens_before=fitted.tokens_before,
        tokens_after=fitted.tokens_after,
        folded=fitted.folded,
        repairs=fitted.repairs,
        cached_tokens=min(options.scaled(cached), fitted.tokens_after),
        digest=fitted.digest and ref_of(fitted.digest),
        chain=fitted.chain,
        kinds={kind: options.scaled(kinds[kind]) for kind in KINDS},
    )
