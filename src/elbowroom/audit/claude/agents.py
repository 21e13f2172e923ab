"""Subagents. Each has one line in the request; its body is the subagent's own prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator

from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import Plugin
from elbowroom.audit.components import Component, Kind, Load, Scope, State
from elbowroom.audit.frontmatter import Document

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
