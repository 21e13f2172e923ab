"""Subagents and output styles. An agent has one line in the request, and only the chosen style is sent."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import Plugin
from elbowroom.audit.components import Component, Issue, Kind, Load, Scope, State
from elbowroom.audit.markdown import Document

# The length of each built-in agent's line, with its line end.
BUILT_IN_CHARS = {"claude": 133, "Explore": 540, "general-purpose": 310, "Plan": 365, "statusline-setup": 112}

_LIMIT_BYTES = 1 << 20
_SYSTEM_PROMPT_CHARS = (7067, 28_283)  # the short one and the long one
_TOOL = re.compile(r"(?:[^\s,(]|\([^)]*\)?)+")
_PRECEDENCE = (Scope.MANAGED, Scope.PROJECT, Scope.PARENT, Scope.USER, Scope.PLUGIN)


def is_denied(place: Place, name: str) -> bool:
    return not place.settings.denied.isdisjoint((f"Agent({name})", f"Task({name})", "Agent", "Task"))


def _names(document: Document, key: str) -> list[str]:
    return [name for text in document.texts(key) for name in _TOOL.findall(text)]


def _tools(document: Document) -> str:
    allowed, barred = _names(document, "tools"), _names(document, "disallowedTools")
    if not allowed or "*" in allowed:
        return f"All tools except {', '.join(barred)}" if barred else "All tools"
    if document.text("memory") in ("user", "project", "local"):
        allowed += [name for name in ("Write", "Edit", "Read") if name not in allowed]
    excluded = set(barred)
    return ", ".join(name for name in allowed if name not in excluded) or "None"


def _agent(name: str, description: str, scope: Scope, path: str, document: Document) -> Component:
    return Component(
        Kind.AGENT,
        name,
        scope,
        path,
        State.LISTED,
        Load(f"- {name}: {description} (Tools: {_tools(document)})", framing=1),
        body=document.body,
        lines=document.lines,
        description=description,
        preloads=tuple(_names(document, "skills")),
    )


def _flaw(document: Document) -> str:
    name, description = document.fields.get("name"), document.fields.get("description")
    if type(name) is not str or not name or name.startswith("-") or ":" in name:
        return "its front matter has no usable `name`"
    return "" if type(description) is str and description else "its front matter has no `description`"


def _own_agents(place: Place) -> Iterator[Component]:
    for scope, folder in place.roots("agents"):
        for path in reversed(place.files.walk(folder)):  # within a folder, the last of a name wins
            if (document := place.files.document(path, _LIMIT_BYTES)) is None:
                continue
            if not (flaw := _flaw(document)):
                description = document.text("description").replace("\\n", "\n")
                yield _agent(document.text("name"), description, scope, path, document)
            elif document.fields or document.problem:  # anything else is a README or the like
                if not document.problem:
                    place.files.warn(path, f"is not loaded as an agent: {flaw}")
                note = document.problem or flaw
                yield Component(Kind.AGENT, place.shown(path), scope, path, State.NOT_LOADED, note=note)


def _plugin_agents(place: Place, plugin: Plugin) -> Iterator[Component]:
    for path, parts in plugin.markdown(place.files, "agents", "agents"):
        if document := place.files.document(path, _LIMIT_BYTES):
            name = ":".join((plugin.name, *parts[:-1], document.text("name") or parts[-1]))
            described = document.text("description").strip() or document.text("when_to_use").strip()
            agent = _agent(
                name, described or f"Agent from {plugin.name} plugin", Scope.PLUGIN, path, document
            )
            agent.plugin = plugin.id
            yield agent


def read_agents(place: Place, plugins: list[Plugin]) -> list[Component]:
    agents = [*_own_agents(place), *(agent for plugin in plugins for agent in _plugin_agents(place, plugin))]
    winners: dict[str, Component] = {}
    for agent in sorted(agents, key=lambda each: _PRECEDENCE.index(each.scope)):
        if not agent.is_active:
            continue
        if (winner := winners.setdefault(agent.name, agent)) is not agent:
            agent.state, agent.note, agent.load = State.NOT_LOADED, f"{winner.path} has the same name", Load()
        elif is_denied(place, agent.name):
            agent.state, agent.note, agent.load = State.OFF, "denied in permissions", Load()
        else:
            agent.load = agent.load._replace(framing=1 - BUILT_IN_CHARS.get(agent.name, 0))
            if agent.name == place.settings.get("agent"):
                displaced = _SYSTEM_PROMPT_CHARS[place.has_long_prompt]
                agent.load = Load(agent.load.text + agent.body.strip(), agent.load.framing - displaced)
                agent.state, agent.note = State.RESIDENT, "is the main agent, and replaces the system prompt"
                agent.estimated = True
    return agents


_LIMIT_STYLE_BYTES = 1 << 20
_STYLE_CHARS = {"default": 0, "explanatory": 1187, "learning": 5046, "concise": 1540, "proactive": 1506}
_STYLE_FRAMING_CHARS = 142
_LONG_PROMPT_FRAMING_CHARS = 216
_CODING_INSTRUCTIONS_CHARS = 3298


def _styles(place: Place, plugins: list[Plugin]) -> Iterator[tuple[Component, Document]]:
    """Where names clash, the last wins."""
    found = [
        (path, Scope.PLUGIN, plugin)
        for plugin in plugins
        for path, _ in plugin.markdown(place.files, "outputStyles", "output-styles")
    ]
    own = [
        (path, scope, None)
        for scope, folder in place.roots("output-styles")
        for path in place.files.walk(folder)
    ]
    for path, scope, plugin in (*found, *own):
        if document := place.files.document(path, _LIMIT_STYLE_BYTES):
            name = document.text("name") or os.path.basename(path).removesuffix(".md")
            style = Component(
                Kind.STYLE, f"{plugin.name}:{name}" if plugin else name, scope, path, State.ON_DEMAND
            )
            style.body, style.lines = document.body.strip(), document.lines
            style.note = "not the chosen style"
            style.plugin = plugin.id if plugin else ""
            yield style, document


def read_styles(place: Place, plugins: list[Plugin]) -> list[Component]:
    styles = list(_styles(place, plugins))
    components = [style for style, _ in styles]
    layer, wanted = place.settings.source("outputStyle"), place.settings.get("outputStyle") or "default"
    forced = [each for each in styles if each[0].plugin and each[1].flag("force-for-plugin")]
    for style, document in forced[:1] or [each for each in styles if each[0].name == wanted][-1:]:
        framing = _LONG_PROMPT_FRAMING_CHARS if place.has_long_prompt else _STYLE_FRAMING_CHARS
        if place.has_long_prompt and not document.flag("keep-coding-instructions"):
            framing -= _CODING_INSTRUCTIONS_CHARS
        style.state, style.note = State.RESIDENT, ""
        style.load = Load(style.body, framing + 2 * len(style.name))
        return components
    if layer and wanted.lower() not in _STYLE_CHARS:
        message = f"`outputStyle` names {wanted!r}, and no such style exists."
        place.issues.append(Issue("ineffective-setting", layer.path, message, "Use the style's exact name."))
    elif layer and (chars := _STYLE_CHARS[wanted.lower()]):
        components.append(
            Component(Kind.STYLE, wanted, Scope(layer.scope), layer.path, State.RESIDENT, Load(framing=chars))
        )
    return components
