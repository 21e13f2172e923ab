"""Runs the real Claude Code client against a scripted API, in a network that has only loopback."""
