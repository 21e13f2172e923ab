"""The engine as an HTTP proxy in front of a provider's API. Serving needs the `proxy` extra."""
