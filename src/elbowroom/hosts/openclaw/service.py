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
from elbowroom.hosts.adapter import answer_tool, budgets_for, configured_budget, within_first
from elbowroom.hosts.translation import (
    Attachment,
    Dialect,
    Reading,
    Revision,
    ToolCall,
    Translation,
    image,
    tool,
    with_text,
)

# Messages that OpenClaw renders itself, and the field that holds their bulk.
_RENDERED = {"bashExecution": "output", "branchSummary": "summary", "compactionSummary": "summary"}


def _blocks(content: Any) -> list[Json]:
    pieces = [content] if isinstance(content, str) else content or []
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces]


def _piece(block: Json) -> str | Attachment:
    if block["type"] == "text":
        return str(block["text"])
    if block["type"] == "image":
        return image(f"data:{block.get('mimeType')};base64,{block.get('data')}", block)
    return Attachment(block, block)


def _read_reply(blocks: list[Json], api: str) -> Reading:
    thoughts = [block for block in blocks if block["type"] == "thinking"]
    return Reading(
        "assistant",
        [_piece(block) for block in blocks if block["type"] not in ("thinking", "toolCall")],
        [
            ToolCall(block["id"], block["name"], compact_json(block.get("arguments", {})))
            for block in blocks
            if block["type"] == "toolCall"
        ],
        thinking="\n".join(one.get("thinking") or one.get("thinkingSignature") or "…" for one in thoughts),
        signed="openai" not in api and any(one.get("thinkingSignature") for one in thoughts),
    )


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


class OpenClaw(Dialect[Json]):
    """OpenClaw may print a message's time, so new messages get a fixed one: the conversation's first."""

    def __init__(self, timestamp: int) -> None:
        self._timestamp = timestamp

    def read(self, message: Json) -> Reading:
        role = message["role"]
        if message.get("excludeFromContext"):
            return Reading("user", [])
        if role in _RENDERED:
            command = [f"Ran `{message['command']}`"] if "command" in message else []
            return Reading("user", [*command, message.get(_RENDERED[role]) or ""])
        blocks = _blocks(message.get("content"))
        if role == "assistant":
            return _read_reply(blocks, message.get("api") or "")
        content = [_piece(block) for block in blocks]
        if role == "toolResult":
            return Reading(
                "tool", content, call_id=message["toolCallId"], failed=bool(message.get("isError"))
            )
        # OpenClaw's own notes to the model must not be quoted as the user's words.
        return Reading("user" if role == "user" else "system", content)

    def revise(self, message: Json, revision: Revision) -> Json:
        if message["role"] == "assistant":
            return {**message, "content": _revised_reply(_blocks(message["content"]), revision)}
        content = revision.content or [""]
        if message["role"] in _RENDERED:
            return {**message, _RENDERED[message["role"]]: content[-1]}
        return {**message, "content": _blocks(content)}

    def user(self, content: list[Any]) -> Json:
        return {"role": "user", "content": _blocks(content), "timestamp": self._timestamp}

    def failure(self, call: ToolCall, text: str) -> Json:
        result = {"role": "toolResult", "toolCallId": call.id, "toolName": call.name, "isError": True}
        return {**self.user([text]), **result}


# OpenClaw appends the running turn after `assemble`. Room is kept for it from the start, so that folds
# fall between turns. Past the upper share, folding the earlier turns again would gain next to nothing.
_TURN_SHARES = 0.25, 0.8
# For what OpenClaw shows to no plug-in: its tool-search tools, and the notes that it adds to a request.
_UNSEEN_TOKENS = 1_000
_HOST_CHARS_PER_TOKEN = 4
_EXCHANGE_FRAME_TOKENS = 16


def _fold_key(session: str) -> str:
    return f"openclaw/1/fold/{session}"


def _dialect(messages: Sequence[Json]) -> OpenClaw:
    return OpenClaw(messages[0].get("timestamp", 0) if messages else 0)


class Service:
    METHODS = ("assemble", "compact", "commit", "shrink", "tool", "tool_content")

    def __init__(self) -> None:
        # A result reaches `assemble` after it was sent, too late to change it. `shrink` sees it in time.
        self.engine = Engine(compress=False, before_fold=self._focus)
        self._budget = configured_budget("openclaw")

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
        translation = Translation(_dialect(messages), messages, model=model, tools=schemas)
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
        self.engine.archive(Translation(_dialect(messages), messages).request, session)
        earlier = self.engine.store.update_state(f"openclaw/1/turn/{key}", lambda _: b"1", session=session)
        return "duplicate" if earlier else "committed"

    def shrink(
        self, session: str, text: str, *, name: str, arguments: Any, failed: bool, model: str = "", cut: bool
    ) -> Json:
        """A live result's short form, and by how many tokens OpenClaw's estimate of that falls short."""
        if cut and not is_own_tool(name):
            command = action_of(Call("", name, arguments, "")).subject
            text = self.engine.compress(text, tool=name, command=command, session=session, failed=failed).text
        tokens = self.engine.count(text, model) + _EXCHANGE_FRAME_TOKENS
        return {"text": text, "uncounted": tokens - len(text) // _HOST_CHARS_PER_TOKEN}

    def tool(self, session: str, name: str, arguments: Any) -> str:
        return answer_tool(self.engine, name, arguments, session).text

    def tool_content(self, session: str, name: str, arguments: Any) -> list[Json]:
        """OpenClaw's results can hold images, but no PDFs."""
        found = answer_tool(self.engine, name, arguments, session, with_files=True)
        if not all(file.is_image for file in found.files):
            return _blocks(self.tool(session, name, arguments))
        images = [{"type": "image", "data": file.data, "mimeType": file.media_type} for file in found.files]
        return _blocks([found.text, *images])

    def _focus(self, session: str, _: list[Message]) -> str | None:
        focus = self.engine.store.state(_fold_key(session))
        return focus_note(from_bytes(focus or b""))
