"""The engine as an HTTP proxy in front of a provider's API. Serving needs the `proxy` extra."""

CACHE_BYTES = 160 << 20  # for all of its caches together
