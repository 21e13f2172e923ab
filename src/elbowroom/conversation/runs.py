"""How a run of a shell command went: passed, failed, or unknown.

A run passed only if the record proves it, and likewise failed. The exit status is proof only of the command
that it belongs to. In `pytest | tail` it is that of `tail`, and in `pytest; git status` that of `git`. Then
only the runner's own closing words count, and only if no filter can have hidden worse ones.

The hooks use this, so it imports only `re`, and each pattern is compiled at its first use.
"""

from __future__ import annotations

import re

from elbowroom.conversation import shell

# A runner's or a compiler's own report of a failure.
_MARKED_FAILED = (
    r"(?m)^(?:\[[\w:-]{1,30}\] )?\s{0,8}(?:--- FAIL|FAIL(?:ED|URE)?\b|not ok\b(?!.*# TODO)|npm (?:ERR!|error)"
    r"|BUILD FAIL|make.{0,8}: \*\*\*|error\[\w+\]:|(?:vet: )?\S{1,200}\.go:\d+:\d+: |ERROR task failed|[✗✕×] "
    r"|\S{1,200}?(?::\d+(?::\d+)?|\(\d+,\d+\)):? (?:- )?(?:fatal )?error\b|[1-9]\d* issues?:"
    r"|[#ℹ] fail +[1-9])"
)
_COUNTED_FAILED = (
    r"(?:^|[,=|(;] ?|^ +|Found |Tests:? +|, with )[1-9]\d{0,6} (?:tests? )?"
    r"(?:fail(?:ed|ing|ures?)?|errors?)\b"
    r"|\b(?:Failures|Errors|Failed): +[1-9]|^ +Errors +[1-9]"
)
_VERDICT_FAILED = f"{_MARKED_FAILED}|{_COUNTED_FAILED}"
# These also appear in the log of a test that passes.
_ERROR = (
    r"(?m)^\s{0,8}(?:panic:|fatal(?: error)?:|E {2,}\w|(?i:error)(?:\[\w+\])?:|\[ERROR\]"
    r"|[\w.]{0,80}(?:Error|Exception)(?::|$))"
)
# Such a line would name any failure too, so it is proof even where a filter has picked it out.
_ALL_CLOSED = (
    r"(?m)(?<!ok\. )\b[1-9]\d* passed(?:,| in | \(\d+\))|^OK\b|\b0 failures\b|^[#ℹ] fail +0|^ 0 fail$"
    r"|100% tests passed|^All tests (?:passed|successful)|BUILD SUCCESS"
)
_TESTS_CLOSED = _ALL_CLOSED + r"|\b[1-9]\d* (?:passed|passing)\b|\bFailures: 0\b"
_ALL_DOTS = r"(?m)^[.sxX]+ +\[100%\]$"  # all that `pytest -qq` prints
_PACKAGE_PASSED = r"(?m)^(?:ok\s+\S+\s+(?:\(cached\)|[\d.]+s)(?! \[no tests)|PASS$)"
_BUILD_CLOSED = (
    r"(?m)\b(?:0|[Nn]o) (?:issues|errors|problems)\b|^All checks passed|BUILD SUCCESS|^\s*Finished `?\w+`? "
    r"(?:profile|\[)|[Cc]ompiled successfully|^Successfully built|[Bb]uild succeeded|✓ built in"
)
_NOTHING_RAN = (
    r"no tests ran|^Ran 0 tests|No tests? (?:files? )?(?:were )?found|\b0 passing|^# tests 0"
    r"|^[= ]*(?:\d+ (?:skipped|deselected|warnings?),? )+in [\d.]+s"
)
_FINDING = r"(?m)^\S{1,200}:\d+:\d+:? (?!warning|note)"
_NO_RUNNER = (
    r"(?m)^.{0,200}(?:command not found|: not found$|: No module named \w+$|is not recognized as "
    r"|[Mm]issing script:|No rule to make target '\w+'\. |Failed to spawn)"
)
_CUT_SHORT = (
    r"(?im)^(?:<\w+>)?(?:error: )?(?:command|execution|process) (?:timed out|was (?:killed|aborted)|aborted)"
    r"|^\[?(?:request )?interrupted by user|^(?:.{0,80}\d )?(?:Killed|Terminated)\b(?::| {2}|$)"
    r"|^!* ?KeyboardInterrupt|^(?:user aborted the command|aborted by user)|after exceeding timeout"
    r"|Segmentation fault|\(core dumped\)|^!+ _pytest.outcomes.Exit"
)
# Each host has its own sentence for a run that it stopped, and puts it first or last.
_STOPPED = r"(?i)\b(?:timed out|killed|terminated|aborted|cancell?ed|interrupted)\b"
_SIGNAL_STATUSES = (124, 130, 137, 143, -2, -9, -15)  # of `timeout`, Ctrl-C and `kill`
_COUNTS = (
    r"\b\d+ (?:passed|failed|passing|failing|tests?|errors?|issues?|examples?)\b"
    r"|^(?:ok|OK|PASS)\b|Tests run:"
)
_CHAINED = r"(?m)^(?:During handling of the above exception|The above exception was the direct cause)"
_TEST_HEADING = r"(?m)^_{2,} (.{1,200}?) _{2,}$"
_SILENCE = ("", "(Bash completed with no output)", "(no output)")
_END_CHARS = 20_000
# These patterns are slow on a long output. Each can match only a line that holds one of its hints.
_HINTS = {
    _COUNTED_FAILED: ("fail", "Fail", "rror"),
    _TESTS_CLOSED: (" pass", " fail", "Failures", "OK", "All tests", "SUCCESS"),
    _BUILD_CLOSED: (" issues", " errors", " problems", " passed", "SUCCESS", "Finished", "ucce", "✓"),
    _NOTHING_RAN: ("o test", "0 test", "0 passing", "# tests", " skipped", " deselected", " warning"),
    _NO_RUNNER: ("not found", "No module", "not recognized", "issing script", "No rule", "Failed to spawn"),
}


class Verdict:
    """`unknown` says why a check neither passed nor failed. `line` is quoted from the output."""

    def __init__(
        self, *, passed: bool = False, failed: bool = False, unknown: str = "", line: str = ""
    ) -> None:
        self.passed = passed
        self.failed = failed
        self.unknown = unknown
        self.line = line


def _readable_ends(output: str) -> str:
    if len(output) > 2 * _END_CHARS:
        output = f"{output[:_END_CHARS]}\n{output[-_END_CHARS:]}"
    if "\x1b" in output:
        output = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output)
    return output.replace("\r\n", "\n")


def _holds(words: str, output: str) -> bool:
    if words in _HINTS:
        hints = [hint for hint in _HINTS[words] if hint in output]
        if not hints:
            return False
        output = "\n".join(line for line in output.split("\n") if any(map(line.__contains__, hints)))
    return bool(re.search(words, output, re.MULTILINE))


def _line_of(found: re.Match[str]) -> str:
    start = found.string.rfind("\n", 0, found.end() - 1) + 1
    return found.string[start:].partition("\n")[0]


def _final_exception(error: re.Match[str]) -> re.Match[str]:
    """Python prints a handled exception first, and the one that ended the test or the program last."""
    output = error.string
    while chained := re.compile(_CHAINED).search(output, error.end()):
        between = output[error.end() : chained.start()]
        later = re.compile(_ERROR).search(output, chained.end())
        if not later or "Traceback (most" in between or re.search(_TEST_HEADING, between):
            break
        error = later
    return error


def cause_in(output: str) -> str:
    """The line that says best why something failed, with its test's name if it stands under one."""
    output = _readable_ends(output)
    verdict, error = re.search(_VERDICT_FAILED, output), re.search(_ERROR, output)
    if not error or (verdict and verdict.start() <= error.start() and not re.search(_CHAINED, output)):
        return _line_of(verdict) if verdict else ""
    tests = re.findall(_TEST_HEADING, output[: error.start()])
    line = _line_of(_final_exception(error))
    return f"{tests[-1]}: {line.removeprefix('E ').strip()}" if tests else line


def _is_cut_by_head(pipeline: shell.Pipeline, output: str) -> bool:
    for stage in pipeline[1:]:
        if stage[0] == "head":
            count = re.search(r"\d{1,9}", " ".join(stage[1:]))
            return "-c" in stage or output.count("\n") + 1 >= (int(count[0]) if count else 10)
    return False


def _says_it_passed(pipeline: shell.Pipeline, output: str) -> bool:
    is_filtered = any(stage[0] not in ("head", "tail", "tee", "cat") for stage in pipeline[1:])
    # `timeout` is silent when it stops a program.
    is_partial = is_filtered or _is_cut_by_head(pipeline, output) or pipeline[0][0] == "timeout"
    if shell.pipeline_kind(pipeline) == shell.TEST:
        # Go reports on each package and cargo on each target, so a bad report may follow a good one.
        if is_partial:
            return bool(re.search(_ALL_CLOSED, output))
        return _holds(_TESTS_CLOSED, output) or _holds(_PACKAGE_PASSED, output)
    if _holds(_BUILD_CLOSED, output):
        return True
    # A compiler with nothing to say is silent, unless what it said went elsewhere.
    if is_partial or shell.written_path(pipeline) or len(pipeline) == 1:
        return False
    own_lines = [line for line in output.split("\n") if not re.match(r"ok\s|\?\s|PASS$|=== |\s*--- ", line)]
    return "".join(own_lines).strip() in _SILENCE


def _own_output(command: str, checks: list[shell.Step], output: str) -> str:
    """Without what the command's other steps say, and nothing if the checks' words went elsewhere."""
    stages = [pipeline[0] for pipeline in shell.pipelines(command)]
    words = [word for stage in stages for word in stage]
    logs = [step.pipeline[-1][0] != "tee" and shell.written_path(step.pipeline) for step in checks]
    if all(log and (log == "/dev/null" or words.count(log) + words.count(f">{log}") < 2) for log in logs):
        return ""
    echoed = {" ".join(stage[1:]) for stage in stages if stage[0] == "echo"}
    return "\n".join(line for line in output.split("\n") if line not in echoed)


def _doubt(command: str, checks: list[shell.Step], output: str) -> str:
    """Why a run that shows no failure is no pass; empty if it is one."""
    if _holds(_NOTHING_RAN, output):
        return "no tests ran"
    is_empty = "[no tests to run]" in output or "ok. 0 passed" in output
    if is_empty and not re.search(_PACKAGE_PASSED.replace("|PASS$", r"|[1-9]\d* passed"), output):
        return "no tests ran"
    if not output.strip() and re.search(r"2> ?/dev/null", command) and not checks[-1].sets_status:
        return "its messages were thrown away"
    output = _own_output(command, checks, output)
    for step in checks:
        if shell.leaves_tests_out(step.pipeline[0]):
            return "it left tests out"
        if step.operator == "&":
            return "it went to the background"
        if step.pipeline[0][0] == "make" and "-n" in step.pipeline[0]:
            return "it was a dry run"
        # Some hosts report no status, so a clean one does not outweigh findings.
        is_in_doubt = not step.sets_status or re.search(_FINDING, output)
        if is_in_doubt and not _says_it_passed(step.pipeline, output):
            return "its exit status and its closing words were not seen"
        must_close = shell.counts_its_tests(step.pipeline[0]) and not shell.written_path(step.pipeline)
        closings = (_TESTS_CLOSED, _PACKAGE_PASSED, _ALL_DOTS)
        if must_close and not any(_holds(words, output) for words in closings):
            return "its closing words were not seen"
    return ""


def _telling_part(checks: list[shell.Step], output: str, status: int) -> str:
    """A passing test may print "3 errors". Of one run that ended well, only its closing counts tell."""
    if status or len(checks) > 1 or not checks[0].sets_status:
        return output
    if len(closings := list(re.finditer(_TESTS_CLOSED, output))) != 1:
        return output
    return output[output.rfind("\n", 0, closings[0].start()) + 1 :]


def _judge_check(command: str, checks: list[shell.Step], output: str, status: int) -> Verdict:
    if all(step.on_other_code for step in checks):
        return Verdict(unknown="it ran on the code without its stashed changes, or on another branch")
    if _holds(_NO_RUNNER, output) and not re.search(_COUNTS, output, re.MULTILINE):
        return Verdict(unknown="its runner was not found")
    is_counted = _holds(_COUNTED_FAILED, output)
    if is_counted and _holds(_COUNTED_FAILED, _telling_part(checks, output, status)):
        return Verdict(failed=True)
    if re.search(_MARKED_FAILED, output):
        return Verdict(failed=True)
    if status in _SIGNAL_STATUSES or re.search(_CUT_SHORT, output[:300] + "\n" + output[-300:]):
        return Verdict(unknown="it timed out or was stopped")
    has_passed = all(_says_it_passed(step.pipeline, output) for step in checks)
    is_alone = len(shell.steps(command)) == 1 and checks[0].sets_status
    if status and is_alone:
        return Verdict(failed=True)
    if (
        not has_passed
        and (status or not all(step.sets_status for step in checks))
        and re.search(_ERROR, output)
    ):
        return Verdict(failed=True)
    if status and not _found_nothing(command, status) and checks[-1].sets_status and not has_passed:
        return Verdict(failed=True)
    if not has_passed and re.match(r"(?i)\s*(?:error|fatal)\b", output):
        return Verdict(unknown="it printed an error")
    if status and not has_passed:
        return Verdict(unknown="another step set the exit status")
    lines = output.strip().split("\n")
    if re.search(_STOPPED, lines[-1] if has_passed else f"{lines[0]}\n{lines[-1]}"):
        return Verdict(unknown="it timed out or was stopped")
    doubt = _doubt(command, checks, output)
    return Verdict(passed=not doubt, unknown=doubt)


def _found_nothing(command: str, status: int) -> bool:
    """With these programs, a status of 1 is an answer."""
    last = [pipeline[-1][0] for pipeline in shell.pipelines(command)[-1:]]
    return status == 1 and not (shell.SEARCHERS | {"diff", "cmp", "test", "[", "pgrep"}).isdisjoint(last)


def judge(command: str, output: str, status: int, *, quoting: bool = True) -> Verdict:
    """`status` is 0 where the host reported none, and 1 where it only said that the call failed.

    Finding the line to quote can take longer than the verdict, so a caller may do without it.
    """
    output = _readable_ends(output)
    lines = [line for line in output[-4_000:].splitlines() if line.strip()]
    checks = [step for step in shell.steps(command) if shell.pipeline_kind(step.pipeline) in shell.CHECKS]
    if checks:
        verdict = _judge_check(command, checks, output, status)
    elif status and _found_nothing(command, status):
        verdict = Verdict(failed=bool(re.search(_ERROR, output) or re.match(r"(?i)error\b", output)))
    else:
        # A pipe hides a script's exit status, but not that it ended in an exception.
        has_raised = "Traceback (most" in output and bool(re.match(_ERROR, lines[-1] if lines else ""))
        verdict = Verdict(failed=bool(status) or has_raised)
    if not quoting:
        return verdict
    counts = next((line for line in reversed(lines) if re.search(_COUNTS, line)), "") if checks else ""
    last = lines[-1] if lines else ""
    if not verdict.failed:
        verdict.line = counts or last
    elif (cause := cause_in(output)) and counts not in ("", cause) and not re.match("ok|OK|PASS", counts):
        verdict.line = f"{cause} … {counts}"
    else:
        verdict.line = cause or last
    return verdict
