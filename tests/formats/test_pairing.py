import pytest

from elbowroom.formats import codec_for
from elbowroom.formats.pairing import repair
from tests.engine.agent import FORMATS, Agent, check_pairing, text_of

TWO_CALLS = [("Bash", {"command": "a"}, "first output"), ("Bash", {"command": "b"}, "second output")]


def repaired(format, history):
    codec = codec_for({}, format)
    result = repair(codec, history, [codec.decode(raw) for raw in history])
    messages = [placed.raw for placed in result.messages]
    check_pairing(messages)
    return messages, result.repairs


@pytest.mark.parametrize("format", FORMATS)
def test_a_sound_history_is_left_alone_even_if_ids_repeat(format):
    history = Agent(format).user("Go.").reply("", TWO_CALLS).history
    history += history[-4:] if format == "responses" else history[-3:] if format == "openai" else history[-2:]
    assert repaired(format, history) == (history, 0)


@pytest.mark.parametrize("format", FORMATS)
def test_a_displaced_result_is_moved_and_not_invented(format):
    history = Agent(format).user("Go.").reply("", TWO_CALLS).history
    history.insert(-1, {"role": "user", "content": "Hurry up."})
    messages, repairs = repaired(format, history)
    text = text_of(messages)
    assert repairs == 1 and "no result" not in text
    assert text.count("second output") == 1 and text.index("second output") < text.index("Hurry up.")


@pytest.mark.parametrize("format", FORMATS)
def test_a_result_without_a_call_and_a_second_result_become_quoted_data(format):
    history = Agent(format).user("Go.").run("a", "kept output").history
    for broken in ([*history, history[-1]], [*history[:-2], history[-1]]):
        messages, repairs = repaired(format, broken)
        assert repairs == 1 and "kept output\n```" in text_of(messages[-1])


def test_text_ahead_of_results_is_put_behind_them():
    history = Agent().user("Go.").reply("", TWO_CALLS).history
    history[-1]["content"].insert(0, {"type": "text", "text": "Note."})
    messages, _ = repaired("anthropic", history)
    assert [block["type"] for block in messages[-1]["content"]] == ["tool_result", "tool_result", "text"]


def test_results_in_two_messages_are_joined():
    history = Agent().user("Go.").reply("", TWO_CALLS).history
    split = [*history[:-1], *({"role": "user", "content": [block]} for block in history[-1]["content"])]
    assert repaired("anthropic", split) == (history, 1)
