"""Put Elbowroom into Claude Code's settings, check that it works there, and take it out again."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import IO

from elbowroom._base.fields import count_at, text_at
from elbowroom._base.references import REFERENCE
from elbowroom.configfiles.claude import Settings, read_layers, settings_paths
from elbowroom.configfiles.editing import ConfigFile
from elbowroom.errors import BadInput, ElbowroomError
from elbowroom.hosts.claude_code import registration
from elbowroom.hosts.claude_code.client import LIMIT_VARIABLES, is_own_command, own_hooks, window_for_budget
from elbowroom.hosts.claude_code.registration import (
    PREFIX_VARIABLE,
    SCOPES,
    InstallPaths,
    plugin_hooks,
    prefix_script,
)
from elbowroom.hosts.claude_code.statusline import FROM_USER_SETTINGS, shell_words, users_status_line
from elbowroom.hosts.program import check_server, own_start, program
from elbowroom.store import open_store

Check = tuple[bool, str]

_SECONDS = 60
_FIRST_WITH_MODS = 2, 1, 287
_ENDING = "error: the last line of the trial log"
_LOG = "".join(f"step {number} finished in {number % 7} ms\n" for number in range(900)) + _ENDING
_REINSTALL = "run `elbowroom install claude-code` again"
_FOREIGN = f"is not this installation, so it was not tried; {_REINSTALL}"


def is_own_prefix(path: str) -> bool:
    folder, name = os.path.split(path)
    return os.path.basename(folder) == "elbowroom" and name.startswith("shell-")


def _plugin_is_enabled(settings: Settings) -> bool:
    return any(
        on is True and name.startswith("elbowroom@") for name, on in settings.table("enabledPlugins").items()
    )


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

    def client_version(self) -> tuple[int, ...]:
        """Empty if the client is not on the PATH."""
        found = re.match(r"(\d+)\.(\d+)\.(\d+)", self._run(["claude", "--version"])[1])
        return tuple(map(int, found.groups())) if found else ()

    def status_line(self, command: str) -> Check:
        if not (start := own_start(shell_words(command), "statusline")):
            return False, f"`{command}` {_FOREIGN}"
        if "$0.25" in self._answer(start, {"cost": {"total_cost_usd": 0.25}}):
            return True, "the status line prints"
        return False, f"`{command}` printed no status line; {_REINSTALL}"

    def prefix(self, path: str) -> Check:
        if os.path.dirname(path) != InstallPaths("user").receipt.folder:
            return False, f"the shell prefix {path} {_FOREIGN}"
        script = f"true && eval {shlex.quote(f'echo {shlex.quote(_LOG)}; exit 3')} && pwd -P >| /dev/null"
        with open(os.path.join(self._folder, "trial.output"), "a+b") as output:
            status = self._run([path, script], stdout=output)[0]
            output.seek(0)
            if status == 3 and self._recalls(output.read().decode("utf-8", "replace")):
                return True, "the shell prefix keeps a failing command's exit status and ending"
        return False, f"the shell prefix {path} did not rescue a failing log; {_REINSTALL}"


def _own_hooks(settings: Settings) -> set[tuple[str, str]]:
    return {hook for layer in settings.layers for hook in own_hooks(layer.values)}


def _registrations(settings: Settings, as_plugin: bool) -> Iterator[Check]:
    # The client runs a command once, however many files name it.
    counts = Counter(event for event, _ in _own_hooks(settings))
    missing = [] if as_plugin else [event for event in plugin_hooks() if event not in counts]
    if missing:
        yield False, f"no hook is registered for {', '.join(missing)}; {_REINSTALL}"
    elif twice := [event for event, count in counts.items() if count > 1]:
        yield False, f"two installations have a hook for {', '.join(twice)}; uninstall one of them"
    else:
        yield True, f"the hooks are registered {'in the settings' if counts else 'by the plug-in'}"
    if settings.get("disableAllHooks") is True:
        yield False, "disableAllHooks is set, so no hook runs"


def _mode(settings: Settings, as_plugin: bool, version: tuple[int, ...]) -> Check:
    """Which of the two a compaction gets: the whole digest from the mod, or a resume note from the hooks."""
    fallback = "a compaction gets the short resume note"
    folders = [InstallPaths(scope).mod for scope in SCOPES]
    mods = [folder for folder in folders if os.path.isfile(os.path.join(folder, "hooks", "register.js"))]
    if not (mods or as_plugin):
        return True, f"there is no mod, so {fallback}; {_REINSTALL} for the whole digest"
    switches = settings.table("enabledPlugins")
    if not as_plugin and all(switches.get(f"{os.path.basename(one)}@skills-dir") is False for one in mods):
        return True, f"the mod is disabled, so {fallback}"
    if version and version < _FIRST_WITH_MODS:
        return True, f"Claude Code {'.'.join(map(str, version))} loads no mods, so {fallback}"
    since = "" if version else f", with Claude Code {'.'.join(map(str, _FIRST_WITH_MODS))} or later"
    return True, f"the mod gives a compaction the whole digest{since}"


def _server_entry(as_plugin: bool) -> dict[str, object]:
    for paths in map(InstallPaths, reversed(SCOPES)):
        if text_at(entry := ConfigFile(paths.servers).get(*paths.server_keys), "command"):
            return dict(entry)
    return {"command": "elbowroom", "args": ["mcp"]} if as_plugin else {}


def check() -> list[Check]:
    project = os.path.realpath(".")
    for path in settings_paths(project).values():
        ConfigFile(path)  # the client ignores a file that is not valid, so this error is the finding
    settings = read_layers(project)
    as_plugin = _plugin_is_enabled(settings)
    commands = {command for _, command in _own_hooks(settings)}
    line, prefix = (
        text_at(settings.get("statusLine"), "command"),
        text_at(settings.variables, PREFIX_VARIABLE),
    )
    if not (commands or as_plugin or is_own_prefix(prefix) or is_own_command(line, "statusline")):
        return []
    results = list(_registrations(settings, as_plugin))
    with tempfile.TemporaryDirectory() as folder:
        trial = _Trial(folder)
        results += map(trial.hook, sorted(commands) or (["elbowroom hook"] if as_plugin else []))
        if is_own_command(line, "statusline"):
            results.append(trial.status_line(line))
        else:
            results.append((True, "the status line here is not Elbowroom's; `install --scope local` adds it"))
        results.append(_mode(settings, as_plugin, trial.client_version()))
        if is_own_prefix(prefix):
            results.append(trial.prefix(prefix))
        if server := _server_entry(as_plugin):
            results.append(check_server(server, trial.environment))
        else:
            results.append(
                (False, f"the MCP server is not registered, so nothing can be recalled; {_REINSTALL}")
            )
    return results


def _paths(scope: str) -> InstallPaths:
    paths = InstallPaths(scope)
    if paths.is_home:
        raise BadInput("this folder's settings are your user settings; use --scope user, or go to a project")
    return paths


def _weaker_status_line(paths: InstallPaths, settings: Settings) -> str:
    for layer in reversed(settings.layers):
        if layer.scope in SCOPES[: SCOPES.index(paths.scope)] and (
            command := users_status_line(layer.values)
        ):
            return FROM_USER_SETTINGS if layer.scope == "user" else command
    return ""


def _why_no_prefix(paths: InstallPaths, settings: Settings, bash: str | None) -> str:
    for variables in (dict(os.environ), *(layer.values.get("env") for layer in settings.layers)):
        if (prefix := text_at(variables, PREFIX_VARIABLE)) and not is_own_prefix(prefix):
            return f"{PREFIX_VARIABLE} is already set to {prefix}"
    if sys.platform not in ("linux", "darwin") or not bash or " " in bash:
        return "it needs bash, on Linux or macOS"
    return f"the client would read part of {paths.prefix} as an option" if " -" in paths.prefix else ""


def _outranking_budget(settings: Settings) -> list[str]:
    """The user's own choices that the client puts before `autoCompactWindow`, or applies to it."""
    tables = settings.table("modelSettings").items()
    chosen = [f"`/autocompact` for {model}" for model, one in tables if count_at(one, "autoCompactWindow")]
    return chosen + [name for name in LIMIT_VARIABLES if settings.variable(name)]


def _own_files(paths: InstallPaths) -> dict[str, str]:
    """With the mod: all that the plug-in would bring as files."""
    commands = registration.commands(program()).items()
    mod = registration.mod_files(paths.mod, program(), "" if paths.scope == "user" else paths.project)
    return {os.path.join(paths.commands, name): text for name, text in commands} | mod


def install(scope: str = "user", budget: int | None = None) -> list[str]:
    paths, lines = _paths(scope), []
    own_files: dict[str, str] = {}
    receipt, settings = paths.receipt, read_layers(paths.project)
    file = receipt.edit(paths.settings)
    if _plugin_is_enabled(read_layers(None) if scope == "user" else settings):
        lines.append("The plug-in is enabled and brings the mod, the hooks, the MCP server and the commands.")
    else:
        registration.add_hooks(file, program())
        # What the user has added to the entry, such as `env`, stays.
        receipt.edit(paths.servers).container(*paths.server_keys).update(registration.server_entry(program()))
        own_files |= _own_files(paths)

    inherited = "" if users_status_line(file.value) else _weaker_status_line(paths, settings)
    if inherited or not registration.has_own_status_line(file.value):
        receipt.notes["inherited_line"] = inherited
    registration.add_status_line(file, program(), inherited)

    bash = "/bin/bash" if os.path.isfile("/bin/bash") else shutil.which("bash")
    if reason := _why_no_prefix(paths, settings, bash):
        lines.append(f"Long failing logs keep the client's own cut, with no shell prefix: {reason}.")
    else:
        receipt.edit(paths.private_settings).container("env")[PREFIX_VARIABLE] = paths.prefix
        own_files[paths.prefix] = prefix_script(bash or "", sys.executable)

    if budget is not None:
        window, point = window_for_budget(budget)
        receipt.choose(file, "autoCompactWindow", value=window)
        floor = f"{budget:,} is under Claude Code's floor. " if point > budget else ""
        lines.append(
            f"{floor}It will compact at {point:,} tokens, or sooner if the model's window is smaller."
        )
        if chosen := _outranking_budget(settings):
            lines.append(f"But you have also set {' and '.join(chosen)}, which can move that point.")

    if not (changed := receipt.save(own_files)):
        return [*lines, f"Elbowroom is already installed at {scope} scope."]
    if scope == "project":
        lines.append("These files name this machine's paths. For a team, enable the plug-in instead.")
    return [
        *(f"Wrote {path}" for path in changed),
        *lines,
        "Restart Claude Code; `elbowroom doctor` checks the set-up.",
    ]


def uninstall(scope: str = "user") -> list[str]:
    paths = _paths(scope)
    receipt = paths.receipt
    file, private = receipt.undo(paths.settings), receipt.undo(paths.private_settings)
    registration.remove_hooks(file)
    # Only a copy of a weaker file's line may go. One that was typed into the entry since is the user's.
    was_inherited = receipt.notes.get("inherited_line") == users_status_line(file.value)
    registration.remove_status_line(file, was_inherited=was_inherited)
    receipt.undo(paths.servers).remove(*paths.server_keys)
    if is_own_prefix(text_at(private.get("env"), PREFIX_VARIABLE)):
        private.remove("env", PREFIX_VARIABLE)

    own_files = list(_own_files(paths))
    # Inside a client, the script is needed for every command until that client ends.
    if os.environ.get(PREFIX_VARIABLE) != paths.prefix:
        own_files.append(paths.prefix)
    if not (changed := receipt.restore(own_files)):
        return [f"Elbowroom is not installed at {scope} scope."]
    return [
        *(f"{'Removed' if path in own_files else 'Restored'} {path}" for path in changed),
        "Restart any Claude Code that is running. The archive stays; `elbowroom gc` prunes it.",
    ]
