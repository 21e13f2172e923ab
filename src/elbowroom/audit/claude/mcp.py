"""MCP servers, deferred or inline as configured."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from elbowroom._base.fields import table_at, text_at, texts_at
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import Plugin
from elbowroom.audit.components import (
    CHARS_PER_FRAMING_TOKEN,
    TOKENS_FOR_AN_UNKNOWN_TOOL,
    Catalogue,
    CatalogueSource,
    Component,
    Kind,
    Load,
    Scope,
    Server,
    State,
    Tool,
    tool_prefix,
)
from elbowroom.audit.files import Json
from elbowroom.configfiles.claude import is_true

_UNKNOWN_TOOL_CHARS = round(TOKENS_FOR_AN_UNKNOWN_TOOL * CHARS_PER_FRAMING_TOKEN)
_BUILT_IN_DEFERRED_CHARS = 30_700
_INSTRUCTIONS_HEADING = ("server instructions", 126)
_FAILURE_HEADING = ("failed servers", 535)
_FAILURE_LINE_CHARS = 70
# A server with resources brings three more built-in tools: their names, or their definitions.
_RESOURCE_TOOLS_CHARS = {True: 64, False: 2080}


def _in(servers: Json, scope: Scope, path: str, place: Place) -> Iterator[Server]:
    for name in servers:
        server = Server(name, scope, path, table_at(servers, name), variables=_variables(place))
        is_remote = "url" in server.config and "command" not in server.config
        if not server.launch or (is_remote and not text_at(server.config, "type")):
            place.files.warn(
                path, f"the server {name!r} is ignored: it needs a `command`, or a `type` and `url`"
            )
        else:
            yield server


def _variables(place: Place) -> dict[str, str]:
    return {name: place.settings.variable(name) for name in place.settings.variables}


def _declared(place: Place, plugins: list[Plugin]) -> Iterator[Server]:
    """Where names clash, the first wins."""
    yield from _in(table_at(place.project_state, "mcpServers"), Scope.LOCAL, place.state_path, place)
    for folder in reversed(place.chain()):
        path = os.path.join(folder, ".mcp.json")
        values = place.files.json(path)
        if values and "mcpServers" not in values:
            place.files.warn(path, "is ignored: it has no `mcpServers`")
        yield from _in(table_at(values, "mcpServers"), place.scope_of(folder), path, place)
    yield from _in(table_at(place.state, "mcpServers"), Scope.USER, place.state_path, place)
    for plugin in plugins:
        for path, servers in plugin.tables(place.files, "mcpServers", ".mcp.json"):
            for server in _in(servers, Scope.PLUGIN, path, place):
                variables = server.variables | {"CLAUDE_PLUGIN_ROOT": plugin.root}
                name = f"plugin:{plugin.name}:{server.name}"
                yield server._replace(name=name, plugin=plugin.id, variables=variables)


def _matches(rule: object, server: Server) -> bool:
    command = [text_at(server.config, "command"), *texts_at(server.config, "args")]
    url, pattern = text_at(server.config, "url"), text_at(rule, "serverUrl")
    by_url = bool(url and pattern) and fnmatchcase(url, pattern)
    return text_at(rule, "serverName") == server.name or texts_at(rule, "serverCommand") == command or by_url


def _why_off(place: Place, server: Server) -> str:
    settings, state = place.settings, place.project_state
    if server.name in texts_at(state, "disabledMcpServers"):
        return "in disabledMcpServers"
    refused = [*settings.items("disabledMcpjsonServers"), *texts_at(state, "disabledMcpjsonServers")]
    if server.scope in (Scope.PROJECT, Scope.PARENT) and server.name in refused:
        return "in disabledMcpjsonServers"
    if any(_matches(rule, server) for rule in settings.items("deniedMcpServers")):
        return "in deniedMcpServers"
    allowed = settings.items("allowedMcpServers")
    if settings.source("allowedMcpServers") and not any(_matches(rule, server) for rule in allowed):
        return "not in allowedMcpServers"
    return ""


def _definition_chars(tool: Tool) -> int:
    return len(tool.definition) or _UNKNOWN_TOOL_CHARS


def _defers(place: Place, catalogues: list[Catalogue]) -> bool:
    mode = place.settings.variable("ENABLE_TOOL_SEARCH").strip().lower()
    if is_true(place.settings.variable("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS")):
        return False
    if "ToolSearch" in place.settings.denied:
        return False
    if automatic := re.fullmatch(r"auto(?::(\d{1,3}))?", mode):
        chars = sum(_definition_chars(tool) for each in catalogues for tool in each.tools)
        tokens = (chars + _BUILT_IN_DEFERRED_CHARS) / CHARS_PER_FRAMING_TOKEN
        return tokens >= place.assumed_window * int(automatic[1] or 10) / 100
    return mode not in ("0", "false", "no", "off")


def _fill(component: Component, server: Server, catalogue: Catalogue, denied: set[str], defers: bool) -> None:
    component.note, component.estimated = catalogue.source, catalogue.estimated
    if catalogue.failure:
        component.state, component.estimated = State.NOT_LOADED, True
        component.load, component.shared = Load(server.name, _FAILURE_LINE_CHARS), (_FAILURE_HEADING,)
        return
    patterns = [rule for rule in denied if "*" in rule and rule.startswith("mcp__")]
    tools = () if tool_prefix(server.name)[:-2] in denied else catalogue.tools
    component.tools = tuple(
        tool
        for tool in tools
        if tool.name not in denied and not any(fnmatchcase(tool.name, p) for p in patterns)
    )
    may_wait = defers and server.config.get("alwaysLoad") is not True
    component.deferred = tuple(tool for tool in component.tools if may_wait and not tool.always_load)
    inline = [tool for tool in component.tools if not may_wait or tool.always_load]
    text = "".join(
        [*(f"{tool.name}\n" for tool in component.deferred), *(tool.definition for tool in inline)]
    )
    if catalogue.instructions:
        text += f"\n\n## {server.name}\n{catalogue.instructions}"
        component.shared += (_INSTRUCTIONS_HEADING,)
    if catalogue.has_resources:
        component.shared += (("resource tools", _RESOURCE_TOOLS_CHARS[defers]),)
    unknown = sum(not tool.definition for tool in inline)
    component.load = Load(text, _UNKNOWN_TOOL_CHARS * unknown)
    component.assumed = catalogue.assumed or unknown > 0
    component.state = State.DEFERRED if component.deferred else State.RESIDENT


def read_servers(
    place: Place, plugins: list[Plugin], source: CatalogueSource
) -> tuple[list[Component], bool]:
    """The servers, and whether tool search is on."""
    components: list[Component] = []
    running: dict[str, tuple[Server, Component]] = {}
    launches: set[str] = set()
    for server in _declared(place, plugins):
        component = Component(Kind.SERVER, server.name, server.scope, server.path, State.NOT_LOADED)
        component.plugin, component.launch = server.plugin, server.launch
        components.append(component)
        launch = server.launch.replace(
            "${CLAUDE_PLUGIN_ROOT}", server.variables.get("CLAUDE_PLUGIN_ROOT", "")
        )
        if reason := _why_off(place, server):
            component.state, component.note = State.OFF, reason
        elif server.name in running:
            component.note = f"{running[server.name][0].path} has the same name"
        elif server.plugin and launch in launches:
            component.note = "another server runs the same command"
        else:
            running[server.name] = server, component
            launches.add(launch)
    catalogues = source([server for server, _ in running.values()])
    defers = _defers(place, catalogues)
    for (server, component), catalogue in zip(running.values(), catalogues, strict=True):
        if catalogue.failure:
            place.files.warn(server.path, f"the server {server.name!r} did not start: {catalogue.failure}")
        _fill(component, server, catalogue, place.settings.denied, defers)
    return components, defers
