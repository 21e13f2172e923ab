"""Settings that make the client's own part of the request larger or smaller."""

from __future__ import annotations

from collections.abc import Iterator

from elbowroom.audit.claude import agents
from elbowroom.audit.claude.memory import memory_is_off
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.settings import Layer, is_true
from elbowroom.audit.claude.skills import hidden_built_in_chars
from elbowroom.audit.components import Component, Issue, Kind, Load, State
from elbowroom.audit.switching import Switch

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
        built_in = agents.BUILT_IN_CHARS.items()
        chars += sum(
            size for name, size in built_in if agents.is_denied(place, name) and name not in own_agents
        )
    return chars


def _setter(place: Place, *names: str) -> Layer | None:
    """The file that sets the first of these variables or keys that any file sets."""
    layers = (place.settings.variable_source(name) or place.settings.source(name) for name in names)
    return next(filter(None, layers), None)


def _sizes(place: Place, defers: bool, own_agents: set[str]) -> Iterator[tuple[str, Layer | None, int]]:
    settings, long = place.settings, place.has_long_prompt
    if memory_is_off(place):
        chars = _MEMORY_GUIDANCE_CHARS[long] + len(place.memory_folder()) * place.personal
        yield (
            "auto-memory off",
            _setter(place, "CLAUDE_CODE_DISABLE_AUTO_MEMORY", "autoMemoryEnabled"),
            -chars,
        )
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
        yield (
            key,
            _setter(place, key),
            _WORKFLOW_REFERENCE_CHARS * ("Workflow" not in _denied(place)) - hidden,
        )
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
        name: Component(Kind.SETTING, name, layer.scope, layer.path, State.RESIDENT, Load(framing=chars))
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
