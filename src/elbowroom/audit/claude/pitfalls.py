"""Settings that do not do what people think, and settings worth considering."""

from __future__ import annotations

import os
from collections.abc import Iterator

from elbowroom._base.fields import table_at, texts_at
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.settings import Layer
from elbowroom.audit.components import Component, Issue, Kind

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
    if percent.isdecimal() and len(percent) <= 3 and place.window > _OVERRIDE_BASE_TOKENS:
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
