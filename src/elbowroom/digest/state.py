"""All that is remembered of a conversation. It depends on the messages alone, never on when it was folded."""

from __future__ import annotations

from collections.abc import Mapping

from elbowroom.conversation import Message
from elbowroom.digest.dialogue import Dialogue
from elbowroom.digest.facts import Facts
from elbowroom.digest.files import Files
from elbowroom.digest.index import Index
from elbowroom.digest.sightings import follow
from elbowroom.digest.steps import StepReader, ToolStep


class DigestState:
    """`typed` is as for a `StepReader`."""

    def __init__(self, typed: Mapping[str, str] | None = None) -> None:
        self.dialogue = Dialogue()
        self.facts = Facts()
        self.files = Files()
        self.index = Index()
        self.earlier_notes = ""  # from a digest that a host has stored in place of its history
        self.turns: list[int] = []  # for each position, the turn that its message belongs to
        self.reader = StepReader(typed)

    @property
    def read_up_to(self) -> int:
        return len(self.turns)

    def read(self, message: Message, position: int, ref: str = "") -> None:
        """`ref` is that of the whole message, for the parts that have none of their own."""
        for step in self.reader.read(message, position, ref):
            self.dialogue.see(step)
            self.facts.see(step)
            self.index.see(step)
            if isinstance(step, ToolStep):
                follow(self.files, step)
        self.index.see_rest(message, position, self.reader.turn, ref)
        self.turns[position:] = [self.reader.turn]

    def pages(self, before: int) -> list[str]:
        """What the references of a digest lead to, besides the originals, and is not archived yet."""
        return [*self.index.pages(before).texts, *self.dialogue.pastes]

    def mark_archived(self) -> None:
        self.index.mark_archived()
        self.dialogue.pastes.clear()
