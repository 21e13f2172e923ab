"""The user's own status line, which Elbowroom's entry carries and prints above its own."""

from __future__ import annotations

from elbowroom.hosts.claude_code.client import is_own_command, settings_files
from elbowroom.hosts.claude_code.payload import Fields

OWN_LINE_VARIABLE = "ELBOWROOM_STATUSLINE_ABOVE"
# Stands for the line in the user's settings. That command may hold a key, and a project's file is shared.
FROM_USER_SETTINGS = "@user"


def shell_words(command: str) -> list[str]:
    import shlex

    try:
        return shlex.split(command)
    except ValueError:
        return []


def users_status_line(settings: object) -> str:
    """The command of the user's own, whether or not Elbowroom's has been put around it."""
    command = Fields(settings).table("statusLine").text("command")
    if not is_own_command(command, "statusline"):
        return command
    start = f"{OWN_LINE_VARIABLE}="
    return next((word.removeprefix(start) for word in shell_words(command) if word.startswith(start)), "")


def command_for(carried: str) -> str:
    if carried != FROM_USER_SETTINGS:
        return carried
    import json

    try:
        with open(settings_files("")["user"], "rb") as file:
            return users_status_line(json.loads(file.read().strip() or b"{}"))
    except FileNotFoundError:
        return ""
