"""Put Elbowroom into Claude Code's settings, check that it works there, and take it out again."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import IO

from elbowroom._base.home import remove
from elbowroom._base.references import REFERENCE
from elbowroom.configfiles.json_file import JsonFile
from elbowroom.configfiles.text_file import TextFile
from elbowroom.errors import BadInput, ElbowroomError
from elbowroom.hosts.claude_code import registration
from elbowroom.hosts.claude_code.client import is_own_command, own_hooks, read_settings, settings_files
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.hosts.claude_code.registration import (
    PREFIX_VARIABLE,
    SCOPES,
    SERVER,
    InstallPaths,
    at,
    container,
    plugin_hooks,
    prefix_script,
    prune,
)
from elbowroom.hosts.claude_code.statusline import FROM_USER_SETTINGS, shell_words, users_status_line
from elbowroom.hosts.program import check_server, own_start, program
from elbowroom.store import open_store

Check = tuple[bool, str]

_SECONDS = 60
_ENDING = "error: the last line of the trial log"
_LOG = "".join(f"step {number} finished in {number % 7} ms\n" for number in range(900)) + _ENDING
_REINSTALL = "run `elbowroom install claude-code` again"
_FOREIGN = f"is not this installation, so it was not tried; {_REINSTALL}"


def is_own_prefix(path: str) -> bool:
    folder, name = os.path.split(path)
    return os.path.basename(folder) == "elbowroom" and name.startswith("shell-")


def plugin_is_enabled(project: str | None) -> bool:
    """In this project, or in the user's own settings."""
    files = read_settings(project) if project else [Fields(JsonFile(settings_files("")["user"]).value)]
    plugins = {name: on for file in reversed(files) for name, on in file.table("enabledPlugins").raw.items()}
    return any(on is True and name.startswith("elbowroom@") for name, on in plugins.items())


class _Trial:
    """Runs commands against a scratch home, so that a check leaves nothing in the archive."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ELBOWROOM_", "CLAUDE_P"))
        }
        self.environment = {**kept, "ELBOWROOM_HOME": folder}

    def _run(
        self, command: list[str], stdin: bytes = b"", stdout: IO[bytes] | int = subprocess.PIPE
    ) -> tuple[int, str]:
        try:
            done = subprocess.run(
                command,
                input=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                env=self.environment,
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return -1, ""
        return done.returncode, (done.stdout or b"").decode("utf-8", "replace")

    def _answer(self, command: list[str], payload: dict[str, object]) -> str:
        return self._run(command, json.dumps({"session_id": "doctor", **payload}).encode())[1]

    def _recalls(self, shown: str) -> bool:
        if not (ref := REFERENCE.search(shown)) or _ENDING not in shown:
            return False
        store = open_store(os.path.join(self._folder, "store.db"))
        try:
            return store.read(ref[0]).strip() == _LOG
        except ElbowroomError:
            return False
        finally:
            store.close()

    def hook(self, command: str) -> Check:
        if not (start := own_start(shell_words(command), "hook")):
            return False, f"`{command}` {_FOREIGN}"
        event = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": "./job"}}
        if self._recalls(self._answer(start, {**event, "tool_response": {"stdout": _LOG}})):
            return True, "the hook shortens a long output, and its original can be recalled"
        return False, f"`{command}` did not shorten a long output; {_REINSTALL}"

    def status_line(self, command: str) -> Check:
        if not (start := own_start(shell_words(command), "statusline")):
            return False, f"`{command}` {_FOREIGN}"
        if "$0.25" in self._answer(start, {"cost": {"total_cost_usd": 0.25}}):
            return True, "the status line prints"
        return False, f"`{command}` printed no status line; {_REINSTALL}"

    def prefix(self, path: str) -> Check:
        if os.path.dirname(path) != InstallPaths("user").own_folder:
            return False, f"the shell prefix {path} {_FOREIGN}"
        script = f"true && eval {shlex.quote(f'echo {shlex.quote(_LOG)}; exit 3')} && pwd -P >| /dev/null"
        with open(os.path.join(self._folder, "trial.output"), "a+b") as output:
            status = self._run([path, script], stdout=output)[0]
            output.seek(0)
            if status == 3 and self._recalls(output.read().decode("utf-8", "replace")):
                return True, "the shell prefix keeps a failing command's exit status and ending"
        return False, f"the shell prefix {path} did not rescue a failing log; {_REINSTALL}"


def _registrations(files: list[Fields], as_plugin: bool) -> Iterator[Check]:
    # The client runs a command once, however many files name it.
    counts = Counter(event for event, _ in {hook for file in files for hook in own_hooks(file)})
    missing = [] if as_plugin else [event for event in plugin_hooks() if event not in counts]
    if missing:
        yield False, f"no hook is registered for {', '.join(missing)}; {_REINSTALL}"
    elif twice := [event for event, count in counts.items() if count > 1]:
        yield False, f"two installations have a hook for {', '.join(twice)}; uninstall one of them"
    else:
        yield True, f"the hooks are registered {'in the settings' if counts else 'by the plug-in'}"
    if next((file.raw["disableAllHooks"] for file in files if "disableAllHooks" in file.raw), False) is True:
        yield False, "disableAllHooks is set, so no hook runs"


def _server_entry(as_plugin: bool) -> dict[str, object]:
    for places in map(InstallPaths, reversed(SCOPES)):
        entry = Fields(at(JsonFile(places.servers_path).value, [*places.servers_keys, SERVER]))
        if entry.text("command"):
            return entry.raw
    return {"command": "elbowroom", "args": ["mcp"]} if as_plugin else {}


def check() -> list[Check]:
    project = os.path.realpath(".")
    for path in settings_files(project).values():
        JsonFile(path)  # the client ignores a file that is not valid, so this error is the finding
    files, as_plugin = read_settings(project), plugin_is_enabled(project)
    commands = {command for file in files for _, command in own_hooks(file)}
    line = next(filter(None, (file.table("statusLine").text("command") for file in files)), "")
    prefix = next(filter(None, (file.table("env").text(PREFIX_VARIABLE) for file in files)), "")
    if not (commands or as_plugin or is_own_prefix(prefix) or is_own_command(line, "statusline")):
        return []
    results = list(_registrations(files, as_plugin))
    with tempfile.TemporaryDirectory() as folder:
        trial = _Trial(folder)
        results += map(trial.hook, sorted(commands) or (["elbowroom hook"] if as_plugin else []))
        if is_own_command(line, "statusline"):
            results.append(trial.status_line(line))
        else:
            results.append((True, "the status line here is not Elbowroom's; `install --scope local` adds it"))
        if is_own_prefix(prefix):
            results.append(trial.prefix(prefix))
        if server := _server_entry(as_plugin):
            results.append(check_server(server, trial.environment))
        else:
            results.append(
                (False, f"the MCP server is not registered, so nothing can be recalled; {_REINSTALL}")
            )
    return results


__all__ = ["check", "install", "uninstall"]


def _places(scope: str) -> InstallPaths:
    places = InstallPaths(scope)
    if places.is_home:
        raise BadInput("this folder's settings are your user settings; use --scope user, or go to a project")
    return places


def _weaker_status_line(places: InstallPaths) -> str:
    paths = settings_files(places.project)
    for scope in list(paths)[list(paths).index(places.scope) + 1 :]:
        if command := users_status_line(JsonFile(paths[scope]).value):
            return FROM_USER_SETTINGS if scope == "user" else command
    return ""


def _why_no_prefix(places: InstallPaths, bash: str | None) -> str:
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


def _add_server(places: InstallPaths) -> None:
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


def _remove_entry(places: InstallPaths, path: str, keys: list[str]) -> None:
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
