"""Claude Code's settings files, merged as the client merges them. Hooks use this, so it imports little."""

from __future__ import annotations

import json
import os
import sys

from elbowroom._base.fields import items_at, table_at, texts_at
from elbowroom._base.home import claude_home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

MANAGED_FOLDER = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}.get(sys.platform, "/etc/claude-code")


def settings_paths(project: str) -> dict[str, str]:
    """By scope, the weakest first."""
    return {
        "user": os.path.join(os.path.abspath(claude_home()), "settings.json"),
        "project": os.path.join(project, ".claude", "settings.json"),
        "local": os.path.join(project, ".claude", "settings.local.json"),
        "managed": os.path.join(MANAGED_FOLDER, "managed-settings.json"),
    }


def is_true(text: str) -> bool:
    return text.strip().lower() in ("1", "true", "yes", "on")


class Layer:
    def __init__(self, scope: str, path: str, values: dict[str, Any]) -> None:
        self.scope, self.path, self.values = scope, path, values


class Settings:
    """A later layer wins; lists add up."""

    def __init__(self, layers: Iterable[Layer], environment: Mapping[str, str]) -> None:
        self.layers = list(layers)
        self._environment = environment
        self.denied = {
            rule for each in self.layers for rule in texts_at(each.values.get("permissions"), "deny")
        }
        self.variables = self.table("env")

    def source(self, key: str) -> Layer | None:
        return next((layer for layer in reversed(self.layers) if key in layer.values), None)

    def get(self, key: str) -> Any:
        return layer.values[key] if (layer := self.source(key)) else None

    def items(self, key: str) -> list[Any]:
        return [item for layer in self.layers for item in items_at(layer.values, key)]

    def table(self, key: str) -> dict[str, Any]:
        return {name: value for layer in self.layers for name, value in table_at(layer.values, key).items()}

    def variable_source(self, name: str) -> Layer | None:
        return next((layer for layer in reversed(self.layers) if name in table_at(layer.values, "env")), None)

    def variable(self, name: str) -> str:
        value = self.variables.get(name, self._environment.get(name, ""))
        return str(value).lower() if isinstance(value, bool) else str(value)


def read_layers(project: str | None) -> Settings:
    """With no project, the settings that hold everywhere. The client itself reports a file that is broken."""
    layers = []
    for scope, path in settings_paths(project or "").items():
        if project or scope in ("user", "managed"):
            try:
                with open(path, "rb") as file:
                    values = json.load(file)
            except (OSError, ValueError, RecursionError):
                continue
            if isinstance(values, dict):
                layers.append(Layer(scope, path, values))
    return Settings(layers, os.environ)
