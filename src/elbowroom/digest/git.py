"""What git's own output has shown of the repository: its branch, its commits, and unfinished work."""

from __future__ import annotations

import re

from elbowroom.conversation import shell
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.steps import ToolStep

_COMMITS_KEPT = 200
_BRANCH = re.compile(
    r"^(?:On branch |Switched to (?:a new )?branch ')(\S+?)'?$"
    r"|^\[([\w./-]+)(?: \(root-commit\))? [0-9a-f]{7,40}\] ",
    re.MULTILINE,
)
_COMMIT = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,40})\] (.{0,200})", re.MULTILINE)
_OPERATIONS = ("rebase", "merge", "cherry-pick", "revert", "am", "bisect")
_OUTLAST_COMMITS = ("rebase", "am", "bisect")
_STOPPED = re.compile(
    r"^(?:CONFLICT \(|Stopped at |error: could not (?:apply|revert)|Bisecting: |You must edit all merge"
    r"|Automatic merge went well; stopped)",
    re.MULTILINE,
)
# In any language, git's advice on how to go on names the operation. A line of a diff is no advice.
_IN_PROGRESS = re.compile(
    r"^(?:interactive )?(rebase) in progress|^You are currently (rebas|cherry-pick|revert|bisect)"
    r"|^All conflicts fixed but you are still (merg)ing"
    r"|^(?:  \(|\w).{0,200}[\"'«]\W?git (rebase|merge|cherry-pick|revert|am) --(?:continue|abort)",
    re.MULTILINE,
)
_COMPLAINT = re.compile(r"^(?:error|fatal|hint):", re.MULTILINE)


def _ends(operation: str, words: list[str], output: str) -> bool:
    """Whether a git command that neither failed nor stopped has ended the operation."""
    verb = words[0]
    if verb == "status":
        return "On branch " in output and "nmerged paths" not in output
    if verb == operation and {"--abort", "--quit", "reset"}.intersection(words):
        return True
    if operation in _OUTLAST_COMMITS and (verb != operation or verb == "bisect"):
        return False
    # Behind a pipe, only its words say that it has failed.
    is_clean = "Successfully rebased" in output or not _COMPLAINT.search(output)
    return is_clean and (verb in (*_OPERATIONS, "commit", "pull") or "--hard" in words)


class Git:
    def __init__(self) -> None:
        self.branch = ""
        self.commits: dict[str, str] = {}  # the subject of each that git reported making, by its hash
        self.operation = ""  # a rebase, merge or the like that git has not finished
        self._seen = ""  # where the record shows that

    def lines(self) -> list[str]:
        branch = [f"branch {self.branch}"] if self.branch else []
        return [*branch, f"IN PROGRESS: git {self.operation} ({self._seen})"] if self.operation else branch

    def see(self, step: ToolStep) -> None:
        here = [
            one.pipeline[0] for one in shell.steps(step.action.command) if not one.folder.startswith("..")
        ]
        commands = [
            words
            for stage in here
            if stage[1:2] != ["-C"] and (words := shell.git_words(stage))
            if not any(word.startswith(("--show-current", "--edit-todo", "--help")) for word in words)
        ]
        verbs = {words[0] for words in commands}
        output = output_of(step.result.text)[:50_000] if commands else ""
        if verbs & {"status", "checkout", "switch", "commit"}:
            if branches := _BRANCH.findall(output):
                self.branch = f"{''.join(branches[-1])} (seen at turn {step.turn})"
            elif verbs & {"checkout", "switch"} and not any("--" in words for words in commands):
                self.branch = ""
        if "commit" in verbs:
            self.commits = dict([*self.commits.items(), *_COMMIT.findall(output)][-_COMMITS_KEPT:])
        self._see_operation(step, commands, output)

    def _see_operation(self, step: ToolStep, commands: list[list[str]], output: str) -> None:
        moves = [words for words in commands if words[0] in (*_OPERATIONS, "pull")]
        is_given_up = any({"--abort", "--quit", "reset"}.intersection(words) for words in moves[-1:])
        asks_status = any(words[0] == "status" for words in commands)
        named = _IN_PROGRESS.search(output) if (moves or asks_status) and not is_given_up else None
        if named:
            self.operation = next(one for one in _OPERATIONS if one.startswith("".join(named.groups(""))))
        elif moves and not is_given_up and _STOPPED.search(output):
            pulled = "rebase" if "could not apply" in output or "--rebase" in moves[-1] else "merge"
            self.operation = pulled if moves[-1][0] == "pull" else moves[-1][0]
        else:
            if not step.outcome.failed and any(_ends(self.operation, words, output) for words in commands):
                self.operation = ""
            return
        self._seen = f"seen at turn {step.turn}, ref={step.ref}"
