"""What to audit, and the thresholds of the findings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase

from elbowroom.errors import BadInput
from elbowroom.models import ModelTable
from elbowroom.settings import load_settings, model_table, settings_path

CLIENTS = ("claude-code", "codex")


@dataclass(frozen=True)
class Thresholds:
    description_words: int = 30
    agent_lines: int = 200
    skill_lines: int = 400
    rule_lines: int = 100
    instruction_lines: int = 300
    server_tools: int = 20
    servers: int = 10
    overlap_percent: int = 60

    def adjusted(self, values: Mapping[str, object], where: str) -> Thresholds:
        known = [field.name for field in fields(self)]
        checked = {}
        for name, value in values.items():
            if name.replace("-", "_") not in known:
                raise BadInput(f"{where} has the unknown threshold {name!r}; use {', '.join(known)}")
            if type(value) is not int or value < 1:
                raise BadInput(f"{name} in {where} must be a positive whole number, not {value!r}")
            checked[name.replace("-", "_")] = value
        return replace(self, **checked)


@dataclass(frozen=True)
class Options:
    client: str = "claude-code"
    model: str = ""  # empty: the one that the settings choose
    project_only: bool = False
    plugin_dirs: tuple[str, ...] = ()
    probe: bool = False
    probe_seconds: float = 30
    keep: tuple[str, ...] = ()  # patterns of names that always count as needed
    thresholds: Thresholds = Thresholds()
    models: ModelTable = ModelTable()  # noqa: RUF009 (never changed)

    def keeps(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.keep)


def configured_options(client: str) -> Options:
    """The defaults under the `[audit]` table of the user's settings."""
    where = f"[audit] in {settings_path()}"
    values = load_settings().get("audit", {})
    if not isinstance(values, dict):
        raise BadInput(f"{where} must be a table")
    keep = values.pop("keep", [])
    if not isinstance(keep, list) or not all(isinstance(pattern, str) for pattern in keep):
        raise BadInput(f"keep in {where} must be a list of names")
    return Options(
        client, models=model_table(), keep=tuple(keep), thresholds=Thresholds().adjusted(values, where)
    )
