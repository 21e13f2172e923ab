"""A conversation's window request by request, from the archive's events or from a client's transcript."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from elbowroom._base.references import ref_of
from elbowroom.conversation.actions import one_line
from elbowroom.dashboard.texts import Bundle, Shown
from elbowroom.errors import BadInput
from elbowroom.models import ModelTable
from elbowroom.replay.history import History, Output
from elbowroom.replay.scores import Turn
from elbowroom.store import Event, Store
from elbowroom.transcripts import Recording

_LABEL_CHARS = 140
_LARGEST_OUTPUTS = 100
_MOST_TEXT_CHARS = 8_000_000


class SessionView(Struct):
    id: str
    title: str
    source: str
    model: str
    project: str
    turns: list[Turn]
    compressed: list[Output]
    recalls: list[int]  # the tokens that each brought back
    warnings: list[str]
    largest_outputs: list[Output] = []
    texts: dict[str, Shown] = {}


def compressed_outputs(events: Iterable[Event]) -> list[Output]:
    outputs = {}
    for data in (event.data for event in events if event.kind == "compress"):
        label = one_line(": ".join(filter(None, (data.get("tool"), data.get("command")))), _LABEL_CHARS)
        ref, shown = data["ref"], data.get("shown") or data["ref"]
        sizes = data["tokens_before"], data["tokens_after"]
        outputs[ref, shown] = Output(ref, shown, label or ref, data.get("kind", ""), *sizes)
    return list(outputs.values())


def _recalls(events: Iterable[Event]) -> list[int]:
    return [event.data.get("tokens", 0) for event in events if event.kind == "recall"]


def _faults(events: Iterable[Event]) -> list[str]:
    faults = Counter(f"{e.data.get('where')}: {e.data.get('error')}" for e in events if e.kind == "fault")
    return [f"Fault in {text}" + (f" ({count} times)" if count > 1 else "") for text, count in faults.items()]


def _fitted_turn(event: Event) -> Turn:
    data = event.data
    return Turn(
        data["tokens_after"],
        data["kinds"],
        data["tokens_before"],
        event.time,
        budget=data.get("budget"),
        cached=data.get("cached_tokens"),
        cut="fold" if data.get("folded") else None,
        digest=data.get("digest"),
    )


def archived_session(store: Store, session: str) -> SessionView:
    found = next((each for each in store.sessions() if each.id == session), None)
    if found is None:
        raise BadInput(f"the archive has no session {session!r}")
    events = store.events(session=session)
    fits = [event for event in events if event.kind == "fit"]
    return SessionView(
        session,
        session,
        "store",
        fits[-1].data.get("model", "") if fits else "",
        found.project,
        [_fitted_turn(event) for event in fits],
        compressed_outputs(events),
        _recalls(events),
        _faults(events),
    )


def _as_reported(kinds: Mapping[str, int], reported: int | None) -> dict[str, int]:
    """The provider's count is the truth. What it has over the log's is system prompt, tools and thinking."""
    logged = sum(kinds.values())
    if reported and reported < logged:
        kinds = {kind: tokens * reported // logged for kind, tokens in kinds.items()}
        return {
            **kinds,
            max(kinds, key=kinds.__getitem__): max(kinds.values()) + reported - sum(kinds.values()),
        }
    return {**kinds, "unlogged": reported - logged} if reported else dict(kinds)


def _logged_turns(history: History) -> list[Turn]:
    recording = history.recording
    summaries = dict(zip(recording.compactions, recording.summaries, strict=True))
    counts = dict(enumerate(recording.prompt_tokens))
    kinds, turns = Counter(history.fixed), []
    start, digest, unlogged = 0, None, 0
    for end in history.ends:
        compacted = False
        for position in range(start, end + 1):
            # A compaction at `end` came before this request's answer, and so before the request.
            if (summary := summaries.pop(position, None)) is not None:
                kinds = Counter({**history.fixed, "digest": history.counter.count(summary)})
                digest, compacted = ref_of(summary) if summary else None, True
            if position < end:
                kinds.update(history.entries[position].kinds)
        # A request without a count of its own is taken to hide as much as the one before.
        sized = _as_reported(+kinds, counts.get(end) or kinds.total() + unlogged)
        unlogged, tokens, start = sized.get("unlogged", 0), sum(sized.values()), end
        turn = Turn(tokens, sized, tokens, history.time_at(end), history.label_at(end), digest=digest)
        turn.cut = "compaction" if compacted else None
        turns.append(turn)
    return turns


def logged_session(
    recording: Recording, title: str, events: Sequence[Event], models: ModelTable
) -> SessionView:
    """`events` are what Elbowroom's hooks recorded in the same session."""
    history = History(recording, models.tokenizer(recording.model))
    bundle = Bundle(_MOST_TEXT_CHARS)
    for summary in recording.summaries:
        bundle.add(summary, "summary")
    largest = heapq.nlargest(_LARGEST_OUTPUTS, history.outputs(), key=lambda pair: pair[0].tokens_before)
    for _, text in largest:
        bundle.add(text, "result")
    return SessionView(
        recording.id,
        title,
        recording.client,
        recording.model,
        recording.project,
        _logged_turns(history),
        compressed_outputs(events),
        _recalls(events),
        [*recording.warnings, *_faults(events)],
        [output for output, _ in largest],
        bundle.texts,
    )
