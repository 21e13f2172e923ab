import asyncio
import base64

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt, wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from elbowroom import BadInput, BudgetError, Engine
from elbowroom.hosts.langchain import ElbowroomMiddleware
from examples.workspace import read_file, show_log
from tests.hosts.adapters.errand import (
    GATE_WORD,
    PICTURE,
    QUESTION,
    TASK,
    assert_done,
    assert_notes_were_taken,
    log,
    looking_back,
    notes,
    reading,
)
from tests.provider import Call

BUDGET = 8_000
THREAD = {"configurable": {"thread_id": "errand"}}
MODELS = {
    "chat": lambda: ChatOpenAI(model="m", max_retries=0),
    "responses": lambda: ChatOpenAI(model="m", use_responses_api=True, max_retries=0),
    "responses-v1": lambda: ChatOpenAI(model="m", use_responses_api=True, output_version="v1", max_retries=0),
    "anthropic": lambda: ChatAnthropic(model="m", max_tokens=1_000, max_retries=0),
    "anthropic-v1": lambda: ChatAnthropic(model="m", max_tokens=1_000, output_version="v1", max_retries=0),
}


def agent_with(*middleware, model="chat"):
    return create_agent(
        MODELS[model](), [read_file, show_log], middleware=middleware, checkpointer=InMemorySaver()
    )


def ask(agent, prompt, config=THREAD):
    return agent.invoke({"messages": [("user", prompt)]}, config)["messages"]


@pytest.mark.parametrize("model", MODELS)
def test_errand_leaves_the_state_whole(provider, model):
    agent = agent_with(ElbowroomMiddleware(budget=BUDGET), model=model)

    ask(agent, TASK)
    messages = ask(agent, QUESTION)

    assert_done(provider, BUDGET, most_rewrites=4)
    results = [message.content for message in messages if isinstance(message, ToolMessage)]
    assert results[:3] == [notes(0, 40), notes(1, 40), log()]


def test_errand_async_and_streamed(provider):
    agent = agent_with(ElbowroomMiddleware(budget=BUDGET))

    async def run():
        await agent.ainvoke({"messages": [("user", TASK)]}, THREAD)
        stream = agent.astream({"messages": [("user", QUESTION)]}, THREAD, stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in stream])

    assert f"The word is {GATE_WORD}." in asyncio.run(run())
    assert_done(provider, BUDGET, most_rewrites=4)


def test_errand_in_a_graph_built_by_hand(provider):
    room = ElbowroomMiddleware(budget=BUDGET)
    tools = [read_file, show_log, *room.tools]
    model = MODELS["chat"]().bind_tools(tools)

    def call_model(state):
        return {
            "messages": [
                model.invoke(room.fit([SystemMessage("Be brief."), *state["messages"]], tools=tools))
            ]
        }

    graph = StateGraph(MessagesState).add_node("model", call_model).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    agent = graph.compile(InMemorySaver())

    ask(agent, TASK)
    ask(agent, QUESTION)

    assert_done(provider, BUDGET, most_rewrites=4)


def test_a_changing_prompt_and_a_tool_selector_do_not_undo_it(provider):
    @dynamic_prompt
    def prompt(request):
        return f"There are {len(request.messages)} messages."

    @wrap_model_call
    def selector(request, handler):
        return handler(request.override(tools=[one for one in request.tools if "elbowroom" not in one.name]))

    room = ElbowroomMiddleware(budget=BUDGET)
    agent = agent_with(prompt, selector, room)

    ask(agent, TASK)
    ask(agent, QUESTION)

    assert provider.model.answer == GATE_WORD
    assert all("elbowroom_recall" in seen.tools for seen in provider.turns)
    assert 1 <= sum(event.data["folded"] for event in room.engine.store.events(kinds=["fit"])) <= 4


def test_search_does_not_cross_runs_that_have_no_thread(provider):
    agent = create_agent(MODELS["chat"](), middleware=[ElbowroomMiddleware()])
    search = [Call("elbowroom_search", {"query": "locker"})]
    provider.model = lambda seen: ["Done."] if seen.results else search

    own = ask(agent, "My locker is number 4412.", {})
    other = ask(agent, "Hello.", {})

    assert "4412" in own[-2].content
    assert "4412" not in other[-2].content


def test_an_image_survives_the_compression_of_its_result():
    picture = {"type": "image", "base64": base64.b64encode(b"x" * 90_000).decode(), "mime_type": "image/png"}
    call = AIMessage("", tool_calls=[{"id": "c", "name": "run", "args": {"command": "sync"}}])
    result = ToolMessage(
        [{"type": "text", "text": log()}, picture], tool_call_id="c", artifact=7, status="error"
    )
    history = [HumanMessage("Sync."), call, result]

    *same, sent = ElbowroomMiddleware(budget=4_000).fit(history)

    assert all(one is original for one, original in zip(same, history, strict=False))
    assert sent.content[0]["text"].startswith("[elbowroom")
    assert (sent.content[1], sent.artifact, sent.status) == (picture, 7, "error")
    assert result.content[0]["text"] == log()


def test_a_budget_that_cannot_hold_is_an_error(provider):
    with pytest.raises(BudgetError, match="fixed part"):
        ask(agent_with(ElbowroomMiddleware(budget=100)), TASK)
    assert provider.turns == []


@pytest.mark.parametrize("arguments", [{"engine": 8_000}, {"engine": Engine(), "budget": 1}, {"budget": -1}])
def test_bad_arguments_are_refused_at_once(arguments):
    with pytest.raises(BadInput, match="budget"):
        ElbowroomMiddleware(**arguments)


@pytest.mark.parametrize("model", ["chat", "anthropic"])
def test_notes_are_taken_on_request_and_stay_out_of_the_stream(provider, model):
    agent = agent_with(ElbowroomMiddleware(budget=BUDGET, notes=True), model=model)

    async def run(prompt):
        stream = agent.astream({"messages": [("user", prompt)]}, THREAD, stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in stream])

    assert "lease cache" not in asyncio.run(run(TASK))
    ask(agent, QUESTION)

    assert_done(provider, BUDGET, most_rewrites=4)
    assert_notes_were_taken(provider)


@pytest.mark.parametrize("model", ["chat", "responses", "anthropic"])
def test_a_folded_picture_comes_back_as_a_picture(provider, model):
    provider.model = looking_back(reading(12))
    prompt = [{"type": "text", "text": TASK}, {"type": "image", "base64": PICTURE, "mime_type": "image/png"}]

    assert ask(agent_with(ElbowroomMiddleware(budget=BUDGET), model=model), prompt)[-1].text == "I see it."
    assert provider.calls_for_notes == []
