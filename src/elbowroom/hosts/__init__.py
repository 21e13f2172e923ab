"""One thin adapter for each host. Adapters translate; policy stays in the engine."""
