"""What a line says about trouble, in wording that tools of every kind share, and what is terminal noise."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from elbowroom._base.patterns import pattern


class Severity(IntEnum):
    PASSED = -1
    PLAIN = 0
    WARNING = 1
    SUSPECT = 2  # words of trouble in running text
    ERROR = 3  # a line that is labelled as one


_ALARMS = frozenset(
    """
    abort aborted aborting backoff cannot can't conflict conflicts corrupt corrupted couldn't crash crashed
    crashloopbackoff deadlock degraded denied died err errimagepull errno error errored errors evicted
    exceeded exception exhausted expired fail failed failing fails failure failures fatal forbidden illegal
    imagepullbackoff incompatible insufficient invalid killed leak malformed mismatch mismatched missing
    notready oom oomkilled overflow panic panicked refused rejected segfault segmentation sigabrt sigkill
    sigsegv timeout traceback unable unauthorized unavailable uncaught undefined unexpected unhandled
    unhealthy unmet unreachable unrecognized unresolved unsatisfied unsupported violates violation
    """.split()  # noqa: SIM905
)
_CAUTIONS = frozenset(
    ["warn", "warning", "warnings", "deprecated", "retry", "retrying", "slow", "skipping", "pending"]
)
# Paths, flags and identifiers stay in one piece, so `-Werror` and `error.o` are not the word.
_WORD_BREAKS = bytes.maketrans(b':;,()[]{}"!<>|*=`#', b" " * 18)
_PHRASES = (
    *("not found", "no such", "could not", "no match", "timed out", "out of memory", "no space", "too many"),
    *("not permitted", "not allowed", "not exist", "reset by", "broken pipe", "core dumped", "non-zero"),
    *("nothing provides", "no rule to", "no module", "bad exit", "not satisf", "not installed"),
)
_PHRASE = pattern("|".join(_PHRASES) + r"|exit(?:ed with)? (?:code|status):? [1-9]")
_PHRASE_WORDS = frozenset(["not", "no", "timed", "memory", "many", "reset", "pipe", "dumped", "non-zero"]) | {
    *("nothing", "exit", "exited")
}
_OTHER_SCRIPTS = pattern(
    "错误|失败|异常|超时|拒绝|无法|錯誤|失敗|エラー|例外|오류|실패|예외|[Оо]шибка|[✕✗✘✖×❌●⨯]"
)

_LABEL = pattern(
    r"(?<![\w./-])(?:ERROR|FATAL|FAIL(?:ED|URES?)?|PANIC|CRIT(?:ICAL)?|SEVERE|EMERG|ERR!?|Traceback"
    r"|Caused by"
    r"|(?:[Ee]rror|[Ff]atal|[Ff]ailure|panic)(?: ?\[?[A-Z]{1,4}\d+\]?)?(?::|$)"
    r"|panicked at)(?![\w/-])"
    r"|\[(?:error|fatal|crit|alert|emerg)\]|(?:level|severity)\"?[=:] ?\"?(?:err|fatal|panic|crit)"
    r"|\d +error  "
)
_THROWN = pattern(r"(?:Error|Exception|Failure|Fault)(?::| \[|$)")
_OPENING = pattern(
    r"\s*+(?:(?P<passed>ok\b|[✓✔√]|PASS\b|--- PASS|=== (?:RUN|PAUSE|CONT)|# Subtest|\[ +(?:OK|RUN) +\])"
    r"|not ok\b|E {2,}|[EF]\d{4} \d\d:|E: |! |[✕✗✘✖×❌●⨯] |\S++(?<=:) \*\*\* |\d+\) \S|_{3,} \S)"
)
_PASSING = pattern(
    r"\s*+(?:ok \d+\b(?!.*# (?i:skip|todo))|[✓✔√] |PASS +\S+(?: \([\d.]+ m?s\))?$|--- PASS: |PASSED \S+::"
    r"|=== (?:RUN|PAUSE|CONT) |# Subtest: |\[ +(?:OK|RUN) +\] |Start +\d+: |\[gw\d+\] \[ *\d+%\] PASSED "
    r")"
)
_PASSING_END = pattern(r" (?:PASSED(?: +\[ *[\d%/]+\])?|\.\.+ ok|(?:Passed|OK) +[\d.]+ ?s(?:ec)?)\s*$")
_PASSED_WORDS = frozenset([b"PASSED", b"SKIPPED", b"XFAIL", b"Passed"])
_NONE_OF = pattern(
    r"\b(?:0|no) (?:errors?|fail\w*|warnings?)"
    r"|\b(?:errors?|fail\w*|warnings?)\"?[:=]? {0,3}(?:0|null|none|false)\b"
)
_CODED_LEVEL = pattern(r'(?P<error>"level": ?[56]0\b|"s": ?"[EF]")|"level": ?40\b|"s": ?"W"|^W\d{4} \d\d:')
_SERVER_ERROR = pattern(r"(?:HTTP/[\d.]+\"?|status\w{0,5}\"?[=:]) ?\"?([45])\d\d\b")
_DIAGNOSTIC = pattern(
    r"\s*+(?:[A-Z]{1,5}\d{3,4}:? \S|[\w/\\-]*+\.[\w./\\-]++[:(]\d+(?:[:,]\d+)?\)?: (?!note))"
)
_ALARM_WORDS = frozenset(word.encode() for word in _ALARMS)
_CAUTION_WORDS = frozenset(word.encode() for word in _CAUTIONS)
_PHRASE_HINTS = frozenset(word.encode() for word in _PHRASE_WORDS)
_LABEL_HINTS = _ALARM_WORDS | {b"crit", b"critical", b"severe", b"emerg", b"alert", b"caused"}
_TELLING_WORDS = _LABEL_HINTS | _CAUTION_WORDS | _PHRASE_HINTS | {b"passed", b"skipped"}
_NO_WORDS: frozenset[bytes] = frozenset()
_TROUBLE_STEMS = (
    *("fatal", "denied", "no such", "backoff", "killed", "refused", "timeout", "timed out", "unhealthy"),
    *("traceback", "panic"),
    *("fail", "err", "exception", "cannot", "unable", "invalid", "错误", "失败", "エラー", "오류"),
)
_MAX_TROUBLES = 400
_READ_CHARS = 400

_COUNTED = ("ass", "ail", "error", "problem", "est", "example", "runs", "vulner", "BUILD", "Successfully")
_COUNTS = pattern(
    r"\b\d+ (?:pass(?:ed|ing)|fail(?:ed|ing|ures?)|errors?|problems?|tests?|examples?|runs|vulnerabilit)"
    r"|\b(?:[Tt]ests?(?: run| Files| Suites)?|[Ff]ail(?:ures|ed)?|[Pp]ass(?:ed)?):? +\d+(?![\w.:])"
    r"|\bBUILD (?:SUCCESS|FAIL)|^Successfully "
)
QUOTED_SUBJECT = pattern(r"[`'‘\"]([\w./:-]{6,80})['’`\"]")
FRAME = pattern(
    r"\s+(?:at \S|by 0x|File \"|from \S+:\d|\.\.\. \d+ (?:more|common)|\d+: \S+$"
    r"|/\S+:\d+|❯ \S.*:\d+)|\s*#\d+ +\S"
)
LIBRARY = pattern(
    r"(?:site|dist)-packages|node_modules|node:|/lib/python|<frozen|/rustc/|\.cargo/|/gems/|/go/(?:src|pkg)/"
    r"|at (?:java|jdk|sun|junit|org\.(?:junit|gradle|codehaus|springframework|apache\.(?:maven|catalina)))\."
    r"|__libc_|/libsanitizer/|\d: (?:std|core|__rust\w*)::"
)
_EVIDENCE_WORDS = (
    "assert",
    "expect",
    "received",
    "actual",
    "got ",
    "got:",
    "want",
    "left:",
    "right:",
    "but was",
    "reason",
    "detail",
    "hint",
    "caused by",
)
_POINTER = pattern(r"\s*+(?:>|-->|[-+] )")
_PLACE = pattern(r"\.\w{1,5}[:(]\d")


def is_evidence(line: str) -> bool:
    """Whether it says what a failure was or where: worth keeping even far below the failure's heading."""
    has_word = any(map(line.lower().__contains__, _EVIDENCE_WORDS))
    return has_word or '", line ' in line or bool(_POINTER.match(line) or _PLACE.search(line))


def passing(lines: Sequence[str]) -> list[bool]:
    """Which lines say only that a test began or passed. A skipped test's is not among them."""
    return [
        _PASSING.match(line) is not None
        or (
            (" ok" in line or " PASSED" in line or " Passed" in line or " OK" in line)
            and _PASSING_END.search(line[-200:]) is not None
        )
        for line in lines
    ]


def has_counts(line: str) -> bool:
    """Whether it sums a run up."""
    line = line[:200]
    return any(map(line.__contains__, _COUNTED)) and _COUNTS.search(line) is not None


def severity(line: str) -> Severity:
    if len(line) > _READ_CHARS:
        line = f"{line[: _READ_CHARS - 100]} {line[-100:]}"
    if opening := _OPENING.match(line):
        return Severity.PASSED if opening["passed"] else Severity.ERROR
    if line.endswith(" ... ok"):
        return Severity.PASSED
    if line[:1] in "{W" and (coded := _CODED_LEVEL.search(line)):
        return Severity.ERROR if coded["error"] else Severity.WARNING
    spaced = line.encode("utf-8", "replace").translate(_WORD_BREAKS)
    split = spaced.lower().replace(b". ", b" ").rstrip(b".").split()
    words = _NO_WORDS if _TELLING_WORDS.isdisjoint(split) else frozenset(split)
    if (b"passed" in words or b"skipped" in words) and _is_pass(spaced.split()):
        return Severity.PASSED
    alarmed = not _ALARM_WORDS.isdisjoint(words)
    if not _LABEL_HINTS.isdisjoint(words):
        if b"0" in words or b"no" in words or b"null" in words or b"false" in words:
            rest = _NONE_OF.sub("", line.lower()).encode("utf-8", "replace").translate(_WORD_BREAKS)
            alarmed = not _ALARM_WORDS.isdisjoint(rest.replace(b". ", b" ").rstrip(b".").split())
        if _LABEL.search(line):
            return Severity.ERROR
    if ("Error" in line or "Exception" in line) and _THROWN.search(line) and not FRAME.match(line):
        return Severity.ERROR
    if ("HTTP/" in line or "status" in line) and (status := _SERVER_ERROR.search(line)):
        return Severity.ERROR if status[1] == "5" else Severity.WARNING
    if b"warning" in words and "warning:" in line:
        return Severity.WARNING
    if (
        alarmed
        or (not _PHRASE_HINTS.isdisjoint(words) and _PHRASE.search(line.lower()))
        or (not line.isascii() and _OTHER_SCRIPTS.search(line))
        or _DIAGNOSTIC.match(line)
    ):
        return Severity.SUSPECT
    return Severity.PLAIN if _CAUTION_WORDS.isdisjoint(words) else Severity.WARNING


def reports_trouble(lines: Sequence[str]) -> dict[int, float]:
    """Scores for the lines of some data that speak of a failure. The more do, the less each counts."""
    lowered = "\n".join(lines).lower()
    found: set[int] = set()
    for stem in _TROUBLE_STEMS:
        index = position = 0
        while (at := lowered.find(stem, position)) >= 0 and len(found) < _MAX_TROUBLES:
            index += lowered.count("\n", position, at)
            found.add(index)
            if (position := lowered.find("\n", at)) < 0:
                break
    levels = {index: severity(lines[index]) for index in sorted(found) if not _is_name(lines[index])}
    troubled = [index for index, level in levels.items() if level >= Severity.SUSPECT]
    share = 1 / (1 + len(troubled) / 25)
    return {index: share * (1 if levels[index] is Severity.ERROR else 0.8) for index in troubled}


def _is_name(line: str) -> bool:
    return " " not in line and "=" not in line and "," not in line


def _is_pass(words: list[bytes]) -> bool:
    return not _PASSED_WORDS.isdisjoint(words) and b"FAILED" not in words and b"Failed" not in words


_ESCAPE = pattern(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78cDEM])"
)
_TO_FIRST_COLUMN = pattern(r"\x1b\[[01]?G")
_OVERSTRUCK = pattern(r"[^\n\x08]?\x08+")
_BAR = pattern(r"[━█▏▎▍▌▋▊▉░▒▓⠁-⣿]|\[[#=>. -]{4,}\]|[#=]{4,} +[\d.]+%|\d ?[kKMG]i?B/s")
_MEASURE = pattern(r"(?<![\w./])(\d{1,9})(?:(?:\.\d+)? ?%|/\d+(?![/\d]))")
_TROUBLE_WORD = pattern(r"error|fail|fatal|warn", re.IGNORECASE)
_NOT_LETTERS = pattern(r"[\W\d_]+")


def _is_redrawn(frame: str, following: str) -> bool:
    """Whether this is a progress bar, or a counter that the next frame carries on."""
    frame, following = frame[:300], following[:300]
    if _TROUBLE_WORD.search(frame):
        return False
    if _BAR.search(frame):
        return True
    now, then = _MEASURE.search(frame), _MEASURE.search(following)
    if not now or not then or "," in frame[: now.start()] or int(now[1]) > int(then[1]):
        return False
    return _NOT_LETTERS.sub("", following).startswith(_NOT_LETTERS.sub("", frame))


def _without_progress(line: str) -> str:
    """A carriage return may also end a line of data, and then it stays."""
    content = line.rstrip("\r")
    if "\r" not in content:
        return line
    frames = [frame for frame in content.split("\r") if frame.strip()]
    kept = [frame for frame, following in pairwise(frames) if not _is_redrawn(frame, following)]
    if 2 * len(kept) >= len(frames) and not any(map(_BAR.search, frames[:2])):
        return line
    return "\r".join([*kept, *frames[-1:]]) + line[len(content) :]


def without_colours(text: str) -> str:
    return _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text)) if "\x1b" in text else text


def clean(text: str) -> str:
    """Without colours, cursor moves and redrawn progress. Lines keep their numbers and their endings."""
    text = without_colours(text.removeprefix("\ufeff"))
    if "\x08" in text:
        text = _OVERSTRUCK.sub("", text)
    if "\r" in text and text.count("\r") > text.count("\r\n"):
        text = "\n".join(map(_without_progress, text.split("\n")))
    return text
