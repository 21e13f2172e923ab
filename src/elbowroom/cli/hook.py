"""`elbowroom hook`: serve one Claude Code hook event."""

import sys

from elbowroom.hosts.claude_code import hook


def configure(parser: object) -> None:
    """The event says which it is, so there are no options."""


def serve() -> int:
    hook.serve(sys.stdin.buffer, sys.stdout.buffer)
    return 0


def run(args: object) -> int:
    return serve()
