"""The tokens that one request used, read from any provider's report. Hooks use this, so it imports little."""

from __future__ import annotations

from elbowroom._base.fields import count_at, table_at

COUNTERS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


class Usage:
    input = 0  # the part of the prompt that was neither read from the cache nor written to it
    output = 0  # reasoning included
    cache_read = 0
    cache_write = 0
    cache_write_1h = 0  # the part of `cache_write` that is kept for an hour

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in COUNTERS}


def read_usage(report: object) -> Usage:
    """From the `usage` of any of the three APIs, or of Codex's log. A missing or damaged count is 0."""
    usage = Usage()
    usage.output = count_at(report, "output_tokens") or count_at(report, "completion_tokens")
    prompt = count_at(report, "input_tokens") or count_at(report, "prompt_tokens")
    lifetimes = table_at(report, "cache_creation")
    for_an_hour = count_at(lifetimes, "ephemeral_1h_input_tokens")
    read = count_at(report, "cache_read_input_tokens")
    written = count_at(report, "cache_creation_input_tokens")
    written = written or count_at(lifetimes, "ephemeral_5m_input_tokens") + for_an_hour
    if (read or written) and not count_at(report, "prompt_tokens"):
        # Anthropic reports the cache's tokens beside the input. Everyone else includes them in it.
        usage.input, usage.cache_read, usage.cache_write = prompt, read, written
        usage.cache_write_1h = min(for_an_hour, written)
        return usage
    details = table_at(report, "input_tokens_details") or table_at(report, "prompt_tokens_details")
    read = count_at(details, "cached_tokens") or count_at(report, "cached_input_tokens")
    usage.cache_read = min(read, prompt)
    usage.cache_write = min(count_at(report, "cache_write_input_tokens"), prompt - usage.cache_read)
    usage.input = prompt - usage.cache_read - usage.cache_write
    return usage
