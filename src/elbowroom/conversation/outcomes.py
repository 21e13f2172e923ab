"""How a tool call went, read from its result."""

from __future__ import annotations

import json
import re

from msgspec import Struct

from elbowroom.conversation import shell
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
    r"(?:Command|Chunk ID|Exit code|Wall time): .{0,4000}?^Output:\n(?:Total output lines: \d+\n\n)?",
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
_NO_FILE = re.compile(
    r"[^\n]{0,300}(?:No such file|does not exist|[Ff]ile not found|Permission denied|Is a directory)"
    r"[^\n]{0,300}\s*"
)
_RUNNING = re.compile(
    r"(?:^Process running with session ID "
    r"|(?:^Command running in |\ACommand .{0,200}?)background.{0,20}?\bID: "
    r"|^Command still running \(session )(?P<job>[\w-]+)|^<status>running<",
    re.MULTILINE,
)
_HEADER_CHARS = 4_000
_COUNTS = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing|tests?|errors?|issues?|examples?)\b|^(?:ok|OK|PASS)\b|Tests run:"
)
_HEADLINE_CHARS = 200


class Outcome(Struct, frozen=True):
    failed: bool
    is_check: bool  # a test, build or lint run
    headline: str  # the error line, or a check's closing counts
    running: bool = False  # the command has not ended, so it has not passed
    job: str = ""  # the id by which later calls ask for the rest of its output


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


def is_running(text: str) -> bool:
    """Whether a result came while its command still ran."""
    return _RUNNING.search(text, 0, _HEADER_CHARS) is not None


def _telling_line(output: str, last_lines: list[str]) -> str:
    """A refusal gives its reason first, and a program last, ahead of any exit status."""
    if _REFUSAL.match(output):
        return output[: 2 * _HEADLINE_CHARS]
    said = [line for line in last_lines if not _EXIT_STATUS.match(line)] or last_lines
    return said[-1] if said else ""


def outcome_of(action: Action, result: Result) -> Outcome:
    output = output_of(result.text)
    is_check = action.kind == "run" and shell.is_check(action.command)
    status = _EXIT_STATUS.search(result.text[:_HEADER_CHARS]) or _EXIT_STATUS.search(result.text[-200:])
    code = next(filter(None, status.groups())) if status else "0"
    if action.kind in ("read", "search"):
        # What these print is file content, whatever it says, and a search that finds nothing exits with 1.
        wrapped = output is not result.text
        failed = (result.failed or (wrapped and code != "0")) and bool(
            _EXIT_STATUS.sub("", output[:200]).strip()
        )
        failed = failed or (action.kind == "read" and _NO_FILE.fullmatch(output) is not None)
    else:
        failed = result.failed or code != "0" or bool(_REFUSAL.match(output))
    if not failed and action.kind != "run":
        return Outcome(False, False, "")

    output = shell.readable_ends(output)
    cause = shell.failing_line(output) if failed or is_check or "Traceback (most" in output else ""
    lines = [line for line in output[-4_000:].splitlines() if line.strip()]
    counts = next((line for line in reversed(lines) if _COUNTS.search(line)), "") if is_check else ""
    if cause:
        headline = cause if counts == cause or not counts[:1].strip("oOP") else f"{cause} … {counts}"
    else:
        headline = (counts if not failed else "") or _telling_line(output, lines)
    running = _RUNNING.search(result.text[:_HEADER_CHARS])
    headline = one_line(headline, _HEADLINE_CHARS)
    return Outcome(
        failed or bool(cause), is_check, headline, bool(running), (running and running["job"]) or ""
    )
