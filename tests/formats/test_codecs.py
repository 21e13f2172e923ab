import base64
import struct

import pytest

from elbowroom.conversation import Media, Opaque, Result, Thinking
from elbowroom.formats import codec_for, detect, read_messages
from tests.engine.agent import FORMATS, Agent


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_detected_and_reads_alike(format):
    request = Agent(format).user("Go.").run("ls -l", "a.py").request()
    request["model"] = "local"
    messages = read_messages(request)
    [call], [result] = (
        [part for m in messages for part in getattr(m, kind)] for kind in ("calls", "results")
    )
    assert detect(request) == format
    assert (call.name, call.arguments, result.call_id, result.text) == (
        "Bash",
        {"command": "ls -l"},
        call.id,
        "a.py",
    )


def test_unknown_blocks_and_items_are_carried():
    [message] = read_messages(
        {"system": "s", "messages": [{"role": "user", "content": [{"type": "hologram", "x": 1}]}]}
    )
    assert message.parts == (Opaque("hologram", '{"type":"hologram","x":1}'),)
    items = [
        {"type": "compaction", "encrypted_content": "e"},
        {"type": "web_search_call"},
        {"type": "tool_search_output"},
    ]
    assert [message.role for message in read_messages({"input": items})] == ["system", "assistant", "tool"]


def test_a_rewrite_changes_one_part_and_keeps_every_other_field():
    block = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "extra": 1}
    raw = {"role": "user", "id": 7, "content": [{**block, "content": [{"type": "text", "text": "x"}] * 2}]}
    rewritten = codec_for({}, "anthropic").rewrite(raw, {0: "short"})
    assert rewritten == {**raw, "content": [{**block, "content": [{"type": "text", "text": "short"}]}]}
    assert len(raw["content"][0]["content"]) == 2


def test_reasoning_in_chat_is_thinking_and_can_be_removed():
    codec, raw = codec_for({}, "openai"), {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}
    assert codec.decode(raw).parts[0] == Thinking("Hm.")
    assert codec.without_thinking(raw) == {"role": "assistant", "content": "Yes."}


def test_a_responses_call_loses_the_id_that_ties_it_to_removed_reasoning():
    call = {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"}
    assert codec_for({}, "responses").without_thinking({**call, "id": "fc_1"}) == call


@pytest.mark.parametrize(
    "output", ["Observation: 3 files", "<returncode>0</returncode>\n<output>\n3 files</output>"]
)
def test_plain_text_commands_and_output_are_calls_and_results(output):
    _, _, said, answer = read_messages(
        Agent("openai").user("Go.").reply("```bash\nls\n```").user(output).request()
    )
    assert said.calls[0].arguments == {"command": "ls"} and answer.parts == (Result("", output),)


@pytest.mark.parametrize(
    ("header", "tokens"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1_500, 500), 1_000),
        (b"GIF89a" + struct.pack("<HH", 1_500, 500), 1_000),
        (b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x11\x08" + struct.pack(">HH", 500, 1_500), 1_000),
        (b"\xff\xd8\xff", 1_600),
        (b"not an image", 1_600),
    ],
)
def test_an_image_costs_by_its_size_where_that_can_be_read(header, tokens):
    url = "data:image/png;base64," + base64.b64encode(header).decode()
    [message] = read_messages(
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]}
    )
    assert message.parts == (Media("image", tokens),)
