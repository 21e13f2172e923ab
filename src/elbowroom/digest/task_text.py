"""The task state as text, cut by priority."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum

from elbowroom.conversation.actions import one_line
from elbowroom.conversation.messages import fenced
from elbowroom.digest.sizing import Measure, best_prefix, both_ends
from elbowroom.digest.task import Finding, Git, TaskState

# An error that old and never tried again has most likely been overtaken.
_FRESH_TURNS = 30
_PLAN_CHARS = 1_500
_LAST_WORDS_CHARS = 1_200


class Priority(IntEnum):
    ESSENTIAL = 0
    USEFUL = 1
    SPARE = 2


Item = tuple[Priority, str, str]  # its heading and its line


def _ranked(heading: str, lines: Sequence[str], essential: int, useful: int, spare: int) -> Iterator[Item]:
    """The newest lines matter most."""
    ranks = [Priority.ESSENTIAL] * essential + [Priority.USEFUL] * useful + [Priority.SPARE] * spare
    newest_first = list(zip(ranks, reversed(lines), strict=False))
    return ((rank, heading, f"- {line}") for rank, line in reversed(newest_first))


def _check_line(check: Finding, edits: int) -> str:
    since = f", {edits - check.edits_before} edits ago" if edits > check.edits_before else ""
    verdict = "FAILED" if check.failed else "not seen to end" if check.running else "no failure seen"
    return f"turn {check.turn}{since}: {check.label} -> {verdict}: {check.headline} ref={check.ref}"


def _git_lines(git: Git) -> list[str]:
    lines = [f"commit {commit}" for commit in git.commits]
    if git.uncommitted is not None:
        more = f" and {len(git.uncommitted) - 12} more" if len(git.uncommitted) > 12 else ""
        lines.append(f"status at turn {git.status_turn}: {'; '.join(git.uncommitted[:12]) or 'clean'}{more}")
    return [*lines, f"branch {git.branch}"] if git.branch else lines


def _items(state: TaskState, before: int | None) -> Iterator[Item]:
    if state.plan:
        yield (
            Priority.USEFUL,
            f"Plan (turn {state.plan.turn})",
            both_ends(state.plan.text, _PLAN_CHARS, state.plan.ref),
        )
    for index, todo in enumerate(state.todos):
        if not todo.done or index >= len(state.todos) - 8:
            yield (
                Priority.SPARE if todo.done else Priority.ESSENTIAL,
                "To-dos",
                f"- [{todo.status}] {todo.text}",
            )
    yield from _ranked(
        "Decisions and findings", [f"turn {d.turn}: {d.text}" for d in state.decisions], 2, 4, 6
    )

    checks = state.checks[-4:]
    errors = [error for error in state.errors if error.resolved_turn is None and error not in checks]
    fresh = sum(error.turn >= state.turn - _FRESH_TURNS for error in errors)
    lines = [f"turn {error.turn}: {error.label} -> {error.headline} ref={error.ref}" for error in errors]
    yield from _ranked("Open errors (not seen to pass since)", lines, min(fresh, 3), min(fresh, 2), 1)
    lines = [
        f"{error.label} -> {one_line(error.headline, 100)} (passed at turn {error.resolved_turn})"
        for error in state.errors
        if error.resolved_turn is not None
    ]
    yield from _ranked("Resolved errors", lines, 0, 1, 2)
    yield from _ranked("Latest checks", [_check_line(check, state.edits) for check in checks], 2, 2, 0)
    yield from _ranked("Git", _git_lines(state.git), 2, 3, 5)
    yield from _ranked(
        "Files changed", [f"{path} (turn {turn})" for path, turn in state.files.items()], 4, 8, 18
    )
    words = state.last_words
    if words and (before is None or words.position < before):
        text = both_ends(words.text, _LAST_WORDS_CHARS, words.ref)
        yield Priority.ESSENTIAL, f"The assistant's last words (turn {words.turn})", text


def render_task(state: TaskState, allowance: int, measure: Measure, *, before: int | None = None) -> str:
    """`before` is the position of the first message that is still in view."""
    items = list(_items(state, before))
    # Within a priority, each section's newest line comes before any section's second newest.
    newer: Counter[str] = Counter()
    ranks = {}
    for index, (priority, heading, _) in reversed(list(enumerate(items))):
        ranks[index] = priority, 0 if heading == "To-dos" else newer[heading], index
        newer[heading] += 1
    by_priority = sorted(ranks, key=ranks.__getitem__)

    def render(count: int) -> str:
        sections: dict[str, list[str]] = {}
        for index in sorted(by_priority[:count]):
            _, heading, line = items[index]
            sections.setdefault(heading, [f"{heading}:"]).append(line)
        return fenced(
            "\n".join(line for lines in sections.values() for line in lines),
            "notes from calls and their output",
        )

    return best_prefix([len(items[index][2]) + 1 for index in by_priority], render, allowance, measure)
