"""A model input filter and recall tools for the OpenAI Agents SDK."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    ItemHelpers,
    ModelTracing,
    RunConfig,
    RunContextWrapper,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents import handoff as make_handoff
from agents.models import get_default_model
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from elbowroom.conversation import Json
from elbowroom.engine import Engine
from elbowroom.errors import BudgetError
from elbowroom.formats.readings import tool
from elbowroom.hosts.adapter import answer_tool, engine_for, passing_faults
from elbowroom.recall.definitions import definitions

__all__ = ["ElbowroomFilter"]


def _is_continuation(items: Sequence[Any]) -> bool:
    """With `previous_response_id` or `conversation_id` the provider holds the calls that these answer."""
    kinds = [str(item.get("type")) for item in items]
    return any(kind.endswith("_output") for kind in kinds) and not any(
        kind.endswith("_call") or item.get("role") == "assistant"
        for kind, item in zip(kinds, items, strict=True)
    )


async def _tool_schemas(agent: Agent[Any], context: Any) -> list[Json]:
    """The filter is not told what else the request holds, so this asks the agent as the runner does."""
    schemas = [
        tool(one.name, one.description, one.params_json_schema)
        for one in await agent.get_all_tools(RunContextWrapper(context))
        if isinstance(one, FunctionTool) and not one.defer_loading
    ]
    for target in agent.handoffs:
        handoff = make_handoff(target) if isinstance(target, Agent) else target
        schemas.append(tool(handoff.tool_name, handoff.tool_description, handoff.input_json_schema))
    if (output := agent.output_type) not in (None, str):
        schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output)
        if not schema.is_plain_text():
            schemas.append(tool(schema.name(), "", schema.json_schema()))
    return schemas


async def _ask_for_notes(data: CallModelData[Any], config: RunConfig, body: Json) -> str | None:
    """The call that the runner would make, as far as a filter can know it."""
    from agents.run_internal.turn_preparation import get_handoffs, get_model

    agent, context = data.agent, RunContextWrapper(data.context)
    settings = agent.model_settings.resolve(config.model_settings)
    if agent.output_type not in (None, str) or settings.tool_choice not in (None, "auto"):
        return None
    reply = await get_model(agent, config).get_response(
        data.model_data.instructions,
        body["input"],
        settings,
        await agent.get_all_tools(context),
        None,
        await get_handoffs(agent, context),
        ModelTracing.DISABLED,
        previous_response_id=None,
        conversation_id=None,
        prompt=await agent.get_prompt(context),
    )
    said = [item for item in reply.output if item.type != "reasoning"]
    if any(item.type != "message" or item.status == "incomplete" for item in said):
        return None
    return "".join(ItemHelpers.extract_text(item) or "" for item in said)


class ElbowroomFilter:
    """Keeps each model request within a budget. The run's items and the SDK's session are not changed.

    `session` names the conversation, which is as far as the search tool looks. It may be a function of the
    run's context. By default each filter is a conversation of its own. With `notes`, the agent's model is
    asked for notes at each fold, in one more call.
    """

    def __init__(
        self,
        engine: Engine | None = None,
        *,
        budget: int | None = None,
        session: str | Callable[[Any], str] | None = None,
        notes: bool = False,
    ) -> None:
        self.engine = engine_for(engine, budget)
        # The runner settles the tools before a filter sees the conversation, so they cannot change at a
        # fold. Search tells the model of the later arguments.
        self.tools = [self._tool(definition) for definition in definitions("responses", version=1)]
        self._notes = notes
        self._session = session or uuid.uuid4().hex

    def attach(self, agent: Agent[Any], run_config: RunConfig | None = None) -> RunConfig:
        """Add the recall tools to the agent and those it hands off to, and return a config with the filter.

        A filter that the config already has runs first.
        """
        config = run_config or RunConfig()
        self._equip(agent, set())

        async def filtered(data: CallModelData[Any]) -> ModelInputData:
            if config.call_model_input_filter:
                earlier = config.call_model_input_filter(data)
                model_data = await earlier if inspect.isawaitable(earlier) else earlier
                data = dataclasses.replace(data, model_data=model_data)
            return await self._fit(data, config)

        return dataclasses.replace(config, call_model_input_filter=filtered)

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        return await self._fit(data, RunConfig())

    async def _fit(self, data: CallModelData[Any], config: RunConfig) -> ModelInputData:
        session, given = self._session_of(data.context), data.model_data
        # An agent that `attach` could not reach has the tools from its next request on.
        self._equip(data.agent, set())
        with passing_faults(self.engine, "an Agents SDK request", session, but=(BudgetError,)):
            if not _is_continuation(given.input):
                model = config.model or data.agent.model or get_default_model()
                request = {
                    "model": str(getattr(model, "model", model)),
                    "instructions": given.instructions,
                    "tools": await _tool_schemas(data.agent, data.context),
                    "input": given.input,
                }
                ask = partial(_ask_for_notes, data, config) if self._notes else None
                fitted = await self.engine.afit(request, session, format="responses", ask=ask)
                return ModelInputData(input=fitted.request["input"], instructions=given.instructions)
        return given

    def _equip(self, agent: Agent[Any], seen: set[int]) -> None:
        seen.add(id(agent))
        names = {one.name for one in agent.tools}
        if missing := [one for one in self.tools if one.name not in names]:
            agent.tools = [*agent.tools, *missing]
        for target in agent.handoffs:
            # A `Handoff` has no public way to its agent.
            reference = getattr(target, "_agent_ref", None)
            other = reference() if reference else target
            if isinstance(other, Agent) and id(other) not in seen:
                self._equip(other, seen)

    def _session_of(self, context: Any) -> str:
        return self._session if isinstance(self._session, str) else self._session(context)

    def _tool(self, definition: Json) -> FunctionTool:
        async def answer(call: ToolContext[Any], arguments: str) -> str | list[Any]:
            session = self._session_of(call.context)
            found = await asyncio.to_thread(
                answer_tool, self.engine, call.tool_name, arguments, session, with_files=True
            )
            files = [
                ToolOutputImage(image_url=file.url)
                if file.is_image
                else ToolOutputFileContent(file_data=file.url, filename="recalled.pdf")
                for file in found.files
            ]
            return [ToolOutputText(text=found.text), *files] if files else found.text

        return FunctionTool(
            name=definition["name"],
            description=definition["description"],
            params_json_schema=definition["parameters"],
            on_invoke_tool=answer,
            strict_json_schema=False,
        )
