"""Where the work stands, and whether it has just reached a boundary at which compacting loses little."""

from __future__ import annotations

from elbowroom.watch.calls import BUILD, COMMIT, EDIT, LOOK, PLAN, TEST, UNDO, Call
from elbowroom.watch.record import Record

RESEARCH_DONE = "the research is done"
TESTS_GREEN = "the tests pass"
COMMITTED = "the work is committed"
DEAD_END = "a dead end was rolled back"
TURN_OVER = "the turn is over"

_RESEARCH_LOOKS = 5
# A failure that has not been tried again for this long is no longer being debugged.
_DEBUGGING_CALLS = 30


class Phase(Record):
    def __init__(self) -> None:
        self.calls = 0
        self.looks = 0  # since the last edit or plan
        self.editing = False  # nothing has checked or committed the last edit
        self.last_kind = ""
        self.last_failed = False
        self.failing: dict[str, int] = {}  # each kind of check that fails, and the call that showed it

    @property
    def debugging(self) -> bool:
        return any(self.calls - seen < _DEBUGGING_CALLS for seen in self.failing.values())

    def after_call(self, call: Call) -> str:
        """The boundary that this call reaches, or ""."""
        self.calls += 1
        self.last_kind, self.last_failed = call.kind, call.failed
        if call.failed:
            if call.kind in (TEST, BUILD):
                self.failing[call.kind] = self.calls
            return ""
        if call.kind == LOOK:
            self.looks += 1
        elif call.kind == EDIT:
            self.looks, self.editing = 0, True
        elif call.kind == BUILD:
            self.failing.pop(BUILD, None)
        elif call.kind == PLAN:
            looks, self.looks = self.looks, 0
            return RESEARCH_DONE if looks >= _RESEARCH_LOOKS and not (self.editing or self.debugging) else ""
        elif call.kind in (TEST, COMMIT) or (call.kind == UNDO and (self.editing or self.debugging)):
            self.editing, self.failing = False, {}
            return {TEST: TESTS_GREEN, COMMIT: COMMITTED, UNDO: DEAD_END}[call.kind]
        return ""

    def between_turns(self) -> str:
        if self.debugging or self.last_kind == EDIT or (self.last_failed and self.last_kind != LOOK):
            return ""
        return RESEARCH_DONE if self.looks >= _RESEARCH_LOOKS and not self.editing else TURN_OVER
