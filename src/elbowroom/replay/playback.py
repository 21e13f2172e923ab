"""Send a recording's requests through every policy, and keep the score."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

from msgspec import Struct, structs

from elbowroom.budgets import COMPACTING_HOSTS, LEAST_BUDGETS
from elbowroom.errors import BadInput
from elbowroom.models import ModelTable
from elbowroom.replay.hosts import Compacting, Digests, Recorded
from elbowroom.replay.policies import TRIMMERS, Managed, Never, Policy, Update
from elbowroom.replay.scores import Billing, Conversation, Score, Turn, with_shares
from elbowroom.replay.timeline import Timeline, WeighedMessage
from elbowroom.replay.unlogged import Unlogged, unlogged_in
from elbowroom.replay.window import Needs, Seen, Window, instructions_in
from elbowroom.store import Store, open_store
from elbowroom.transcripts import Recording

DEFAULT_BUDGET = 64_000

# What the history gets even if the unlogged part fills the budget. Those requests count as over it.
_LEAST_ROOM = 4_000
# A cache works in blocks, so it always serves a little less than it could.
_LEAST_MISS = 2_048


class Options(Struct, frozen=True):
    budget: int = DEFAULT_BUDGET
    model: str = ""  # instead of the recording's
    tokenizer: str = "auto"
    cache: str = ""  # by default as the log shows it, or else for 5 minutes
    host: str = ""  # instead of the client that wrote the log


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
    most_cached: float  # less than the request before if the cache had expired, or really missed
    real_tokens: int | None
    real_cached: int | None


class _Table(Struct, frozen=True):
    """What the players share."""

    timeline: Timeline
    unlogged: Unlogged
    billing: Billing
    said: Counter[str]


class _Player:
    def __init__(self, name: str, policy: Policy, table: _Table, budget: int) -> None:
        self.score = Score(name)
        self.turns: list[Turn] = []
        self._policy, self._budget = policy, budget
        self._timeline = timeline = table.timeline
        self._billing, self._unlogged = table.billing, table.unlogged
        self._window = Window(timeline.fixed, table.said, splits_replies=timeline.codec.splits_replies)

    def _measure(self, request: _Request, same: int) -> tuple[Counter[str], int]:
        """The window's real tokens by kind, and how many of them the cache serves."""
        fixed, unlogged = self._timeline.fixed, self._unlogged
        kinds, logged_fixed = unlogged.added_to(self._window.kinds, fixed), sum(fixed.values())
        cached = unlogged.fixed + logged_fixed + int(unlogged.ratio * (same - logged_fixed))
        if isinstance(self._policy, Recorded) and request.real_tokens:
            added = self._policy.added_tokens
            real = request.real_tokens + added
            share = real / max(kinds.total(), 1)
            kinds = Counter({kind: int(share * tokens) for kind, tokens in kinds.items()})
            kinds["system"] += real - kinds.total()
            if request.real_cached is not None:
                # The digest comes right behind the fixed part, so a cache that reaches past it holds it too.
                is_held = same > logged_fixed and request.real_cached > unlogged.fixed + logged_fixed
                return kinds, request.real_cached + (added if is_held else 0)
            cached = cached if same == logged_fixed or not self.turns else self.turns[-1].tokens
        return kinds, int(min(cached, kinds.total(), request.most_cached))

    def _cost(
        self, request: _Request, update: Update, tokens: int, cached: int
    ) -> tuple[float, float | None]:
        cost_tokens, cost_usd = self._billing.cost(tokens, cached)
        if update.summary_tokens and self.turns:
            last = self.turns[-1].tokens
            more = self._billing.cost(last, int(min(last, request.most_cached)), update.summary_tokens)
            return cost_tokens + more[0], None if cost_usd is None else cost_usd + (more[1] or 0)
        return cost_tokens, cost_usd

    def play(self, request: _Request) -> None:
        score, window = self.score, self._window
        update = self._policy.advance(request.new, request.time)
        rewritten = update.kept < len(window)
        kinds, cached = self._measure(request, window.apply(update))
        tokens = kinds.total()
        cost_tokens, cost_usd = self._cost(request, update, tokens, cached)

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
        if not isinstance(self._policy, Recorded | Compacting):  # a host mends its own requests
            score.invalid += not window.is_paired or (rewritten and self._resends_thinking(update))
        self._count_misses(request)
        turn = Turn(
            tokens=tokens,
            kinds=dict(+kinds),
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
            turn.cut = "compaction" if update.summary_tokens else "fold"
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


def _room(table: _Table, budget: int) -> int:
    """What a budget leaves for the history, in the log's own tokens."""
    logged_room = budget - sum(table.timeline.fixed.values())
    room = int((logged_room - table.unlogged.fixed) / table.unlogged.ratio)
    return max(room, min(logged_room, _LEAST_ROOM)) if table.unlogged.fixed else room


def _players(
    table: _Table, options: Options, host: str, tokenizer: str, stores: tuple[Store, Store]
) -> list[_Player]:
    timeline, budget = table.timeline, options.budget
    fixed, room = sum(timeline.fixed.values()), _room(table, budget)
    policies: dict[str, Policy] = {
        "elbowroom": Managed(timeline, stores[0], fixed + room, tokenizer, table.billing),
        "never": Never(),
        **{name: trimmer(room, timeline.counter) for name, trimmer in TRIMMERS.items()},
    }
    new_digests = partial(Digests, timeline, stores[1], tokenizer, table.unlogged)
    if client := timeline.recording.client:
        policies["recorded"] = Recorded(timeline)
        if host == client and host in COMPACTING_HOSTS:
            policies["install_default"] = Recorded(timeline, new_digests())
    players = [_Player(name, policy, table, budget) for name, policy in policies.items()]
    if host:
        budget = max(budget, LEAST_BUDGETS[host])
        room = _room(table, budget)
        installed: Policy
        if host in COMPACTING_HOSTS:
            installed = Compacting(timeline, new_digests(), host, room)
        else:
            installed = Managed(timeline, stores[1], fixed + room, tokenizer, table.billing)
        players.append(_Player("install", installed, table, budget))
    return players


def _requests(table: _Table, is_cache_logged: bool) -> Iterator[_Request]:
    timeline, recording, seen = table.timeline, table.timeline.recording, Seen()
    start, history, last_time, last_real = 0, Counter(timeline.fixed), None, None
    for end in timeline.ends:
        new, time, real = timeline.entries[start:end], timeline.time_at(end), timeline.real_prompt(end)
        for position, entry in enumerate(new, start):
            seen.add(entry, position)
            table.said.update(instructions_in(entry.message))
            history.update(entry.kinds)
        most_cached = 0 if not start or table.billing.has_expired(last_time, time) else math.inf
        real_cached = recording.cached_tokens.get(real) if real and is_cache_logged else None
        is_compacted = any(start < at <= end for at in recording.compactions)
        if real_cached is not None and not is_compacted:
            # What made the real cache miss, such as a pause or a new tool, would under any policy.
            has_missed = not last_real or real_cached < min(last_real, real or 0) - _LEAST_MISS
            most_cached = real_cached if has_missed else math.inf
        yield _Request(
            new=new,
            time=time,
            label=timeline.label_at(end),
            needs=seen.needs_of(timeline.calls_at(end)),
            instructions=table.said.total(),
            untrimmed_tokens=table.unlogged.added_to(history, timeline.fixed).total(),
            most_cached=most_cached,
            real_tokens=real,
            real_cached=real_cached,
        )
        start, last_time, last_real = end, time or last_time, real


def _notes(table: _Table, budget: int, host: str) -> list[str]:
    recording, unlogged = table.timeline.recording, table.unlogged
    notes = list(recording.warnings)
    if count := len(recording.compactions):
        times = "once" if count == 1 else f"{count} times"
        notes.append(f"The client compacted {times}. The other policies start from the whole history.")
    if not all(recording.summaries):
        notes.append("The log lacks a summary of the client's, so its own misses are overstated.")
    lacking = [f"about {unlogged.fixed:,} tokens of system prompt and tools"] if unlogged.fixed else []
    if percent := round(100 * (unlogged.ratio - 1)):
        lacking.append(f"{percent}% on top of the history")
    if lacking:
        notes.append(f"The figures include what the log lacks: {', and '.join(lacking)}.")
    if unlogged.fixed + sum(table.timeline.fixed.values()) + _LEAST_ROOM > budget and unlogged.fixed:
        notes.append(f"So a budget of {budget:,} leaves no room to work, and no policy can keep to it.")
    if budget < LEAST_BUDGETS.get(host, 0):
        notes.append(f"`install {host}` raises a smaller budget to {LEAST_BUDGETS[host]:,}.")
    return notes


def replay(
    recording: Recording,
    options: Options,
    store: Store,
    models: ModelTable,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Replayed:
    """`store` is an empty one for the engine to work in."""
    model, host = options.model or recording.model, options.host or recording.client
    if options.model:
        recording = structs.replace(recording, request={**recording.request, "model": model})
    own_tokenizer = models.tokenizer(recording.model)
    tokenizer = models.tokenizer(model) if options.tokenizer == "auto" else options.tokenizer
    timeline = Timeline(recording, tokenizer)
    if timeline.codec.is_held_by_provider(recording.request):
        raise BadInput("its history is held by the provider, so the file has only a part of it")
    if not timeline.ends:
        raise BadInput("it holds no request to replay")
    # The provider's counts are those of the recorded model, and so say nothing of another tokenizer.
    is_recounted = tokenizer != own_tokenizer and any(recording.prompt_tokens)
    unlogged = unlogged_in(Timeline(recording, own_tokenizer) if is_recounted else timeline)
    if is_recounted:
        timeline.recording = structs.replace(recording, prompt_tokens=[])
    cache = options.cache or ("1h" if recording.has_hour_cache else "5m")
    table = _Table(timeline, unlogged, Billing(models.tiers(model) if model else [], cache), Counter())

    with closing(open_store(":memory:")) as for_install:
        players = _players(table, options, host, tokenizer, (store, for_install))
        # A log without one cached token is from a provider that does not report them.
        is_cache_logged = not options.cache and any(recording.cached_tokens.values())
        for done, request in enumerate(_requests(table, is_cache_logged), 1):
            for player in players:
                player.play(request)
            progress(done, len(timeline.ends))

    notes, window = _notes(table, options.budget, host), models.window(model)
    if overflows := bool(window and window < players[0].turns[-1].history):
        notes.append(f"Untrimmed, this would not fit the {window:,} tokens that {model} can take.")
    repeats = timeline.repeats()
    summary = Conversation(
        id=recording.id,
        model=model,
        tokenizer=tokenizer,
        messages=len(timeline.entries),
        requests=len(timeline.ends),
        repeated_calls=len(repeats),
        repeated_call_tokens=sum(output.tokens_before for output in repeats),
        scores=with_shares([player.score for player in players]),
        notes=notes,
        host=host,
        unlogged_tokens=unlogged.fixed,
        unlogged_ratio=round(unlogged.ratio, 3),
        overflows=overflows,
    )
    return Replayed(summary, {player.score.policy: player.turns for player in players}, timeline)
