"""The rules. Each remembers what it has said, and repeats it only when things are clearly worse."""

from __future__ import annotations

from elbowroom.conversation.shell import BUILD, COMMIT, EDIT, LOOK, TEST, UNDO, WAIT, covers
from elbowroom.watch import notices
from elbowroom.watch.notices import Notice, Window
from elbowroom.watch.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


PLAN = "plan"  # a kind of call beside those of shell commands


class Call:
    """A finished tool call. `fingerprint` is the same for the same call with the same result."""

    def __init__(
        self,
        kind: str,
        label: str,
        fingerprint: int,
        *,
        failed: bool,
        path: str = "",
        checks: list[str] | None = None,
    ) -> None:
        self.kind = kind
        self.label = label
        self.fingerprint = fingerprint
        self.failed = failed
        self.path = path
        self.checks = checks or [""]  # as `shell.checks_in` names them


class Record:
    """Plain values, with their defaults in `__init__`. A dataclass would take a hook too long to import."""

    def dump(self) -> dict[str, Any]:
        return {key: one.dump() if isinstance(one, Record) else one for key, one in vars(self).items()}

    def load(self, saved: object) -> Self:
        """Unknown fields and values of another type are dropped, so any version reads any other's record."""
        for key, value in saved.items() if isinstance(saved, dict) else ():
            default = vars(self).get(key)
            if isinstance(default, Record):
                default.load(value)
            elif default is not None and type(value) is type(default):
                setattr(self, key, value)
        return self


RESEARCH_DONE = "the research is done"
TESTS_GREEN = "the tests pass"
COMMITTED = "the work is committed"
DEAD_END = "a dead end was rolled back"
TURN_OVER = "the turn is over"

_RESEARCH_LOOKS = 5
# A failure that has not been tried again for this long is no longer being debugged.
_DEBUGGING_CALLS = 30


class Phase(Record):
    """Where the work stands, and whether it has just reached a boundary at which compacting loses little."""

    def __init__(self) -> None:
        self.calls = 0
        self.looks = 0  # since the last edit or plan
        self.editing = False  # nothing has checked or committed the last edit
        self.last_kind = ""
        self.last_failed = False
        self.failing: dict[
            str, int
        ] = {}  # "KIND CHECK" for each check that fails, and the call that showed it

    @property
    def debugging(self) -> bool:
        return any(self.calls - seen < _DEBUGGING_CALLS for seen in self.failing.values())

    def after_call(self, call: Call) -> str:
        """The boundary that this call reaches, or ""."""
        self.calls += 1
        self.last_kind, self.last_failed = call.kind, call.failed
        if call.failed:
            if call.kind in (TEST, BUILD):
                self.failing[f"{call.kind} {call.checks[-1]}"] = self.calls
            return ""
        if call.kind == LOOK:
            self.looks += 1
        elif call.kind == EDIT:
            self.looks, self.editing = 0, True
        elif call.kind == BUILD:
            self._mended(call)
        elif call.kind == PLAN:
            looks, self.looks = self.looks, 0
            return RESEARCH_DONE if looks >= _RESEARCH_LOOKS and not (self.editing or self.debugging) else ""
        elif call.kind == TEST:
            self.editing = False
            self._mended(call)
            return "" if self.debugging else TESTS_GREEN
        elif call.kind == COMMIT or (call.kind == UNDO and (self.editing or self.debugging)):
            self.editing, self.failing = False, {}
            return COMMITTED if call.kind == COMMIT else DEAD_END
        return ""

    def _mended(self, call: Call) -> None:
        """Other tests, or the same ones in another folder, say nothing about those that failed."""
        for key, seen in list(self.failing.items()):
            kind, _, failed = key.partition(" ")
            is_covered = kind == call.kind and (not failed or any(covers(one, failed) for one in call.checks))
            if is_covered or kind == BUILD or self.calls - seen >= _DEBUGGING_CALLS:
                del self.failing[key]

    def between_turns(self) -> str:
        if self.debugging or self.last_kind == EDIT or (self.last_failed and self.last_kind != LOOK):
            return ""
        return RESEARCH_DONE if self.looks >= _RESEARCH_LOOKS and not self.editing else TURN_OVER


_FIRST_ADVICE_CALLS = 50
_NEXT_ADVICE_CALLS = 25
_LOOP_REPEATS = 3
_LOOP_SPAN = 8
_COST_STEPS = (1, 2, 10)
_BUDGET_SHARES = (0.75, 0.9)
_MOST_FILES = 1_000
# A context that falls below this share of its peak was compacted, whether or not the host said so.
_SHRUNK_SHARE = 0.6


class Reading:
    """What the host knows right now. None is unknown, which never counts as zero."""

    def __init__(
        self, window: Window, tokens: int | None, dollars: float | None = None, used_tokens: int | None = None
    ) -> None:
        self.window = window
        self.tokens = tokens
        self.dollars = dollars
        self.used_tokens = used_tokens


class Filling(Record):
    """What has been said since the window was last emptied."""

    def __init__(self) -> None:
        self.peak_tokens = 0
        self.calls = 0
        self.advised_tokens = 0
        self.advised_calls = 0
        self.warned = False
        self.handed_off = False


class Watcher(Record):
    def __init__(self) -> None:
        self.phase = Phase()
        self.filling = Filling()
        self.recent: list[int] = []  # fingerprints of the latest calls, negative for a failure
        self.loops: list[int] = []  # those among them that have been reported
        self.files: list[str] = []
        self.files_reported = 0
        self.cost_steps = 0
        self.budget_steps = 0
        self.next_step = ""

    def compacted(self) -> None:
        self.filling = Filling()

    def prompted(self) -> None:
        """What the user asks for again is not a loop."""
        self.recent, self.loops = [], []

    def after_call(
        self, call: Call, reading: Reading, options: Options, *, subagent: bool = False
    ) -> list[Notice]:
        boundary = self.phase.after_call(call)
        self.filling.calls += 1
        found = [self._loop(call, options), self._scope(call, options)]
        if subagent:
            # Nobody can type /compact into a subagent, and its cost is its session's.
            found.append(self._budget(reading, options.subagent_budget_tokens, "subagent"))
        else:
            found += self._gauges(boundary, reading, options)
        return [notice for notice in found if notice]

    def between_turns(self, reading: Reading, options: Options, *, model_listens: bool) -> list[Notice]:
        found = self._gauges(self.phase.between_turns(), reading, options, model_listens=model_listens)
        return [notice for notice in found if notice]

    def _gauges(
        self, boundary: str, reading: Reading, options: Options, *, model_listens: bool = True
    ) -> list[Notice | None]:
        if reading.tokens is not None:
            if reading.tokens < _SHRUNK_SHARE * self.filling.peak_tokens:
                self.compacted()
            self.filling.peak_tokens = max(self.filling.peak_tokens, reading.tokens)
        advice = context = None
        if not reading.window.is_folded:  # a proxy's folds need nobody's help
            advice = self._advice(boundary, reading, options) if boundary and options.compact_advice else None
            context = self._context(reading, options, advised=advice is not None)
        if context and context.kind == "handoff":
            advice = None  # one remedy at a time
        found = [context, advice, self._cost(reading, options)]
        if model_listens:
            found.append(self._budget(reading, options.session_budget_tokens, "session"))
        return found

    def _advice(self, boundary: str, reading: Reading, options: Options) -> Notice | None:
        filling, tokens = self.filling, reading.tokens
        threshold = reading.window.advice_at if options.advice_tokens is None else options.advice_tokens
        by_size = tokens is not None and threshold > 0
        if filling.advised_tokens:
            threshold = max(threshold, filling.advised_tokens + options.advice_interval_tokens)
        calls = options.advice_calls
        if calls is None:
            calls = 0 if by_size else _FIRST_ADVICE_CALLS
        if calls and filling.advised_calls:
            calls = max(calls, filling.advised_calls + _NEXT_ADVICE_CALLS)
        size_is_due = by_size and (tokens or 0) >= threshold
        if not size_is_due and not 0 < calls <= filling.calls:
            return None
        filling.advised_calls = filling.calls
        if size_is_due:
            filling.advised_tokens = tokens or 0
        next_step = self.next_step or "go on with the current task"
        return notices.advice(
            boundary, tokens if size_is_due else None, filling.calls, reading.window, next_step
        )

    def _context(self, reading: Reading, options: Options, *, advised: bool) -> Notice | None:
        filling, tokens, window = self.filling, reading.tokens, reading.window
        if tokens is None:
            return None
        if options.handoff and tokens >= window.handoff_at and not filling.handed_off:
            filling.handed_off, filling.warned = True, tokens >= window.low_at
            return notices.handoff(tokens, window)
        if options.context_warnings and tokens >= window.low_at and not filling.warned:
            filling.warned = True
            # The advice gives the same figure.
            return None if advised else notices.context_low(tokens, window)
        return None

    def _cost(self, reading: Reading, options: Options) -> Notice | None:
        if reading.dollars is None or not options.cost_warnings:
            return None
        steps = sum(reading.dollars > step * options.cost_usd for step in _COST_STEPS)
        if steps <= self.cost_steps:
            return None
        self.cost_steps = steps
        return notices.cost(reading.dollars)

    def _budget(self, reading: Reading, allowed: int, whose: str) -> Notice | None:
        if reading.used_tokens is None or not allowed:
            return None
        said = self.budget_steps
        self.budget_steps = sum(reading.used_tokens >= share * allowed for share in _BUDGET_SHARES)
        if self.budget_steps <= said:
            return None
        return notices.budget(
            reading.used_tokens, allowed, whose, stop=self.budget_steps == len(_BUDGET_SHARES)
        )

    def _scope(self, call: Call, options: Options) -> Notice | None:
        if call.failed:
            return None
        if call.kind == COMMIT:
            self.files, self.files_reported = [], 0
        elif (
            call.kind == EDIT and call.path and call.path not in self.files and len(self.files) < _MOST_FILES
        ):
            self.files.append(call.path)
            if options.scope_warnings and len(self.files) > max(options.scope_files, 2 * self.files_reported):
                self.files_reported = len(self.files)
                return notices.scope(len(self.files))
        return None

    def _loop(self, call: Call, options: Options) -> Notice | None:
        if call.kind == WAIT:
            return None
        mark = -call.fingerprint - 1 if call.failed else call.fingerprint
        if call.kind == EDIT and not call.failed and mark not in self.recent:
            # After a new change, running the same thing again is a check. Only the same failure is suspect.
            self.recent = [seen for seen in self.recent if seen < 0]
        self.recent = [*self.recent, mark][-_LOOP_SPAN:]
        self.loops = [seen for seen in self.loops if seen in self.recent]
        if not options.loop_warnings or self.recent.count(mark) < _LOOP_REPEATS or mark in self.loops:
            return None
        self.loops.append(mark)
        return notices.loop(call.label, _LOOP_REPEATS)
