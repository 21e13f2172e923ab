"""`elbowroom statusline`: print Claude Code's status line."""

import sys

from elbowroom.hosts.claude_code import statusline


def configure(parser: object) -> None:
    """All that it needs comes on standard input."""


def serve() -> int:
    statusline.serve(sys.stdin.buffer, sys.stdout.buffer)
    return 0


def run(args: object) -> int:
    return serve()
