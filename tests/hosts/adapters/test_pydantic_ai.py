import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, ModelRetry
from pydantic_ai.messages import (
    CompactionPart,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel

from elbowroom import BudgetError
from elbowroom.hosts.pydantic_ai import ElbowroomCapability
from examples.workspace import read_file, show_log
from tests.hosts.adapters.errand import (
    GATE_WORD,
    LOG_ERROR,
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


def agent_with(model="openai-chat:m", budget=BUDGET, tools=(read_file, show_log), **more):
    return Agent(model, tools=tools, capabilities=[ElbowroomCapability(budget=budget)], **more)


@pytest.mark.parametrize("model", ["openai-chat:m", "openai-responses:gpt-6.1-sol", "anthropic:m"])
def test_errand_leaves_the_history_whole(provider, model):
    settings = {"max_tokens": 1_000}
    agent = agent_with(model, system_prompt="Be exact.", instructions="Be brief.", model_settings=settings)

    async def run():
        first = await agent.run(TASK)
        return await agent.run(QUESTION, message_history=first.all_messages())

    result = asyncio.run(run())

    assert_done(provider, BUDGET, most_rewrites=4)
    assert all(b"Be exact." in seen.raw and b"Be brief." in seen.raw for seen in provider.turns)
    parts = [part for message in result.all_messages() for part in message.parts]
    results = [part.content for part in parts if isinstance(part, ToolReturnPart)]
    assert results[:3] == [notes(0, 40), notes(1, 40), log()]
    assert b"[elbowroom digest" not in result.all_messages_json()


def test_errand_streamed(provider):
    agent = agent_with()

    async def ignore(_, events):
        async for _ in events:
            pass

    async def run():
        first = await agent.run(TASK, event_stream_handler=ignore)
        return await agent.run(QUESTION, message_history=first.all_messages(), event_stream_handler=ignore)

    assert asyncio.run(run()).output == f"The word is {GATE_WORD}."
    assert provider.turns[0].body["stream"]
    assert_done(provider, BUDGET, most_rewrites=4)


def test_retries_images_and_structured_output_come_through(provider):
    class Verdict(BaseModel):
        batch: int

    def flaky() -> str:
        raise ModelRetry("The ledger is busy.")

    def screenshot() -> list:
        return [log(), BinaryContent(b"x" * 90_000, media_type="image/png")]

    calls = [("flaky", {})], [("screenshot", {})], [], [("final_result", {"batch": "x"})]
    replies = iter([[Call(*one) for one in some] or ["Plain words."] for some in calls])
    provider.model = lambda _: next(replies, [Call("final_result", {"batch": 7731})])
    agent = agent_with(tools=[flaky, screenshot], output_type=Verdict, retries=3)

    assert asyncio.run(agent.run(TASK)).output == Verdict(batch=7731)
    last = provider.turns[-1]
    assert provider.rejections == []
    assert all(text in last.text for text in ("The ledger is busy.", LOG_ERROR, '"image_url"', "int_parsing"))
    assert last.text.count("synced batch") < 60


def test_search_keeps_to_its_conversation(provider):
    agent = agent_with()
    search = [Call("elbowroom_search", {"query": "locker"})]
    provider.model = lambda seen: [seen.results[-1]] if seen.results else search

    assert "4412" in asyncio.run(agent.run("My locker is number 4412.")).output
    assert "4412" not in asyncio.run(agent.run("Hello.")).output


def test_a_budget_that_cannot_hold_is_an_error(provider):
    with pytest.raises(BudgetError, match="fixed part"):
        asyncio.run(agent_with(budget=100).run(TASK))


@pytest.mark.parametrize("model", ["openai-responses:gpt-6.1-sol", "anthropic:m"])
def test_notes_are_taken_on_request(provider, model):
    capability = ElbowroomCapability(budget=BUDGET, notes=True)
    agent = Agent(
        model,
        tools=(read_file, show_log),
        capabilities=[capability],
        instructions="Be brief.",
        model_settings={"max_tokens": 1_000},
    )

    async def run():
        first = await agent.run(TASK)
        return await agent.run(QUESTION, message_history=first.all_messages())

    assert b"lease cache" not in asyncio.run(run()).all_messages_json()
    assert_done(provider, BUDGET, most_rewrites=4)
    assert_notes_were_taken(provider)


def test_a_folded_picture_comes_back_as_a_picture(provider):
    provider.model = looking_back(reading(12))
    picture = BinaryContent.from_data_uri(f"data:image/png;base64,{PICTURE}")

    assert asyncio.run(agent_with().run([TASK, picture])).output == "I see it."
    assert provider.calls_for_notes == []


def test_a_providers_summary_outlives_a_fold():
    history = [ModelRequest([UserPromptPart("Start.")]), ModelResponse([CompactionPart("The port is 8471.")])]
    for number in range(14):
        history += [ModelRequest([UserPromptPart("Go on.")]), ModelResponse([TextPart(notes(number, 40))])]
    echo = FunctionModel(lambda messages, _: ModelResponse([TextPart(messages[0].parts[0].content)]))

    digest = asyncio.run(agent_with(echo).run("And now?", message_history=history)).output

    assert digest.startswith("[elbowroom digest") and "The port is 8471." in digest
