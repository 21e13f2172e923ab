"""The context-efficiency score. `docs/audit.md` describes each check."""

from __future__ import annotations

from elbowroom.audit.checks import instruction_chain, run_checks
from elbowroom.audit.components import Kind, Setup, State
from elbowroom.audit.options import Thresholds
from elbowroom.audit.overlap import OverlapFinder
from elbowroom.audit.report import ScoreCheck
from elbowroom.audit.weighing import Scales, weigh

_LEAN_TOKENS = 3_000
_BLOATED_TOKENS = 30_000


def _check(name: str, out_of: int, lost_share: float, detail: str) -> ScoreCheck:
    return ScoreCheck(name, detail, round(out_of * (1 - min(max(lost_share, 0), 1)), 1), out_of)


def score_checks(setup: Setup, scales: Scales, finder: OverlapFinder) -> list[ScoreCheck]:
    """`setup` must hold the project's own files alone. Thresholds are always the defaults."""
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
        _check(
            "resident size",
            40,
            (tokens - _LEAN_TOKENS) / (_BLOATED_TOKENS - _LEAN_TOKENS),
            f"{tokens:,} tokens",
        ),
        _check("instruction chain", 10, (lines / thresholds.instruction_lines - 1) / 2, f"{lines:,} lines"),
        share("descriptions", 10, found("long-description"), len(listed), "too long"),
        share("skill list", 10, len(weights.undescribed), len(skills), "lose their description"),
        share("file lengths", 10, found("long-agent", "long-skill", "long-rule"), len(files), "too long"),
        _check("repetition", 10, repeats / 5, f"{repeats:.1f} files' worth repeated"),
        _check("MCP servers", 5, server_flaws / 5, f"{server_flaws:,} past ten or wrapping a CLI"),
        _check("settings", 5, flaws / 5, f"{flaws:,} ineffective, doubled or broken"),
    ]
