"""The state of the task: plan, decisions, errors, checks and git. It feeds the digest and the resume note."""

from __future__ import annotations

import re
from typing import TypeVar

from msgspec import Struct, field, structs

from elbowroom._base.references import is_own_tool, ref_of
from elbowroom.conversation import shell
from elbowroom.conversation.actions import one_line
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.steps import TextStep, ToolStep
from elbowroom.digest.todos import Todo, TodoList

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
