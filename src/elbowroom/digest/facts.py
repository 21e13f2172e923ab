"""What the record proves about the state of the work. What it does not prove is left out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from elbowroom._base.plurals import counted
from elbowroom.conversation import shell
from elbowroom.conversation.actions import one_line, only_recalls, workdir_of
from elbowroom.conversation.messages import fenced
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.sightings import effects_of
from elbowroom.digest.sizing import Measure, best_prefix
from elbowroom.digest.steps import MediaStep, Step, TextStep, ToolStep, ends_job
from elbowroom.digest.voices import JOB_REPORT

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

    def apply(self, step: ToolStep) -> None:
        arguments = step.call.arguments
        if step.outcome.failed or not isinstance(arguments, dict):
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
            found = _NEW_ID.search(step.result.text)
            self._set((found[1] or found[2]) if found else step.call.id, arguments)

    def _set(self, key: str, fields: dict[str, Any]) -> None:
        if todo := _todo(fields, self.items.get(key)):
            self.items[key] = todo
        else:
            self.items.pop(key, None)


_KEPT = 200
_BRANCH = re.compile(
    r"^(?:On branch |Switched to (?:a new )?branch ')(\S+?)'?$"
    r"|^\[([\w./-]+)(?: \(root-commit\))? [0-9a-f]{7,40}\] ",
    re.MULTILINE,
)
_COMMIT = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.{0,200})", re.MULTILINE)
_OPERATIONS = ("rebase", "merge", "cherry-pick", "revert", "am", "bisect")
_STOPPED = re.compile(
    r"^(?:CONFLICT \(|Stopped at |error: could not (?:apply|revert)|Bisecting: |You must edit all merge"
    r"|Automatic merge went well; stopped)",
    re.MULTILINE,
)
_IN_PROGRESS = re.compile(
    r"^(?:interactive )?(rebase) in progress|^You are currently (rebas|cherry-pick|revert|bisect)"
    r"|^All conflicts fixed but you are still (merg)ing",
    re.MULTILINE,
)
_LAUNCHED_AGENT = re.compile(
    r'\AAsync agent launched.*?agentId: ([\w-]+)|\A\{"agent_id": ?"([\w-]+)"', re.DOTALL
)
_REPORTS_END = re.compile(
    r"<status>(?!running)|<subagent_notification>"
    r'|\A\[IMPORTANT: Background process \S+ (?!matched)|"completed"'
)
_GIVES_UP = frozenset({"--abort", "--quit"})


class Run(Struct):
    """A run of tests, a build or a linter."""

    step: ToolStep
    checks: list[str]  # those of its checks that have not been run again
    edits_before: int
    passed_since: str = ""  # a check of a failed command that passed later, though its others did not run


def checks_of(step: ToolStep) -> list[str]:
    return (
        shell.checks_in(step.action.command, workdir_of(step.call) or step.folder)
        if step.outcome.is_check
        else []
    )


class Facts:
    """Every collection runs from old to new."""

    def __init__(self) -> None:
        self.todos = TodoList()
        self.jobs: dict[str, ToolStep] = {}  # by id, those that were not seen to end
        self.files: dict[str, str] = {}  # what last happened to each
        self.attachments: list[MediaStep] = []
        self.runs: list[Run] = []
        self.branch = ""
        self.commits: dict[str, str] = {}  # the subject of each that git reported making, by its hash
        self.operation = ""  # a rebase, merge or the like that git has not finished
        self.edits = 0

    def see(self, step: Step) -> None:
        if isinstance(step, MediaStep):
            self.attachments = [*self.attachments[-_KEPT:], step]
        elif isinstance(step, TextStep) and step.name == JOB_REPORT:
            if _REPORTS_END.search(step.text):
                self.jobs = {job: start for job, start in self.jobs.items() if job not in step.text}
        elif isinstance(step, ToolStep) and not only_recalls(step.call):
            if step.action.kind == "plan":
                self.todos.apply(step)
            self._see_job(step)
            self._see_files(step)
            self._see_git(step)
            if step.outcome.is_check:
                self._see_run(step)

    def _see_job(self, step: ToolStep) -> None:
        agent = _LAUNCHED_AGENT.match(step.result.text)
        if job := step.outcome.job or (agent and (agent[1] or agent[2])):
            self.jobs.setdefault(job, step)
        elif step.job in self.jobs and ((ends_job(step.call) and not step.outcome.failed) or step.shows_end):
            del self.jobs[step.job]

    def _see_files(self, step: ToolStep) -> None:
        for effect in effects_of(step):
            self.edits += 1
            self.files.pop(effect.path, None)
            if effect.verb == "moved":
                self.files.pop(effect.target, None)
                self.files[effect.target] = f"moved from {effect.path} at turn {step.turn}"
            else:
                self.files[effect.path] = f"{effect.verb} at turn {step.turn}"

    def _see_git(self, step: ToolStep) -> None:
        here = [
            one.pipeline[0] for one in shell.steps(step.action.command) if not one.folder.startswith("..")
        ]
        commands = [stage[1:] for stage in here if stage[0] == "git" and stage[1:2] != ["-C"]]
        verbs = [
            next((word for word in words if word[:1] != "-" and "=" not in word), "") for words in commands
        ]
        output = output_of(step.result.text)[:50_000] if commands else ""
        if {"status", "checkout", "switch", "commit"}.intersection(verbs):
            if branches := _BRANCH.findall(output):
                self.branch = f"{''.join(branches[-1])} (seen at turn {step.turn})"
            elif {"checkout", "switch"}.intersection(verbs) and not any("--" in words for words in commands):
                self.branch = ""
        if "commit" in verbs:
            self.commits = dict([*self.commits.items(), *_COMMIT.findall(output)][-_KEPT:])
        started = [verb for verb in verbs if verb in _OPERATIONS or verb == "pull"]
        if any(word.startswith(("--show", "--edit-todo")) for words in commands for word in words):
            started = []
        last_move = next((words for words in reversed(commands) if set(words) & {*started, "reset"}), [])
        is_reset = "--hard" in last_move and not self.operation.startswith(("git rebase", "git bisect"))
        named = _IN_PROGRESS.search(output) if "status" in verbs else None
        if named:
            stem = "".join(named.groups(""))
            name = next(one for one in _OPERATIONS if one.startswith(stem))
            self.operation = f"git {name} (seen at turn {step.turn})"
        elif started and _STOPPED.search(output) and _GIVES_UP.isdisjoint(last_move):
            self.operation = f"git {started[-1]} (stopped at turn {step.turn}, ref={step.ref})"
        elif not step.outcome.failed:
            concludes = "commit" in verbs and not self.operation.startswith(("git rebase", "git bisect"))
            is_settled = "status" in verbs and "On branch " in output and "nmerged paths" not in output
            if started or concludes or is_settled or is_reset:
                self.operation = ""

    def _see_run(self, step: ToolStep) -> None:
        """A run with no verdict takes the place only of another with none."""
        checks, outcome = checks_of(step), step.outcome
        for run in self.runs:
            if outcome.passed:
                settled = [old for old in run.checks if any(shell.covers(new, old) for new in checks)]
                if settled and run.step.outcome.failed:
                    run.passed_since = settled[-1].partition("$ ")[2]
            elif outcome.failed or run.step.outcome.unknown:
                settled = checks
            else:
                continue
            run.checks = [old for old in run.checks if old not in settled]
        self.runs = [*(run for run in self.runs[-_KEPT:] if run.checks), Run(step, checks, self.edits)]

    def _run_line(self, run: Run) -> str:
        step, edits = run.step, self.edits - run.edits_before
        if step.outcome.failed:
            verdict = "FAILED"
        else:
            verdict = "passed" if step.outcome.passed else f"no verdict, as {step.outcome.unknown}"
        when = f"turn {step.turn}, before {counted(edits, 'more edit')}" if edits else f"turn {step.turn}"
        line = f"{when}: {step.action.label} ⇒ {verdict}: {step.outcome.headline}".removesuffix(": ")
        if run.passed_since:
            line += f" (`{run.passed_since}` has passed since)"
        return line if step.outcome.passed else f"{line} ref={step.ref}"

    def _sections(self) -> Iterator[tuple[str, list[str], int]]:
        """Each heading, its lines, and how many of the last of them come before all else."""
        todos = list(self.todos.items.values())
        open_todos = [todo for todo in todos if not todo.done]
        shown = [*[todo for todo in todos if todo.done][-8:], *open_todos]
        yield "To-dos", [f"[{todo.status}] {todo.text}" for todo in shown], len(open_todos)
        jobs = [f"id {job}: {step.action.label} (turn {step.turn})" for job, step in self.jobs.items()]
        yield "Jobs that were not seen to end", jobs[-20:], 8
        git = [f"branch {self.branch}"] if self.branch else []
        yield "Git", [*git, f"IN PROGRESS: {self.operation}"] if self.operation else git, 2
        yield "The last run of each check", [self._run_line(run) for run in self.runs[-8:]], 3
        yield "Files", [f"{path}: {what}" for path, what in self.files.items()][-60:], 4
        attached = [
            f"{step.media.name} from {step.source} at turn {step.turn}"
            + (step.ref and f"; recall ref={step.ref} to see it")
            for step in self.attachments
        ]
        yield "Attachments", attached[-20:], 3

    def render(self, allowance: int, measure: Measure) -> str:
        """Where room is short, each section keeps its newest lines."""
        lines = [
            (max(len(section) - at - urgent, 0), heading, line)
            for heading, section, urgent in self._sections()
            for at, line in enumerate(section)
        ]
        ranked = sorted(range(len(lines)), key=lambda at: lines[at][0])

        def render(count: int) -> str:
            sections: dict[str, list[str]] = {}
            for _, heading, line in (lines[at] for at in sorted(ranked[:count])):
                sections.setdefault(heading, [f"{heading}:"]).append(f"- {line}")
            text = "\n".join(line for section in sections.values() for line in section)
            return fenced(text, "from calls and their output")

        return best_prefix([len(lines[at][2]) + 3 for at in ranked], render, allowance, measure)
