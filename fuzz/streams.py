"""Fuzz the proxy's reading of replies and event streams: python -m fuzz.streams -max_total_time=180

Inputs are raw bytes, or a valid stream with events dropped, repeated and given values of the wrong type.
"""

import json
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["elbowroom.formats", "elbowroom.proxy"]):
    from elbowroom.formats import codec_for
    from elbowroom.formats.replies import OWN_TOOLS, ToolAnswer
    from elbowroom.formats.wire import EventReader, MalformedReply, parse_object, serialize
    from elbowroom.proxy.chain import chain_of
    from elbowroom.proxy.refusals import problem_of

from tests.provider import SHAPES, Call

CODECS = {api: codec_for({}, api.replace("chat", "openai")) for api in ("anthropic", "chat", "responses")}
PARTS = ["Some text.", Call("elbowroom_search", {"query": "q"}), Call("read", {"path": "a"})]
SAMPLES = {api: json.dumps(shape(PARTS, "signature", "model", 100, False)) for api, shape in SHAPES.items()}
ODD = [
    None,
    True,
    -1,
    1,
    2**70,
    1.5,
    "",
    "x",
    "\ud800",
    "a\nb",
    [],
    [None],
    [{}],
    {},
    {"type": 1},
    *sorted(OWN_TOOLS),
]


def damage(source, holder):
    while holder:
        key = source.PickValueInList(list(holder) if isinstance(holder, dict) else list(range(len(holder))))
        action = source.ConsumeIntInRange(0, 7)
        if action > 2 and isinstance(holder[key], dict | list) and holder[key]:
            holder = holder[key]
            continue
        if action == 0:
            del holder[key]
        elif action == 1 and isinstance(holder, list):
            holder.insert(source.ConsumeIntInRange(0, len(holder)), json.loads(json.dumps(holder[key])))
        else:
            holder[key] = json.loads(json.dumps(source.PickValueInList(ODD)))
        return


def framed(event):
    return b"data: %b\n\n" % (b"[DONE]" if event == "[DONE]" else json.dumps(event).encode())


def sample(source, api):
    whole, events = json.loads(SAMPLES[api])
    for _ in range(source.ConsumeIntInRange(0, 4)):
        damage(source, events if source.ConsumeBool() else whole)
    return whole, b"".join(map(framed, events))


def read_events(data, size):
    reader = EventReader()
    events = [event for at in range(0, len(data), size) for event in reader.feed(data[at : at + size])]
    return [*events, *reader.close()]


def check_framing(source):
    size, pieces = (
        source.ConsumeIntInRange(1, 9),
        [b"\n", b"\r", b"\r\n", b"data:", b" ", b":", b"x", b"\xef\xbb\xbf"],
    )
    data = b"".join(source.PickValueInList(pieces) for _ in range(source.ConsumeIntInRange(0, 30)))
    at_once, in_pieces = (
        [e.data for e in read_events(data, step) if e.data] for step in (len(data) + 1, size)
    )
    assert at_once == in_pieces


def use(codec, reply):
    """What the proxy does with any reply that it has accepted."""
    own = {call.id for call in reply.calls if call.name in OWN_TOOLS}
    chain_of([codec.message_key(message) for message in reply.messages])
    serialize(
        [
            *codec.remove(reply.messages, calls=own),
            *codec.results([ToolAnswer(call, "text", ()) for call in own]),
        ]
    )


def check_rounds(source, api):
    codec = CODECS[api]
    merger, streamed, whole = codec.merger(OWN_TOOLS), [], []
    rounds = [sample(source, api) for _ in range(source.ConsumeIntInRange(1, 2))]
    with suppress(MalformedReply):
        whole = [codec.read_reply(body) for body, _ in rounds]
        serialize(codec.merge(whole, OWN_TOOLS))
    try:
        for _, stream in rounds:
            merger.begin_round()
            for event in read_events(stream + source.ConsumeBytes(source.ConsumeIntInRange(0, 12)), 4096):
                merger.feed(event)
            streamed.append(merger.reply())
        closing = merger.finish(streamed)
    except MalformedReply as error:
        closing = merger.failure(codec.error(502, str(error)))
    assert all(
        event.data is None or event.data.strip() == b"[DONE]" or parse_object(event.data) is not None
        for event in read_events(closing, 4096)
    )
    for reply in (*whole, *streamed):
        use(codec, reply)


def check(data):
    source = atheris.FuzzedDataProvider(data)
    target = source.PickValueInList(["framing", "problem", *CODECS])
    if target == "framing":
        check_framing(source)
    elif target == "problem":
        problem_of(400, source.ConsumeBytes(len(data)))
    else:
        check_rounds(source, target)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
