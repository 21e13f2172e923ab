"""What is rarely needed, and the switch that takes each such thing out of Claude Code's request."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from elbowroom._base.plurals import counted
from elbowroom.audit.buckets import Bucket, Ground, Need
from elbowroom.audit.checks import Problem
from elbowroom.audit.claude.exclusions import pattern_for
from elbowroom.audit.components import Component, Kind, Load, Scope, Setup, State
from elbowroom.audit.history import History
from elbowroom.audit.options import Options
from elbowroom.audit.overlap import Overlap
from elbowroom.audit.switching import Switch

# Fewer sessions than this say too little about what someone never uses.
_SESSIONS_TO_CALL_IDLE = 10
_ADVICE = {
    Kind.RULE: "Exclude {} that this project does not need.",
    Kind.AGENT: "Switch off {} that this project does not need.",
    Kind.SKILL: "List {} by name only, or hide them from the model.",
    Kind.COMMAND: "Take {} out of the model's list; you can still type them.",
    Kind.SERVER: "Switch off {} that nothing here uses.",
}


def _switch(component: Component, need: Need, overlap: Overlap | None) -> tuple[Switch | None, Load | None]:
    """A switch that is known to work, if there is one, and what the component then costs."""
    name, kind = component.name, component.kind
    if component.scope is Scope.MANAGED:
        return None, None
    if kind is Kind.RULE:
        # A rule that only mostly repeats others has lines of its own, which excluding it would lose.
        if component.imported_by or (need.ground is Ground.REPEATS and not (overlap and overlap.is_whole)):
            return None, None
        return Switch(("claudeMdExcludes",), pattern_for(component.path), appends=True), None
    if kind is Kind.AGENT:
        is_plain = not re.search(r"[()*\\]", name)
        return Switch(("permissions", "deny"), f"Agent({name})", appends=True) if is_plain else None, None
    if kind is Kind.SERVER:
        if component.assumed:
            return None, None
        if component.scope in (Scope.PROJECT, Scope.PARENT):
            return Switch(("disabledMcpjsonServers",), name, appends=True), None
        return Switch(("deniedMcpServers",), {"serverName": name}, appends=True), None
    if component.plugin:
        return None, None
    if kind is Kind.SKILL and need.ground is Ground.UNREFERENCED:
        return Switch(("skillOverrides", name), "name-only"), component.load._replace(text=f"- {name}")
    return Switch(("skillOverrides", name), "user-invocable-only"), None


def _idle_plugins(setup: Setup, needs: dict[Component, Need]) -> Iterator[Problem]:
    members = defaultdict(list)
    for component in setup.components:
        if component.plugin and component.is_active:
            members[component.plugin].append(component)
    for plugin, components in members.items():
        # The audit cannot tell what a hook or a language server is worth.
        if plugin in setup.plugins_with_behaviour or plugin.endswith("@inline"):
            continue
        if all(needs[each].bucket is Bucket.RARELY and not each.assumed for each in components):
            yield Problem(
                "rarely-needed",
                f"Nothing in the plugin {plugin} is needed here.",
                f"Switch off the plugin {plugin}.",
                {each: "; ".join(needs[each].evidence) for each in components},
                dict.fromkeys(components),
                switches=[Switch(("enabledPlugins", plugin), False)],
            )


def _idle_tools(setup: Setup, history: History, options: Options) -> Iterator[Problem]:
    for name, chars in setup.idle_tools.items():
        if history.sessions >= _SESSIONS_TO_CALL_IDLE and not history.tools[name] and not options.keeps(name):
            yield Problem(
                "idle-tool",
                f"The built-in {name} tool was not used in {history.sessions:,} sessions.",
                f"Deny the {name} tool.",
                switches=[Switch(("permissions", "deny"), name, appends=True)],
                built_in_chars=chars,
            )


def find_surplus(
    setup: Setup,
    needs: dict[Component, Need],
    overlaps: dict[Component, Overlap],
    history: History,
    options: Options,
) -> list[Problem]:
    problems = [*_idle_plugins(setup, needs), *_idle_tools(setup, history, options)]
    covered = {component for problem in problems for component in problem.subjects}
    groups: dict[tuple[Kind, bool], Problem] = {}
    for component in setup.active(*_ADVICE):
        need = needs[component]
        if need.bucket is not Bucket.RARELY or not component.load.chars or component in covered:
            continue
        switch, load = None, None
        if options.client == "claude-code":
            if component.state is State.NAME_ONLY:
                continue  # the user has already decided on this one
            switch, load = _switch(component, need, overlaps.get(component))
        problem = groups.setdefault((component.kind, bool(switch)), Problem("rarely-needed", "", ""))
        problem.subjects[component] = "; ".join(need.evidence)
        problem.changes[component] = load
        problem.switches += [switch] if switch else []
    for (kind, is_fixable), problem in groups.items():
        number = len(problem.subjects)
        things = counted(number, "MCP server" if kind is Kind.SERVER else kind)
        problem.message = f"{things} {'is' if number == 1 else 'are'} rarely needed here."
        by_hand = f"Remove {things} by hand; no switch is sure to work" + " without --probe" * (
            kind is Kind.SERVER
        )
        problem.advice = _ADVICE[kind].format(things) if is_fixable else f"{by_hand}."
    return problems + list(groups.values())
