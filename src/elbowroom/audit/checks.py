"""The checks that need only the set-up's files, and the score that rests on them. See docs/audit.md."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from elbowroom._base.plurals import counted
from elbowroom.audit.components import Component, Kind, Load, Scales, Setup, State, Switch, Weights, weigh
from elbowroom.audit.overlap import Overlap, OverlapFinder
from elbowroom.audit.report import ScoreCheck
from elbowroom.settings import Thresholds

# Chinese and Japanese have no spaces; a word there is about two characters.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]+")
_WRAPPED = {"github": "gh"} | {name: name for name in ("gh", "git", "npm", "supabase", "vercel")}
_RUNNERS = {"npm", "npx", "uvx", "pipx", "docker", "exec", "run", "git"}


@dataclass
class Problem:
    check: str
    message: str
    advice: str
    subjects: dict[Component, str] = field(default_factory=dict)  # each with a detail
    changes: dict[Component, Load | None] = field(default_factory=dict)  # the set-up once it is mended
    path: str = ""
    excess: list[str] = field(default_factory=list)  # text that would no longer be loaded on use
    switches: list[Switch] = field(default_factory=list)
    built_in_chars: int = 0  # saved on the client's own part


def _has(number: int, noun: str) -> str:
    return f"{counted(number, noun)} {'has' if number == 1 else 'have'}"


def _long_descriptions(setup: Setup, limit: int) -> Iterator[Problem]:
    for noun, kinds in (("agent", (Kind.AGENT,)), ("skill", (Kind.SKILL, Kind.COMMAND))):
        problem = Problem("long-description", "", f"Cut the {noun} descriptions to {limit} words.")
        for component in (each for each in setup.active(*kinds) if each.state is State.LISTED):
            words = list(_WORD.finditer(component.description))
            if len(words) > limit:
                shorter = component.description[: words[limit - 1].end()]
                problem.subjects[component] = f"{len(words):,} words"
                text = component.load.text.replace(component.description, shorter, 1)
                problem.changes[component] = component.load._replace(text=text)
        problem.message = f"{_has(len(problem.subjects), noun)} a description of over {limit} words."
        yield problem


def _trim(problem: Problem, component: Component, lines: int) -> None:
    """Suppose that everything past so many lines goes."""
    kept = "\n".join(component.body.split("\n")[: max(lines, 0)])
    if component.state is State.RESIDENT:
        problem.changes[component] = component.load._replace(text=component.load.text[: len(kept)])
    else:
        problem.excess.append(component.body[len(kept) :])


def _long_files(setup: Setup, thresholds: Thresholds) -> Iterator[Problem]:
    for kind, limit, advice in (
        (
            Kind.AGENT,
            thresholds.agent_lines,
            "Shorten them: the whole file is sent with each of the agent's turns.",
        ),
        (Kind.SKILL, thresholds.skill_lines, "Move their detail into files that SKILL.md points to."),
        (Kind.RULE, thresholds.rule_lines, "Shorten the long rules, or scope them with `paths:`."),
    ):
        long = [each for each in setup.active(kind) if each.lines > limit]
        problem = Problem(f"long-{kind}", f"{_has(len(long), kind)} over {limit} lines.", advice)
        for component in long:
            problem.subjects[component] = f"{component.lines:,} lines"
            _trim(problem, component, limit)
        yield problem


def instruction_chain(setup: Setup) -> list[Component]:
    return [each for each in setup.active(Kind.INSTRUCTIONS) if each.state is State.RESIDENT]


def _long_chain(setup: Setup, limit: int) -> Iterator[Problem]:
    chain = instruction_chain(setup)
    if (total := sum(each.lines for each in chain)) > limit:
        message = f"The chain of instruction files has {total:,} lines, over {limit}."
        advice = (
            f"Cut the instruction files to {limit} lines in all: move procedures into skills or scoped rules."
        )
        problem = Problem("long-instructions", message, advice)
        for component in chain:
            problem.subjects[component] = f"{component.lines:,} lines"
            _trim(problem, component, component.lines * limit // total)
        yield problem


def _wrapped_program(server: Component) -> str:
    words = re.findall(r"[a-z]+", server.name.rpartition(":")[2].lower())
    for argument in server.launch.lower().split():
        if "://" in argument:
            # A server that is merely fetched from GitHub wraps nothing.
            words += re.findall(
                r"[a-z]+", argument.split("/")[2].replace("github.com", "").replace("vercel.app", "")
            )
            if "githubcopilot" in argument:
                words.append("github")
        elif argument not in _RUNNERS and not argument.startswith("-"):
            package = argument if argument.startswith("@") else os.path.basename(argument)
            words += re.findall(r"[a-z]+", package) if re.search("mcp|server", package) else []
    return next((_WRAPPED[word] for word in words if word in _WRAPPED), "")


def _servers(setup: Setup, thresholds: Thresholds) -> Iterator[Problem]:
    servers = setup.active(Kind.SERVER)
    for server in servers:
        if len(server.tools) > thresholds.server_tools:
            message = (
                f"The server {server.name} has {len(server.tools):,} tools, over {thresholds.server_tools}."
            )
            advice = f"Narrow the tools of {server.name}, or deny those that go unused."
            # The tools stand first in a server's text, so this takes off the share of those over the limit.
            cut = sum(
                len(tool.name) + 1 if server.deferred else len(tool.definition) for tool in server.tools
            )
            cut = cut * (len(server.tools) - thresholds.server_tools) // len(server.tools)
            changes: dict[Component, Load | None] = {
                server: server.load._replace(text=server.load.text[cut:])
            }
            yield Problem(
                "many-tools", message, advice, {server: counted(len(server.tools), "tool")}, changes
            )
        if program := _wrapped_program(server):
            message = f"The server {server.name} wraps what `{program}` does from the shell."
            advice = f"Use `{program}` instead of the server {server.name}."
            yield Problem("cli-wrapper", message, advice, {server: program}, {server: None})
    if len(servers) > thresholds.servers:
        smallest = sorted(servers, key=lambda each: each.load.chars)[: len(servers) - thresholds.servers]
        yield Problem(
            "many-servers",
            f"{len(servers):,} MCP servers are on, over {thresholds.servers}.",
            "Switch off the servers that this project does not need.",
            {server: counted(len(server.tools), "tool") for server in servers},
            dict.fromkeys(smallest),
        )


def _repeats(overlaps: dict[Component, Overlap]) -> Iterator[Problem]:
    lines = Problem("repeated-instructions", "", "Keep each repeated line in one file only.")
    agents = Problem("skill-repeats-agent", "", "Keep either the skill or the agent of each pair.")
    twins = Problem("identical-copy", "", "Keep one of each identical pair.")
    for component, overlap in overlaps.items():
        if component.kind in (Kind.INSTRUCTIONS, Kind.RULE):
            repeated = set(overlap.lines)
            rest = "\n".join(line for line in component.body.split("\n") if line not in repeated)
            lines.subjects[component] = f"{counted(len(repeated), 'line')} of {overlap.original.name}"
            lines.changes[component] = None if overlap.is_whole else component.load._replace(text=rest)
        else:
            problem = twins if overlap.is_whole else agents
            problem.subjects[component] = f"{overlap.percent}% the same as {overlap.original.name}"
            problem.changes[component] = None
    lines.message = f"{_has(len(lines.subjects), 'instruction file')} lines that another already has."
    agents.message = f"{_has(len(agents.subjects), 'skill')} much the same text as an agent."
    twins.message = f"{_has(len(twins.subjects), 'component')} an identical twin under another name."
    yield from (lines, agents, twins)


def _losses(setup: Setup, weights: Weights) -> Iterator[Problem]:
    for component in (each for each in setup.components if each.cut):
        advice = f"Shorten {component.name}: the model never sees the rest."
        yield Problem(
            "past-the-cut", f"{component.name} is cut: {component.cut}.", advice, {component: component.cut}
        )
    if setup.skill_list:
        over = f"The skill list is over its {setup.skill_list.budget:,} characters"
        yield Problem(
            "skill-list-full",
            f"{over}, so {_has(len(weights.undescribed), 'skill')} no description there.",
            "Hide the skills that you do not need, so that the others get their descriptions back.",
            dict.fromkeys(weights.undescribed, "name only"),
        )


def _issues(setup: Setup) -> list[Problem]:
    """The same mistake in many rules makes one problem."""
    problems: dict[tuple[str, str], Problem] = {}
    for issue in setup.issues:
        rule = issue.component if issue.component and issue.component.kind is Kind.RULE else None
        path = "" if rule else issue.path
        problem = problems.setdefault(
            (issue.message, path), Problem(issue.check, issue.message, issue.advice, path=path)
        )
        if rule:
            problem.subjects[rule] = "resident"
        if issue.component:
            problem.changes[issue.component] = None
        if issue.switch:
            problem.switches.append(issue.switch)
    return list(problems.values())


def run_checks(
    setup: Setup, weights: Weights, overlaps: dict[Component, Overlap], thresholds: Thresholds
) -> list[Problem]:
    problems = [
        *_long_descriptions(setup, thresholds.description_words),
        *_long_files(setup, thresholds),
        *_long_chain(setup, thresholds.instruction_lines),
        *_servers(setup, thresholds),
        *_repeats(overlaps),
        *_losses(setup, weights),
    ]
    return [*(problem for problem in problems if problem.subjects), *_issues(setup)]


_LEAN_TOKENS = 3_000
_HEAVY_TOKENS = 15_000
_POINTS_KEPT_WHEN_HEAVY = 5 / 9


def _lost_for_size(tokens: int) -> float:
    """Points fall evenly up to a heavy set-up, then halve with each doubling. So any size can get worse."""
    if tokens > _HEAVY_TOKENS:
        return 1 - _POINTS_KEPT_WHEN_HEAVY * _HEAVY_TOKENS / tokens
    return (1 - _POINTS_KEPT_WHEN_HEAVY) * (tokens - _LEAN_TOKENS) / (_HEAVY_TOKENS - _LEAN_TOKENS)


def _check(name: str, out_of: int, lost_share: float, detail: str) -> ScoreCheck:
    return ScoreCheck(name, detail, round(out_of * (1 - min(max(lost_share, 0), 1)), 1), out_of)


def score_checks(setup: Setup, scales: Scales, finder: OverlapFinder) -> list[ScoreCheck]:
    """The thresholds are always the defaults, so that scores can be compared."""
    thresholds, weights = Thresholds(), weigh(setup)
    overlaps = finder.find(setup, thresholds.overlap_percent)
    problems = run_checks(setup, weights, overlaps, thresholds)

    def found(*checks: str) -> int:
        return sum(max(len(problem.subjects), 1) for problem in problems if problem.check in checks)

    def share(name: str, out_of: int, count: int, total: int, flaw: str) -> ScoreCheck:
        return _check(name, out_of, count / max(total, 1), f"{count:,} of {total:,} {flaw}")

    tokens = scales.total(weights.loads.values()).tokens
    lines = sum(each.lines for each in instruction_chain(setup))
    listed = [
        each for each in setup.active(Kind.AGENT, Kind.SKILL, Kind.COMMAND) if each.state is State.LISTED
    ]
    skills = [each for each in listed if each.kind is not Kind.AGENT]
    files = setup.active(Kind.AGENT, Kind.SKILL, Kind.RULE)
    repeats = sum(overlap.percent for overlap in overlaps.values()) / 100
    excess_servers = max(0, len(setup.active(Kind.SERVER)) - thresholds.servers)
    server_flaws = excess_servers + found("cli-wrapper")
    broken = sum(each.kind is Kind.AGENT and each.state is State.NOT_LOADED for each in setup.components)
    flaws = len(setup.issues) + found("past-the-cut") + broken
    return [
        _check("resident size", 40, _lost_for_size(tokens), f"{tokens:,} tokens"),
        _check("instruction chain", 10, (lines / thresholds.instruction_lines - 1) / 2, f"{lines:,} lines"),
        share("descriptions", 10, found("long-description"), len(listed), "too long"),
        share("skill list", 10, len(weights.undescribed), len(skills), "lose their description"),
        share("file lengths", 10, found("long-agent", "long-skill", "long-rule"), len(files), "too long"),
        _check("repetition", 10, repeats / 5, f"{repeats:.1f} files' worth repeated"),
        _check("MCP servers", 5, server_flaws / 5, f"{server_flaws:,} past ten or wrapping a CLI"),
        _check("settings", 5, flaws / 5, f"{flaws:,} ineffective, doubled or broken"),
    ]


def score_of(checks: list[ScoreCheck]) -> int:
    return round(sum(check.points for check in checks))
