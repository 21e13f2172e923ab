"""What settings do to the client's own part of the request, and which do not do what people think."""

from __future__ import annotations

import os
from collections.abc import Iterator

from elbowroom._base.fields import table_at, texts_at
from elbowroom.audit.claude.agents import BUILT_IN_CHARS, is_denied
from elbowroom.audit.claude.instructions import memory_is_off
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.skills import hidden_built_in_chars
from elbowroom.audit.components import Component, Issue, Kind, Load, Scope, State, Switch
from elbowroom.configfiles.claude import Layer, is_true

# Each pair is for the short system prompt and for the long one.
_MEMORY_GUIDANCE_CHARS = (2020, 12_766)
_GIT_GUIDANCE_CHARS = (1431, 7260)
_INLINE_TOOLS_CHARS = (28_688, 39_336)
_TOOL_CHARS = {
    "Agent": (7004, 12_760),
    "Edit": (964, 1702),
    "ListAgents": (1963, 1963),
    "Read": (2034, 2927),
    "ReportFindings": (2510, 2510),
    "ScheduleWakeup": (4668, 4668),
    "Workflow": (5745, 5729),
    "Write": (639, 1022),
}
# These cost only their names while tool search is on.
_DEFERRED_TOOL_CHARS = {
    "CronCreate": 4889,
    "CronDelete": 427,
    "CronList": 277,
    "EnterWorktree": 4013,
    "ExitWorktree": 3007,
    "Monitor": 7541,
    "NotebookEdit": 1623,
    "SendMessage": 6179,
    "TaskStop": 789,
    "WebFetch": 1080,
    "WebSearch": 861,
}
_DISPENSABLE_TOOLS = ("Workflow", "ScheduleWakeup")
_WORKFLOW_REFERENCE_CHARS = 18_089
_ATTRIBUTION_CHARS = 580
_LANGUAGE_CHARS = 447


def _denied(place: Place) -> set[str]:
    denied = {"Agent" if rule == "Task" else rule for rule in place.settings.denied}
    return denied | {"Workflow"} if place.settings.get("disableWorkflows") is True else denied


def idle_tools(place: Place) -> dict[str, int]:
    """Large built-in tools that many people never use, and that are still sent."""
    denied = _denied(place)
    return {
        name: _TOOL_CHARS[name][place.has_long_prompt] for name in _DISPENSABLE_TOOLS if name not in denied
    }


def _denied_chars(place: Place, defers: bool, own_agents: set[str]) -> int:
    denied = _denied(place)
    chars = sum(sizes[place.has_long_prompt] for name, sizes in _TOOL_CHARS.items() if name in denied)
    chars += sum(
        len(name) + 1 if defers else size for name, size in _DEFERRED_TOOL_CHARS.items() if name in denied
    )
    if "Agent" not in denied:
        built_in = BUILT_IN_CHARS.items()
        chars += sum(size for name, size in built_in if is_denied(place, name) and name not in own_agents)
    return chars


def _setter(place: Place, *names: str) -> Layer | None:
    """The file that sets the first of these variables or keys that any file sets."""
    layers = (place.settings.variable_source(name) or place.settings.source(name) for name in names)
    return next(filter(None, layers), None)


def _sizes(place: Place, defers: bool, own_agents: set[str]) -> Iterator[tuple[str, Layer | None, int]]:
    settings, long = place.settings, place.has_long_prompt
    if memory_is_off(place):
        chars = _MEMORY_GUIDANCE_CHARS[long] + (len(place.memory_folder()) if place.personal else 0)
        layer = _setter(place, "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "autoMemoryEnabled")
        yield "auto-memory off", layer, -chars
    variable, key = "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "includeGitInstructions"
    if settings.get(key) is False or is_true(settings.variable(variable)):
        yield "git instructions off", _setter(place, variable, key), -_GIT_GUIDANCE_CHARS[long]
    attribution, key = settings.table("attribution"), "includeCoAuthoredBy"
    if attribution.get("commit") == attribution.get("pr") == "" or settings.get(key) is False:
        yield "attribution off", _setter(place, "attribution", key), -_ATTRIBUTION_CHARS
    if language := settings.get("language"):
        yield "language", _setter(place, "language"), _LANGUAGE_CHARS + 3 * len(language)
    hidden = hidden_built_in_chars(place)
    if settings.get(key := "disableBundledSkills"):
        manual = 0 if "Workflow" in _denied(place) else _WORKFLOW_REFERENCE_CHARS
        yield key, _setter(place, key), manual - hidden
    else:
        layer = _setter(place, "skillOverrides", "skillListingMaxDescChars", "disableWorkflows")
        yield "built-in skills cut", layer, -hidden
    layer = _setter(place, "permissions", "disableWorkflows")
    yield "built-in tools and agents denied", layer, -_denied_chars(place, defers, own_agents)
    if not defers:
        layer = _setter(place, "ENABLE_TOOL_SEARCH", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS")
        layer = _setter(place, "permissions") if "ToolSearch" in settings.denied else layer
        yield "tool search off", layer, _INLINE_TOOLS_CHARS[long]


def read_switches(place: Place, defers: bool, own_agents: set[str]) -> list[Component]:
    """A variable in the shell's environment is left out, because an empty project would have it too."""
    components = {
        name: Component(
            Kind.SETTING, name, Scope(layer.scope), layer.path, State.RESIDENT, Load(framing=chars)
        )
        for name, layer, chars in _sizes(place, defers, own_agents)
        if layer and chars
    }
    if (bundled := components.get("disableBundledSkills")) and bundled.load.chars > 0:
        message = (
            "`disableBundledSkills` makes the request larger: the Workflow tool then carries its own manual."
        )
        advice, switch = "Set `disableBundledSkills` to false.", Switch(("disableBundledSkills",), False)
        place.issues.append(Issue("backfiring-setting", bundled.path, message, advice, bundled, switch))
    if inline := components.get("tool search off"):
        message = "Tool search is off, so every built-in and MCP tool is sent in full."
        advice = "Unless a gateway needs that, set ENABLE_TOOL_SEARCH=true."
        place.issues.append(Issue("tool-search-off", inline.path, message, advice, inline))
    return list(components.values())


_WITHOUT_EFFECT = {
    "disabledMcpServers": "Use `disabledMcpjsonServers` or `deniedMcpServers`.",
    "mcpServers": "Move the servers to .mcp.json, or add them with `claude mcp add`.",
}
_USUAL_COMPACTION_TOKENS = 367_000
_OVERRIDE_BASE_TOKENS = 980_000


def _in_layer(place: Place, layer: Layer, components: list[Component]) -> Iterator[tuple[str, str]]:
    for key, advice in _WITHOUT_EFFECT.items():
        if layer.values.get(key):
            yield f"`{key}` does nothing in a settings file.", advice
    instructing = {
        f"mcp__{each.name}" for each in components if each.kind is Kind.SERVER and "\n## " in each.load.text
    }
    for rule in texts_at(layer.values.get("permissions"), "deny"):
        if rule.startswith("Skill("):
            yield f"Denying `{rule}` blocks the skill but leaves it in the list.", "Use `skillOverrides`."
        elif rule.removesuffix("__*") in instructing:
            yield (
                f"Denying `{rule}` removes its tools but leaves its instructions.",
                "Use `deniedMcpServers`.",
            )
    from_plugins = {
        each.name for each in components if each.plugin and each.kind in (Kind.SKILL, Kind.COMMAND)
    }
    for name in table_at(layer.values, "skillOverrides"):
        if name in from_plugins:
            yield (
                f"`skillOverrides` has no effect on {name}, which a plugin brings.",
                "Switch the plugin off.",
            )
    for pattern in texts_at(layer.values, "claudeMdExcludes"):
        if not pattern.startswith(("**", "/", "{")) and not os.path.isabs(pattern):
            message = f"`claudeMdExcludes` is matched against absolute paths, so {pattern!r} matches nothing."
            yield message, "Start the pattern with **/."
    percent = str(table_at(layer.values, "env").get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", ""))
    if percent.isdecimal() and len(percent) <= 3 and place.assumed_window > _OVERRIDE_BASE_TOKENS:
        starts = int(percent) * _OVERRIDE_BASE_TOKENS // 100
        if starts > _USUAL_COMPACTION_TOKENS:
            later = f"at {starts:,} tokens instead of {_USUAL_COMPACTION_TOKENS:,}"
            yield (
                f"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE={percent} makes compaction later: {later}.",
                "Use `autoCompactWindow`.",
            )


def find_pitfalls(place: Place, components: list[Component]) -> Iterator[Issue]:
    for layer in place.settings.layers:
        for message, advice in _in_layer(place, layer, components):
            yield Issue("ineffective-setting", layer.path, message, advice)
    path = os.path.join(place.directory, ".mcp.json")
    servers = table_at(place.files.json(path), "mcpServers")
    for server in components:
        if (
            server.path == path
            and server.is_active
            and table_at(servers, server.name).get("disabled") is True
        ):
            message = f"`disabled` does not stop the server {server.name}."
            yield Issue("ineffective-setting", path, message, "Put it in `disabledMcpjsonServers`.", server)
    if os.path.exists(path := os.path.join(place.directory, ".claudeignore")):
        advice = "Use `permissions.deny` with `Read(...)` rules, or `claudeMdExcludes`."
        yield Issue("ineffective-setting", path, "Claude Code does not read .claudeignore.", advice)


def recommend(place: Place) -> list[str]:
    """These trade quality for price, so `--fix` never applies them."""
    settings, advice = place.settings, []
    if place.model == "default" or "opus" in place.model or "fable" in place.model:
        advice.append('`"model": "sonnet"` costs half as much as Opus; /model switches up for hard work.')
    if not settings.variable("MAX_THINKING_TOKENS") and not settings.source("effortLevel"):
        advice.append(
            "Thinking is billed as output. Limit it with `effortLevel`, or MAX_THINKING_TOKENS=10000."
        )
    if not settings.variable("CLAUDE_CODE_SUBAGENT_MODEL"):
        advice.append("CLAUDE_CODE_SUBAGENT_MODEL=haiku makes subagents that search and read far cheaper.")
    return advice
