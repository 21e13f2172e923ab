"""Compatible servers bend the APIs. What an SDK reads from one directly, it reads through the proxy too."""

import json
import warnings

import pytest

from elbowroom.proxy.access import Access
from elbowroom.proxy.server import Options, Server
from elbowroom.proxy.upstream import Upstream
from tests.provider import Provider, Raw, error, sse
from tests.proxy.bodies import hello, long_history, post
from tests.proxy.errand import digest_of
from tests.proxy.test_differential import (
    CLAUDE,
    GPT,
    TEXT,
    WORDS,
    call,
    chat_stream,
    message_stream,
    noting_errors,
    response_stream,
    said,
)

CHAT, MESSAGE, RESPONSE = chat_stream(said(content="Hi")), message_stream([TEXT]), response_stream(WORDS)
FAILURE = {"error": {"message": "The upstream provider is down.", "code": 502}}
THINKING_PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]


def stream(events, change=lambda data: data):
    return Raw([change(b"".join(map(sse, events)))], headers={"content-type": "text/event-stream"})


def whole(body):
    return Raw([json.dumps(body).encode()])


def completion(**message):
    return {"id": "chat", "choices": [{"index": 0, "message": {"role": "assistant", **message}}]}


def with_ending(events, **fields):
    return [*events[:-1], events[-1] | {"response": events[-1]["response"] | fields}]


STREAMS = {
    "chat": {
        "no [DONE]": stream(CHAT[:-1]),
        "no finish reason": stream([*CHAT[:3], "[DONE]"]),
        "a first chunk about filters": stream(
            [{"id": "", "choices": [], "prompt_filter_results": []}, *CHAT]
        ),
        "usage with null choices": stream([*CHAT[:-2], CHAT[-2] | {"choices": None}, "[DONE]"]),
        "a null delta": stream(
            [*CHAT[:3], CHAT[0] | {"choices": [{"delta": None, "finish_reason": "stop"}]}]
        ),
        "null calls": stream(chat_stream(said(content="Hi", tool_calls=None))),
        "content in parts": stream(chat_stream(said(content=THINKING_PARTS) + said(content="Hi"))),
        "arguments as an object": stream(chat_stream(call("read", {"path": "a"}))),
        "comments and CRLF": stream(CHAT, lambda data: b": busy\r\n\r\n" + data.replace(b"\n", b"\r\n")),
        "no space after data": stream(CHAT, lambda data: data.replace(b"data: ", b"data:")),
    },
    "anthropic": {
        "[DONE] at the end": stream([*MESSAGE, "[DONE]"]),
        "no message_stop": stream(MESSAGE[:-1]),
        "no message_delta": stream([*MESSAGE[:-2], MESSAGE[-1]]),
        "no block stop": stream([one for one in MESSAGE if one["type"] != "content_block_stop"]),
        "no usage": stream([{key: one[key] for key in one.keys() - {"usage"}} for one in MESSAGE]),
    },
    "responses": {
        "[DONE] at the end": stream([*RESPONSE, "[DONE]"]),
        "an empty final output": stream(with_ending(RESPONSE, output=[])),
        "a null final output": stream(with_ending(RESPONSE, output=None)),
        "only the last event": stream(RESPONSE[-1:]),
        "no sequence numbers": stream([{k: v for k, v in one.items() if k[:3] != "seq"} for one in RESPONSE]),
    },
}
BODIES = {
    "chat": {
        "an error with status 200": whole(FAILURE),
        "content in parts": whole(completion(content=[*THINKING_PARTS, {"type": "text", "text": "Hi"}])),
        "a call with no id": whole(completion(tool_calls=[{"function": {"name": "read", "arguments": {}}}])),
    },
    "anthropic": {
        "an error with status 200": whole(FAILURE),
        "a null signature": whole({"content": [{"type": "thinking", "thinking": "Hm.", "signature": None}]}),
    },
    "responses": {
        "an error with status 200": whole(FAILURE),
        "null output": whole({"id": "resp", "status": "failed", "output": None, **FAILURE}),
    },
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("loose") / "store.db")
    with Provider() as provider:
        options = Options({"": Upstream(provider.url)}, Access(), store=store, budget=50_000)
        with Server(options) as proxy, proxy.in_background():
            yield provider, proxy.url


def read(url, api, streams):
    create = {
        "anthropic": CLAUDE.with_options(base_url=url).messages.create,
        "chat": GPT.with_options(base_url=f"{url}/v1").chat.completions.create,
        "responses": GPT.with_options(base_url=f"{url}/v1").responses.create,
    }[api]
    seen = []
    with warnings.catch_warnings(action="ignore"), noting_errors(seen):
        result = create(**hello(api, stream=streams), **({"max_tokens": 9} if api == "anthropic" else {}))
        seen.extend(one.to_dict() for one in (result if streams else [result]))
    return seen


@pytest.mark.parametrize(
    ("api", "streams", "answer"),
    [
        pytest.param(
            api, table is STREAMS, answer, id=f"{api}, {'streamed' if table is STREAMS else 'whole'}: {name}"
        )
        for table in (STREAMS, BODIES)
        for api, answers in table.items()
        for name, answer in answers.items()
    ],
)
def test_an_sdk_reads_the_same(rig, api, streams, answer):
    provider, proxy = rig
    provider.model = lambda seen: answer
    assert read(proxy, api, streams) == read(provider.url, api, streams) != []


@pytest.mark.parametrize("api", STREAMS)
def test_an_error_in_place_of_a_stream_is_raised_in_the_providers_words(rig, api):
    provider, proxy = rig
    provider.model = lambda seen: whole(FAILURE)
    [(kind, words)] = read(proxy, api, streams=True)
    assert kind == "InternalServerError" and FAILURE["error"]["message"] in words


@pytest.mark.parametrize("streams", [False, True])
def test_an_overflow_with_status_200_is_mended(serve, provider, streams):
    overflow = Raw(error(400, "prompt is too long").pieces)
    provider.model = lambda seen: overflow if seen.tokens > 9_000 else ["Hi."]
    assert post(serve().url, "chat", long_history("chat", 20, stream=streams)).status_code == 200
    assert digest_of(provider.turns[-1])
