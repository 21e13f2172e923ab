"""How much each component is needed, the evidence for it, and the switch that takes out what is not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, StrEnum, auto
from itertools import pairwise
from typing import NamedTuple

from elbowroom._base.plurals import counted
from elbowroom.audit import project
from elbowroom.audit.checks import Problem
from elbowroom.audit.claude.instructions import pattern_for
from elbowroom.audit.components import Component, Kind, Load, Options, Scope, Setup, State, Switch, safe_name
from elbowroom.audit.history import PastSessions
from elbowroom.audit.overlap import Overlap

_CALLABLE = (Kind.AGENT, Kind.SKILL, Kind.COMMAND, Kind.SERVER)
_NAME = re.compile(r"[a-z0-9]+(?:[-_:]+[a-z0-9]+)*")
# In a long text a plain word such as "review" proves nothing, unless it is marked as a name.
_MARKED_NAME = re.compile(
    r"(?:[`@\"]|\*\*|\s/|`/|mcp__|(?:agent|skill|type)s?: )([a-z0-9]+)(?![a-z0-9]|-[a-z])"
)
_NOUNS = {"agent", "subagent", "skill", "command", "mcp", "server"}


class Bucket(StrEnum):
    ALWAYS = "always"
    SOMETIMES = "sometimes"
    RARELY = "rarely"


class Ground(Enum):
    """Why something is rarely needed."""

    UNREFERENCED = auto()
    FOREIGN = auto()
    REPEATS = auto()


class Need(NamedTuple):
    bucket: Bucket
    evidence: list[str]
    ground: Ground | None = None


def _repeating(overlap: Overlap) -> Need:
    return Need(Bucket.RARELY, [f"{overlap.percent}% repeats {overlap.original.name}"], Ground.REPEATS)


def _spellings(component: Component) -> set[str]:
    name = component.name.lower()
    return {name, name.rpartition(":")[2]}


def _names_in(text: str, strict: bool) -> set[str]:
    text = text.lower()
    words = _NAME.findall(text)
    names = set(words)
    names.update([name.split("__")[1] for name in names if name.startswith("mcp__")])
    if not strict:
        return names
    before_noun = (word for word, following in pairwise(words) if following in _NOUNS)
    return {*(name for name in names if not name.isalnum()), *_MARKED_NAME.findall(text), *before_noun}


class _Mentions:
    """Which of some components names another."""

    def __init__(self, sources: Iterable[Component], strict: bool) -> None:
        self._first: dict[str, Component] = {}
        self._other_scripts = []
        for source in sources:
            for name in (*_names_in(source.body, strict), *map(str.lower, source.preloads)):
                if name not in _spellings(source) or source.kind is Kind.COMMAND:
                    self._first.setdefault(name, source)
            if not strict:
                self._other_scripts.append((source.body.lower(), source))

    def of(self, component: Component) -> Component | None:
        for name in sorted(_spellings(component)):
            found = self._first.get(name)
            if not _NAME.fullmatch(name):  # spaces or another script: there are no word ends to go by
                found = next((source for text, source in self._other_scripts if name in text), None)
            if found and found is not component:
                return found
        return None


class _Judge:
    def __init__(self, setup: Setup, survey: project.Survey, past: PastSessions, options: Options) -> None:
        self.setup, self.survey, self.past, self.options = setup, survey, past, options

    def uses(self, component: Component) -> int:
        if component.kind is Kind.SERVER:
            return self.past.calls_to(component.name)
        if component.kind is Kind.AGENT:
            return self.past.agents[component.name]
        if component.kind not in _CALLABLE:
            return 0
        return max(self.past.skills[component.name], self.setup.recorded_uses.get(component.name, 0))

    def stacks(self, component: Component) -> list[str]:
        if component.kind is Kind.RULE:
            return project.stacks_of_rule(component.name.rpartition("rules/")[2].removesuffix(".md"))
        return project.stacks_named_by(component.name) if component.kind in _CALLABLE else []

    def foreign_to(self, component: Component) -> str:
        """Nothing is foreign to a project whose type is unknown, or that was too large to look through."""
        if component.kind is Kind.RULE and component.name.lower().endswith("rules/readme.md"):
            return "is a README for people, which the client loads as a rule"
        stacks, present = self.stacks(component), self.survey.stacks
        if not stacks or not present or not self.survey.complete or any(each in present for each in stacks):
            return ""
        return f"is for {' and '.join(stacks)}, which this project does not use"

    def firm_evidence(self, component: Component, instructions: _Mentions) -> Iterator[str]:
        if self.options.keeps(component.name):
            yield "kept on request"
        if component.kind is Kind.SERVER and "elbowroom" in component.name:
            yield "brings back what Elbowroom has cut"
        if component.kind is Kind.AGENT and component.state is State.RESIDENT:
            yield component.note
        if uses := self.uses(component):
            yield f"used {counted(uses, 'time')}"
        if component.kind in _CALLABLE and (source := instructions.of(component)):
            yield f"named in {source.name}"
        for stack in self.stacks(component):
            if stack in self.survey.stacks:
                yield f"matches the project's type: {stack} ({self.survey.stacks[stack]})"

    def unreferenced(self, component: Component) -> Need:
        sessions = self.past.sessions
        unused = f"not used in {counted(sessions, 'session')}" if sessions else "no record of use"
        stacks = self.stacks(component) or project.stacks_described_by(component.description)
        subject = (
            stacks[0] if stacks else project.domain_of(f"{safe_name(component.name)} {component.description}")
        )
        if subject:
            return Need(Bucket.SOMETIMES, [f"specific to {subject}", "unreferenced", unused])
        return Need(Bucket.RARELY, ["unreferenced", unused], Ground.UNREFERENCED)


def _passive_need(component: Component) -> Need:
    if not component.is_active:
        return Need(Bucket.RARELY, [component.note or str(component.state)])
    if component.state is State.RESIDENT:
        return Need(Bucket.ALWAYS, [component.note or "applies to every request"])
    return Need(Bucket.SOMETIMES, [component.note or "is read when needed"])


def sort_into_buckets(
    setup: Setup,
    survey: project.Survey,
    past: PastSessions,
    overlaps: dict[Component, Overlap],
    options: Options,
) -> dict[Component, Need]:
    judge = _Judge(setup, survey, past, options)
    guides = [
        each for each in setup.active(Kind.INSTRUCTIONS, Kind.RULE, Kind.MEMORY) if not judge.foreign_to(each)
    ]
    instructions = _Mentions((each for each in guides if each.state is State.RESIDENT), strict=False)
    needs: dict[Component, Need] = {}
    for component in setup.components:
        evidence = list(judge.firm_evidence(component, instructions)) if component.is_active else []
        overlap = overlaps.get(component)
        repeats = component.kind is Kind.RULE and not options.keeps(component.name)
        if overlap and repeats and overlap.percent >= options.thresholds.overlap_percent:
            needs[component] = _repeating(overlap)
        elif evidence:
            needs[component] = Need(Bucket.ALWAYS, evidence)
        elif component.is_active and (reason := judge.foreign_to(component)):
            needs[component] = Need(Bucket.RARELY, [reason], Ground.FOREIGN)
        elif component.kind not in _CALLABLE or not component.is_active:
            needs[component] = _passive_need(component)

    def can_depend(component: Component) -> bool:
        need = needs.get(component)
        return need.bucket is Bucket.ALWAYS if need else component.kind is Kind.COMMAND

    callers = filter(can_depend, setup.active(Kind.COMMAND, Kind.AGENT, Kind.SKILL))
    dependants = _Mentions(sorted(callers, key=lambda each: each.kind is not Kind.COMMAND), strict=True)
    for component in (each for each in setup.components if each not in needs):
        caller = dependants.of(component)
        if caller and not (component.kind is Kind.COMMAND and caller.kind is Kind.COMMAND):
            needs[component] = Need(Bucket.ALWAYS, [f"backs the {caller.kind} {caller.name}"])
        elif overlap := overlaps.get(component):
            needs[component] = _repeating(overlap)
        else:
            needs[component] = judge.unreferenced(component)
    return needs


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
                switches=[Switch(("enabledPlugins", plugin), False, subjects=tuple(components))],
            )


def _idle_tools(setup: Setup, past: PastSessions, options: Options) -> Iterator[Problem]:
    for name, chars in setup.idle_tools.items():
        if past.sessions >= _SESSIONS_TO_CALL_IDLE and not past.tools[name] and not options.keeps(name):
            yield Problem(
                "idle-tool",
                f"The built-in {name} tool was not used in {past.sessions:,} sessions.",
                f"Deny the {name} tool.",
                switches=[Switch(("permissions", "deny"), name, appends=True)],
                built_in_chars=chars,
            )


def find_surplus(
    setup: Setup,
    needs: dict[Component, Need],
    overlaps: dict[Component, Overlap],
    past: PastSessions,
    options: Options,
) -> list[Problem]:
    problems = [*_idle_plugins(setup, needs), *_idle_tools(setup, past, options)]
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
        if switch:
            problem.switches.append(switch._replace(subjects=(component,)))
    for (kind, is_fixable), problem in groups.items():
        number = len(problem.subjects)
        things = counted(number, "MCP server" if kind is Kind.SERVER else kind)
        problem.message = f"{things} {'is' if number == 1 else 'are'} rarely needed here."
        if is_fixable:
            problem.advice = _ADVICE[kind].format(things)
        elif kind is Kind.SERVER:
            problem.advice = f"Remove {things} by hand; no switch is sure to work without --probe."
        else:
            problem.advice = f"Remove {things} by hand; no switch is sure to work."
    return problems + list(groups.values())
