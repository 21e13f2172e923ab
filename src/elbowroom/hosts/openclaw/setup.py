"""Put the plug-in in OpenClaw's context-engine slot, and take it out again."""

from __future__ import annotations

import json
import os
from pathlib import Path

from elbowroom._base.home import openclaw_home
from elbowroom.configfiles.editing import ConfigFile, Receipt
from elbowroom.configfiles.syntax import JSON5
from elbowroom.errors import BadInput
from elbowroom.hosts.adapter import put_budget, take_budget
from elbowroom.hosts.bridge.plugin import check_plugin, plugin_files
from elbowroom.hosts.program import require_user_scope

_ID = "elbowroom"
_BUILT_IN = "legacy"
_SLOT = "plugins", "slots", "contextEngine"
_PATHS = "plugins", "load", "paths"
_ENTRY = "plugins", "entries", _ID
_ALLOW_LISTS = ("plugins", "allow"), ("tools", "allow"), ("tools", "alsoAllow")
_AGAIN = "run `elbowroom install openclaw` again"


def _config_path() -> Path:
    chosen = os.environ.get("OPENCLAW_CONFIG_PATH", "").strip()
    return Path(chosen).expanduser().absolute() if chosen else Path(openclaw_home(), "openclaw.json")


def _plugin_folder() -> Path:
    return _config_path().with_name("elbowroom-plugin")


def _add(file: ConfigFile) -> None:
    file.put(*_SLOT, value=_ID)
    file.add(*_PATHS, item=str(_plugin_folder()))
    file.container(*_ENTRY)["enabled"] = True
    # Lets the plug-in see the system prompt and tools, to count them.
    file.container(*_ENTRY, "hooks")["allowConversationAccess"] = True
    file.discard("plugins", "deny", item=_ID)
    if file.get("plugins", "allow"):
        file.add("plugins", "allow", item=_ID)
    # A tool profile or an allow list hides every plug-in tool that it does not name.
    if file.get("tools", "allow"):
        file.add("tools", "allow", item=_ID)
    elif file.get("tools", "profile") not in (None, "full"):
        file.add("tools", "alsoAllow", item=_ID)


def install(scope: str = "user", budget: int | None = None) -> list[str]:
    require_user_scope(scope, "OpenClaw")
    receipt = Receipt(_config_path().parent)
    file = receipt.edit(_config_path(), JSON5)
    config = file.value
    if "$include" in json.dumps([config.get("plugins"), config.get("tools")]) or (
        "$include" in config and "plugins" not in config
    ):
        raise BadInput(f"{file.path} takes plugins or tools from an $include; move them into it first")
    displaced = file.get(*_SLOT) or _BUILT_IN
    _add(file)
    put_budget(receipt, "openclaw", budget)
    receipt.save(plugin_files("openclaw", _plugin_folder()))
    lines = [f"Elbowroom is OpenClaw's context engine in {file.path}."]
    if displaced != _ID:
        lines.append(f'It displaces "{displaced}", which `elbowroom uninstall openclaw` brings back.')
    problems = [text for passed, text in check() if not passed]
    return [*lines, *problems, "Run `openclaw gateway restart` to use it."]


def uninstall(scope: str = "user") -> list[str]:
    require_user_scope(scope, "OpenClaw")
    receipt = Receipt(_config_path().parent)
    file = receipt.undo(_config_path(), JSON5)
    file.put_back(*_SLOT, value=_ID)
    file.remove(*_ENTRY)
    file.discard(*_PATHS, item=str(_plugin_folder()))
    for keys in _ALLOW_LISTS:
        file.discard(*keys, item=_ID)
    take_budget(receipt)
    if not receipt.restore(map(str, _plugin_folder().glob("*"))):
        return [f"Elbowroom is not in {file.path}."]
    engine = file.get(*_SLOT) or _BUILT_IN
    return [f'Removed Elbowroom from {file.path}. The context engine is "{engine}"; the archive is kept.']


def check() -> list[tuple[bool, str]]:
    try:
        file = ConfigFile(_config_path(), JSON5)
    except BadInput as error:
        return [(False, str(error))] if _plugin_folder().exists() else []
    if file.get(*_SLOT) != _ID and not file.has(*_PATHS, item=str(_plugin_folder())):
        return []
    if file.get(*_SLOT) != _ID:
        slot = False, f'OpenClaw\'s context engine is "{file.get(*_SLOT) or _BUILT_IN}": {_AGAIN}'
    elif False in (file.get("plugins", "enabled"), file.get(*_ENTRY, "enabled")):
        slot = False, "OpenClaw will not load the plug-in: `enabled` is false for it or for all plugins"
    else:
        slot = True, "Elbowroom is OpenClaw's context engine"
    return [slot, check_plugin("openclaw", _plugin_folder())]
