"""The tokens that one request used, read from any provider's report. Hooks use this, so it imports little."""

from __future__ import annotations

from elbowroom._base.fields import count_at, table_at, tables_at, text_at

COUNTERS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
# The tiers of service that have prices of their own. The standard tier is the empty string.
SERVICES = ("fast", "priority", "ultrafast", "flex", "batch")

# What providers call the cache's tokens, in the report itself or in its details of the prompt.
_READ = (
    "cache_read_input_tokens",
    "cached_tokens",
    "cached_input_tokens",
    "prompt_cache_hit_tokens",
    "num_cached_tokens",
)
_WRITTEN = (
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "cache_write_input_tokens",
    "cache_creation_tokens",
)
_LIFETIMES = ("cache_creation", "cache_creation_token_details")
# The passes of Anthropic's `iterations` in which the model writes the reply.
_REPLYING = ("message", "fallback_message")


class Usage:
    input = 0  # the part of the prompt that was neither read from the cache nor written to it
    output = 0  # reasoning included
    cache_read = 0
    cache_write = 0
    cache_write_1h = 0  # the part of `cache_write` that is kept for an hour
    model = ""  # where the report names one
    service = ""  # one of `SERVICES`

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in COUNTERS}


def service_of(*holders: object) -> str:
    """The tier that a usage report, a reply or a client's settings name."""
    named = (text_at(holder, key) for key in ("speed", "service_tier") for holder in holders)
    return next((name for name in named if name in SERVICES), "")


def read_usage(report: object) -> Usage:
    """From the `usage` of any of the three APIs, or of Codex's log. A missing or damaged count is 0."""
    details = table_at(report, "input_tokens_details") or table_at(report, "prompt_tokens_details")

    def count(names: tuple[str, ...]) -> int:
        return max(count_at(holder, name) for holder in (report, details) for name in names)

    lifetimes: dict[str, object] = {}
    for name in _LIFETIMES:
        lifetimes |= table_at(report, name) or table_at(details, name)
    for_an_hour = count_at(lifetimes, "ephemeral_1h_input_tokens")
    read = count(_READ)
    written = count(_WRITTEN) or count_at(lifetimes, "ephemeral_5m_input_tokens") + for_an_hour
    prompt = count_at(report, "prompt_tokens") or count_at(report, "input_tokens")
    if _has_cache_beside_input(report):
        prompt += read + written

    usage = Usage()
    usage.cache_read = min(read, prompt)
    usage.cache_write = min(written, prompt - usage.cache_read)
    usage.cache_write_1h = min(for_an_hour, usage.cache_write)
    usage.input = prompt - usage.cache_read - usage.cache_write
    usage.output = count_at(report, "output_tokens") or count_at(report, "completion_tokens")
    # xAI and Gemini leave reasoning out of the completion's tokens, but not out of the total.
    if count_at(report, "prompt_tokens"):
        usage.output = max(usage.output, count_at(report, "total_tokens") - prompt)
    usage.model, usage.service = text_at(report, "model"), service_of(report)
    return usage


def last_pass(report: object) -> Usage:
    """What shows the size of the context. Around an advisor, a report adds up several passes over it."""
    replying = [one for one in tables_at(report, "iterations") if text_at(one, "type") in _REPLYING]
    last = read_usage(replying[-1] if len(replying) > 1 else report)
    return last if last.prompt else read_usage(report)


def _has_cache_beside_input(report: object) -> bool:
    """Anthropic reports the cache's tokens beside the input. Everyone else includes them in it."""
    if count_at(report, "prompt_tokens"):
        return False
    is_counted = count_at(report, _READ[0]) or count_at(report, _WRITTEN[0])
    return bool(is_counted or table_at(report, _LIFETIMES[0]))


def read_charges(reply: object) -> list[Usage]:
    """All that a reply is billed for: its own usage first, then the passes that this leaves out.

    Those are a provider's own compaction, an advisor, and a model that gave up before a fallback took over.
    """
    report = table_at(reply, "usage")
    if not report:
        return []
    own, passes = read_usage(report), tables_at(report, "iterations")
    replying = [one for one in passes if text_at(one, "type") in _REPLYING]
    apart = [read_usage(one) for one in passes if text_at(one, "type") not in _REPLYING]
    if replying and replying[-1]["type"] == "fallback_message":
        served = text_at(replying[-1], "model")
        declined = [one for one in map(read_usage, replying) if one.model != served]
        if own.prompt >= sum(read_usage(one).prompt for one in replying):
            for name in COUNTERS:  # the report includes them, but they have another model's prices
                setattr(own, name, max(getattr(own, name) - sum(getattr(one, name) for one in declined), 0))
        apart += declined
    for usage in (own, *apart):
        usage.model = usage.model or text_at(reply, "model")
        usage.service = service_of(report, reply)
    return [own, *apart]
