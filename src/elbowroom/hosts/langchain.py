"""Middleware for LangChain agents, and the same for a graph built by hand in LangGraph."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_data_block,
    is_data_content_block,
)
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM

from elbowroom._base.references import MARK, RECALL_TOOL
from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.engine import Engine
from elbowroom.engine.fold import from_thread
from elbowroom.errors import BudgetError
from elbowroom.formats.media import File
from elbowroom.formats.readings import Attachment, Reading, ToolCall, tool
from elbowroom.hosts.adapter import answer_tool, engine_for, passing_faults
from elbowroom.hosts.translation import Dialect, Revision, Translation, with_text
from elbowroom.recall.definitions import NEWEST, definitions

__all__ = ["ElbowroomMiddleware"]

_THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_THINKING_KEYS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
# Providers repeat a call among the content blocks. Where each kind keeps the call's id and arguments:
_CALL_BLOCKS = {
    "tool_use": ("id", "input"),
    "tool_call": ("id", "args"),
    "function_call": ("call_id", "arguments"),
}


def _blocks(content: Sequence[Any]) -> list[Json]:
    pieces = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": one} if isinstance(one, str) else one for one in pieces if one]


def _piece(block: Json) -> str | Attachment:
    if block.get("type") == "text" and "text" in block:
        return str(block["text"])
    with suppress(ValueError, KeyError):  # a kind of data that the Chat format lacks is counted as it is
        if is_data_content_block(block):
            return Attachment(convert_to_openai_data_block({"filename": "file", **block}), block)
    return Attachment({"type": "unknown", **block}, block)


def _written(content: list[Any]) -> str | list[Any]:
    return content[0] if len(content) == 1 and isinstance(content[0], str) else _blocks(content)


def _thought(value: Any) -> str:
    text = value.get("thinking") or value.get("reasoning") if isinstance(value, dict) else value
    return text if text and isinstance(text, str) else compact_json(value)


def _without_item_id(block: Json) -> Json:
    """OpenAI refuses an item that has its id but not the reasoning that came with it."""
    bare = dict(block)
    if block.get("type") in ("text", "function_call"):
        bare.pop("id", None)
    if "extras" in block:
        bare["extras"] = {key: value for key, value in block["extras"].items() if key != "item_id"}
    return bare


def _with_arguments(block: Json, arguments: dict[str, Any]) -> Json:
    id_key, key = _CALL_BLOCKS.get(block.get("type", ""), ("", ""))
    if block.get(id_key) not in arguments:
        return block
    new = arguments[block[id_key]]
    kept = {name: value for name, value in block.items() if name != "partial_json"}
    return {**kept, key: compact_json(new) if key == "arguments" else new}


class _LangChain(Dialect[AnyMessage]):
    def read(self, message: AnyMessage) -> Reading:
        blocks = _blocks(message.content)
        if isinstance(message, AIMessage):
            return self._read_reply(message, blocks)
        content = [_piece(block) for block in blocks]
        if isinstance(message, ToolMessage):
            return Reading("tool", content, call_id=message.tool_call_id, failed=message.status == "error")
        return Reading("system" if isinstance(message, SystemMessage) else "user", content)

    @staticmethod
    def _read_reply(message: AIMessage, blocks: list[Json]) -> Reading:
        thoughts = [block for block in blocks if block.get("type") in _THINKING_BLOCKS]
        beside = [message.additional_kwargs.get(key) for key in _THINKING_KEYS]
        said = [block for block in blocks if block.get("type") not in (*_THINKING_BLOCKS, *_CALL_BLOCKS)]
        calls = [ToolCall(c["id"] or "", c["name"], compact_json(c["args"])) for c in message.tool_calls]
        calls += [
            ToolCall(c["id"] or "", c["name"] or "", c["args"] or "") for c in message.invalid_tool_calls
        ]
        return Reading(
            "assistant",
            [_piece(block) for block in said],
            calls,
            thinking="\n".join(_thought(value) for value in (*thoughts, *beside) if value),
            signed=any("signature" in block or "signature" in block.get("extras", ()) for block in thoughts),
        )

    def revise(self, message: AnyMessage, revision: Revision) -> AnyMessage:
        if not isinstance(message, AIMessage):
            return message.model_copy(update={"content": _written(revision.content or [""])})
        blocks = [_with_arguments(block, revision.arguments) for block in _blocks(message.content)]
        dropped = ["tool_calls"] if revision.arguments else []
        if revision.drop_thinking:
            blocks = [
                _without_item_id(block) for block in blocks if block.get("type") not in _THINKING_BLOCKS
            ]
            dropped += _THINKING_KEYS
        if revision.content is not None:
            blocks = with_text(blocks, revision.text)
        plain = isinstance(message.content, str)
        changes = {
            "content": "".join(block["text"] for block in blocks) if plain else blocks,
            "additional_kwargs": {k: v for k, v in message.additional_kwargs.items() if k not in dropped},
            "tool_calls": [
                {**call, "args": revision.arguments.get(call["id"] or "", call["args"])}
                for call in message.tool_calls
            ],
        }
        return message.model_copy(update=changes)

    def user(self, content: list[Any]) -> AnyMessage:
        return HumanMessage(_written(content))

    def failure(self, call: ToolCall, text: str) -> AnyMessage:
        return ToolMessage(text, tool_call_id=call.id, name=call.name, status="error")


def _session(messages: Sequence[AnyMessage]) -> str:
    """The graph's thread. Without one, the id that LangGraph gave the first message keeps runs apart."""
    thread = None
    with suppress(RuntimeError):  # not inside a graph
        thread = get_config().get("configurable", {}).get("thread_id")
    return str(thread or next((message.id for message in messages if message.id), "default"))


def _schema(one: BaseTool) -> Json:
    is_deferred = (getattr(one, "extras", None) or {}).get("defer_loading")
    return convert_to_openai_tool(one) | ({"defer_loading": True} if is_deferred else {})


def _output_tools(request: ModelRequest[Any]) -> list[Json]:
    """The schemas of structured output, which LangChain adds after the middleware has run."""
    wanted = request.response_format
    specs = getattr(wanted, "schema_specs", None) or filter(None, [getattr(wanted, "schema_spec", None)])
    return [tool(spec.name, spec.description, spec.json_schema) for spec in specs]


def _notes_in(reply: BaseMessage) -> str | None:
    details = reply.response_metadata
    ending = details.get("stop_reason") or details.get("finish_reason") or details.get("status") or "stop"
    is_complete = str(ending).lower() in ("stop", "end_turn", "completed")
    return reply.text if is_complete and isinstance(reply, AIMessage) and not reply.tool_calls else None


def _file_block(file: File) -> Json:
    block = {"type": "image", "base64": file.data, "mime_type": file.media_type}
    return block if file.is_image else {**block, "type": "file", "filename": "recalled.pdf"}


def _with_recalled_files(messages: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    """They follow the round's results in a user message, since not every API takes a file in a result."""
    files: list[Any] = []
    for message, following in zip_longest(messages, messages[1:]):
        yield message
        if isinstance(message, ToolMessage) and message.name == RECALL_TOOL:
            files += message.artifact or ()
        if files and not isinstance(following, ToolMessage):
            yield HumanMessage([{"type": "text", "text": f"{MARK}: what was recalled above.]"}, *files])
            files = []


class ElbowroomMiddleware(AgentMiddleware[Any, Any, Any]):
    """Keeps each model request within a budget and adds the recall tools. The agent's state stays whole.

    With `notes`, the agent's model is asked for notes at each fold, in one more call.
    """

    def __init__(
        self, engine: Engine | None = None, *, budget: int | None = None, notes: bool = False
    ) -> None:
        self.engine = engine_for(engine, budget)
        self.tools = self._tools_at(NEWEST)
        self._notes = notes

    def fit(
        self, messages: Sequence[AnyMessage], *, model: str = "", tools: Sequence[BaseTool | Json] = ()
    ) -> list[AnyMessage]:
        """The messages to send, for a graph node that calls the model itself. Bind `self.tools` to it too."""
        return self._fit(messages, model, "", tools)[0]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._fitted(request, handler))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(self._fitted, request, from_thread(handler)))

    def _fitted(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelRequest[Any]:
        # A tool selector further out may have dropped the recall tools, and every marker needs them.
        offered = {one.name for one in request.tools if isinstance(one, BaseTool)}
        tools = [*request.tools, *(one for one in self.tools if one.name not in offered)]
        names = (getattr(request.model, key, None) for key in ("model_name", "model", "model_id"))
        model = next((name for name in names if isinstance(name, str)), "")
        system = request.system_prompt or ""

        def send(messages: list[AnyMessage]) -> str | None:
            # The tag keeps the notes out of the graph's stream of messages.
            quiet = request.model.model_copy(update={"tags": [*(request.model.tags or ()), TAG_NOSTREAM]})
            return _notes_in(
                handler(request.override(model=quiet, messages=messages, tools=tools)).result[-1]
            )

        may_ask = self._notes and request.response_format is None and request.tool_choice in (None, "auto")
        messages, version = self._fit(
            request.messages, model, system, [*tools, *_output_tools(request)], send if may_ask else None
        )
        if version != NEWEST:
            older = {one.name: one for one in self._tools_at(version)}
            tools = [older.get(one.name, one) if isinstance(one, BaseTool) else one for one in tools]
        return request.override(messages=messages, tools=tools)

    def _fit(
        self,
        messages: Sequence[AnyMessage],
        model: str,
        system: str,
        tools: Sequence[BaseTool | Json],
        send: Callable[[list[AnyMessage]], str | None] | None = None,
    ) -> tuple[list[AnyMessage], int]:
        """With the version of the recall tools that the conversation has."""
        session = _session(messages)
        with passing_faults(self.engine, "a LangChain request", session, but=(BudgetError,)):
            schemas = [one if isinstance(one, dict) else _schema(one) for one in tools]
            shown = list(_with_recalled_files(messages))
            translation = Translation(_LangChain(), shown, model=model, system=system, tools=schemas)
            kept, fitted = translation.fit(self.engine, session, send=send)
            return kept, fitted.tools_version or NEWEST
        return list(messages), NEWEST

    def _tools_at(self, version: int) -> list[BaseTool]:
        return [self._tool(definition["function"]) for definition in definitions("openai", version)]

    def _tool(self, definition: Json) -> BaseTool:
        def answer(runtime: ToolRuntime[Any, Any], **arguments: Any) -> tuple[str, list[Json] | None]:
            session = _session(runtime.state.get("messages", ()))
            found = answer_tool(self.engine, definition["name"], arguments, session, with_files=True)
            return found.text, [_file_block(file) for file in found.files] or None

        return StructuredTool(
            name=definition["name"],
            description=definition["description"],
            args_schema=definition["parameters"],
            func=answer,
            response_format="content_and_artifact",
        )
