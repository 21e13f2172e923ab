"""Put the parts of a Claude Code set-up together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from elbowroom.audit.claude import hooks, skills
from elbowroom.audit.claude.agents import read_agents
from elbowroom.audit.claude.instructions import read_instructions
from elbowroom.audit.claude.mcp import read_servers
from elbowroom.audit.claude.memory import read_memory
from elbowroom.audit.claude.pitfalls import find_pitfalls, recommend
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import read_plugins
from elbowroom.audit.claude.styles import read_styles
from elbowroom.audit.claude.switches import idle_tools, read_switches
from elbowroom.audit.components import Setup
from elbowroom.audit.servers import CatalogueSource


def read_setup(
    place: Place,
    catalogues: CatalogueSource,
    nested: Iterable[str] = (),
    hook_output: Mapping[str, str] | None = None,
) -> Setup:
    plugins = read_plugins(place)
    agents = read_agents(place, plugins)
    listed, skill_list = skills.read_skills(place, plugins)
    skills.note_copies(place, listed)
    servers, defers = read_servers(place, plugins, catalogues)
    registered = hooks.registered_hooks(place, plugins)
    components = [
        *read_instructions(place, nested),
        *read_memory(place),
        *agents,
        *listed,
        *read_styles(place, plugins),
        *servers,
        *hooks.hook_components(registered, hook_output),
        *read_switches(place, defers, {agent.name for agent in agents if agent.is_active}),
    ]
    with_language_servers = (
        plugin.id
        for plugin in plugins
        if plugin.declared("lspServers") or os.path.exists(os.path.join(plugin.root, ".lsp.json"))
    )
    return Setup(
        place.model,
        place.window,
        components,
        issues=[*place.issues, *hooks.repeated_hooks(registered), *find_pitfalls(place, components)],
        advice=recommend(place),
        skill_list=skill_list,
        recorded_uses={name: count for name, (count, _) in skills.recorded_uses(place).items()},
        plugins_with_behaviour=frozenset([*with_language_servers, *(hook.plugin for hook in registered)]),
        idle_tools=idle_tools(place),
    )
