"""OpenClaw's messages, and what the plug-in may ask of Python. Each method of `Service` is one request."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from elbowroom._base.references import from_bytes, is_own_tool, to_bytes
from elbowroom.conversation import Call, Json, Message
from elbowroom.conversation.actions import action_of
from elbowroom.conversation.messages import compact_json
from elbowroom.digest.notes import focus_note
from elbowroom.engine import AskInText, Engine, Fitted
from elbowroom.engine.reruns import Reruns
from elbowroom.formats.readings import Reading, tool
from elbowroom.hosts.adapter import answer_tool, budgets_for, configured_budget, within_first
from elbowroom.hosts.pi.service import RENDERED, PiDialect, pi_content
from elbowroom.hosts.translation import Translation


class OpenClaw(PiDialect):
    """OpenClaw has pi's messages. Those that it renders itself are read as release 0.1.0 read them, since
    another reading would start a running conversation afresh.
    """

    def read(self, message: Json) -> Reading:
        if message["role"] not in RENDERED or message.get("excludeFromContext"):
            return super().read(message)
        command = [f"Ran `{message['command']}`"] if "command" in message else []
        return Reading("user", [*command, message.get(RENDERED[message["role"]]) or ""])


# OpenClaw appends the running turn after `assemble`. Room is kept for it from the start, so that folds
# fall between turns. Past the upper share, folding the earlier turns again would gain next to nothing.
_TURN_SHARES = 0.25, 0.8
# For what OpenClaw shows to no plug-in: its tool-search tools, and the notes that it adds to a request.
_UNSEEN_TOKENS = 1_000
_HOST_CHARS_PER_TOKEN = 4
_EXCHANGE_FRAME_TOKENS = 16


def _fold_key(session: str) -> str:
    return f"openclaw/1/fold/{session}"


class Service:
    METHODS = ("assemble", "compact", "commit", "shrink", "tool", "tool_content")

    def __init__(self) -> None:
        # A result reaches `assemble` after it was sent, too late to change it. `shrink` sees it in time.
        self.engine = Engine(compress=False, before_fold=self._focus)
        self._budget = configured_budget("openclaw")
        self._reruns: dict[str, Reruns] = {}
        self._is_rerun: dict[str, bool] = {}

    def assemble(
        self,
        session: str,
        messages: list[Json],
        *,
        model: str = "",
        window: int,
        running: int = 0,
        system: str = "",
        tools: Sequence[Json] = (),
        record: bool = True,
        ask: Callable[[str], str | None] | None = None,
    ) -> Json:
        """Fit the earlier turns. A message that did not change is answered with its index."""
        schemas = [tool(one["name"], one.get("description"), one.get("parameters")) for one in tools]
        translation = Translation(OpenClaw(messages), messages, model=model, tools=schemas)
        outside = self.engine.count(system, model) + _UNSEEN_TOKENS
        fixed = outside + self.engine.count(compact_json(schemas), model)
        asked = self.engine.store.state(_fold_key(session)) is not None

        def fit(budget: int) -> tuple[list[Json], Fitted]:
            least, most = (int(share * max(budget - fixed, 0)) for share in _TURN_SHARES)
            reserve = outside + min(max(running, least), most)
            return translation.fit(
                self.engine,
                session,
                budget=budget,
                reserve=reserve,
                fold=asked,
                record=record or asked,
                ask=AskInText(ask) if ask else None,
            )

        kept, fitted = within_first(budgets_for(self._budget, window), fit, self.engine, session)
        if asked:
            self.engine.store.update_state(_fold_key(session), lambda _: None)
        indexes = {id(message): index for index, message in enumerate(messages)}
        return {"messages": [indexes.get(id(one), one) for one in kept], "tokens": fitted.tokens_after}

    def compact(self, session: str, *, focus: str = "") -> None:
        """OpenClaw passes no messages here, so the fold is noted, and made at the next `assemble`."""
        self.engine.store.update_state(_fold_key(session), lambda _: to_bytes(focus), session=session)

    def commit(self, session: str, key: str, messages: list[Json]) -> str:
        """The key is written last and alone decides. Archiving a turn twice stores nothing new."""
        self.engine.archive(Translation(OpenClaw(messages), messages).request, session)
        earlier = self.engine.store.update_state(f"openclaw/1/turn/{key}", lambda _: b"1", session=session)
        return "duplicate" if earlier else "committed"

    def shrink(
        self,
        session: str,
        text: str,
        *,
        name: str,
        arguments: Any,
        failed: bool,
        model: str = "",
        cut: bool,
        is_first: bool = True,
    ) -> Json:
        """A live result's short form, and by how many tokens OpenClaw's estimate of that falls short."""
        made = Call("", name, arguments, "")
        # Each block of a result comes by itself, and only the first starts a call.
        if is_first:
            self._is_rerun[session] = self._reruns.setdefault(session, Reruns()).see(made)
        if cut and not is_own_tool(name) and not self._is_rerun.get(session):
            command = action_of(made).subject
            text = self.engine.compress(text, tool=name, command=command, session=session, failed=failed).text
        tokens = self.engine.count(text, model) + _EXCHANGE_FRAME_TOKENS
        return {"text": text, "uncounted": tokens - len(text) // _HOST_CHARS_PER_TOKEN}

    def tool(self, session: str, name: str, arguments: Any) -> str:
        return answer_tool(self.engine, name, arguments, session).text

    def tool_content(self, session: str, name: str, arguments: Any) -> list[Json]:
        return pi_content(self.engine, name, arguments, session)

    def _focus(self, session: str, _: list[Message]) -> str | None:
        focus = self.engine.store.state(_fold_key(session))
        return focus_note(from_bytes(focus or b""))
