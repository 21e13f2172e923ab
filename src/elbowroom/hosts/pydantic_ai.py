"""A capability for Pydantic AI agents."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import FunctionToolset, RunContext, Tool
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import ModelRequestContext
from pydantic_core import to_jsonable_python

from elbowroom.conversation import Json
from elbowroom.conversation.messages import compact_json
from elbowroom.engine import Engine
from elbowroom.engine.fold import from_thread
from elbowroom.errors import BudgetError
from elbowroom.formats.readings import Attachment, Reading, ToolCall, image, tool
from elbowroom.formats.replies import OWN_TOOLS
from elbowroom.hosts.adapter import answer_tool, engine_for, passing_faults
from elbowroom.hosts.translation import Dialect, Revision, Translation
from elbowroom.recall.definitions import NEWEST, schema_of

__all__ = ["ElbowroomCapability"]


def _opaque(value: Any, native: Any) -> Attachment:
    return Attachment({"type": "unknown", "value": to_jsonable_python(value, bytes_mode="base64")}, native)


def _piece(item: Any) -> str | Attachment:
    if isinstance(item, str):
        return item
    if isinstance(item, ai.TextContent):
        return item.content
    if isinstance(item, ai.ImageUrl):
        return image(item.url, item)
    if isinstance(item, ai.BinaryContent) and item.is_image:
        return image(item.data_uri, item)
    if isinstance(item, ai.BinaryContent) and item.is_audio:
        return Attachment({"type": "input_audio", "input_audio": {"data": item.base64}}, item)
    if isinstance(item, ai.BinaryContent):
        return Attachment({"type": "file", "file": {"file_data": item.data_uri}}, item)
    if isinstance(item, ai.FileUrl):
        return Attachment({"type": "file", "file": {"url": item.url}}, item)
    return _opaque(item, item)


def _reply_piece(part: ai.ModelResponsePart) -> str | Attachment:
    if isinstance(part, ai.TextPart):
        return part.content
    if isinstance(part, ai.FilePart):
        return _piece(part.content)
    if isinstance(part, ai.CompactionPart) and part.content:
        return Attachment({"type": "compaction", "content": part.content}, part)
    return _opaque([getattr(part, key, None) for key in ("args", "content", "transcript")], part)


def _read_reply(parts: Sequence[ai.ModelResponsePart]) -> Reading:
    thoughts = [part for part in parts if isinstance(part, ai.ThinkingPart)]
    calls = [part for part in parts if isinstance(part, ai.ToolCallPart)]
    # A summary that only the provider can read has to outlive a fold as it is.
    is_sealed = any(isinstance(part, ai.CompactionPart) and not part.content for part in parts)
    return Reading(
        "system" if is_sealed and not calls and not thoughts else "assistant",
        [_reply_piece(part) for part in parts if not isinstance(part, ai.ThinkingPart | ai.ToolCallPart)],
        [ToolCall(call.tool_call_id, call.tool_name, compact_json(call.args_as_dict())) for call in calls],
        thinking="\n".join(part.content or part.signature or part.id or "…" for part in thoughts),
        signed=any(part.signature and part.provider_name != "openai" for part in thoughts),
    )


def _read_request(part: ai.ModelRequestPart) -> Reading:
    if isinstance(part, ai.ToolReturnPart):
        content = [part.model_response_str(wrap_if_error=False), *map(_piece, part.files)]
        return Reading("tool", content, call_id=part.tool_call_id, failed=part.outcome != "success")
    if isinstance(part, ai.UserPromptPart):
        items = [part.content] if isinstance(part.content, str) else part.content
        return Reading("user", [_piece(item) for item in items])
    if part.part_kind == "retry-prompt" and part.tool_name:
        return Reading("tool", [part.model_response()], call_id=part.tool_call_id, failed=True)
    if part.part_kind == "retry-prompt" or part.part_kind == "retry-feedback":
        return Reading("user", [part.model_response()])
    if isinstance(part, ai.SpeechPart):
        return Reading("user", [part.transcript or ""])
    # The rest change the instructions, tools or settings from here on, so they must outlive a fold.
    text = getattr(part, "content", None) or getattr(part, "rendering", None) or part.part_kind
    return Reading("system", [text if isinstance(text, str) else _opaque(text, part)])


def _revised_reply(parts: Sequence[ai.ModelResponsePart], revision: Revision) -> Iterator[Any]:
    text = None if revision.content is None else revision.text
    for part in parts:
        if revision.drop_thinking and isinstance(part, ai.ThinkingPart):
            continue
        if revision.drop_thinking and isinstance(part, ai.TextPart | ai.ToolCallPart):
            # OpenAI refuses an item that has its id but not the reasoning that came with it.
            part = replace(part, id=None)
        if isinstance(part, ai.ToolCallPart) and part.tool_call_id in revision.arguments:
            yield replace(part, args=revision.arguments[part.tool_call_id])
        elif not isinstance(part, ai.TextPart) or revision.content is None:
            yield part
        elif text:
            yield replace(part, content=text, citations=None)
            text = None
    if text:
        yield ai.TextPart(text)


def _written(content: list[Any]) -> Any:
    return content[0] if len(content) == 1 and isinstance(content[0], str) else content


class _PydanticAI(Dialect[ai.ModelMessage]):
    """Requests come here split into one for each part."""

    def read(self, message: ai.ModelMessage) -> Reading:
        if isinstance(message, ai.ModelResponse):
            return _read_reply(message.parts)
        return _read_request(message.parts[0])

    def revise(self, message: ai.ModelMessage, revision: Revision) -> ai.ModelMessage:
        if isinstance(message, ai.ModelResponse):
            return replace(message, parts=list(_revised_reply(message.parts, revision)))
        part: Any = message.parts[0]
        # The framework parses the results of its own tools, such as tool search, so their shape must stay.
        if revision.content is None or getattr(part, "tool_kind", None) or not hasattr(part, "content"):
            return message
        return replace(message, parts=[replace(part, content=_written(revision.content))])

    def user(self, content: list[Any]) -> ai.ModelMessage:
        return ai.ModelRequest([ai.UserPromptPart(_written(content))])

    def failure(self, call: ToolCall, text: str) -> ai.ModelMessage:
        return ai.ModelRequest([ai.ToolReturnPart(call.name, text, call.id, outcome="interrupted")])


def _split(messages: Sequence[ai.ModelMessage]) -> Iterator[ai.ModelMessage]:
    for message in messages:
        if isinstance(message, ai.ModelResponse):
            yield message
            continue
        # Results first, as on the wire.
        for part in sorted(message.parts, key=lambda part: not getattr(part, "tool_name", None)):
            yield replace(message, parts=[part])


def _joined(messages: Sequence[ai.ModelMessage]) -> list[ai.ModelMessage]:
    joined: list[ai.ModelMessage] = []
    for message in messages:
        if joined and isinstance(message, ai.ModelRequest) and isinstance(joined[-1], ai.ModelRequest):
            joined[-1] = replace(message, parts=[*joined[-1].parts, *message.parts])
        else:
            joined.append(message)
    return joined


def _session(ctx: RunContext[Any]) -> str:
    return ctx.conversation_id or ctx.run_id or "default"


class ElbowroomCapability(AbstractCapability[Any]):
    """Keeps each model request within a budget and adds the recall tools. Message history is not changed.

    With `notes`, the agent's model is asked for notes at each fold, in one more call.
    """

    def __init__(
        self, engine: Engine | None = None, *, budget: int | None = None, notes: bool = False
    ) -> None:
        self.engine = engine_for(engine, budget)
        self._notes = notes

    def __eq__(self, other: object) -> bool:
        return self is other

    def get_ordering(self) -> CapabilityOrdering:
        """Last, so that what other capabilities add to a request is counted."""
        return CapabilityOrdering(position="innermost")

    def get_toolset(self) -> FunctionToolset[Any]:
        tools = [self._tool(definition["function"]) for definition in self.engine.tools("openai")]
        return FunctionToolset(tools, id="elbowroom")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request, parameters = request_context, request_context.model_request_parameters

        async def send(messages: list[ai.ModelMessage]) -> str | None:
            reply = await request.model.request(_joined(messages), request.model_settings, parameters)
            ctx.usage.incr(reply.usage)
            return reply.text if reply.finish_reason in ("stop", None) and not reply.tool_calls else None

        may_ask = self._notes and parameters.allow_text_output and not parameters.output_object
        return await asyncio.to_thread(
            self._fit, request, _session(ctx), from_thread(send) if may_ask else None
        )

    def _fit(
        self,
        request: ModelRequestContext,
        session: str,
        send: Callable[[list[ai.ModelMessage]], str | None] | None,
    ) -> ModelRequestContext:
        with passing_faults(self.engine, "a Pydantic AI request", session, but=(BudgetError,)):
            parameters = request.model_request_parameters
            tools = [
                tool(one.name, one.description, one.parameters_json_schema)
                for one in (*parameters.function_tools, *parameters.output_tools)
                if not one.defer_loading or one.name in parameters.revealed_tool_names
            ]
            if output := parameters.output_object:
                tools.append(tool(output.name or "output", output.description, output.json_schema))
            translation = Translation(
                _PydanticAI(),
                list(_split(request.messages)),
                model=request.model.model_name,
                system="\n\n".join(part.content for part in parameters.instruction_parts or ()),
                tools=tools,
            )
            messages, fitted = translation.fit(self.engine, session, send=send)
            if (version := fitted.tools_version or NEWEST) != NEWEST:
                offered = [
                    replace(one, parameters_json_schema=schema_of(one.name, version))
                    if one.name in OWN_TOOLS
                    else one
                    for one in parameters.function_tools
                ]
                parameters = replace(parameters, function_tools=offered)
            return replace(request, messages=_joined(messages), model_request_parameters=parameters)
        return request

    def _tool(self, definition: Json) -> Tool[Any]:
        def answer(ctx: RunContext[Any], /, **arguments: Any) -> str | list[Any]:
            found = answer_tool(self.engine, definition["name"], arguments, _session(ctx), with_files=True)
            files = [ai.BinaryContent.from_data_uri(file.url) for file in found.files]
            return [found.text, *files] if files else found.text

        return Tool.from_schema(
            answer, definition["name"], definition["description"], definition["parameters"], takes_ctx=True
        )
