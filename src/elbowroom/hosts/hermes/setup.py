"""Choose Elbowroom in Hermes' `config.yaml`, and undo that."""

from __future__ import annotations

import os
import shutil
import subprocess
from importlib.metadata import distributions
from pathlib import Path

from elbowroom._base.home import hermes_root
from elbowroom.configfiles.editing import ConfigFile, Receipt, read_file
from elbowroom.configfiles.syntax import YAML
from elbowroom.errors import BadInput
from elbowroom.hosts.adapter import configured_budget, put_budget, take_budget
from elbowroom.hosts.hermes import NAME
from elbowroom.hosts.program import require_user_scope

_BUILT_IN = "compressor"
_SLOT = "context", "engine"
_ENABLED, _DISABLED = ("plugins", "enabled"), ("plugins", "disabled")


def _home() -> Path:
    root = Path(hermes_root())
    if os.environ.get("HERMES_HOME", "").strip():
        return root
    marker = root / "active_profile"
    profile = marker.read_text("utf-8-sig", "replace").strip() if marker.is_file() else ""
    return root / "profiles" / profile if profile not in ("", "default") else root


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


def install(scope: str = "user", budget: int | None = None) -> list[str]:
    require_user_scope(scope, "Hermes")
    receipt = Receipt(_home())
    file = receipt.edit(_home() / "config.yaml", YAML)
    displaced = file.get(*_SLOT) or _BUILT_IN
    file.add(*_ENABLED, item=NAME)
    file.discard(*_DISABLED, item=NAME)
    file.put(*_SLOT, value=NAME)
    put_budget(receipt, "hermes", budget)
    receipt.save()
    lines = [f"Elbowroom is Hermes' context engine in {file.path}."]
    if displaced != NAME:
        lines.append(f'It displaces "{displaced}", which `elbowroom uninstall hermes` brings back.')
    return [*lines, *(text for passed, text in check() if not passed), "Restart Hermes to use it."]


def uninstall(scope: str = "user") -> list[str]:
    require_user_scope(scope, "Hermes")
    receipt = Receipt(_home())
    file = receipt.undo(_home() / "config.yaml", YAML)
    file.discard(*_ENABLED, item=NAME)
    file.put_back(*_SLOT, value=NAME)
    take_budget(receipt)
    if not receipt.restore():
        return [f"Elbowroom is not in {file.path}."]
    engine = file.get(*_SLOT) or _BUILT_IN
    return [f'Removed Elbowroom from {file.path}. The context engine is "{engine}"; the archive is kept.']


def check() -> list[tuple[bool, str]]:
    path = _home() / "config.yaml"
    try:
        file = ConfigFile(path, YAML)
        enabled = file.has(*_ENABLED, item=NAME)
        if not enabled and file.get(*_SLOT) != NAME:
            return []
        configured_budget("hermes")
    except BadInput as error:
        return [(False, str(error))] if NAME.encode() in (read_file(path) or b"") else []
    chosen = enabled and file.get(*_SLOT) == NAME and not file.has(*_DISABLED, item=NAME)
    state = "Elbowroom is Hermes' context engine"
    findings = [(chosen, state if chosen else "Hermes is half set up: run `elbowroom install hermes`")]
    if file.get("compression", "enabled") is False:
        findings.append((False, "compression.enabled is false, so memory providers are not told of folds"))
    return [*findings, _discovery()]
