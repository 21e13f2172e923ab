"""Claude Code's settings files, merged as the client merges them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import msgspec

from elbowroom._base.fields import items_at, table_at, texts_at
from elbowroom.audit.components import Scope
from elbowroom.audit.files import Json


class _Permissions(TypedDict, total=False):
    allow: list[Any]
    deny: list[Any]
    ask: list[Any]
    defaultMode: Literal["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"]


class _Checked(TypedDict, total=False):
    """One wrong value among these makes the client pass over the whole file."""

    alwaysThinkingEnabled: bool
    autoMemoryEnabled: bool
    claudeMdExcludes: list[str]
    cleanupPeriodDays: int
    disableBundledSkills: bool
    enabledPlugins: dict[str, bool | list[str]]
    env: dict[str, Any]
    includeCoAuthoredBy: bool
    includeGitInstructions: bool
    language: str
    model: str
    outputStyle: str
    permissions: _Permissions
    skillListingBudgetFraction: Annotated[float, msgspec.Meta(gt=0, le=1)]
    skillListingMaxDescChars: Annotated[int, msgspec.Meta(gt=0)]
    skillOverrides: dict[str, Literal["on", "name-only", "user-invocable-only", "off"]]
    statusLine: dict[str, Any]


def fatal_flaw(values: Json) -> str:
    """Why the client would ignore this file, or nothing."""
    try:
        msgspec.convert(values, _Checked)
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    for group in items_at(table_at(values, "hooks"), "PreToolUse"):
        if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
            return "an entry of `hooks.PreToolUse` has no `hooks` list"
    return ""


class Layer(NamedTuple):
    scope: Scope
    path: str
    values: Json


def is_true(text: str) -> bool:
    return text.strip().lower() in ("1", "true", "yes", "on")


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

    def table(self, key: str) -> Json:
        return {name: value for layer in self.layers for name, value in table_at(layer.values, key).items()}

    def variable_source(self, name: str) -> Layer | None:
        return next((layer for layer in reversed(self.layers) if name in table_at(layer.values, "env")), None)

    def variable(self, name: str) -> str:
        value = self.variables.get(name, self._environment.get(name, ""))
        return str(value).lower() if isinstance(value, bool) else str(value)
