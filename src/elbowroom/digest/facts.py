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
from elbowroom.digest.files import is_scratch, shared_folder
from elbowroom.digest.git import Git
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
_LAUNCHED_AGENT = re.compile(
    r'\AAsync agent launched.*?agentId: ([\w-]+)|\A\{"agent_id": ?"([\w-]+)"', re.DOTALL
)
_REPORTS_END = re.compile(
    r"<status>(?!running)|<subagent_notification>"
    r'|\A\[IMPORTANT: Background process \S+ (?!matched)|"completed"'
)


class Run(Struct):
    """A run of tests, a build or a linter."""

    step: ToolStep
    checks: list[str]  # those of its checks that have not been run again
    edits_before: int
    passed_since: str = ""  # a check of a failed command that passed later, though its others did not run

    @property
    def folder(self) -> str:
        return "".join(self.checks[-1:]).rpartition("\t")[2].partition("$ ")[0]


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
        self.git = Git()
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
            self.git.see(step)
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

    def _see_run(self, step: ToolStep) -> None:
        """A run with no verdict takes the place only of another with none."""
        checks, outcome = checks_of(step), step.outcome
        for run in self.runs:
            if outcome.passed and run.step.outcome.failed and run.step.turn < step.checked_out:
                continue  # a pass on another branch says nothing of this failure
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

    def _run_line(self, run: Run, *, with_folder: bool) -> str:
        step, edits = run.step, self.edits - run.edits_before
        if step.outcome.failed:
            verdict = "FAILED"
        else:
            verdict = "passed" if step.outcome.passed else f"no verdict, as {step.outcome.unknown}"
        when = f"turn {step.turn}, before {counted(edits, 'more edit')}" if edits else f"turn {step.turn}"
        when += f", in {run.folder}" if with_folder and run.folder else ""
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
        yield "Git", self.git.lines(), 2
        runs = self.runs[-8:]
        is_spread = len({run.folder for run in runs}) > 1
        yield "The last run of each check", [self._run_line(run, with_folder=is_spread) for run in runs], 3
        # A file that was moved out of the project is news, wherever it went.
        paths = [
            path for path, what in self.files.items() if not is_scratch(path, self.files) or "from" in what
        ][-60:]
        folder = shared_folder(paths)
        files = [f"{path}: {self.files[path]}" for path in paths]
        if folder:
            files = [re.sub(rf"(^|from ){re.escape(folder)}", r"\1…/", line) for line in files]
        yield f"Files (`…/` is `{folder}`)" if folder else "Files", files, 4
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
