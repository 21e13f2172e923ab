"""A model of what Claude Code puts into its first request.

Every rule and size here was measured on version 2.1.358; `tests/audit/test_real_client.py` checks them again.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from elbowroom.audit.claude import skills
from elbowroom.audit.claude.agents import read_agents, read_styles
from elbowroom.audit.claude.effects import find_pitfalls, idle_tools, read_switches, recommend
from elbowroom.audit.claude.instructions import read_instructions, read_memory
from elbowroom.audit.claude.mcp import read_servers
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import hook_components, read_plugins, registered_hooks, repeated_hooks
from elbowroom.audit.components import CatalogueSource, Setup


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
    registered = registered_hooks(place, plugins)
    components = [
        *read_instructions(place, nested),
        *read_memory(place),
        *agents,
        *listed,
        *read_styles(place, plugins),
        *servers,
        *hook_components(registered, hook_output),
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
        issues=[*place.issues, *repeated_hooks(registered), *find_pitfalls(place, components)],
        advice=recommend(place),
        skill_list=skill_list,
        recorded_uses={name: count for name, (count, _) in skills.recorded_uses(place).items()},
        plugins_with_behaviour=frozenset([*with_language_servers, *(hook.plugin for hook in registered)]),
        idle_tools=idle_tools(place),
    )
