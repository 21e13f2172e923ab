"""Put the plug-in in OpenClaw's context-engine slot, and take it out again."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from elbowroom.configfiles import json5_edit
from elbowroom.configfiles.config_file import (
    ConfigFile,
    Table,
    delist,
    enlist,
    is_listed,
    peek,
    prune,
    require_user_scope,
    table_at,
)
from elbowroom.errors import BadInput
from elbowroom.recall.tools import definitions

_ID = "elbowroom"
_BUILT_IN = "legacy"
_SHIPPED = Path(__file__).with_name("plugin")
_LAUNCH = "launch.json"
_SLOT = "plugins", "slots", "contextEngine"
_PATHS = "plugins", "load", "paths"
_ALLOW_LISTS = ("plugins", "allow"), ("tools", "allow"), ("tools", "alsoAllow")
_AGAIN = "run `elbowroom install openclaw` again"


def _config_path() -> Path:
    def given(name: str) -> Path | None:
        value = os.environ.get(name, "").strip()
        return Path(value).expanduser().absolute() if value else None

    profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
    folder = ".openclaw" if profile.lower() in ("", "default") else f".openclaw-{profile}"
    state = given("OPENCLAW_STATE_DIR") or (given("OPENCLAW_HOME") or Path.home()) / folder
    return given("OPENCLAW_CONFIG_PATH") or state / "openclaw.json"


class _Config(ConfigFile):
    def __init__(self) -> None:
        super().__init__(_config_path())
        self.plugin = self.path.with_name("elbowroom-plugin")

    def parse(self, text: str) -> Any:
        return json5_edit.parse(text)

    def render(self, config: Table, text: str) -> str:
        return json5_edit.edit(text, config)

    def is_chosen(self, config: Table) -> bool:
        return bool(peek(config, *_SLOT) == _ID)

    def add(self, config: Table) -> None:
        table_at(config, *_SLOT[:-1])[_SLOT[-1]] = _ID
        enlist(config, *_PATHS, item=str(self.plugin))
        table_at(config, "plugins", "entries", _ID)["enabled"] = True
        # Lets the plug-in see the system prompt and tools, to count them.
        table_at(config, "plugins", "entries", _ID, "hooks")["allowConversationAccess"] = True
        delist(config, "plugins", "deny", item=_ID)
        if peek(config, "plugins", "allow"):
            enlist(config, "plugins", "allow", item=_ID)
        # A tool profile or an allow list hides every plug-in tool that it does not name.
        if peek(config, "tools", "allow"):
            enlist(config, "tools", "allow", item=_ID)
        elif peek(config, "tools", "profile") not in (None, "full"):
            enlist(config, "tools", "alsoAllow", item=_ID)

    def remove(self, config: Table, earlier: Table) -> None:
        if self.is_chosen(config):
            slots, displaced = table_at(config, *_SLOT[:-1]), peek(earlier, *_SLOT)
            if displaced in (None, _ID):
                del slots[_SLOT[-1]]
            else:
                slots[_SLOT[-1]] = displaced
        if peek(config, "plugins", "entries", _ID) is not None:
            del config["plugins"]["entries"][_ID]
        delist(config, *_PATHS, item=str(self.plugin))
        for keys in _ALLOW_LISTS:
            delist(config, *keys, item=_ID)
        for path in (_SLOT[:-1], _PATHS, ("plugins", "entries"), *_ALLOW_LISTS):
            prune(config, earlier, *path)


def _launch() -> str:
    # A gateway that runs as a service does not have the shell's variables.
    home = os.environ.get("ELBOWROOM_HOME")
    launch = {
        # -P keeps the agent's working folder off the import path.
        "command": [sys.executable, "-P", "-m", "elbowroom.hosts.openclaw"],
        "env": {"ELBOWROOM_HOME": os.path.abspath(os.path.expanduser(home))} if home else {},
        "tools": [definition["function"] for definition in definitions("openai")],
    }
    return json.dumps(launch, indent=2) + "\n"


def install(scope: str = "user") -> list[str]:
    require_user_scope(scope, "OpenClaw")
    file = _Config()
    config = file.read()
    if "$include" in json.dumps([config.get("plugins"), config.get("tools")]) or (
        "$include" in config and "plugins" not in config
    ):
        raise BadInput(f"{file.path} takes plugins or tools from an $include; move them into it first")
    displaced = peek(config, *_SLOT) or _BUILT_IN
    is_new = not file.plugin.exists()
    try:
        file.plugin.mkdir(parents=True, exist_ok=True, mode=0o700)
        for shipped in _SHIPPED.iterdir():
            shutil.copyfile(shipped, file.plugin / shipped.name)
        (file.plugin / _LAUNCH).write_text(_launch(), "utf-8")
        file.install()
    except (OSError, BadInput) as error:
        if is_new:
            shutil.rmtree(file.plugin, ignore_errors=True)
        raise BadInput(f"cannot install the plug-in: {error}") from error
    lines = [f"Elbowroom is OpenClaw's context engine in {file.path}."]
    if displaced != _ID:
        lines.append(f'It displaces "{displaced}", which `elbowroom uninstall openclaw` brings back.')
    problems = [text for passed, text in check() if not passed]
    return [*lines, *problems, "Run `openclaw gateway restart` to use it."]


def uninstall(scope: str = "user") -> list[str]:
    require_user_scope(scope, "OpenClaw")
    file = _Config()
    changed = file.uninstall()
    shutil.rmtree(file.plugin, ignore_errors=True)
    if not changed:
        return [f"Elbowroom is not in {file.path}."]
    engine = peek(file.read(), *_SLOT) or _BUILT_IN
    return [f'Removed Elbowroom from {file.path}. The context engine is "{engine}"; the archive is kept.']


def _plugin_state(folder: Path) -> tuple[bool, str]:
    try:
        if any((folder / one.name).read_bytes() != one.read_bytes() for one in _SHIPPED.iterdir()):
            return False, f"OpenClaw's plug-in is from another version: {_AGAIN}"
        launch = json.loads((folder / _LAUNCH).read_bytes())
        # With no input the process starts, checks its settings and ends.
        probe = subprocess.run(
            launch["command"], input=b"", capture_output=True, env=launch["env"] | os.environ, check=False
        )
    except (OSError, ValueError, KeyError) as error:
        return False, f"OpenClaw's plug-in is damaged ({error}): {_AGAIN}"
    if probe.returncode:
        cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return False, f"the plug-in's Python process does not start: {cause}"
    return True, "the plug-in's Python process starts"


def check() -> list[tuple[bool, str]]:
    file = _Config()
    try:
        config = file.read()
    except BadInput as error:
        return [(False, str(error))] if file.plugin.exists() else []
    if not file.is_chosen(config) and not is_listed(config, *_PATHS, item=str(file.plugin)):
        return []
    if not file.is_chosen(config):
        slot = False, f'OpenClaw\'s context engine is "{peek(config, *_SLOT) or _BUILT_IN}": {_AGAIN}'
    elif False in (peek(config, "plugins", "enabled"), peek(config, "plugins", "entries", _ID, "enabled")):
        slot = False, "OpenClaw will not load the plug-in: `enabled` is false for it or for all plugins"
    else:
        slot = True, "Elbowroom is OpenClaw's context engine"
    return [slot, _plugin_state(file.plugin)]
