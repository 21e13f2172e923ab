"""A session, condensed to what a report needs. It holds no prices, so it outlives a change in them."""

from __future__ import annotations

from bisect import bisect_left

from msgspec import Struct

from elbowroom.transcripts.ledger import Part, Request, Skipped

# Every time zone's midnight falls on a quarter of an hour.
BUCKET_SECONDS = 900

# The prompt lengths above which some model's prices change.
PRICE_STEPS = (0, 32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)


class Tariff(Struct, frozen=True, array_like=True, gc=False):
    """All that decides a request's prices."""

    time: int  # the start of the quarter hour
    model: str
    fast: bool
    step: int  # the greatest of `PRICE_STEPS` that the prompt is longer than


def tariff_at(time: float, model: str, prompt: int, fast: bool = False) -> Tariff:
    step = PRICE_STEPS[bisect_left(PRICE_STEPS, prompt, 1) - 1]
    return Tariff(int(time // BUCKET_SECONDS) * BUCKET_SECONDS, model, fast, step)


def tariff_of(request: Request) -> Tariff:
    return tariff_at(request.time, request.model, request.prompt, request.fast)


def fresh_price(request: Request) -> str:
    """Which of a model's prices this request paid for what the cache did not hold."""
    if request.input >= request.cache_write:
        return "input"
    return "cache_write_1h" if 2 * request.cache_write_1h > request.cache_write else "cache_write_5m"


class Bucket(Struct, array_like=True, gc=False):
    tariff: Tariff
    part: Part
    requests: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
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
