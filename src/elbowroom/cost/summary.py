"""A session, condensed to what a report needs. It holds no prices, so it outlives a change in them."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct

from elbowroom.budgets import USUAL_SUMMARY_TOKENS, digest_tokens
from elbowroom.models import ModelTable, canonical_name
from elbowroom.transcripts.ledger import Counts, Ledger, Output, Part, Request, Skipped, Tally
from elbowroom.usage import COUNTERS

# Every time zone's midnight falls on a quarter of an hour.
BUCKET_SECONDS = 900

# The prompt lengths above which some model's prices change.
PRICE_STEPS = (0, 32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)


class Tariff(Struct, frozen=True, array_like=True, gc=False):
    """All that decides a request's prices."""

    time: int  # the start of the quarter hour
    model: str
    service: str
    step: int  # the greatest of `PRICE_STEPS` that the prompt is longer than


def tariff_at(time: float, model: str, prompt: int, service: str = "") -> Tariff:
    step = PRICE_STEPS[bisect_left(PRICE_STEPS, prompt, 1) - 1]
    return Tariff(int(time // BUCKET_SECONDS) * BUCKET_SECONDS, model, service, step)


def tariff_of(request: Request) -> Tariff:
    return tariff_at(request.time, request.model, request.context, request.service)


def fresh_price(request: Request) -> str:
    """Which of a model's prices this request paid for what the cache did not hold."""
    if request.input >= request.cache_write:
        return "input"
    return "cache_write_1h" if 2 * request.cache_write_1h > request.cache_write else "cache_write_5m"


class Bucket(Counts):
    tariff: Tariff
    part: Part
    requests: int = 0
    measured: int = 0  # prompt tokens of the requests whose resident part is known
    resident: int = 0
    resident_read: int = 0


class Finding(Struct, array_like=True, gc=False):
    """Tokens with a story: a cache miss, a large output or a repeated read."""

    time: float
    tariff: Tariff
    fresh_price: str
    tokens: int
    name: str  # the cause or the tool
    subject: str = ""
    carried: int = 0  # the requests that held these tokens
    pause: float = 0  # seconds since the request before a miss


class Spared(Struct, array_like=True, gc=False):
    """What a budget would have changed. It can add tokens too, so the counts can be negative."""

    tariff: Tariff
    fresh_price: str
    read: int = 0
    fresh: int = 0
    compactions: int = 0


class Summary(Struct, array_like=True, gc=False):
    session: str
    project: str
    source: str
    skipped: Skipped
    damaged_log: str = ""  # one of the logs that had rows skipped
    resident: int = 0  # tokens, or 0 if not known
    buckets: list[Bucket] = []
    misses: list[Finding] = []
    largest: list[Finding] = []
    repeats: list[Finding] = []
    spared: list[Spared] = []  # under `TRIED_BUDGET`


CAUSES = {
    "idle": "the cache expired during a pause",
    "model": "the model or its speed changed, and each has its own cache",
    "compaction": "a compaction replaced the history",
    "tools": "the list of tools changed",
    "system": "the system prompt changed",
    "shape": "the system prompt or the tools changed",
    "upgrade": "the client was upgraded",
    "history": "earlier messages were rewound, cleared or folded",
    "effort": "the effort or thinking setting changed",
    "prompt": "a new prompt or skill came, at which clients may drop old thinking",
    "unknown": "the log shows no reason; the provider may have dropped the entry",
}

# Caches work in blocks, and a turn's thinking may be dropped at the next, so a small shortfall is normal.
_LEAST_TOKENS = 2048
_LEAST_SHARE = 0.05

_SHORT_LIFE = 300
LONG_LIFE = 3600


def _cause(before: Request, request: Request, lifetime: int) -> str:
    if (request.model, request.service) != (before.model, before.service):
        return "model"
    if request.window != before.window:
        return "compaction"
    # Once the cache has expired, any other change costs nothing more.
    if request.time - before.time > lifetime:
        return "idle"
    if request.change in ("", "prompt") and request.context < (1 - _LEAST_SHARE) * before.context:
        return "history"
    return request.change or "unknown"


def cache_misses(requests: Sequence[Request]) -> Iterator[tuple[Request, Finding]]:
    """`requests` are those of one conversation, in order."""
    lifetime, is_cached = _SHORT_LIFE, False
    for before, request in pairwise(requests):
        if before.cache_write:
            lifetime = LONG_LIFE if before.cache_write_1h else _SHORT_LIFE
            held = before.cache_read + before.cache_write
        else:
            # Without a charge for writes, a provider caches the whole prompt, if it has a cache at all.
            held = before.prompt if is_cached or before.cache_read else 0
        is_cached = is_cached or held > 0
        missed = held - request.cache_read
        if before.earlier_passes:
            missed = min(held, before.context) - request.cache_read
        if missed >= _LEAST_TOKENS:
            missed = min(missed, request.input + request.cache_write)
            if missed >= max(_LEAST_TOKENS, _LEAST_SHARE * held):
                cause = _cause(before, request, lifetime)
                miss = Finding(request.time, tariff_of(request), fresh_price(request), missed, cause)
                miss.pause = request.time - before.time
                yield request, miss


TRIED_BUDGET = 120_000


def _under_budget(
    conversation: Sequence[Request], resident: int, counted: dict[str, Request]
) -> list[Spared]:
    """Follow the sizes of a conversation as if the host had compacted at the budget, and added a digest."""
    kept = resident + USUAL_SUMMARY_TOKENS
    after = kept + digest_tokens(TRIED_BUDGET, TRIED_BUDGET - kept)
    if after > TRIED_BUDGET * 3 // 4:
        return []  # a set-up this large needs a larger budget
    spared: list[Spared] = []
    removed = window = 0
    for request in conversation:
        size = request.input + request.cache_read + request.cache_write - request.earlier_passes
        if request.window != window or size < removed + kept:
            removed, window = 0, request.window
        is_full = size - removed > TRIED_BUDGET
        if (removed or is_full) and counted.get(request.id) is request:
            if is_full or not spared or request.time - spared[-1].tariff.time >= BUCKET_SECONDS:
                spared.append(Spared(tariff_of(request), fresh_price(request)))
            read = min(removed, max(request.cache_read - resident, 0))
            spared[-1].read += read
            spared[-1].fresh += removed - read
            if is_full:
                # The call for the summary takes this request's place, and then the request is written anew.
                spared[-1].read -= resident
                spared[-1].fresh -= after - resident
                spared[-1].compactions += 1
        if is_full:
            removed = size - after
    return spared


# Medians over tool results. Tokenizing every log would take many times as long as reading it.
_BYTES_A_TOKEN = {"o200k": 3.5, "claude-1": 3.0, "claude-2": 2.15}

_tokenizer = lru_cache(256)(ModelTable().tokenizer)


def _tokens(size: int, model: str) -> int:
    return round(size / _BYTES_A_TOKEN[_tokenizer(model)])


def fullness(request: Request) -> int:
    """Orders the rows of one request: most output, then longest prompt, then the original before a copy."""
    prompt = request.input + request.cache_read + request.cache_write
    return request.output << 33 | prompt << 1 | (not request.copied)


def fullest(ledgers: Sequence[Ledger]) -> dict[str, Request]:
    """A session's requests, each once."""
    best = {request.id: request for ledger in ledgers for request in ledger.requests}
    if len(best) == sum(len(ledger.requests) for ledger in ledgers):
        return best
    best = {}
    for ledger in ledgers:
        for request in ledger.requests:
            other = best.setdefault(request.id, request)
            if other is not request and fullness(request) > fullness(other):
                best[request.id] = request
    return best


def conversation_of(ledger: Ledger) -> list[Request]:
    return [request for request in ledger.requests if request.window >= 0]


def _resident(ledger: Ledger, conversation: Sequence[Request]) -> int:
    if ledger.opening is None or not conversation:
        return 0
    return max(0, conversation[0].context - _tokens(ledger.opening, conversation[0].model))


def _findings(
    ledger: Ledger, conversation: Sequence[Request], counted: dict[str, Request], outputs: Sequence[Output]
) -> Iterator[Finding]:
    if not outputs:
        return
    place = {request.id: index for index, request in enumerate(conversation)}
    window_end = {request.window: index for index, request in enumerate(conversation)}
    for output in outputs:
        after = output.after
        while after and ledger.requests[after].window < 0:
            after -= 1
        caller = ledger.requests[after]
        if caller.id in place and counted.get(caller.id) is caller:
            carried = window_end[caller.window] - place[caller.id]
            carrier = conversation[place[caller.id] + bool(carried)]
            tokens = _tokens(output.size, carrier.model)
            price = fresh_price(carrier)
            yield Finding(caller.time, tariff_of(caller), price, tokens, output.tool, output.subject, carried)


def _counts(request: Request) -> tuple[int, ...]:
    return request.input, request.output, request.cache_read, request.cache_write


def _remainders(tallies: Sequence[Tally], requests: Sequence[Request]) -> Iterator[Bucket]:
    """What the client's running total gained over one span, beyond the requests logged within it."""
    logged: dict[str, list[int]] = defaultdict(lambda: [0] * 4)
    for request in requests:
        sums = logged[canonical_name(request.model)]
        sums[:] = map(sum, zip(sums, _counts(request), strict=True))
    # A gateway may answer under another model's name, so the sum over all models is a limit too.
    spare = [
        sum(tally.counts[kind] for tally in tallies) - sum(sums[kind] for sums in logged.values())
        for kind in range(4)
    ]
    # The conversation's model reads the most, and is the one that writes a compaction's summary.
    for rank, tally in enumerate(sorted(tallies, key=lambda tally: -tally.counts[2])):
        sums = logged[canonical_name(tally.model)]
        counts = [max(0, min(tally.counts[kind] - sums[kind], spare[kind])) for kind in range(4)]
        for kind, count in enumerate(counts):
            spare[kind] -= count
            sums[kind] = max(0, sums[kind] - tally.counts[kind])
        if any(counts):
            compactions = 0 if rank else tally.compactions
            part: Part = "extra_compaction" if compactions else "extra_side_requests"
            yield Bucket(
                tariff_at(tally.logged, tally.model, 0),
                part,
                compactions,
                **dict(zip(COUNTERS, counts, strict=False)),
            )


def _unlogged(tallies: Sequence[Tally], requests: Sequence[Request]) -> Iterator[Bucket]:
    spans = defaultdict(list)
    for tally in tallies:
        spans[tally.start, tally.end].append(tally)
    in_order = sorted(requests, key=lambda request: request.time)
    times = [request.time for request in in_order]
    for (start, end), span in spans.items():
        yield from _remainders(span, in_order[bisect_left(times, start) : bisect_left(times, end)])


def _runs(requests: Sequence[Request]) -> Iterator[tuple[Tariff, list[Request]]]:
    """Neighbours that have the same prices, and are of the same part of a session."""
    run: list[Request] = []
    last = None
    for each in requests:
        context = each.input + each.cache_read + each.cache_write - each.earlier_passes
        step = bisect_left(PRICE_STEPS, context, 1)
        key = each.time // BUCKET_SECONDS, step, each.model, each.service, each.part, each.window
        if key != last and run:
            yield tariff_of(run[0]), run
            run = []
        last = key
        run.append(each)
    if run:
        yield tariff_of(run[0]), run


_counters = attrgetter(*COUNTERS)


def _fill(bucket: Bucket, run: Sequence[Request], resident: int) -> None:
    inputs, outputs, reads, writes, long_writes = zip(*map(_counters, run), strict=True)
    sums = Counts(
        input=sum(inputs),
        output=sum(outputs),
        cache_read=sum(reads),
        cache_write=sum(writes),
        cache_write_1h=sum(long_writes),
    )
    bucket.requests += len(run)
    bucket.add_counts(sums)
    if resident and run[0].window >= 0:
        # The resident part heads the prompt, so it is the first thing that the cache serves.
        bucket.measured += sums.prompt
        if min(reads) >= resident:
            bucket.resident += resident * len(run)
            bucket.resident_read += resident * len(run)
        else:
            bucket.resident += sum([min(resident, each.prompt) for each in run])
            bucket.resident_read += sum([min(resident, read) for read in reads])


def summarize(
    ledgers: Sequence[Ledger], source: str, counted_elsewhere: Collection[str] = frozenset()
) -> Summary:
    """The main log comes first. `counted_elsewhere` has the ids that another session holds more fully."""
    project = next((ledger.project for ledger in ledgers if ledger.project), "")
    summary = Summary(ledgers[0].session, project, source, Skipped())
    counted = requests = fullest(ledgers)
    if counted_elsewhere:
        counted = {key: request for key, request in requests.items() if key not in counted_elsewhere}
    buckets: dict[tuple[Tariff, Part], Bucket] = {}
    for ledger in ledgers:
        conversation = conversation_of(ledger)
        resident = _resident(ledger, conversation)
        if ledger is ledgers[0]:
            summary.resident = resident
        for tariff, run in _runs([each for each in ledger.requests if counted.get(each.id) is each]):
            key = tariff, run[0].part
            _fill(buckets.get(key) or buckets.setdefault(key, Bucket(*key)), run, resident)
        summary.misses += [miss for each, miss in cache_misses(conversation) if counted.get(each.id) is each]
        summary.spared += _under_budget(conversation, resident, counted)
        summary.largest += _findings(ledger, conversation, counted, ledger.largest)
        summary.repeats += _findings(ledger, conversation, counted, ledger.repeats)
        summary.skipped.add(ledger.skipped)
    summary.buckets = list(buckets.values())
    if tallies := [tally for tally in ledgers[0].tallies if tally.id not in counted_elsewhere]:
        summary.buckets += _unlogged(tallies, list(requests.values()))
    return summary
