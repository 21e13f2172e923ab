"""How a tool call went, read from its result."""

from __future__ import annotations

import json
import re

from msgspec import Struct

from elbowroom.conversation import runs, shell
from elbowroom.conversation.actions import Action, one_line
from elbowroom.conversation.calls import HEADING
from elbowroom.conversation.messages import Result

_EXIT_STATUS = re.compile(
    r"^(?:<returncode>|(?:error: )?exit[ _]?(?:code|status):? ?|(?:process|command) exited with code )(-?\d+)"
    r'|"(?:exit_?code|return_?code)": ?(-?\d+)|<exit_code>(-?\d+)'
    r"|^\[(?:the )?command (?:finished|completed) with exit code (-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
_EXEC_HEADER = re.compile(
    r"(?:(?:Command|Chunk ID|Exit code|Wall time): |Script completed\n)"
    r".{0,4000}?^Output:\n(?:Total output lines: \d+\n\n)?",
    re.DOTALL | re.MULTILINE,
)
_TAGGED_OUTPUT = re.compile(r"\s*<returncode>-?\d+</returncode>\s*<output>\n")
_JSON_WRAPPER = re.compile(r'\{"(?:output|content|stdout)": ?"')
_REFUSAL = re.compile(
    r'\s*(?:<tool_use_error>|\{\s*"(?:error": ?["{]|(?:success|ok)": ?false|status": ?"(?:error|fail))'
    r"|error\b|fatal:|\w+ (?:verification )?failed[:.]|(?:failed|unable) to |could not |no replacement was"
    r"|the (?:user (?:denied|rejected|doesn't want)|tool execution failed)|\w+ (?:rejected|aborted) by "
    r"|(?:command|execution) timed out|(?:错误|失败|エラー|失敗|오류) ?[:：])",
    re.IGNORECASE,
)
_NEVER_RAN = re.compile(
    r"\s*(?:<tool_use_error>|the user (?:denied|rejected|doesn't want)|\w+ (?:rejected|aborted) by "
    r"|permission (?:to use|for this)|this command requires approval|PreToolUse:\w+ hook)",
    re.IGNORECASE,
)
_NO_FILE = re.compile(
    r"[^\n]{0,300}(?:No such file|does not exist|[Ff]ile not found|Permission denied|Is a directory)"
    r"[^\n]{0,300}\s*"
)
_RUNNING = re.compile(
    r"(?:^Process running with session ID "
    r"|(?:^Command running in |\ACommand .{0,200}?)background.{0,20}?\bID: "
    r'|\A\{"output": ?"Background process started", ?"session_id": ?"'
    r"|^Command still running \(session )(?P<job>[\w-]+)|^<status>running<",
    re.MULTILINE,
)
_NO_TEXT = re.compile(
    r'<system-reminder>|File unchanged since|Wasted call|\{[^{]{0,40}"status": ?"unchanged"'
)
_HEADER_CHARS = 4_000
_HEADLINE_CHARS = 200


class Outcome(Struct, frozen=True):
    """`failed` and `passed` are each true only where the record proves it."""

    failed: bool
    is_check: bool  # a test, build or lint run
    headline: str  # quoted: the error line, or a check's closing counts
    running: bool = False  # the command has not ended
    job: str = ""  # the id by which later calls ask for the rest of its output
    passed: bool = False  # for checks only
    unknown: str = ""  # why a check neither passed nor failed, such as "it timed out or was stopped"


def output_of(text: str) -> str:
    """A command's own output, without the host's header or wrapper."""
    if header := _EXEC_HEADER.match(text) or HEADING.match(text):
        return text[header.end() :]
    if header := _TAGGED_OUTPUT.match(text):
        return text[header.end() :].removesuffix("</output>")
    if _JSON_WRAPPER.match(text):
        try:
            return str(next(iter(json.loads(text).values())))
        except (ValueError, RecursionError):
            pass
    return text


def is_stub(output: str) -> bool:
    """Whether a host answered a read without the file's text, as it does when the file is unchanged."""
    return _NO_TEXT.match(output) is not None


def is_running(text: str) -> bool:
    """Whether a result came while its command still ran."""
    return _RUNNING.search(text, 0, _HEADER_CHARS) is not None


def _exit_status(text: str) -> int | None:
    found = _EXIT_STATUS.search(text[:_HEADER_CHARS]) or _EXIT_STATUS.search(text[-200:])
    return int(next(filter(None, found.groups()))[:9]) if found else None


def _run_outcome(command: str, result: Result, output: str, status: int | None) -> Outcome:
    is_check, is_refused = shell.is_check(command), status is None and bool(_REFUSAL.match(output))
    # The host's line with the status says less than the program's last words.
    said = "\n".join(line for line in output.split("\n") if not _EXIT_STATUS.match(line))
    if status is None and result.text.startswith("Script completed"):
        command += "\ntrue"  # a script ends well whatever its command's status was
    verdict = runs.judge(command, said, status or int(result.failed or (is_refused and not is_check)))
    headline = said[: 2 * _HEADLINE_CHARS] if is_refused and not is_check else verdict.line
    headline = one_line(headline or output, _HEADLINE_CHARS)
    if (running := _RUNNING.search(result.text, 0, _HEADER_CHARS)) or result.running:
        job = (running and running["job"]) or ""
        unknown = "it was still running" if is_check and not verdict.failed else ""
        return Outcome(verdict.failed, is_check, headline, running=True, job=job, unknown=unknown)
    if is_check and _NEVER_RAN.match(output):
        return Outcome(False, is_check, headline, unknown="it was not allowed to run")
    return Outcome(verdict.failed, is_check, headline, passed=verdict.passed, unknown=verdict.unknown)


def outcome_of(action: Action, result: Result) -> Outcome:
    output, status = output_of(result.text), _exit_status(result.text)
    if action.kind == "run":
        return _run_outcome(action.command, result, output, status)
    if action.kind in ("read", "search"):
        # What these print is file content, whatever it says, and a search that finds nothing exits with 1.
        is_wrapped = output is not result.text
        has_message = bool(_EXIT_STATUS.sub("", output[:200]).strip())
        failed = has_message and (result.failed or (is_wrapped and bool(status)))
        failed = failed or (action.kind == "read" and _NO_FILE.fullmatch(output) is not None)
    else:
        failed = result.failed or bool(status) or bool(_REFUSAL.match(output))
    if not failed:
        return Outcome(False, False, "")
    # A refusal gives its reason first, and a program last.
    last_line = output[-4_000:].rstrip().rpartition("\n")[2]
    headline = runs.cause_in(output) or (
        output[: 2 * _HEADLINE_CHARS] if _REFUSAL.match(output) else last_line
    )
    return Outcome(True, False, one_line(headline, _HEADLINE_CHARS))
