"""All that is remembered of a conversation. It depends on the messages alone, never on when it was folded."""

from __future__ import annotations

from elbowroom.conversation import Message
from elbowroom.digest.files import Files
from elbowroom.digest.focus import Focus
from elbowroom.digest.names import Names
from elbowroom.digest.sightings import follow
from elbowroom.digest.steps import StepReader, ToolStep
from elbowroom.digest.story import Story
from elbowroom.digest.task import TaskTracker


class DigestState:
    def __init__(self) -> None:
        self.read_up_to = 0
        self.task = TaskTracker()
        self.files = Files()
        self.focus = Focus()
        self.names = Names()
        self.story = Story()
        self._reader = StepReader()

    @property
    def turn(self) -> int:
        return self._reader.turn

    def read(self, message: Message, position: int, ref: str) -> None:
        """`ref` is that of the whole message, for the parts that have none of their own."""
        for step in self._reader.read(message, position):
            self.task.see(step)
            self.focus.see(step)
            self.names.see(step)
            self.story.see(step)
            if isinstance(step, ToolStep):
                follow(self.files, step)
        self.story.see_rest(message, position, self.turn, ref)
        self.read_up_to = position + 1
