"""Find the records in a run's output: failed tests, tracebacks, and the findings of compilers and linters.

Each has a brief form that is true by itself. What no layout here matches is treated as plain lines.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from elbowroom._base.patterns import pattern
from elbowroom.compress.signals import FRAME, LIBRARY, Severity, has_counts, is_evidence, severity


class Failure(NamedTuple):
    lines: range
    brief: list[int]  # its name, and the exception or assertion that ended it
    place: list[int]  # the lines after those that say where, if they follow at once
    has_failed: bool = True  # pytest can also report on tests that passed, or were expected to fail


class Finding(NamedTuple):
    lines: range
    brief: str  # one line with its place, its rule and its message
    file: str
    position: str
    message: str


# The first line of a failure. The group's name is the key of its ending.
_FAILURE = pattern(
    r"(?P<pytest>(?!_ _ |_+ coverage: )_+ \S.* _+$)"
    r"|(?P<unittest>(?:FAIL|ERROR): \S+ \()|(?P<cargo>---- \S.* ----$)"
    r"|(?P<vitest> ?FAIL +\S+ > )|(?P<junit>\[ERROR\] .*<<< (?:FAILURE|ERROR)!$)"
    r"|(?P<python>Traceback \(most recent call last\):)|(?P<indented>\s*+(?:--- FAIL: |● |\d+\) \S|not ok\b))"
)
_ENDINGS = {
    "pytest": pattern(
        r"(?!_ _ )_+ \S.* _+$|={3,} .* ={3,}$|-+ (?:coverage|generated)|!{3,} |\d+ (?:fail|err)"
    ),
    "unittest": pattern(r"={20,}$|Ran \d+ test"),
    "cargo": pattern(r"---- \S.* ----$|failures:$|test result:"),
    "vitest": pattern(r" ?FAIL +\S+ > |⎯⎯⎯| +Test Files "),
    "junit": pattern(r"\s*$|\[[A-Z]+\]"),
}
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_PYTHON_PLACE = pattern(r'\S+\.py:\d+:|  File "')
_FINAL_LINES = 24
_DETAIL_LINES = 20
_CAPTURED_LINES = 10
_QUOTED_LINES = 40

_FINDING = pattern(
    r"\s*+(?:\[[A-Z]+\] )?(?P<file>(?:[A-Za-z]:(?=\\))?[^\s:(.]*+\.[^\s:(]++(?<=[A-Za-z+]))"
    r"[:(]\[?(?P<position>\d+(?:[:,]\d+)?)"
    r"(?:\)?: |\] | - |(?<=\d) (?=[a-z]+/))(?P<message>.*\S)"
    r"|\s++(?P<column>\d+:\d+) +(?P<remark>(?:error|warning) .*\S)"
    r"|\s*+(?:-->|┌─) (?P<arrow>\S+?):(?P<target>\d+(?::\d+)?)\s*$"
    r"|(?P<block>In \S+ line \d+:|>> Issue: )"
)
_UNDERLINE = pattern(r"\s*[~^]+\s*$")
_BLOCK_ENDING = pattern(r"In \S+ line \d+:|>> Issue: |For more information|-{20,}")
_BLOCK_DETAIL = pattern(r"\s*(?:\^-*\^? (SC\d+.*\S)|Location: (\S+))")
_CLOSING_RULE = pattern(r"(?:^|  )\[[a-z-]+\]$")
_WRAPPED_LINES = 8
_WRAP_COLUMN = 80
_LONGEST_READ = 1_000
_READ_FOR_ERRORS = 200
_OTHER_SECTIONS = ("PASSES", "XPASSES", "XFAILURES")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _traceback_end(lines: Sequence[str], start: int) -> int:
    end = start + 1
    while end < len(lines):
        end += 1
        if lines[end - 1][:1] not in " \t":  # the exception
            if not "".join(lines[end : end + 2]).startswith(_CHAINED):
                break
            end += 4
    return min(end, len(lines))


def _failure_end(lines: Sequence[str], start: int, style: str) -> int:
    if style == "python":
        return _traceback_end(lines, start)
    depth = _indent(lines[start])
    for end in range(start + 1, len(lines)):
        line = lines[end]
        if style in _ENDINGS:
            if _ENDINGS[style].match(line):
                return end
        elif line and (_indent(line) <= depth or _FAILURE.match(line)):
            return end
    return len(lines)


def _before_captured(lines: Sequence[str], span: range) -> range:
    """What a test printed may quote other exceptions."""
    captured = (index for index in span if lines[index][:2] == "--" and "- Captured " in lines[index])
    return range(span.start, next(captured, span.stop))


def _raised(lines: Sequence[str], span: range) -> list[list[int]]:
    """Pytest's runs of lines that start with E: one for each exception, the final one last."""
    runs: list[list[int]] = []
    for index in _before_captured(lines, span):
        if lines[index].startswith("E  ") or lines[index] == "E":
            if not runs or runs[-1][-1] != index - 1:
                runs.append([])
            runs[-1].append(index)
    return runs


def _message(lines: Sequence[str], run: list[int]) -> int:
    return min(run, key=lambda index: _indent(lines[index][1:].rstrip() + "x") or _LONGEST_READ)


def _captured_errors(lines: Sequence[str], captured: range) -> list[int]:
    read = (index for index in captured[:_READ_FOR_ERRORS] if lines[index][:1].strip())
    return list(islice((index for index in read if severity(lines[index]) is Severity.ERROR), 2))


def _cause(lines: Sequence[str], whole: range) -> list[int]:
    if runs := _raised(lines, whole):
        return [_message(lines, runs[-1])]
    span = _before_captured(lines, whole)
    if len(span) == 1 < len(whole):  # there is only what it printed
        return [span.stop, *_captured_errors(lines, whole[1:])[:1]]
    starts = [index for index in span if lines[index].startswith("Traceback (most")]
    if starts:
        return [index for index in range(starts[-1] + 1, span.stop) if lines[index][:1].strip()][:1]
    said = [index for index in span[1:] if lines[index].strip(" -") and not FRAME.match(lines[index])]
    levels = (severity(lines[index]) for index in said[:_READ_FOR_ERRORS])
    first = next((at for at, level in enumerate(levels) if level is Severity.ERROR), 0)
    causes = [index for index in said if lines[index].lstrip().startswith("Caused by")]
    return sorted({*said[:1], *said[first : first + 3], *causes[-1:]})


def _place_after(lines: Sequence[str], span: range, cause: int) -> list[int]:
    """Pytest's long form ends with the place, which costs little more than a marker for its omission."""
    is_there = cause + 2 in span and not lines[cause + 1] and _PYTHON_PLACE.match(lines[cause + 2])
    return [cause + 1, cause + 2] if is_there and lines[cause].startswith("E ") else []


def origin(lines: Sequence[str], failure: Failure) -> str:
    """The line that says where in the project a Python exception was raised, or nothing."""
    for index in reversed(_before_captured(lines, failure.lines)):
        if _PYTHON_PLACE.match(line := lines[index]) and not LIBRARY.search(line):
            return line
    return ""


def details(lines: Sequence[str], failure: Failure) -> list[int]:
    """More than the brief form: the whole assertion, the places in the project, the end of what it printed.

    An exception that was handled comes only with the line that says so.
    """
    span = _before_captured(lines, failure.lines)
    chosen = [index for index in span if lines[index].startswith(_CHAINED)]
    chosen += [index - 2 for index in chosen if not lines[index - 2].startswith(("E", " ", "_"))]
    places = [i for i in span if _PYTHON_PLACE.match(lines[i]) and not LIBRARY.search(lines[i])]
    # An exception shown without its own last frame would seem to come from an innocent one.
    raising = [place for index in chosen for place in [i for i in places if i < index][-1:]]
    for index in [*places[:2], *raising, *places[-4:]]:
        has_source = " in " in lines[index] and index + 1 in span
        chosen += [index, index + 1] if has_source else [index]
    if runs := _raised(lines, span):
        pointed = [index for index in span if lines[index].startswith("> ")]
        chosen += [
            *(_message(lines, run) for run in runs),
            *runs[-1][:_FINAL_LINES],
            *pointed[:1],
            *pointed[-1:],
        ]
    elif places:
        chosen += range(failure.brief[-1], min(failure.brief[-1] + _FINAL_LINES, span.stop))
    else:
        own = [index for index in span if lines[index].strip() and not LIBRARY.search(lines[index])]
        telling = [i for i in own if is_evidence(lines[i][:300]) or severity(lines[i]) is Severity.ERROR]
        chosen += [*own[: _DETAIL_LINES // 2], *telling[:_DETAIL_LINES]]
    captured = range(span.stop, failure.lines.stop)
    chosen += _captured_errors(lines, captured)
    return sorted({*failure.brief, *chosen, *captured[:1], *captured[-_CAPTURED_LINES:]} & {*failure.lines})


def _underlined_end(lines: Sequence[str], start: int) -> int:
    """Quoted source may span many lines, of any indentation. A mark under the column closes it."""
    for index in range(start + 1, min(start + _QUOTED_LINES, len(lines))):
        if _FINDING.match(lines[index], 0, _LONGEST_READ) or _FAILURE.match(lines[index], 0, _LONGEST_READ):
            break
        if lines[index].strip() == "^":
            is_last = index + 1 == len(lines) or _FINDING.match(lines[index + 1], 0, _LONGEST_READ)
            return index + 1 if is_last else start + 1
    return start + 1


def _message_end(lines: Sequence[str], start: int) -> int:
    """A checker may wrap a message to the terminal's width. The rule's name then closes a later line."""
    for index in range(start + 1, min(start + _WRAPPED_LINES, len(lines))):
        line = lines[index]
        if not line[:1].strip() or _FINDING.match(line, 0, _LONGEST_READ):
            break
        if line.endswith("]") and _CLOSING_RULE.search(line):
            return start + 1 if _CLOSING_RULE.search(lines[start]) else index + 1
    return start + 1


def _is_wrapped(above: str, line: str) -> bool:
    """Whether the line's first word had no room on the line above."""
    return len(above) <= _WRAP_COLUMN <= len(above) + 2 + len(line.partition(" ")[0]) and not has_counts(line)


def _remarks_end(lines: Sequence[str], start: int, said: int) -> int:
    """A remark goes on through its notes and the source that it quotes. Its message ends at `said`."""
    end, is_note = max(_underlined_end(lines, start), said), False
    while end < len(lines):
        line = lines[end]
        if found := _FINDING.match(line, 0, _LONGEST_READ):
            if not (is_note := (found["message"] or "").startswith("note:")):
                break
        elif is_note and line[:1].strip() and _is_wrapped(lines[end - 1], line):
            if _FAILURE.match(line):
                break
        elif _indent(line) <= _indent(lines[start]):
            quoted = lines[end + 1 : end + (2 if line else 3)]
            if not any(map(_UNDERLINE.match, [line, *quoted])):
                break
        elif _FAILURE.match(line):
            break
        end += 1
    return end


def _finding(lines: Sequence[str], start: int, found: re.Match[str], heading: str) -> Finding:
    line = lines[start]
    if found["file"]:
        said = _message_end(lines, start)
        span, brief = range(start, _remarks_end(lines, start, said)), " ".join(lines[start:said])
        message = brief[found.start("message") :] if said > start + 1 else found["message"]
        return Finding(span, brief, found["file"], found["position"], message)
    if found["column"]:
        return Finding(
            range(start, start + 1), line, heading, found["column"], " ".join(found["remark"].split())
        )
    following = range(start + 1, len(lines))
    if found["arrow"]:
        end = next((index + 1 for index in following if not lines[index]), len(lines))
        end = next((i - 1 for i in range(start + 2, end) if _starts_another(lines, i)), end)
        message = lines[start - 1].strip()
        return Finding(
            range(start - 1, end), f"{message} {line.strip()}", found["arrow"], found["target"], message
        )
    end = next((index for index in following if _BLOCK_ENDING.match(lines[index])), len(lines))
    parts = (part for other in lines[start:end] if (part := _BLOCK_DETAIL.match(other)))
    brief = " ".join([line, *(part[1] or part[2] for part in parts)])
    return Finding(range(start, end), brief, "", "", brief)


def _starts_another(lines: Sequence[str], index: int) -> bool:
    """A second arrow belongs to the same finding if it stands under a note."""
    return lines[index].lstrip().startswith("--> ") and not lines[index - 1].startswith(("note", "help", " "))


def records(lines: Sequence[str], is_noise: Sequence[bool]) -> Iterator[Failure | Finding]:
    """In order, and without overlap."""
    end, heading, section = 0, "", ""
    for index, line in enumerate(lines):
        if index < end or is_noise[index] or not line:
            continue
        if failure := _FAILURE.match(line, 0, _LONGEST_READ):
            end = _failure_end(lines, index, failure.lastgroup or "")
            span = range(index, end)
            brief = [index, *_cause(lines, span)]
            yield Failure(span, brief, _place_after(lines, span, brief[-1]), section not in _OTHER_SECTIONS)
        elif (found := _FINDING.match(line, 0, _LONGEST_READ)) and not (found["arrow"] and index == end):
            finding = _finding(lines, index, found, heading)
            end = finding.lines.stop
            yield finding
        elif line[0] not in " \t":
            heading = line
            if line.startswith("==="):
                section = line.strip("= ")
