"""The state of the work in a client's transcripts, as a resume note or as a hand-off to paste."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from elbowroom.conversation import Message
from elbowroom.conversation.actions import one_line
from elbowroom.conversation.messages import fenced
from elbowroom.digest.digest import resume_note
from elbowroom.digest.task import TaskState, TaskTracker
from elbowroom.engine import Engine
from elbowroom.formats import read_messages
from elbowroom.hosts.handoff_checks import checks_text, failing_check, unfinished_results
from elbowroom.hosts.handoff_steps import GO_ON, NEXT_ACTION, TITLE, steps_as_typed
from elbowroom.hosts.notes import saved_notes
from elbowroom.transcripts import read_recording

_LINE_CHARS = 300


def _notes_in(messages: Sequence[Message]) -> Iterator[str]:
    for call in (call for message in messages for call in message.calls):
        is_note = "elbowroom" in call.name and call.name.endswith("note") and isinstance(call.arguments, dict)
        if is_note and isinstance(text := call.arguments.get("text"), str):
            yield text.strip()


def _state_of(messages: Sequence[Message], typed: Mapping[str, str], notes: Sequence[str]) -> TaskState:
    tracker = TaskTracker()
    for step in steps_as_typed(messages, typed):
        tracker.see(step)
    state = tracker.state
    starts = {one_line(note, 60) for note in notes}
    state.decisions = [said for said in state.decisions if one_line(said.text, 60) not in starts]
    if state.last_words and TITLE in state.last_words.text:
        state.last_words = None  # it only repeats an earlier hand-off
    return state


def _within(max_chars: int, render: Callable[[int], str]) -> str:
    """Clients count UTF-16 units, of which an emoji takes two."""
    allowance = max_chars
    while (size := len((text := render(allowance)).encode("utf-16-le", "surrogatepass")) // 2) > max_chars:
        if allowance <= 0:
            return text[: max_chars // 2]
        allowance = min(allowance, len(text)) * max_chars // size - 1
    return text


def _goal(state: TaskState) -> str:
    typed = [said for said in state.instructions if said.speaker == "user"]
    if not typed:
        return "None was stated."
    ends = {"first": typed[0], "latest": typed[-1]} if len(typed) > 1 else {"latest": typed[0]}
    return "\n".join(
        fenced(one_line(said.text, _LINE_CHARS), f"user, {which}") for which, said in ends.items()
    )


def _next_action(state: TaskState) -> str:
    todos = sorted(
        (todo for todo in state.todos if not todo.done), key=lambda todo: todo.status != "in_progress"
    )
    steps = []
    if command := failing_check(state):
        steps.append(f"Make this check pass: {command}")
    if todos:
        steps.append(f"Go on with the to-do: {todos[0].text}")
    if not steps:
        return GO_ON
    return fenced("\n".join(steps), "from the assistant's calls")


class Handoff:
    """One piece of work, which may run through several transcripts, oldest first. The last has to exist."""

    def __init__(self, transcripts: Sequence[str], project: str) -> None:
        paths = [*filter(os.path.exists, transcripts[:-1]), transcripts[-1]]
        self._recordings = [read_recording(path) for path in paths]
        self._project = project
        histories = [read_messages(recording.request) for recording in self._recordings]
        messages = [message for history in histories for message in history]
        self.was_continued = any(message.role == "assistant" for message in histories[-1])
        self._notes = list(_notes_in(messages))
        typed = {sent: words for one in self._recordings for sent, words in one.typed.items()}
        self._state = _state_of(messages, typed, self._notes)
        self._unfinished = unfinished_results(messages)
        self._references: list[str] = []

    @property
    def is_archived(self) -> bool:
        return len(self._references) == len(self._recordings)

    def archive(self, parent: str = "") -> None:
        """Store every message, so that the references in the note can be recalled.

        A subagent's go under its `parent` session, so that forgetting that one reaches them.
        """
        times = [time for recording in self._recordings for time in recording.times if time]
        with Engine(project=self._project) as engine:
            sessions = [recording.id for recording in self._recordings]
            self._notes += saved_notes(engine.store, self._project, sessions, since=min(times, default=0))
            for recording in self._recordings:
                ref = engine.archive(recording.request, parent or recording.id)
                self._references.append(f"every message of session {recording.id}: ref={ref}")

    def _note(self, max_chars: int) -> str:
        notes = list(dict.fromkeys(self._notes))
        return resume_note(self._state, max_chars=max(max_chars, 0), notes=notes, references=self._references)

    def resume_note(self, max_chars: int) -> str:
        return _within(max_chars, self._note)

    def handoff(self, max_chars: int) -> str:
        state = self._state
        title = f"{TITLE}{one_line(self._project, _LINE_CHARS)}]"
        before = f"{title}\n\n# Goal\n{_goal(state)}\n\n# State\n"
        checks = checks_text(state, self._unfinished)
        after = f"\n\n# Checks\n{checks}\n{NEXT_ACTION}{_next_action(state)}\n"
        return _within(max_chars, lambda room: before + self._note(room - len(before) - len(after)) + after)
