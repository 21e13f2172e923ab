import asyncio

import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    handoff,
)
from agents.run import ModelInputData
from openai import AsyncOpenAI

from elbowroom import BudgetError
from elbowroom.hosts.openai_agents import ElbowroomFilter
from examples.workspace import read_file, show_log
from tests.hosts.adapters.errand import (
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


def reader(model=OpenAIResponsesModel, name="Reader", **more):
    tools = [function_tool(read_file), function_tool(show_log)]
    return Agent(name=name, model=model("m", AsyncOpenAI(max_retries=0)), tools=tools, **more)


def quiet(**more):
    return RunConfig(tracing_disabled=True, **more)


@pytest.mark.parametrize("model", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
def test_errand_leaves_the_session_whole(provider, model):
    agent, session = reader(model), SQLiteSession("errand")
    config = ElbowroomFilter(budget=BUDGET).attach(agent, quiet())

    async def run():
        await Runner.run(agent, TASK, session=session, run_config=config, max_turns=50)
        streamed = Runner.run_streamed(agent, QUESTION, session=session, run_config=config, max_turns=50)
        async for _ in streamed.stream_events():
            pass
        return await session.get_items()

    items = asyncio.run(run())

    assert_done(provider, BUDGET, most_rewrites=4)
    assert [item["output"] for item in items if "output" in item][:3] == [notes(0, 40), notes(1, 40), log()]
    assert not any("[elbowroom digest" in str(item) for item in items)


def test_every_agent_behind_a_handoff_can_recall(provider):
    chat = OpenAIChatCompletionsModel
    last = reader(chat, name="Last")
    first = reader(chat, handoffs=[reader(chat, name="Middle", handoffs=[handoff(last)])])
    last.handoffs.append(first)
    replies = iter([[Call("transfer_to_middle", {})], [Call("transfer_to_last", {})]])
    provider.model, provider.thinks = lambda _: next(replies, ["Done."]), False  # each agent has other tools
    room = ElbowroomFilter()
    room.attach(first)

    result = asyncio.run(Runner.run(first, TASK, run_config=room.attach(first, quiet())))

    assert result.last_agent is last
    assert ["elbowroom_recall" in seen.tools for seen in provider.turns] == [True] * 3


def test_an_earlier_filter_runs_first(provider):
    agent = reader()
    provider.model = lambda _: ["Done."]
    earlier = quiet(call_model_input_filter=lambda data: ModelInputData(data.model_data.input, notes(1, 500)))

    with pytest.raises(BudgetError, match="fixed part"):
        asyncio.run(Runner.run(agent, TASK, run_config=ElbowroomFilter(budget=BUDGET).attach(agent, earlier)))


def test_search_keeps_to_the_session_that_the_context_names(provider):
    room = ElbowroomFilter(session=lambda user: user)
    agent = reader()
    agent.tools += room.tools
    search = [Call("elbowroom_search", {"query": "locker"})]
    provider.model = lambda seen: [seen.results[-1]] if seen.results else search

    def ask(user, prompt):
        run = Runner.run(agent, prompt, context=user, run_config=quiet(call_model_input_filter=room))
        return asyncio.run(run).final_output

    ask("ana", "My locker is number 4412.")

    assert "4412" in ask("ana", "Hello.")
    assert "4412" not in ask("ben", "Hello.")


def test_results_for_calls_that_the_provider_holds_pass_untouched(provider):
    agent = reader()
    replies = iter([[Call("show_log", {})], ["Done."]])
    provider.model = lambda _: next(replies)
    config = ElbowroomFilter(budget=BUDGET).attach(agent, quiet())

    asyncio.run(Runner.run(agent, TASK, run_config=config, auto_previous_response_id=True))

    assert provider.turns[1].body["previous_response_id"].startswith("resp_")
    assert provider.turns[1].results == [log()]


@pytest.mark.parametrize("model", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
def test_notes_are_taken_on_request(provider, model):
    agent, session = reader(model, instructions="Be brief."), SQLiteSession("errand")
    config = ElbowroomFilter(budget=BUDGET, notes=True).attach(agent, quiet())

    async def run():
        for prompt in (TASK, QUESTION):
            await Runner.run(agent, prompt, session=session, run_config=config, max_turns=50)

    asyncio.run(run())

    assert_done(provider, BUDGET, most_rewrites=4)
    assert_notes_were_taken(provider)


def test_a_folded_picture_comes_back_as_a_picture(provider):
    provider.model, agent = looking_back(reading(12)), reader()
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"}
    prompt = [{"role": "user", "content": [{"type": "input_text", "text": TASK}, picture]}]
    config = ElbowroomFilter(budget=BUDGET).attach(agent, quiet())

    assert asyncio.run(Runner.run(agent, prompt, run_config=config, max_turns=50)).final_output == "I see it."
    assert provider.calls_for_notes == []
