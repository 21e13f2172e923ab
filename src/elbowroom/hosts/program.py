"""How a host starts this installation of Elbowroom, whatever its PATH."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Mapping, Sequence

from elbowroom.errors import BadInput

_ANSWER_SECONDS = 60


def require_user_scope(scope: str, host: str) -> None:
    if scope != "user":
        raise BadInput(f"{host} has one configuration for each user, so there is no {scope} scope")


def program() -> list[str]:
    name = "elbowroom.exe" if os.name == "nt" else "elbowroom"
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    scripts = (os.path.join(sysconfig.get_path("scripts", scheme), name) for scheme in schemes)
    # `-P` keeps the project, which is the working directory, off the import path.
    words = next(
        ([path] for path in scripts if os.path.isfile(path)), [sys.executable, "-P", "-m", "elbowroom"]
    )
    return [word.replace(os.sep, "/") for word in words]


def needed_file(start: Sequence[str]) -> str:
    """A package manager removes Elbowroom without telling the hosts. This file is then gone."""
    package = os.path.dirname(os.path.dirname(__file__))
    return start[0] if len(start) == 1 else os.path.join(package, "__main__.py")


def hook_command(start: Sequence[str], *arguments: str) -> str:
    """Once Elbowroom is removed, the command does nothing."""
    import shlex

    return f"[ ! -e {shlex.quote(needed_file(start))} ] || {shlex.join([*start, *arguments])}"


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


async def _tool_names(command: list[str], environment: Mapping[str, str] | None) -> list[str]:
    from mcp import Client, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(environment or os.environ))
    with open(os.devnull, "w") as unheard:
        async with Client(stdio_client(server, unheard)) as client:
            return [tool.name for tool in (await client.list_tools()).tools]


def check_server(
    entry: Mapping[str, object], environment: Mapping[str, str] | None = None
) -> tuple[bool, str]:
    """Start the MCP server of an entry in a host's settings, and ask for its tools."""
    import asyncio  # hooks use this module

    arguments = entry.get("args")
    words = [entry.get("command"), *(arguments if isinstance(arguments, list) else [])]
    if not (command := own_start(words, "mcp")):
        return False, f"the MCP server `{' '.join(map(str, words))}` is not this installation; install again"
    try:
        names = asyncio.run(asyncio.wait_for(_tool_names(command, environment), _ANSWER_SECONDS))
    except Exception as error:  # the SDK wraps whatever went wrong in groups
        cause = error if isinstance(error, FileNotFoundError | PermissionError) else "it lists no tools"
        return False, f"the MCP server `{' '.join(command)}` does not work: {cause}"
    return "recall" in names, f"the MCP server offers {', '.join(names)}"
