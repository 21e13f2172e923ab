"""Choose Elbowroom in Hermes' `config.yaml`, and undo that."""

from __future__ import annotations

import io
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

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
from elbowroom.hosts.adapter import configured_budget
from elbowroom.hosts.hermes import NAME

_BUILT_IN = "compressor"
_MAX_DEPTH = 64


def _home() -> Path:
    if chosen := os.environ.get("HERMES_HOME", "").strip():
        return Path(chosen).expanduser()
    root = Path.home() / ".hermes"
    if sys.platform == "win32":
        root = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local") / "hermes"
    marker = root / "active_profile"
    profile = marker.read_text("utf-8-sig", "replace").strip() if marker.is_file() else ""
    return root / "profiles" / profile if profile not in ("", "default") else root


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = yaml.allow_duplicate_keys = True
    yaml.width, yaml.max_depth = sys.maxsize, _MAX_DEPTH
    return yaml


class _Config(ConfigFile):
    def __init__(self) -> None:
        super().__init__(_home() / "config.yaml")

    def parse(self, text: str) -> Any:
        try:
            return _yaml().load(text)
        except YAMLError as error:
            if "max_depth" in str(getattr(error, "problem", "")):
                raise BadInput(f"it is nested too deeply; the limit is {_MAX_DEPTH} levels") from None
            # The error's own text quotes the line, which may hold a key.
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            raise BadInput(f"it is not valid YAML{where}: {getattr(error, 'problem', error)}") from None

    def render(self, config: Table, text: str) -> str:
        yaml, out = _yaml(), io.StringIO()
        if _indents_lists(text):
            yaml.indent(mapping=2, sequence=4, offset=2)
        yaml.dump(config, out)
        only_comments = text.strip() and self.parse(text) is None
        return f"{text.rstrip()}\n{out.getvalue()}" if only_comments else out.getvalue()

    def is_chosen(self, config: Table) -> bool:
        return bool(peek(config, "context", "engine") == NAME)

    def add(self, config: Table) -> None:
        enlist(config, "plugins", "enabled", item=NAME)
        delist(config, "plugins", "disabled", item=NAME)
        table_at(config, "context")["engine"] = NAME

    def remove(self, config: Table, earlier: Table) -> None:
        delist(config, "plugins", "enabled", item=NAME)
        if self.is_chosen(config):
            displaced = peek(earlier, "context", "engine")
            if displaced in (None, NAME):
                del config["context"]["engine"]
            else:
                config["context"]["engine"] = displaced
        prune(config, earlier, "plugins", "enabled")
        prune(config, earlier, "context")


def _indents_lists(text: str) -> bool:
    """Whether the file's first list is indented under its key."""
    found = re.search(r"^( *)[^\s#-][^\n]*:[ \t]*(?:#.*)?\n(?:[ \t]*(?:#.*)?\n)*( *)- ", text, re.MULTILINE)
    return not found or len(found[2]) > len(found[1])


def _discovery() -> tuple[bool, str]:
    """Hermes finds plug-ins among the packages of its own Python environment."""
    program = shutil.which("hermes")
    folder = Path(program).resolve().parent if program else None
    python = (
        shutil.which("python", path=folder) if folder and (folder.parent / "pyvenv.cfg").exists() else None
    )
    if python:
        probe = subprocess.run([python, "-P", "-c", "import elbowroom"], capture_output=True, check=False)
        found = probe.returncode == 0
    else:
        found = any(distributions(name="hermes-agent"))
    if found:
        return True, "Hermes can load Elbowroom"
    if python:
        return False, f"Hermes cannot load Elbowroom yet: install it for {python}"
    return False, "Hermes' Python was not found; Elbowroom must be installed in the same environment"


def install(scope: str = "user") -> list[str]:
    require_user_scope(scope, "Hermes")
    file = _Config()
    displaced = peek(file.read(), "context", "engine") or _BUILT_IN
    file.install()
    lines = [f"Elbowroom is Hermes' context engine in {file.path}."]
    if displaced != NAME:
        lines.append(f'It displaces "{displaced}", which `elbowroom uninstall hermes` brings back.')
    return [*lines, *(text for passed, text in check() if not passed), "Restart Hermes to use it."]


def uninstall(scope: str = "user") -> list[str]:
    require_user_scope(scope, "Hermes")
    file = _Config()
    if not file.uninstall():
        return [f"Elbowroom is not in {file.path}."]
    engine = peek(file.read(), "context", "engine") or _BUILT_IN
    return [f'Removed Elbowroom from {file.path}. The context engine is "{engine}"; the archive is kept.']


def check() -> list[tuple[bool, str]]:
    file = _Config()
    try:
        config = file.read()
        enabled = is_listed(config, "plugins", "enabled", item=NAME)
        if not enabled and not file.is_chosen(config):
            return []
        configured_budget("hermes")
    except BadInput as error:
        return [(False, str(error))] if file.backup.exists() else []
    chosen = enabled and file.is_chosen(config) and not is_listed(config, "plugins", "disabled", item=NAME)
    state = "Elbowroom is Hermes' context engine"
    findings = [(chosen, state if chosen else "Hermes is half set up: run `elbowroom install hermes`")]
    if peek(config, "compression", "enabled") is False:
        findings.append((False, "compression.enabled is false, so memory providers are not told of folds"))
    return [*findings, _discovery()]
