"""What pi's extension may ask of Python, and the way back from a fitted request to pi's messages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from elbowroom._base.references import handoff_asked
from elbowroom.budgets import LEAST_BUDGETS
from elbowroom.conversation import Json
from elbowroom.engine import Engine
from elbowroom.formats.readings import Reading, ToolCall, tool
from elbowroom.hosts.adapter import answer_tool
from elbowroom.hosts.bridge.fitting import FittingService, last_reply
from elbowroom.hosts.translation import Dialect, Revision, Translation, with_text
from elbowroom.transcripts.pi import blocks_of, is_conversation, prompt_tokens, read_message

# Messages that pi renders itself, and the field that holds their bulk.
RENDERED = {"bashExecution": "output", "branchSummary": "summary", "compactionSummary": "summary"}
_INDEX = "elbowroomIndex"


def _revised_reply(blocks: list[Json], revision: Revision) -> list[Json]:
    revised = []
    for block in blocks:
        if block["type"] == "toolCall" and block["id"] in revision.arguments:
            block = {**block, "arguments": revision.arguments[block["id"]]}
        if not revision.drop_thinking:
            revised.append(block)
        elif block["type"] != "thinking":
            revised.append({key: value for key, value in block.items() if key != "textSignature"})
    return revised if revision.content is None else with_text(revised, revision.text)


class PiDialect(Dialect[Json]):
    """A host may print a message's time, so new messages get a fixed one: the conversation's first."""

    def __init__(self, messages: Sequence[Json]) -> None:
        self._timestamp = messages[0].get("timestamp", 0) if messages else 0

    def read(self, message: Json) -> Reading:
        return read_message(message)

    def revise(self, message: Json, revision: Revision) -> Json:
        if message["role"] == "assistant":
            return {**message, "content": _revised_reply(blocks_of(message["content"]), revision)}
        content = revision.content or [""]
        if message["role"] in RENDERED:
            return {**message, RENDERED[message["role"]]: content[-1]}
        return {**message, "content": blocks_of(content)}

    def user(self, content: list[Any]) -> Json:
        return {"role": "user", "content": blocks_of(content), "timestamp": self._timestamp}

    def failure(self, call: ToolCall, text: str) -> Json:
        result = {"role": "toolResult", "toolCallId": call.id, "toolName": call.name, "isError": True}
        return {**self.user([text]), **result}


def pi_content(engine: Engine, name: str, arguments: Any, session: str) -> list[Json]:
    """The result of a recall or a search. It can hold images, but no PDFs."""
    found = answer_tool(engine, name, arguments, session, with_files=True)
    if not all(file.is_image for file in found.files):
        return blocks_of(answer_tool(engine, name, arguments, session).text)
    images = [{"type": "image", "data": file.data, "mimeType": file.media_type} for file in found.files]
    return blocks_of([found.text, *images])


class _Pi(PiDialect):
    def revise(self, message: Json, revision: Revision) -> Json:
        revised = super().revise(message, revision)
        if revision.drop_thinking and message.get("api", "").endswith("-responses"):
            # OpenAI refuses a call that has its item's id but not its reasoning. pi leaves that id out
            # only for another model's reply.
            revised["model"] = ""
        return revised


def _view(
    kept: Sequence[Json], history: Sequence[Json], messages: Sequence[Json], end: int
) -> list[Json | int]:
    """System messages change the prompt or the tools, so each goes back to its place, up to `end`."""
    unchanged = set(map(id, history))
    system = [at for at in reversed(range(end)) if messages[at]["role"] == "system"]
    view: list[Json | int] = []
    for message in kept:
        while system and system[-1] <= message.get(_INDEX, 0):
            view.append(system.pop())
        changed = {key: value for key, value in message.items() if key != _INDEX}
        view.append(message[_INDEX] if id(message) in unchanged else changed)
    return [*view, *reversed(system)]


class Service(FittingService):
    HOST = "pi"
    LEAST_BUDGET = LEAST_BUDGETS["pi"]
    METHODS = ("fit", "tool_content", "waiting")

    def tool_content(self, session: str, name: str, arguments: Any) -> list[Json]:
        if handoff_asked(arguments):
            return blocks_of(self.tool(session, name, arguments))
        return pi_content(self.engine, name, arguments, session)

    def fit(
        self,
        session: str,
        messages: list[Json],
        *,
        model: str,
        window: int,
        system: str = "",
        tools: Sequence[Json] = (),
        fold: bool = False,
        focus: str = "",
        ask: Callable[[list[Json | int]], str] | None = None,
    ) -> Json:
        """A message that did not change is given by its index. `tail` is the first behind the digest."""
        history = [{**one, _INDEX: at} for at, one in enumerate(messages) if is_conversation(one)]
        schemas = [tool(one["name"], one.get("description"), one.get("parameters")) for one in tools]

        def ask_for_notes(kept: list[Json]) -> str:
            assert ask
            return ask(_view(kept, history, messages, 1 + max(one.get(_INDEX, 0) for one in kept)))

        kept, fitted = self._fit(
            Translation(_Pi(history), history, model=model, system=system, tools=schemas),
            session,
            window=window,
            last_reply=last_reply(history, prompt_tokens),
            fold=fold,
            focus=focus,
            send=ask and ask_for_notes,
        )
        return {
            "messages": _view(kept, history, messages, len(messages)),
            "digest": fitted.digest,
            "folded": fitted.folded,
            "tail": next((one[_INDEX] for one in kept if one["role"] == "assistant"), None),
        }
