"""Put Elbowroom into Claude Code's settings, and take it out again."""

from __future__ import annotations

import os
import shutil
import sys

from elbowroom.configfiles.json_file import JsonFile
from elbowroom.configfiles.text_file import TextFile
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code import registration
from elbowroom.hosts.claude_code.checks import check, is_own_prefix, plugin_is_enabled
from elbowroom.hosts.claude_code.client import read_settings, settings_files
from elbowroom.hosts.claude_code.files import remove
from elbowroom.hosts.claude_code.own_line import FROM_USER_SETTINGS, users_status_line
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.hosts.claude_code.places import Places
from elbowroom.hosts.claude_code.registration import PREFIX_VARIABLE, SERVER, at, container, prune
from elbowroom.hosts.claude_code.shell_prefix import prefix_script
from elbowroom.hosts.program import program

__all__ = ["check", "install", "uninstall"]


def _places(scope: str) -> Places:
    places = Places(scope)
    if places.is_home:
        raise BadInput("this folder's settings are your user settings; use --scope user, or go to a project")
    return places


def _weaker_status_line(places: Places) -> str:
    paths = settings_files(places.project)
    for scope in list(paths)[list(paths).index(places.scope) + 1 :]:
        if command := users_status_line(JsonFile(paths[scope]).value):
            return FROM_USER_SETTINGS if scope == "user" else command
    return ""


def _why_no_prefix(places: Places, bash: str | None) -> str:
    files = read_settings(places.project)
    set_now = [
        os.environ.get(PREFIX_VARIABLE, ""),
        *(file.table("env").text(PREFIX_VARIABLE) for file in files),
    ]
    if foreign := next((prefix for prefix in set_now if prefix and not is_own_prefix(prefix)), None):
        return f"{PREFIX_VARIABLE} is already set to {foreign}"
    if sys.platform not in ("linux", "darwin") or not bash or " " in bash:
        return "it needs bash, on Linux or macOS"
    return f"the client would read part of {places.prefix} as an option" if " -" in places.prefix else ""


def _add_server(places: Places) -> None:
    holder = places.file(places.servers_path)
    for key in places.servers_keys:
        holder = container(holder, key, dict, places.servers_path)
    # What the user has added to the entry, such as `env`, stays.
    container(holder, SERVER, dict, places.servers_path).update(registration.server_entry(program()))


def install(scope: str = "user") -> list[str]:
    places, lines = _places(scope), []
    settings = places.file(places.settings_path)
    as_plugin = plugin_is_enabled(places.project if scope != "user" else None)
    if as_plugin:
        lines.append("The plug-in is enabled and brings the hooks, the MCP server and the commands.")
    else:
        registration.add_hooks(settings, program(), places.settings_path)
        _add_server(places)

    inherited = "" if users_status_line(settings) else _weaker_status_line(places)
    if inherited or not registration.has_own_status_line(settings):
        places.receipt.value["inherited_line"] = inherited
    registration.add_status_line(settings, program(), inherited, places.settings_path)

    bash = "/bin/bash" if os.path.isfile("/bin/bash") else shutil.which("bash")
    texts = {} if as_plugin else registration.commands(program())
    written = {os.path.join(places.commands, name): text for name, text in texts.items()}
    if reason := _why_no_prefix(places, bash):
        lines.append(f"Long failing logs keep the client's own cut, with no shell prefix: {reason}.")
    else:
        holder = places.file(places.prefix_settings_path)
        container(holder, "env", dict, places.prefix_settings_path)[PREFIX_VARIABLE] = places.prefix
        written[places.prefix] = prefix_script(bash or "", sys.executable)

    places.open_receipt()
    # The script has to be there before the settings name it, since a running client reads them at once.
    changed = [path for path, text in written.items() if TextFile(path).write(text)]
    if places.prefix in written:
        os.chmod(places.prefix, 0o700)
    changed += places.save()
    if not changed:
        return [*lines, f"Elbowroom is already installed at {scope} scope."]
    if scope == "project":
        lines.append("These files name this machine's paths. For a team, enable the plug-in instead.")
    return [
        *(f"Wrote {path}" for path in changed),
        *lines,
        "Restart Claude Code; `elbowroom doctor` checks the set-up.",
    ]


def _remove_entry(places: Places, path: str, keys: list[str]) -> None:
    value = places.file(path)
    if isinstance(holder := at(value, keys[:-1]), dict) and keys[-1] in holder:
        del holder[keys[-1]]
        prune(value, keys[:-1], places.before(path)["empty"])


def uninstall(scope: str = "user") -> list[str]:
    places = _places(scope)
    settings = places.file(places.settings_path)
    # Only a copy of a weaker file's line may go. One that was typed into the entry since is the user's.
    was_inherited = places.receipt.value.get("inherited_line") == users_status_line(settings)
    emptied = registration.remove_hooks(settings) + registration.remove_status_line(
        settings, was_inherited=was_inherited
    )
    for keys in emptied:
        prune(settings, keys, places.before(places.settings_path)["empty"])
    _remove_entry(places, places.servers_path, [*places.servers_keys, SERVER])
    prefix = Fields(places.file(places.prefix_settings_path)).table("env").text(PREFIX_VARIABLE)
    if is_own_prefix(prefix):
        _remove_entry(places, places.prefix_settings_path, ["env", PREFIX_VARIABLE])

    changed = places.restore()
    own_files = [
        places.prefix,
        *(os.path.join(places.commands, name) for name in registration.commands(program())),
    ]
    if os.environ.get(PREFIX_VARIABLE) == places.prefix:
        # This runs inside a client, which needs the script for every command until it ends.
        own_files.remove(places.prefix)
    removed = [path for path in own_files if remove(path)]
    places.close_receipt()
    if not changed and not removed:
        return [f"Elbowroom is not installed at {scope} scope."]
    return [
        *(f"Restored {path}" for path in changed),
        *(f"Removed {path}" for path in removed),
        "Restart any Claude Code that is running. The archive stays; `elbowroom gc` prunes it.",
    ]
