"""The `elbowroom` command. Only the chosen subcommand's module is imported."""

import sys

# Each module has `configure(parser)` and `run(args) -> int`.
COMMANDS = {
    "replay": "what a recorded conversation would have cost and missed, beside the usual policies",
    "fit": "fit a request into a token budget",
    "compress": "compress a tool's output",
    "exec": "run a command and compress its output",
    "recall": "print an archived original, or part of it",
    "search": "search the archive",
    "forget": "delete an original or a session",
    "gc": "delete sessions that have not been used for a while",
    "audit": "what fills the window before the first prompt",
    "depth": "answer depths for a prompt, with token estimates",
    "install": "set Elbowroom up in a host",
    "uninstall": "take Elbowroom out of a host",
    "doctor": "check the set-up end to end",
    "hook": "serve one Claude Code hook event from standard input",
    "statusline": "print Claude Code's status line",
    "handoff": "print a block that carries the work into a new session",
    "mcp": "serve recall and search over MCP",
    "proxy": "run the engine in front of a provider's API",
    "run": "run an agent behind a private proxy",
    "cost": "where the tokens and the money went",
    "dashboard": "spend and the window over time, in a browser",
}

# A host starts these at every tool call, so they skip argument parsing and its imports.
_FREQUENT = ("hook", "statusline")


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if len(arguments) == 1 and arguments[0] in _FREQUENT:
        module = __import__(f"elbowroom.cli.{arguments[0]}", fromlist=["serve"])
        return int(module.serve())
    from elbowroom.cli._dispatch import dispatch

    return dispatch(arguments, COMMANDS)
