"""Middleware for LangChain agents, and the same for a graph built by hand in LangGraph."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_data_block,
    is_data_content_block,
)
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.engine import Engine
from elbowroom.errors import BudgetError
from elbowroom.hosts.adapter import answer_tool, engine_for, passing_faults
from elbowroom.hosts.translation import (
    Attachment,
    Dialect,
    Reading,
    Revision,
    ToolCall,
    Translation,
    tool,
    with_text,
)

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


def _output_tools(request: ModelRequest[Any]) -> list[Json]:
    """The schemas of structured output, which LangChain adds after the middleware has run."""
    wanted = request.response_format
    specs = getattr(wanted, "schema_specs", None) or filter(None, [getattr(wanted, "schema_spec", None)])
    return [tool(spec.name, spec.description, spec.json_schema) for spec in specs]


class ElbowroomMiddleware(AgentMiddleware[Any, Any, Any]):
    """Keeps each model request within a budget and adds the recall tools. The agent's state stays whole."""

    def __init__(self, engine: Engine | None = None, *, budget: int | None = None) -> None:
        self.engine = engine_for(engine, budget)
        self.tools = [self._tool(definition["function"]) for definition in self.engine.tools("openai")]

    def fit(
        self, messages: Sequence[AnyMessage], *, model: str = "", tools: Sequence[BaseTool | Json] = ()
    ) -> list[AnyMessage]:
        """The messages to send, for a graph node that calls the model itself. Bind `self.tools` to it too."""
        return self._fit(messages, model, "", tools)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._fitted(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(self._fitted, request))

    def _fitted(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        # A tool selector further out may have dropped the recall tools, and every marker needs them.
        offered = {one.name for one in request.tools if isinstance(one, BaseTool)}
        tools = [*request.tools, *(one for one in self.tools if one.name not in offered)]
        names = (getattr(request.model, key, None) for key in ("model_name", "model", "model_id"))
        model = next((name for name in names if isinstance(name, str)), "")
        system = request.system_prompt or ""
        messages = self._fit(request.messages, model, system, [*tools, *_output_tools(request)])
        return request.override(messages=messages, tools=tools)

    def _fit(
        self, messages: Sequence[AnyMessage], model: str, system: str, tools: Sequence[BaseTool | Json]
    ) -> list[AnyMessage]:
        session = _session(messages)
        with passing_faults(self.engine, "a LangChain request", session, but=(BudgetError,)):
            schemas = [one if isinstance(one, dict) else convert_to_openai_tool(one) for one in tools]
            translation = Translation(_LangChain(), messages, model=model, system=system, tools=schemas)
            return translation.fit(self.engine, session)[0]
        return list(messages)

    def _tool(self, definition: Json) -> BaseTool:
        def answer(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            session = _session(runtime.state.get("messages", ()))
            return answer_tool(self.engine, definition["name"], arguments, session)

        return StructuredTool(
            name=definition["name"],
            description=definition["description"],
            args_schema=definition["parameters"],
            func=answer,
        )
