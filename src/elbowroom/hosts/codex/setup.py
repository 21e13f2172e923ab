"""Register the MCP server and the hooks with Codex, and leave every other byte of its files alone."""

from __future__ import annotations

import os
from typing import Any

from elbowroom._base.fields import items_at, table_at, text_at
from elbowroom._base.home import codex_home
from elbowroom.budgets import LEAST_BUDGETS
from elbowroom.configfiles.editing import ConfigFile, Receipt, read_file, receipt_name
from elbowroom.configfiles.syntax import TOML
from elbowroom.errors import BadInput
from elbowroom.hosts.codex.hook import LIMIT_KEY
from elbowroom.hosts.program import check_server, hook_command, program

SCOPES = ("user", "project")

_SERVER = "mcp_servers", "elbowroom"
# How release 0.1.0, which kept no receipt here, marked a file of its own making.
_NEW_FILE = "# Created by `elbowroom install codex`.\n"
# Under this, what Codex keeps of a compaction leaves no room to work.
_LEAST_BUDGET = LEAST_BUDGETS["codex"]
# Each event's matcher, and what else its hook needs. Codex cuts added context at 2,500 tokens by default.
_HOOKS: dict[str, tuple[str, dict[str, int]]] = {
    "PostToolUse": ("^(Bash|apply_patch)$", {}),  # after an edit, the same command is a new run
    "PreCompact": ("", {}),
    "SessionStart": ("startup|clear|compact", {"additionalContextLimit": 80_000}),
}
_TRUST = "Codex runs a hook only once you trust it: start Codex, type /hooks, and review Elbowroom's three."


def _path(scope: str) -> str:
    if scope not in SCOPES:
        raise BadInput(f"Codex has no {scope} scope; choose {' or '.join(SCOPES)}")
    return os.path.join(codex_home() if scope == "user" else os.path.abspath(".codex"), "config.toml")


def _entry() -> dict[str, Any]:
    command, *arguments = program()
    # Codex gives a server only the variables that are named.
    return {
        "command": command,
        "args": [*arguments, "mcp"],
        "env_vars": ["ELBOWROOM_HOME", "ELBOWROOM_STORE"],
    }


def _hooks_path(scope: str) -> str:
    return os.path.join(os.path.dirname(_path(scope)), "hooks.json")


def _is_own(group: object) -> bool:
    commands = [text_at(hook, "command") for hook in items_at(group, "hooks")]
    return len(commands) == 1 and "elbowroom" in commands[0] and commands[0].endswith(" hook codex")


def _add_hooks(file: ConfigFile) -> None:
    """Codex knows a trusted hook by its place and content, so neither changes without need."""
    for event, (matcher, more) in _HOOKS.items():
        hook = {
            "type": "command",
            "command": hook_command(program(), "hook", "codex"),
            "timeout": 120,
            **more,
        }
        wanted = {**({"matcher": matcher} if matcher else {}), "hooks": [hook]}
        groups = file.container("hooks", event, kind=list)
        at = next((at for at, group in enumerate(groups) if _is_own(group)), len(groups))
        groups[at : at + 1] = [wanted]


def _remove_hooks(file: ConfigFile) -> None:
    for event in _HOOKS:
        if any(map(_is_own, groups := items_at(table_at(file.value, "hooks"), event))):
            groups[:] = [group for group in groups if not _is_own(group)]
            file.prune("hooks", event)


def install(scope: str = "user", budget: int | None = None) -> list[str]:
    receipt, entry = Receipt(codex_home(), receipt_name(scope)), _entry()
    file = receipt.edit(_path(scope), TOML)
    if "mcp" in (arguments := items_at(before := file.get(*_SERVER), "args")):
        before.update(command=entry["command"], args=entry["args"] + arguments[arguments.index("mcp") + 1 :])
    else:
        file.container(_SERVER[0])[_SERVER[1]] = entry
    _add_hooks(receipt.edit(_hooks_path(scope)))
    lines = []
    if budget is not None:
        receipt.choose(file, LIMIT_KEY, value=max(budget, _LEAST_BUDGET))
        floor = f"{budget:,} is under the floor for Codex. " if budget < _LEAST_BUDGET else ""
        lines.append(f"{floor}It will compact at {max(budget, _LEAST_BUDGET):,} tokens.")
    if not (changed := receipt.save()):
        return [*lines, f"Elbowroom is already registered in {file.path}."]
    trust = ["Codex reads a project's files once you trust the project."] if scope == "project" else []
    return [*(f"Wrote {path}" for path in changed), *lines, *trust, _TRUST]


def uninstall(scope: str = "user") -> list[str]:
    receipt = Receipt(codex_home(), receipt_name(scope))
    file = receipt.undo(_path(scope), TOML)
    if (file.found or b"").startswith(_NEW_FILE.encode()):
        receipt.notes["files"][file.path]["existed"] = False
        receipt.notes.setdefault("new_folders", []).append(os.path.dirname(file.path))
        file.load((file.found or b"").removeprefix(_NEW_FILE.encode()))
    file.remove(*_SERVER)
    _remove_hooks(receipt.undo(_hooks_path(scope)))
    if not (changed := receipt.restore()):
        return [f"Elbowroom is not registered in {file.path}."]
    return [f"Removed Elbowroom from {path}." for path in changed]


def _check_hooks(path: str) -> tuple[bool, str]:
    hooks = table_at(ConfigFile(os.path.join(os.path.dirname(path), "hooks.json")).value, "hooks")
    if all(any(map(_is_own, items_at(hooks, event))) for event in _HOOKS):
        return True, "the hooks are registered; once they are trusted in /hooks, a compaction gets the digest"
    return True, "there are no hooks, so a compaction gets no digest; run `elbowroom install codex` again"


def check() -> list[tuple[bool, str]]:
    results = []
    for path in dict.fromkeys(map(_path, SCOPES)):
        # A broken file that does not name Elbowroom is not this program's to report.
        if b"elbowroom" in (read_file(path) or b"") and isinstance(
            entry := ConfigFile(path, TOML).get(*_SERVER), dict
        ):
            enabled = entry.get("enabled") is not False
            results.append(
                (enabled, f"the MCP server is {'registered' if enabled else 'disabled'} in {path}")
            )
            results += [check_server(entry), _check_hooks(path)]
    return results
