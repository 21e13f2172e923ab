"""Which plugins load, where their parts are, and the hooks that they and the settings register.

The audit never runs a hook, so its output is known only from a transcript.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from elbowroom._base.fields import items_at, table_at, text_at, texts_at
from elbowroom.audit.claude.place import Place
from elbowroom.audit.components import Component, Issue, Kind, Load, Scope, State
from elbowroom.audit.files import Files, Json, is_inside

_MANIFEST = os.path.join(".claude-plugin", "plugin.json")


class Plugin(NamedTuple):
    id: str  # the key in `enabledPlugins`
    name: str  # the prefix of its components
    root: str
    declarations: tuple[Json, ...]  # its manifest, and its entry in the marketplace
    shares_root: bool = False  # with its marketplace, and so with other plugins

    def declared(self, key: str) -> list[object]:
        values = (each[key] for each in self.declarations if key in each)
        return [item for value in values for item in (value if isinstance(value, list) else [value])]

    def paths(self, key: str) -> list[str]:
        """Declared files and folders. Those that lead out of the plugin are passed over."""
        named = (each for each in self.declared(key) if isinstance(each, str))
        paths = (os.path.normpath(os.path.join(self.root, each)) for each in named)
        return [path for path in paths if is_inside(path, self.root)]

    def markdown(self, files: Files, key: str, default: str) -> Iterator[tuple[str, list[str]]]:
        """Each file, with the parts of its name. Declared paths take the default folder's place."""
        for place in self.paths(key) if self.declared(key) else [os.path.join(self.root, default)]:
            if os.path.isfile(place):
                yield place, [os.path.basename(place).removesuffix(".md")]
            for path in files.walk(place):
                yield path, path[len(place) + 1 : -len(".md")].split(os.sep)

    def spelled_out_commands(self) -> Iterator[tuple[str, str, Json]]:
        """Commands that the manifest declares one by one, each with a `source` or its `content`."""
        for commands in self.declared("commands"):
            for name in commands if isinstance(commands, dict) else ():
                declaration = table_at(commands, name)
                path = os.path.normpath(os.path.join(self.root, text_at(declaration, "source") or _MANIFEST))
                if declaration and is_inside(path, self.root):
                    yield name, path, declaration

    def tables(self, files: Files, key: str, default: str) -> Iterator[tuple[str, Json]]:
        """The `mcpServers` or `hooks` tables from the default file, declared files and the manifest."""
        for path in dict.fromkeys([os.path.join(self.root, default), *self.paths(key)]):
            if values := files.json(path):
                yield path, table_at(values, key) or values
        for inline in self.declared(key):
            if isinstance(inline, dict):
                yield os.path.join(self.root, _MANIFEST), table_at(inline, key) or inline


def _open(files: Files, root: str, source: str, entry: Json) -> Plugin:
    manifest = files.json(os.path.join(root, _MANIFEST)) or {}
    listed_as = text_at(entry, "name")
    name = text_at(manifest, "name") or listed_as or os.path.basename(root)
    shares_root = os.path.normpath(text_at(entry, "source") or "elsewhere") == "."
    return Plugin(f"{listed_as or name}@{source}", name, root, (manifest, entry), shares_root)


def _install_path(place: Place, folder: str, key: str) -> str:
    installed = table_at(place.files.json(os.path.join(folder, "installed_plugins.json")), "plugins")
    records = items_at(installed, key) or [table_at(installed, key)]
    here = (place.directory, place.checkout)
    record = max(
        records, key=lambda each: (text_at(each, "projectPath") in here, text_at(each, "scope") == "user")
    )
    return text_at(record, "installPath")


def _from_marketplace(place: Place, key: str) -> Plugin | None:
    folder = os.path.join(place.config, "plugins")
    name, _, market = key.partition("@")
    known = table_at(place.files.json(os.path.join(folder, "known_marketplaces.json")), market)
    for layer in place.settings.layers:
        if layer.scope != Scope.PROJECT:  # a repository cannot add a marketplace unasked
            known = known or table_at(table_at(layer.values, "extraKnownMarketplaces"), market)
    source = table_at(known, "source")
    location = text_at(known, "installLocation") or text_at(source, "path")
    listing = location and place.files.json(os.path.join(location, ".claude-plugin", "marketplace.json"))
    entry = next(
        (each for each in items_at(listing, "plugins") if text_at(each, "name") == name), {"name": name}
    )
    # A marketplace on disk is read in place, so its plugins' cached copies can be out of date.
    if source.get("source") == "directory" and (relative := text_at(entry, "source")):
        root = os.path.join(location, relative)
    else:
        root = _install_path(place, folder, key) if known else ""
    if not os.path.isdir(root):
        return None
    return _open(place.files, os.path.abspath(root), market, entry)


def read_plugins(place: Place) -> list[Plugin]:
    plugins = [_open(place.files, os.path.abspath(root), "inline", {}) for root in place.options.plugin_dirs]
    if not place.personal:
        return plugins
    enabled = place.settings.table("enabledPlugins")
    for key in (key for key, value in enabled.items() if value):
        if plugin := _from_marketplace(place, key):
            plugins.append(plugin)
        elif not key.endswith(("@builtin", "@skills-dir", "@inline")):
            path = next(
                each.path for each in place.settings.layers if key in table_at(each.values, "enabledPlugins")
            )
            place.files.warn(path, f"enables the plugin {key}, which is not installed")
    for root, _ in place.files.children(os.path.join(place.config, "skills")):
        if os.path.isfile(os.path.join(root, _MANIFEST)):
            plugins.append(_open(place.files, root, "skills-dir", {}))
    by_name: dict[str, Plugin] = {}
    for plugin in plugins:
        if enabled.get(plugin.id, True):
            by_name.setdefault(plugin.name, plugin)
    return list(by_name.values())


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
        for hook in _in(table_at(layer.values, "hooks"), Scope(layer.scope), layer.path)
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
