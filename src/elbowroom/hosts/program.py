"""How a host starts this installation of Elbowroom, whatever its PATH."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Mapping, Sequence

_ANSWER_SECONDS = 60


def program() -> list[str]:
    name = "elbowroom.exe" if os.name == "nt" else "elbowroom"
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    scripts = (os.path.join(sysconfig.get_path("scripts", scheme), name) for scheme in schemes)
    # `-P` keeps the project, which is the working directory, off the import path.
    words = next(
        ([path] for path in scripts if os.path.isfile(path)), [sys.executable, "-P", "-m", "elbowroom"]
    )
    return [word.replace(os.sep, "/") for word in words]


def own_start(words: Sequence[object], subcommand: str) -> list[str]:
    """The part of a registered command that runs this installation, or `elbowroom` on the PATH.

    `doctor` runs nothing else, because a project's settings may have come with a stranger's repository.
    """
    # A command starts the line, or follows an assignment or an operator.
    places = [0, *(at + 1 for at, word in enumerate(map(str, words)) if "=" in word or word[-1:] in "|;&")]
    for start in ([*program(), subcommand], ["elbowroom", subcommand]):
        if any(list(words[at : at + len(start)]) == start for at in places):
            return start
    return []


def check_server(
    entry: Mapping[str, object], environment: Mapping[str, str] | None = None
) -> tuple[bool, str]:
    """Start the MCP server of an entry in a host's settings, and ask for its tools."""
    arguments = entry.get("args")
    words = [entry.get("command"), *(arguments if isinstance(arguments, list) else [])]
    if not (command := own_start(words, "mcp")):
        return False, f"the MCP server `{' '.join(map(str, words))}` is not this installation; install again"
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "doctor", "version": "1"},
    }
    calls: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]
    pipe = subprocess.PIPE
    try:
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
        ) as server:
            assert server.stdin and server.stdout
            deadline = threading.Timer(_ANSWER_SECONDS, server.kill)
            deadline.start()
            try:
                for call in calls:
                    server.stdin.write(json.dumps({"jsonrpc": "2.0", **call}).encode() + b"\n")
                    server.stdin.flush()
                    answer = server.stdout.readline() if "id" in call else b""
            finally:
                deadline.cancel()
                server.kill()
        names = [tool["name"] for tool in json.loads(answer)["result"]["tools"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = (
            error if isinstance(error, FileNotFoundError | PermissionError) else "it gave no list of tools"
        )
        return False, f"the MCP server `{' '.join(command)}` does not work: {cause}"
    return "recall" in names, f"the MCP server offers {', '.join(names)}"
