"""A conversation's window request by request, from its transcript and from what the engine recorded.

A transcript holds the client's whole history. Behind the proxy or a plug-in, the model was sent something
shorter, and only the engine's record says what. So that record is used wherever there is one.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from msgspec import structs

from elbowroom._base.references import ref_of
from elbowroom.digest.voices import stored_digest
from elbowroom.replay.scores import Turn
from elbowroom.replay.timeline import Timeline
from elbowroom.store import Event


class ShownTurn(Turn):
    before: int | None = None  # for a cut: the last window and the messages that came since
    # The reference of what the client wrote at its last compaction. It may be the `digest` too.
    summary: str | None = None
    answered: float | None = None


def with_sizes_before(turns: Sequence[Turn]) -> list[ShownTurn]:
    """Several conversations can share a session's name, so a fold follows the one that it extends least."""
    shown = [ShownTurn(**structs.asdict(turn)) for turn in turns]
    for index, turn in enumerate(shown):
        if turn.cut in ("fold", "compaction"):
            shorter = (each for each in reversed(shown[:index]) if each.history <= turn.history)
            previous = max(shorter, key=lambda each: each.history, default=None)
            turn.before = turn.history - (previous.history - previous.tokens if previous else 0)
    return shown


def fitted_turns(events: Sequence[Event]) -> list[ShownTurn]:
    """A client that gets no answer sends the same history again. That is still one request."""
    turns, unanswered = [], None
    for event in events:
        if event.kind == "usage":
            unanswered = None
        elif event.kind == "fit":
            sent = event.data.get("chain"), event.data["tokens_after"]
            if sent != unanswered or not sent[0]:
                turns.append(_fitted_turn(event))
            unanswered = sent
    return with_sizes_before(turns)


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


def _at_most(kinds: Mapping[str, int], most: int) -> dict[str, int]:
    """Estimates, scaled down if they add up to more than `most`."""
    total = sum(kinds.values())
    if total <= most:
        return dict(kinds)
    scaled = {kind: tokens * most // total for kind, tokens in kinds.items()}
    scaled[max(kinds, key=kinds.__getitem__)] += most - sum(scaled.values())
    return scaled


def logged_turns(timeline: Timeline) -> list[ShownTurn]:
    """The provider's count is the truth. What it has over the log's is system prompt, tools and thinking."""
    recording, entries = timeline.recording, timeline.entries
    summaries = dict(zip(recording.compactions, recording.summaries, strict=True))
    counts, times = dict(enumerate(recording.prompt_tokens)), dict(enumerate(recording.times))
    leading = [*takewhile(lambda entry: entry.message.role == "system", entries)]
    estimated = Counter(timeline.fixed) + Counter(system=sum(entry.tokens for entry in leading))
    # The fixed part is the same in every request, so it is scaled once, to fit the smallest.
    fixed = Counter(_at_most(estimated, min(filter(None, counts.values()), default=estimated.total())))
    history: Counter[str] = Counter()
    turns: list[ShownTurn] = []
    start, unlogged, summary, digest = len(leading), 0, "", ""
    for end in timeline.ends:
        is_compacted, arrived = False, 0
        for position in range(start, end + 1):
            # A compaction at `end` came before this request's answer, and so before the request.
            if (text := summaries.pop(position, None)) is not None:
                summary, digest = (
                    ("", text) if stored_digest(text) else (text, recording.digests.get(position, ""))
                )
                is_compacted, history = True, Counter(digest=timeline.counter.count(summary + digest))
            if position < end:
                added = dict(entries[position].kinds)
                added["notices"] = added.pop("system", 0)
                history.update(added)
                arrived += 0 if is_compacted else entries[position].tokens
        # A request without a count of its own is taken to hide as much as the one before.
        tokens = counts.get(end) or fixed.total() + history.total() + unlogged
        kinds = fixed + Counter(_at_most(history, tokens - fixed.total()))
        kinds["unlogged"] = unlogged = tokens - kinds.total()
        turn = ShownTurn(tokens, dict(+kinds), tokens, timeline.time_at(end), timeline.label_at(end))
        turn.digest, turn.summary = (ref_of(each) if each else None for each in (digest or summary, summary))
        turn.answered = times.get(end)
        if is_compacted:
            turn.cut, turn.before = "compaction", turns[-1].tokens + arrived if turns else None
        turns.append(turn)
        start = end
    return turns


def merged(logged: Sequence[ShownTurn], fitted: Sequence[ShownTurn], client: str) -> list[ShownTurn]:
    """Each logged request gives way to the engine's records of it, which take over its label and compaction.

    A record belongs to the first answer logged after it. OpenCode dates an answer before its request.
    """
    timed = [index for index, turn in enumerate(logged) if turn.answered is not None]
    times = [logged[index].answered or 0.0 for index in timed]
    records: dict[int, list[ShownTurn]] = {}
    for fit in fitted:
        time = fit.time or 0.0
        at = max(bisect_right(times, time) - 1, 0) if client == "opencode" else bisect_left(times, time)
        waiting = len(logged) - 1 if logged and logged[-1].answered is None else len(logged)
        records.setdefault(timed[at] if at < len(timed) else waiting, []).append(fit)
    turns = []
    for index, turn in enumerate(logged):
        fits = records.get(index, [turn])
        for fit in fits:
            fit.summary, fit.digest = turn.summary, fit.digest or turn.digest
        fits[-1].label, fits[-1].answered = turn.label, turn.answered
        if turn.cut and not fits[-1].cut:
            fits[-1].cut, fits[-1].before = turn.cut, turn.before
        turns += fits
    return [*turns, *records.get(len(logged), [])]
