"""In Codex's code mode a script calls the tools, and prints what they return in any wrapping."""

import json

import pytest

from elbowroom import Engine
from tests.formats.histories import ASK, body, user
from tests.proxy.bodies import server_log

LOG = server_log(400)
HEADER = "Script completed\nWall time 0.1 seconds\nOutput:\n"
RECALL = 'await tools.mcp__elbowroom__recall({"ref": "er_0123456789abcdef"})'
OWN_TEXTS = {
    "recall": f"[elbowroom recall er_0123456789abcdef: lines 1-400 of 400]\n{LOG}",
    "hand-off": f"[elbowroom hand-off for /shop: session 1 of pi.]\n{LOG}",
}


def as_json(text):
    return json.dumps({"content": [{"type": "text", "text": text}], "isError": False})


def is_sent_whole(script, printed, *, tool="exec", as_blocks=False):
    blocks = [{"type": "input_text", "text": text} for text in (HEADER, printed)]
    call = {"type": "custom_tool_call", "call_id": "c", "name": tool, "input": script}
    output = {"type": "custom_tool_call_output", "call_id": "c"}
    request = body("responses", [ASK, call, output | {"output": blocks if as_blocks else HEADER + printed}])
    with Engine(":memory:", budget=100_000) as engine:
        return engine.fit(request).request == request


@pytest.mark.parametrize("as_blocks", [False, True])
@pytest.mark.parametrize("own", OWN_TEXTS)
@pytest.mark.parametrize(
    ("tool", "script", "printed"),
    [
        ("exec", f"text({RECALL})", as_json),
        ("exec", f"text(({RECALL}).content[0].text)", str),
        ("exec", f"text(await tools.list()); text({RECALL})", lambda text: f"[]\n{as_json(text)}"),
        ("exec", f"text(({RECALL}).content[0].text.replace(/.*/, ''))", lambda _: LOG),
        ("exec", "text(load('kept'))", as_json),
        ("wait", '{"cell_id": "1"}', str),
    ],
    ids=["as JSON", "as text", "beside another call", "without its heading", "stored earlier", "awaited"],
)
def test_what_elbowroom_returned_to_a_script_is_not_compressed(tool, script, printed, own, as_blocks):
    assert is_sent_whole(script, printed(OWN_TEXTS[own]), tool=tool, as_blocks=as_blocks)


def test_any_other_output_of_a_script_still_is():
    assert not is_sent_whole("text(await tools.mcp__shop__logs({}))", LOG)


def test_what_a_script_recalled_does_not_crowd_the_original_out_of_a_search():
    call = {"type": "custom_tool_call", "call_id": "c", "name": "exec", "input": f"text({RECALL})"}
    output = {"type": "custom_tool_call_output", "call_id": "c", "output": as_json("The word is quince.")}
    with Engine(":memory:") as engine:
        engine.fit(body("responses", [user("The word is quince."), call, output]), "s")
        assert len(engine.search("quince", session="s")) == 1
