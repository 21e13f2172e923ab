"""From the ledgers of one session to its summary."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache

from elbowroom.cost.misses import cache_misses
from elbowroom.cost.summary import Bucket, Finding, Summary, Tariff, fresh_price, tariff_at, tariff_of
from elbowroom.models import ModelTable, canonical_name
from elbowroom.transcripts.ledger import Ledger, Output, Part, Request, Skipped, Tally

# Medians over tool results. Tokenizing every log would take many times as long as reading it.
_BYTES_A_TOKEN = {"o200k": 3.5, "claude-1": 3.0, "claude-2": 2.15}

_tokenizer = lru_cache(256)(ModelTable().tokenizer)


def _tokens(size: int, model: str) -> int:
    return round(size / _BYTES_A_TOKEN[_tokenizer(model)])


def fullness(request: Request) -> int:
    """Orders the rows of one request: most output, then longest prompt, then the original before a copy."""
    return request.output << 33 | request.prompt << 1 | (not request.copied)


def fullest(ledgers: Sequence[Ledger]) -> dict[str, Request]:
    """A session's requests, each once."""
    if len(ledgers) == 1:
        return {request.id: request for request in ledgers[0].requests}
    best: dict[str, Request] = {}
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
    return max(0, conversation[0].prompt - _tokens(ledger.opening, conversation[0].model))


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
            yield Bucket(tariff_at(tally.logged, tally.model, 0), part, compactions, *counts)


def _unlogged(tallies: Sequence[Tally], requests: Sequence[Request]) -> Iterator[Bucket]:
    spans = defaultdict(list)
    for tally in tallies:
        spans[tally.start, tally.end].append(tally)
    in_order = sorted(requests, key=lambda request: request.time)
    times = [request.time for request in in_order]
    for (start, end), span in spans.items():
        yield from _remainders(span, in_order[bisect_left(times, start) : bisect_left(times, end)])


def summarize(
    ledgers: Sequence[Ledger], source: str, counted_elsewhere: Container[str] = frozenset()
) -> Summary:
    """The main log comes first. `counted_elsewhere` has the ids that another session holds more fully."""
    project = next((ledger.project for ledger in ledgers if ledger.project), "")
    summary = Summary(ledgers[0].session, project, source, Skipped())
    requests = fullest(ledgers)
    counted = {key: request for key, request in requests.items() if key not in counted_elsewhere}
    buckets: dict[tuple[Tariff, Part], Bucket] = {}
    for ledger in ledgers:
        conversation = conversation_of(ledger)
        resident = _resident(ledger, conversation)
        if ledger is ledgers[0]:
            summary.resident = resident
        for request in ledger.requests:
            if counted.get(request.id) is not request:
                continue
            prompt = request.prompt
            key = tariff_at(request.time, request.model, prompt, request.fast), request.part
            bucket = buckets.get(key) or buckets.setdefault(key, Bucket(*key))
            bucket.requests += 1
            bucket.input += request.input
            bucket.output += request.output
            bucket.cache_read += request.cache_read
            bucket.cache_write += request.cache_write
            bucket.cache_write_1h += request.cache_write_1h
            if resident and request.window >= 0:
                # The resident part heads the prompt, so it is the first thing that the cache serves.
                bucket.measured += prompt
                bucket.resident += resident if resident < prompt else prompt
                bucket.resident_read += resident if resident < request.cache_read else request.cache_read
        summary.misses += [miss for each, miss in cache_misses(conversation) if counted.get(each.id) is each]
        summary.largest += _findings(ledger, conversation, counted, ledger.largest)
        summary.repeats += _findings(ledger, conversation, counted, ledger.repeats)
        summary.skipped.add(ledger.skipped)
    summary.buckets = list(buckets.values())
    if tallies := [tally for tally in ledgers[0].tallies if tally.id not in counted_elsewhere]:
        summary.buckets += _unlogged(tallies, list(requests.values()))
    return summary
