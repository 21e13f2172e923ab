"""Send a recording's requests through every policy, and keep the score."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from elbowroom.errors import BadInput
from elbowroom.models import ModelTable
from elbowroom.replay.policies import TRIMMERS, Managed, Never, Policy, Update
from elbowroom.replay.scores import Billing, Conversation, Score, Turn, with_shares
from elbowroom.replay.timeline import Timeline, WeighedMessage
from elbowroom.replay.window import Needs, Seen, Window, instructions_in
from elbowroom.store import Store
from elbowroom.transcripts import Recording

DEFAULT_BUDGET = 64_000


class Options(Struct, frozen=True):
    budget: int = DEFAULT_BUDGET
    model: str = ""  # instead of the recording's
    tokenizer: str = "auto"
    cache: str = "5m"


class Replayed(Struct):
    summary: Conversation
    windows: dict[str, list[Turn]]
    timeline: Timeline


class _Request(Struct, frozen=True):
    """What is the same under every policy."""

    new: Sequence[WeighedMessage]
    time: float | None
    label: str
    needs: Needs
    instructions: int
    untrimmed_tokens: int
    is_cache_cold: bool


class _Player:
    def __init__(
        self, name: str, policy: Policy, timeline: Timeline, said: Counter[str], billing: Billing, budget: int
    ) -> None:
        self.score = Score(name)
        self.turns: list[Turn] = []
        self._policy, self._timeline, self._billing, self._budget = policy, timeline, billing, budget
        self._window = Window(timeline.fixed, said, splits_replies=timeline.codec.splits_replies)

    def play(self, request: _Request) -> None:
        score, window = self.score, self._window
        update = self._policy.advance(request.new, request.time)
        rewritten = update.kept < len(window)
        same = window.apply(update)
        tokens = window.kinds.total()
        cached = 0 if request.is_cache_cold else same
        cost_tokens, cost_usd = self._billing.cost(tokens, cached)

        score.requests += 1
        score.tokens_sent += tokens
        score.tokens_cached += cached
        score.peak_tokens = max(score.peak_tokens, tokens)
        score.cost_tokens += cost_tokens
        score.cost_usd = None if cost_usd is None else (score.cost_usd or 0) + cost_usd
        score.folds += update.folded
        score.rewrites += rewritten
        score.repairs += update.repairs
        score.over_budget += tokens > self._budget
        score.invalid += not window.is_paired or (rewritten and self._resends_thinking(update))
        self._count_misses(request)
        turn = Turn(
            tokens=tokens,
            kinds=dict(+window.kinds),
            history=request.untrimmed_tokens,
            time=request.time,
            label=request.label,
            budget=self._budget,
            cached=cached,
            digest=update.digest,
            cost_tokens=round(cost_tokens, 1),
            cost_usd=None if cost_usd is None else round(cost_usd, 6),
        )
        if update.folded:
            turn.cut = "fold"
        elif rewritten:
            turn.cut = "rewrite"
        self.turns.append(turn)

    def _resends_thinking(self, update: Update) -> bool:
        """Anthropic signs thinking together with all that came before it."""
        return self._timeline.codec.format == "anthropic" and any(
            entry.message.has_thinking for entry in update.added
        )

    def _count_misses(self, request: _Request) -> None:
        score, needs = self.score, request.needs
        for_names, for_lines = self._window.missing(needs.names), self._window.missing(needs.lines)
        score.name_steps += bool(needs.names)
        score.name_misses += bool(for_names)
        score.edit_steps += bool(needs.lines)
        score.edit_misses += bool(for_lines)
        score.instructions += request.instructions
        score.instructions_lost += request.instructions - self._window.instructions_in_view()
        for position in for_names | for_lines:
            score.repeated_fetches += 1
            score.repeated_tokens += self._timeline.entries[position].tokens


def _notes(timeline: Timeline, model: str, window: int | None) -> list[str]:
    recording = timeline.recording
    notes = list(recording.warnings)
    if count := len(recording.compactions):
        times = "once" if count == 1 else f"{count} times"
        notes.append(f"The client compacted {times}. Every policy starts from the whole history instead.")
    if window and sum(entry.tokens for entry in timeline.entries) > window:
        notes.append(f"Untrimmed, this would not fit the {window:,} tokens that {model} can take.")
    return notes


def replay(
    recording: Recording,
    options: Options,
    store: Store,
    models: ModelTable,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Replayed:
    """`store` is an empty one for the engine to work in."""
    model = options.model or recording.model
    if options.model:
        recording = structs.replace(recording, request={**recording.request, "model": model})
    tokenizer = models.tokenizer(model) if options.tokenizer == "auto" else options.tokenizer
    timeline = Timeline(recording, tokenizer)
    if timeline.codec.is_held_by_provider(recording.request):
        raise BadInput("its history is held by the provider, so the file has only a part of it")
    if not timeline.ends:
        raise BadInput("it holds no request to replay")
    room = options.budget - sum(timeline.fixed.values())
    billing = Billing(models.tiers(model) if model else [], options.cache)
    policies: dict[str, Policy] = {
        "elbowroom": Managed(timeline, store, options.budget, tokenizer, billing),
        "never": Never(),
        **{name: trimmer(room, timeline.counter) for name, trimmer in TRIMMERS.items()},
    }
    seen, said = Seen(), Counter[str]()
    players = [
        _Player(name, policy, timeline, said, billing, options.budget) for name, policy in policies.items()
    ]

    start, untrimmed, last_time = 0, sum(timeline.fixed.values()), None
    for done, end in enumerate(timeline.ends, 1):
        new, time = timeline.entries[start:end], timeline.time_at(end)
        for position, entry in enumerate(new, start):
            seen.add(entry, position)
            said.update(instructions_in(entry.message))
            untrimmed += entry.tokens
        is_cold = done == 1 or billing.has_expired(last_time, time)
        needs = seen.needs_of(timeline.calls_at(end))
        request = _Request(new, time, timeline.label_at(end), needs, said.total(), untrimmed, is_cold)
        for player in players:
            player.play(request)
        start, last_time = end, time or last_time
        progress(done, len(timeline.ends))

    repeats = timeline.repeats()
    summary = Conversation(
        recording.id,
        model,
        tokenizer,
        len(timeline.entries),
        len(timeline.ends),
        len(repeats),
        sum(output.tokens_before for output in repeats),
        with_shares([player.score for player in players]),
        _notes(timeline, model, models.window(model)),
    )
    return Replayed(summary, {player.score.policy: player.turns for player in players}, timeline)
