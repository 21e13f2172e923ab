"""The `elbowroom` command. Only what the chosen subcommand needs is imported."""

import sys

# Each command's module and summary. The module has `configure_NAME(parser)` and `run_NAME(args) -> int`.
COMMANDS = {
    "replay": (
        "replay",
        "what a recorded conversation would have cost and missed, beside the usual policies",
    ),
    "fit": ("fit", "fit a request into a token budget"),
    "compress": ("compress", "compress a tool's output"),
    "exec": ("compress", "run a command and compress its output"),
    "recall": ("archive", "print an archived original, or part of it"),
    "search": ("archive", "search the archive"),
    "import": ("importing", "archive and index the logs that hosts have already written"),
    "forget": ("deleting", "delete an original, a session, a project or a secret"),
    "gc": ("deleting", "delete sessions that have not been used for a while"),
    "audit": ("audit", "what fills the window before the first prompt"),
    "depth": ("depth", "answer depths for a prompt, with token estimates"),
    "install": ("hosts", "set Elbowroom up in a host"),
    "uninstall": ("hosts", "take Elbowroom out of a host"),
    "doctor": ("doctor", "check the set-up end to end"),
    "hook": ("hosts", "serve one hook event from standard input"),
    "bridge": ("hosts", "serve a host's JavaScript plug-in on standard input"),
    "statusline": ("hosts", "print Claude Code's status line"),
    "handoff": ("handoff", "print a block that carries the work into a new session"),
    "mcp": ("hosts", "serve recall and search over MCP"),
    "proxy": ("proxy", "run the engine in front of a provider's API"),
    "run": ("proxy", "run an agent behind a private proxy"),
    "cost": ("cost", "where the tokens and the money went"),
    "dashboard": ("dashboard", "spend and the window over time, in a browser"),
}


def serve_host(name: str, host: str = "claude-code") -> int:
    """`hook` or `statusline`."""
    __import__(f"elbowroom.hosts.{host.replace('-', '_')}.{name}", fromlist=["serve"]).serve(
        sys.stdin.buffer, sys.stdout.buffer
    )
    return 0


def _spare_collections() -> None:
    """In a process as brief as a hook's, looking for garbage takes a tenth of the time, mostly at exit."""
    import atexit
    import gc

    gc.disable()
    atexit.register(gc.freeze)


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    # A host starts these at every tool call, so they skip argument parsing and its imports.
    if arguments in (["hook"], ["statusline"], ["hook", "codex"]):
        if argv is None:
            _spare_collections()
        return serve_host(*arguments)
    if arguments == ["bridge", "claude-code"]:
        from elbowroom.hosts.bridge import serve

        return serve("claude-code")
    from elbowroom.cli.dispatch import dispatch

    return dispatch(arguments, COMMANDS)
