"""What the services for pi and OpenCode share. Both hosts hand over a whole history before each request."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from elbowroom._base.references import MARK, handoff_asked
from elbowroom.conversation import Json, Message
from elbowroom.digest.notes import focus_note
from elbowroom.engine import Engine, Fitted
from elbowroom.errors import BadInput
from elbowroom.handoff.waiting import load, notice_for
from elbowroom.hosts.adapter import answer_tool, budgets_for, configured_budget, within_first
from elbowroom.hosts.translation import Translation


class FittingService:
    HOST: ClassVar[str]
    LEAST_BUDGET: ClassVar[int]
    # A guess at what a request holds that the plug-in cannot see, until the provider has counted one.
    UNSEEN_TOKENS: ClassVar[int] = 0

    def __init__(self) -> None:
        # The plug-in starts this process in the project's folder.
        self.engine = Engine(project=os.path.realpath("."), before_fold=self._focus_note)
        self._focus: dict[str, str] = {}
        configured_budget(self.HOST)  # a mistake in the settings is reported at the start

    def tool(self, session: str, name: str, arguments: Any) -> str:
        if not (ref := handoff_asked(arguments)):
            return answer_tool(self.engine, name, arguments, session).text
        try:
            return load(ref, self.engine.project)
        except BadInput as error:
            return f"{MARK}: the call failed: {error}.]"

    def waiting(self, session: str) -> Json:
        """The notice of unfinished work, for a session that has just begun."""
        return notice_for(self.engine.project, session)._asdict()

    def _budgets(self, window: int) -> list[int]:
        configured = configured_budget(self.HOST)
        return budgets_for(configured and max(configured, self.LEAST_BUDGET), window)

    def _fit(
        self,
        translation: Translation[Json],
        session: str,
        *,
        window: int,
        last_reply: tuple[int, int],
        focus: str = "",
        record: bool = True,
        **options: Any,
    ) -> tuple[list[Json], Fitted]:
        """`last_reply` is the position of the model's newest reply, and the provider's count of its request.

        Where that count was above Elbowroom's own, the difference is kept free. That covers tools and text
        that the plug-in cannot see, and a tokenizer that is not the model's.
        """
        key = f"{self.HOST}/1/counted/{session}"
        stored = self.engine.store.state(key)
        length, counted, unseen = json.loads(stored) if stored else (-1, 0, self.UNSEEN_TOKENS)
        position, reported = last_reply
        if position == length and 0 < reported < window:
            unseen = max(reported - counted, 0)

        def fit(budget: int) -> tuple[list[Json], Fitted]:
            return translation.fit(
                self.engine, session, budget=budget, reserve=unseen, record=record, **options
            )

        self._focus[session] = focus
        try:
            kept, fitted = within_first(self._budgets(window), fit, self.engine, session)
        finally:
            self._focus.pop(session, None)
        if record:
            state = json.dumps([len(translation), fitted.tokens_after, unseen]).encode()
            self.engine.store.update_state(key, lambda _: state, session=session)
        return kept, fitted

    def _focus_note(self, session: str, _: list[Message]) -> str:
        return focus_note(self._focus.get(session))


def last_reply(messages: Sequence[Json], prompt_tokens: Callable[[Json], int]) -> tuple[int, int]:
    counts = ((at, prompt_tokens(messages[at])) for at in reversed(range(len(messages))))
    return next((pair for pair in counts if pair[1]), (0, 0))
