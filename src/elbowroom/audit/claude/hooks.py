"""Hooks. The audit never runs one, so their output is known only from a transcript."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from elbowroom._base.fields import items_at, table_at, text_at, texts_at
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import Plugin
from elbowroom.audit.components import Component, Issue, Kind, Load, Scope, State
from elbowroom.audit.files import Json

_OPENING_EVENTS = ("SessionStart", "UserPromptSubmit")
_ROOT = re.compile(r"\$\{?CLAUDE_(PLUGIN_ROOT|PROJECT_DIR)\}?/?|(?<![\w.])\./|[\"']")


class Hook(NamedTuple):
    event: str
    matcher: str
    action: str
    scope: Scope
    path: str
    plugin: str


def _in(events: Json, scope: Scope, path: str, plugin: str = "") -> Iterator[Hook]:
    for event in events:
        for group in items_at(events, event):
            for hook in items_at(group, "hooks"):
                words = [
                    *(text_at(hook, key) for key in ("command", "url", "prompt", "if")),
                    *texts_at(hook, "args"),
                ]
                if action := " ".join(" ".join(words).split()):
                    yield Hook(event, text_at(group, "matcher").strip("*"), action, scope, path, plugin)


def registered_hooks(place: Place, plugins: list[Plugin]) -> list[Hook]:
    if place.settings.get("disableAllHooks") is True:
        return []
    hooks = [
        hook
        for layer in place.settings.layers
        for hook in _in(table_at(layer.values, "hooks"), layer.scope, layer.path)
    ]
    for plugin in plugins:
        for path, events in plugin.tables(place.files, "hooks", "hooks/hooks.json"):
            hooks += _in(events, Scope.PLUGIN, path, plugin.id)
    return hooks


def repeated_hooks(hooks: list[Hook]) -> Iterator[Issue]:
    first: dict[tuple[str, str, str], Hook] = {}
    for hook in hooks:
        earlier = first.setdefault((hook.event, hook.matcher, _ROOT.sub("", hook.action)), hook)
        # Two plugins can each have a script of the same name.
        if earlier is hook or (
            earlier.plugin and earlier.plugin != hook.plugin and "PLUGIN_ROOT" in hook.action
        ):
            continue
        merged = (earlier.action, earlier.plugin) == (hook.action, hook.plugin)
        effect = "The client runs it once, until one copy is edited" if merged else "Both copies run"
        also = "" if earlier.path == hook.path else f", here and in {earlier.path}"
        message = f"A {hook.event} hook is registered twice{also}. {effect}."
        yield Issue("duplicate-hook", hook.path, message, "Remove one of the two.")


def hook_components(hooks: list[Hook], last_output: Mapping[str, str] | None) -> Iterator[Component]:
    for event in _OPENING_EVENTS:
        if hook := next((each for each in hooks if each.event == event), None):
            unknown = "its output is unknown until a session has run here"
            yield Component(
                Kind.HOOK,
                f"{event} output",
                hook.scope,
                hook.path,
                State.RESIDENT,
                Load((last_output or {}).get(event, "")),
                note=unknown if last_output is None else "as the last session showed it",
                estimated=True,
                runs_again=all(
                    not each.matcher or "compact" in each.matcher for each in hooks if each.event == event
                ),
            )
