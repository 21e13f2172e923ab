"""Elbowroom's entries in the client's settings, and where they go. The plug-in's files are their source."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elbowroom import __version__
from elbowroom._base.home import claude_home, claude_state_path
from elbowroom.configfiles.claude import settings_paths
from elbowroom.configfiles.editing import ConfigFile, Receipt, receipt_name
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.client import is_own_command, own_hooks, own_hooks_in
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.hosts.claude_code.statusline import (
    FROM_USER_SETTINGS,
    OWN_LINE_VARIABLE,
    shell_words,
    users_status_line,
)
from elbowroom.hosts.program import hook_command, needed_file

# `-p` stops bash from reading BASH_ENV or importing functions, so the environment passes through unchanged.
# The script needs nothing of Elbowroom's to run a command, so removing the package cannot break the client.
_SCRIPT = r"""#!{bash} -p
# Written by `elbowroom install claude-code`, and removed by `elbowroom uninstall claude-code`.
case $1 in
*"eval "*" && pwd -P >| "*) ;;
*)
    # Not the Bash tool. Hooks, which have CLAUDE_PID, are written for sh; bash replaces itself with a server.
    [ -n "${{CLAUDE_PID-}}" ] && exec /bin/sh -c "$1"
    exec "$BASH" -c "$1"
    ;;
esac
case ${{SHELL-}} in *bash* | *zsh*) shell=$SHELL ;; *) shell=$BASH ;; esac
# The command keeps the client's streams. This script's own remarks, such as "Killed", go nowhere.
exec 9>&2 2>/dev/null
(exec "$shell" -c "$1" 2>&9 9>&-)
status=$?
if [ "$status" -ne 0 ] && [ -f /dev/fd/1 ]; then
    {python} -P -m elbowroom.hosts.claude_code.rescue "$1" </dev/null 9>&-
fi
exit "$status"
"""


def prefix_script(bash: str, python: str) -> str:
    return _SCRIPT.format(bash=bash, python=shlex.quote(python))


Json = dict[str, Any]

PLUGIN = Path(__file__).with_name("plugin")
PREFIX_VARIABLE = "CLAUDE_CODE_SHELL_PREFIX"
SERVER = "elbowroom"
SCOPES = ("user", "project", "local")

# What goes before the status line's command. Once Elbowroom is removed, the user's own line shows alone.
_WITH_USERS_LINE = 'export {carried} ; [ -e {needed} ] || exec sh -c "$' + OWN_LINE_VARIABLE + '" ; '
_WITH_NO_LINE = "[ ! -e {needed} ] || {carried}"


def plugin_hooks() -> dict[str, list[Json]]:
    return dict(json.loads((PLUGIN / "hooks" / "hooks.json").read_bytes())["hooks"])


def commands(program: Sequence[str]) -> dict[str, str]:
    """Each slash command's file name and text."""
    start = shlex.join(program)
    texts = {path.name: path.read_text("utf-8") for path in sorted((PLUGIN / "commands").glob("*.md"))}
    return {
        n: t.replace("`elbowroom ", f"`{start} ").replace("(elbowroom ", f"({start} ")
        for n, t in texts.items()
    }


def mod_files(folder: str, program: Sequence[str], project: str) -> dict[str, str]:
    """The mod alone, as a plug-in that the client finds by itself. An older client passes it over."""
    launch = {"command": [*program, "bridge", "claude-code"], "project": project}
    manifest = {"name": os.path.basename(folder), "version": __version__, "description": "Elbowroom's mod."}
    texts = {
        (".claude-plugin", "plugin.json"): json.dumps(manifest),
        ("hooks", "hooks.json"): json.dumps({"modules": ["./register.js"]}),
        ("hooks", "launch.js"): f"export default {json.dumps(launch)};",
        ("hooks", "register.js"): (PLUGIN / "hooks" / "register.js").read_text("utf-8").rstrip(),
    }
    return {os.path.join(folder, *names): f"{text}\n" for names, text in texts.items()}


def _strip(groups: list[Any]) -> None:
    for group in list(groups):
        if own := own_hooks_in(group):
            group["hooks"] = [hook for hook in group["hooks"] if hook not in own]
            if not group["hooks"]:
                groups.remove(group)


def add_hooks(file: ConfigFile, program: Sequence[str]) -> None:
    for event, (wanted,) in plugin_hooks().items():
        wanted["hooks"][0]["command"] = hook_command(program, "hook")
        groups = file.container("hooks", event, kind=list)
        if [group for group in groups if own_hooks_in(group)] != [wanted]:
            _strip(groups)
            groups.append(wanted)


def remove_hooks(file: ConfigFile) -> None:
    for event in dict(own_hooks(file.value)):
        _strip(file.get("hooks", event))
        file.prune("hooks", event)


def has_own_status_line(settings: Json) -> bool:
    return is_own_command(Fields(settings).table("statusLine").text("command"), "statusline")


def _is_handmade(settings: Json) -> bool:
    """The user has built a longer command around Elbowroom's, and that is theirs to keep."""
    words = shell_words(Fields(settings).table("statusLine").text("command"))
    program = [word for word in words[:-1] if not word.startswith(f"{OWN_LINE_VARIABLE}=")]
    if "-e" in program[:-1]:
        needed = shlex.quote(program[program.index("-e") + 1])
        for start in (_WITH_USERS_LINE, _WITH_NO_LINE):
            guard = shell_words(start.format(carried="", needed=needed))
            program = program[len(guard) :] if program[: len(guard)] == guard else program
    return has_own_status_line(settings) and len(program) != 1 and program[1:] != ["-P", "-m", "elbowroom"]


def add_status_line(file: ConfigFile, program: Sequence[str], inherited: str) -> None:
    """The user's own line, from this file or a weaker one, stays above Elbowroom's."""
    if _is_handmade(file.value):
        return
    own = users_status_line(file.value) or inherited
    start = _WITH_NO_LINE if own in ("", FROM_USER_SETTINGS) else _WITH_USERS_LINE
    carried = own and f"{OWN_LINE_VARIABLE}={shlex.quote(own)}"
    before = start.format(carried=carried, needed=shlex.quote(needed_file(program)))
    line = file.container("statusLine")
    if not line:
        line["type"] = "command"
    line["command"] = f"{before.rstrip()} {shlex.join([*program, 'statusline'])}"


def remove_status_line(file: ConfigFile, *, was_inherited: bool) -> None:
    settings = file.value
    if not has_own_status_line(settings) or (_is_handmade(settings) and not users_status_line(settings)):
        return
    if (own := users_status_line(settings)) and own != FROM_USER_SETTINGS and not was_inherited:
        settings["statusLine"]["command"] = own
    else:
        settings["statusLine"].clear()
        file.prune("statusLine")


def server_entry(program: Sequence[str]) -> Json:
    entry = json.loads((PLUGIN / ".mcp.json").read_bytes())["mcpServers"][SERVER]
    return {**entry, "command": program[0], "args": [*program[1:], *entry["args"]]}


class InstallPaths:
    """The files that an installation at one scope touches."""

    def __init__(self, scope: str) -> None:
        if scope not in SCOPES:
            raise BadInput(f"Claude Code has no {scope} scope; choose {', '.join(SCOPES)}")
        self.scope, self.project = scope, os.path.realpath(".")
        paths = settings_paths(self.project)
        self.is_home = scope == "project" and os.path.realpath(paths[scope]) == os.path.realpath(
            paths["user"]
        )
        self.settings = paths[scope]
        # A prefix that does not exist breaks every command, so it never goes into a file that others share.
        self.private_settings = paths["user" if scope == "user" else "local"]
        self.servers = os.path.join(self.project, ".mcp.json") if scope == "project" else claude_state_path()
        holder = ("projects", self.project) if scope == "local" else ()
        self.server_keys = (*holder, "mcpServers", SERVER)
        self.commands = os.path.join(os.path.dirname(self.settings), "commands", "elbowroom")
        self.receipt = Receipt(claude_home(), receipt_name(scope))
        if scope != "user":
            self.receipt.learn_from(
                Receipt(claude_home(), receipt_name("local" if scope == "project" else "project"))
            )
        self.mod = os.path.join(claude_home(), "skills", f"elbowroom-{receipt_name(scope)}")
        # Outside the project, so that moving the project does not take the prefix away.
        self.prefix = os.path.join(self.receipt.folder, f"shell-{receipt_name(scope)}")
