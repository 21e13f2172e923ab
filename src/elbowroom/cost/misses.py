"""Requests that paid again for a prefix that the one before had cached, and the likely reason."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from elbowroom.cost.summary import Finding, fresh_price, tariff_of
from elbowroom.transcripts.ledger import Request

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
_LONG_LIFE = 3600


def _cause(before: Request, request: Request, lifetime: int) -> str:
    if (request.model, request.fast) != (before.model, before.fast):
        return "model"
    if request.window != before.window:
        return "compaction"
    # Once the cache has expired, any other change costs nothing more.
    if request.time - before.time > lifetime:
        return "idle"
    if request.change in ("", "prompt") and request.prompt < (1 - _LEAST_SHARE) * before.prompt:
        return "history"
    return request.change or "unknown"


def cache_misses(requests: Sequence[Request]) -> Iterator[tuple[Request, Finding]]:
    """`requests` are those of one conversation, in order."""
    lifetime, is_cached = _SHORT_LIFE, False
    for before, request in pairwise(requests):
        if before.cache_write:
            lifetime = _LONG_LIFE if before.cache_write_1h else _SHORT_LIFE
            held = before.cache_read + before.cache_write
        else:
            # Without a charge for writes, a provider caches the whole prompt, if it has a cache at all.
            held = before.prompt if is_cached or before.cache_read else 0
        is_cached = is_cached or held > 0
        missed = held - request.cache_read
        if missed >= _LEAST_TOKENS:
            missed = min(missed, request.input + request.cache_write)
            if missed >= max(_LEAST_TOKENS, _LEAST_SHARE * held):
                cause = _cause(before, request, lifetime)
                yield request, Finding(request.time, tariff_of(request), fresh_price(request), missed, cause)
