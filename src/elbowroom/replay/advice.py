"""Which of the budgets tried to use, and the command that applies it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from elbowroom._base.plurals import counted
from elbowroom.budgets import LEAST_BUDGETS
from elbowroom.replay.scores import Conversation, Recommendation, Report, Score, Trial

# The aim is fewer mistakes, so a saving is worth only a few more misses. Both are in percentage points.
_MORE_MISSES = 5.0
_MORE_LOST = 1.0
_LEAST_SAVING_PERCENT = 3.0


def _find(scores: Sequence[Score], *policies: str) -> Score:
    """The first of these policies that was played."""
    return next(score for policy in policies for score in scores if score.policy == policy)


def _misses(score: Score) -> float:
    return 100 * (score.name_misses + score.edit_misses) / max(score.name_steps + score.edit_steps, 1)


def _saving(ours: Score, real: Score) -> float:
    return 100 * (1 - ours.cost_tokens / real.cost_tokens) if real.cost_tokens else 0.0


def _objection(ours: Score, real: Score, unbudgeted: Score, must_trim: bool) -> str:
    if ours.over_budget:
        return f"{counted(ours.over_budget, 'request')} would not fit"
    if not ours.folds:
        return "it is never reached"
    if must_trim:
        return ""
    if _misses(ours) > _misses(real) + _MORE_MISSES:
        return f"{_misses(ours):.1f}% of steps would miss something, against {_misses(real):.1f}%"
    if (ours.instructions_lost_pct or 0) > (real.instructions_lost_pct or 0) + _MORE_LOST:
        return f"{ours.instructions_lost_pct:.1f}% of your instructions would be out of view"
    if _saving(ours, unbudgeted) < _LEAST_SAVING_PERCENT and _misses(ours) >= _misses(unbudgeted):
        return "it saves little or nothing"
    return ""


def _written(budget: int) -> str:
    return str(budget) if budget % 1000 else f"{budget // 1000}k"


def _comparison(ours: Score, real: Score) -> str:
    saving = _saving(ours, real)
    dollars = ""
    if ours.cost_usd is not None and real.cost_usd is not None:
        dollars = f" (${ours.cost_usd:,.2f} against ${real.cost_usd:,.2f})"
    baseline = "the session as it ran" if real.policy == "recorded" else "never trimming"
    change = f"{abs(saving):.0f}% {'less' if saving > 0 else 'more'} than" if round(saving) else "as much as"
    return (
        f"costs {change} {baseline}{dollars}, "
        f"and {_misses(ours):.1f}% of steps miss something, against {_misses(real):.1f}%."
    )


def applied_scores(trials: Sequence[Trial], conversations: Sequence[Conversation]) -> dict[int, Score]:
    """What the command would give at each budget. A host raises a budget that is below its least."""
    floor = min(LEAST_BUDGETS.get(each.host, 0) for each in conversations)
    return {max(trial.budget, floor): _find(trial.scores, "install", "elbowroom") for trial in trials}


def _without_budget(applied: dict[int, Score], real: Score, unbudgeted: Score) -> str:
    text = "Set none of these budgets. Elbowroom then acts only when the window fills."
    if unbudgeted is not real and unbudgeted.folds:
        text += f" That {_comparison(unbudgeted, real)}"
    cheaper = {
        budget: ours
        for budget, ours in applied.items()
        if ours.folds and not ours.over_budget and _saving(ours, real) >= _LEAST_SAVING_PERCENT
    }
    if cheaper:
        budget = min(cheaper, key=lambda each: (_misses(cheaper[each]), -each))
        saving = _saving(cheaper[budget], real)
        text += f" If cost matters more than misses, `--budget {_written(budget)}` saves {saving:.0f}%."
    return text


def _recommend(trials: Sequence[Trial], conversations: Sequence[Conversation]) -> Recommendation:
    """The cheapest budget with no objection. If the model cannot take it all, the one that misses least."""
    hosts = sorted({each.host for each in conversations})
    commands = [f"elbowroom install {each}" for each in hosts] if all(hosts) else ["elbowroom proxy"]
    real = _find(trials[0].scores, "recorded", "never")
    unbudgeted = _find(trials[0].scores, "install_default", real.policy)
    must_trim = real.policy == "never" and any(each.overflows for each in conversations)
    applied = applied_scores(trials, conversations)
    objections = {budget: _objection(ours, real, unbudgeted, must_trim) for budget, ours in applied.items()}
    rejected = [f"Not {_written(budget)}: {why}." for budget, why in objections.items() if why]
    if not (good := [budget for budget, why in objections.items() if not why]):
        text = _without_budget(applied, real, unbudgeted)
        return Recommendation(None, None, text, " && ".join(commands), rejected)
    best = min(
        good, key=lambda each: (_misses(applied[each]) if must_trim else 0, applied[each].cost_tokens, -each)
    )
    text = f"Use a budget of {_written(best)}. It {_comparison(applied[best], real)}"
    if must_trim:
        text += " Untrimmed, the history would not fit the model."
    command = " && ".join(f"{each} --budget {_written(best)}" for each in commands)
    return Recommendation(best, applied[best].policy, text, command, rejected)


def advised(reports: Sequence[Report]) -> Report:
    """One report from those of the same conversations at each budget. The first gives the details."""
    trials = [Trial(report.budget, report.scores) for report in reports]
    advice = _recommend(trials, reports[0].conversations)
    return structs.replace(reports[0], budgets=trials, recommendation=advice)
