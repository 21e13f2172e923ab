"""The state of the task: plan, decisions, errors, checks and git. It feeds the digest and the resume note."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, TypeVar

from msgspec import Struct, field, structs

from elbowroom._base.references import is_own_tool, ref_of
from elbowroom.conversation import shell
from elbowroom.conversation.actions import one_line
from elbowroom.conversation.messages import fenced
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.sizing import Measure, best_prefix, both_ends
from elbowroom.digest.steps import TextStep, ToolStep

_LIST_KEYS = ("todos", "plan", "tasks", "items")
_TEXT_KEYS = ("content", "step", "subject", "title", "text", "description")
_NEW_ID = re.compile(r"#(\w+)|\"id\": ?\"?([\w-]+)")
_TEXT_CHARS = 200


class Todo(Struct, frozen=True):
    text: str
    status: str  # as the agent wrote it: pending, in_progress, completed, ...

    @property
    def done(self) -> bool:
        return self.status in ("completed", "done", "cancelled")


def _todo(item: dict[str, Any], before: Todo | None) -> Todo | None:
    said = next(
        (item[key] for key in _TEXT_KEYS[: 3 if before else None] if isinstance(item.get(key), str)), ""
    )
    text = one_line(said, _TEXT_CHARS) or (before.text if before else "")
    status = str(item.get("status") or (before.status if before else "pending"))
    return Todo(text, one_line(status, 20)) if text and status != "deleted" else None


class TodoList:
    def __init__(self) -> None:
        self.items: dict[str, Todo] = {}

    def apply(self, did: ToolStep) -> None:
        arguments = did.call.arguments
        if did.outcome.failed or not isinstance(arguments, dict):
            return
        whole = next((arguments[key] for key in _LIST_KEYS if isinstance(arguments.get(key), list)), None)
        if whole is not None:
            if not arguments.get("merge"):
                self.items = {}
            for index, item in enumerate(whole):
                fields = item if isinstance(item, dict) else {"text": item}
                self._set(str(fields.get("id", f"item {index}")), fields)
        elif "taskId" in arguments:
            self._set(str(arguments["taskId"]), arguments)
        elif "subject" in arguments:
            found = _NEW_ID.search(did.result.text)
            self._set((found[1] or found[2]) if found else did.call.id, arguments)

    def _set(self, key: str, fields: dict[str, Any]) -> None:
        if todo := _todo(fields, self.items.get(key)):
            self.items[key] = todo
        else:
            self.items.pop(key, None)


_DECISION = re.compile(
    r"\b(?:decided?|decision|chose|going with|go with|settled on|instead of|rather than|root cause|turns out"
    r"|the (?:real |actual )?(?:fix|problem|issue|bug|cause) (?:is|was)|(?:won't|doesn't|didn't) work)\b"
    r"|决定|根本原因|原因是|改用|決定|ことにし|결정"
)
_UNSETTLED = re.compile(r"[:?？]$|\b(?:if|might|maybe|could|would|whether)\b|如果|可能", re.IGNORECASE)
_EMPTY_CLAIM = re.compile(r"\b(?:is|was) (?:now )?(?:clear|obvious|simple|small|here|fixed|this)\W*$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_BRANCH = re.compile(
    r"^(?:On branch |Switched to (?:a new )?branch '|## )([\w./-]+?)(?:\.\.\.|'|$)", re.MULTILINE
)
_COMMIT = re.compile(r"^\[([\w./-]+)(?: \(root-commit\))? ([0-9a-f]{7,40})\] (.+)", re.MULTILINE)
_STATUS = re.compile(
    r"^(?:[ MADRU?][MADRU?] |[MADRU]  |\t(?:modified|new file|deleted|both \w+): +)\S.*", re.MULTILINE
)
_CLEAN = re.compile(r"nothing to commit|\A\s*(?:## .*|\(.*no output.*\))?\s*\Z")
# These change what a run prints or when it stops. Any other flag may leave out the part that failed.
_COSMETIC_FLAG = re.compile(
    r"-[qsvx]+$|--?(?:verbose|quiet|silent|tb|(?:no-)?colou?r|count|timeout|no-header)\b"
)
_QUESTION_TOOLS = ("askuser", "askfollowup", "requestuserinput")
_REJECTION = "The user doesn't want to proceed with this tool use"
_KEPT = 40
_SENTENCE_CHARS = 280

T = TypeVar("T")


class Finding(Struct, frozen=True):
    """The latest outcome of a command or call."""

    turn: int
    label: str
    command: str
    headline: str
    failed: bool
    ref: str
    edits_before: int
    running: bool = False
    resolved_turn: int | None = None


class Git(Struct):
    branch: str = ""
    commits: list[str] = field(default_factory=list)
    uncommitted: list[str] | None = None  # None until `git status` has been seen
    status_turn: int = 0


class TaskState(Struct):
    """Every list runs from old to new."""

    instructions: list[TextStep] = field(default_factory=list)  # the user's messages and the client's notices
    plan: TextStep | None = None
    todos: list[Todo] = field(default_factory=list)
    decisions: list[TextStep] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)
    checks: list[Finding] = field(default_factory=list)
    git: Git = field(default_factory=Git)
    files: dict[str, int] = field(default_factory=dict)  # each changed file, and the turn of its last change
    last_words: TextStep | None = None
    edits: int = 0
    turn: int = 0


def _append(items: list[T], item: T) -> None:
    items.append(item)
    del items[:-_KEPT]


def _subject(command: str, label: str) -> str:
    """What makes two runs the same run: the folder, the programs and their arguments, without filters."""
    stages = [pipeline[0] for pipeline in shell.pipelines(command) if not shell.only_looks(pipeline)]
    words = [word for stage in stages for word in stage if not _COSMETIC_FLAG.match(word)]
    return " ".join([shell.folder_of(command), *words]) if words else label


def _users_answer(did: ToolStep) -> str:
    """What a client reports that the user said to a question, or in refusing a call."""
    text = did.result.text
    if did.result.failed and text.startswith(_REJECTION):
        reason = text.partition("the user said:")[2]
        return reason and f"The user refused {one_line(did.action.label, 60)}, saying: {reason}"
    is_question = any(name in did.call.name.lower().replace("_", "") for name in _QUESTION_TOOLS)
    return text if is_question and not did.outcome.failed else ""


class TaskTracker:
    def __init__(self) -> None:
        self.state = TaskState()
        self._todos = TodoList()
        self._errors: dict[str, Finding] = {}
        self._checks: dict[str, Finding] = {}

    def see(self, step: TextStep | ToolStep) -> None:
        self.state.turn = step.turn
        if isinstance(step, ToolStep):
            if not is_own_tool(step.call.name):
                self._did(step)
        elif step.speaker == "assistant":
            self.state.last_words = step
            self._note_decisions(step)
        else:
            words = self.state.last_words
            asked = words.text if words and words.turn == step.turn and step.speaker == "user" else ""
            self.state.instructions.append(structs.replace(step, answers=asked))

    def _note_decisions(self, said: TextStep) -> None:
        if not _DECISION.search(said.text.lower()):
            return
        sentences = _SENTENCE_END.split(_CODE_BLOCK.sub("", said.text))
        found = [
            one
            for one in sentences
            if _DECISION.search(one.lower()) and not _UNSETTLED.search(one) and not _EMPTY_CLAIM.search(one)
        ]
        for sentence in found[:2]:
            _append(self.state.decisions, structs.replace(said, text=one_line(sentence, _SENTENCE_CHARS)))

    def _did(self, did: ToolStep) -> None:
        state, arguments = self.state, did.call.arguments
        if did.action.kind == "plan":
            self._todos.apply(did)
            state.todos = list(self._todos.items.values())
            if (
                isinstance(arguments, dict)
                and isinstance(arguments.get("plan"), str)
                and not did.outcome.failed
            ):
                state.plan = TextStep(
                    did.turn, did.position, "assistant", arguments["plan"], ref_of(did.call.text)
                )
        elif "elbowroom" in did.call.name and isinstance(arguments, dict) and "text" in arguments:
            saved = one_line(str(arguments["text"]), 2 * _SENTENCE_CHARS)
            _append(
                state.decisions, TextStep(did.turn, did.position, "assistant", saved, ref_of(did.call.text))
            )
        elif answer := one_line(_users_answer(did), 2 * _SENTENCE_CHARS):
            _append(state.decisions, TextStep(did.turn, did.position, "client", answer, did.ref))
        elif did.action.kind in ("edit", "write") and not did.outcome.failed:
            state.edits += 1
            for path in did.action.paths:
                state.files.pop(path, None)
                state.files[path] = did.turn
        if "git " in did.action.command:
            self._note_git(did)
        self._note_outcome(did)

    def _note_outcome(self, did: ToolStep) -> None:
        action, outcome = did.action, did.outcome
        subject = _subject(action.command, action.label)
        finding = Finding(
            did.turn,
            action.label,
            action.command,
            outcome.headline,
            outcome.failed,
            did.ref,
            self.state.edits,
            outcome.running,
        )
        if outcome.is_check:
            self.state.checks = self._remember(self._checks, subject, finding)
        if outcome.failed:
            self.state.errors = self._remember(self._errors, subject, finding)
        elif not outcome.running and (error := self._errors.get(subject)) and error.resolved_turn is None:
            self.state.errors = self._remember(
                self._errors, subject, structs.replace(error, resolved_turn=did.turn)
            )

    @staticmethod
    def _remember(findings: dict[str, Finding], subject: str, finding: Finding) -> list[Finding]:
        findings.pop(subject, None)
        findings[subject] = finding
        if len(findings) > _KEPT:
            del findings[next(iter(findings))]
        return list(findings.values())

    def _note_git(self, did: ToolStep) -> None:
        git, output = self.state.git, output_of(did.result.text)[:20_000]
        command = did.action.command
        if re.search(r"git (?:status|checkout|switch)", command) and (branches := _BRANCH.findall(output)):
            git.branch = branches[-1]
        commits = _COMMIT.findall(output)
        for branch, commit, subject in commits:
            git.branch, git.uncommitted = branch, None
            _append(git.commits, one_line(f"{commit} {subject}", 120))
        if "git status" in command and not commits and not did.outcome.failed:
            changes = [one_line(line, 120) for line in _STATUS.findall(output)]
            changes += ["untracked files"] * ("Untracked files:" in output)
            git.uncommitted = changes if changes or _CLEAN.search(output.strip()) else None
            git.status_turn = did.turn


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
