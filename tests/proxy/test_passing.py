"""What the proxy must leave alone."""

import gzip
import json
import socket
import threading

import httpx2
import pytest
import zstandard

from elbowroom.formats.wire import BODY_LIMIT_BYTES
from tests.home import stored_events
from tests.provider import PATHS, Raw, error, reply, script, sse
from tests.proxy.bodies import hello, long_history, post
from tests.proxy.errand import source
from tests.proxy.serving import KEY, http, metric

each_api = pytest.mark.parametrize("api", PATHS)


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
def test_other_routes_pass_through(serve, provider, method):
    packed = gzip.compress(b"\x00binary")
    provider.other = lambda seen: Raw([packed], 207, {"content-encoding": "gzip", "x-answer": "yes"})
    headers = {"x-api-key": KEY, "x-elbowroom-session": "s", "connection": "x-hop", "x-hop": "1"}
    answer = http.request(method, f"{serve().url}/v1/files/a%2Fb?x=1&x=%20", content=b"\xff", headers=headers)
    assert (answer.status_code, answer.content, answer.headers["x-answer"]) == (207, b"\x00binary", "yes")
    seen = provider.requests[0]
    assert (seen.method, seen.path, seen.raw) == (method, "/v1/files/a%2Fb?x=1&x=%20", b"\xff")
    assert seen.headers["x-api-key"] == KEY
    assert seen.headers["host"] == provider.url.removeprefix("http://")
    assert not {"x-elbowroom-session", "x-hop"} & set(seen.headers)


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("/v1", "/v1/models", "/v1/models"),
        ("/v1/", "/models", "/v1/models"),
        ("/team", "/v1/x", "/team/v1/x"),
    ],
)
def test_the_path_of_upstream_goes_in_front(serve, provider, base, path, expected):
    http.get(serve(provider.url + base).url + path)
    assert provider.requests[0].path == expected


@each_api
@pytest.mark.parametrize("stream", [True, False])
def test_a_plain_reply_arrives_byte_for_byte(serve, provider, api, stream):
    sent = []

    def model(seen):
        whole, events = reply(seen, ["Héllo"])
        sent.extend(map(sse, events) if stream else [json.dumps(whole, indent=1).encode()])
        return Raw(sent, headers={"x-ratelimit-remaining-tokens": "7", "request-id": "r1"})

    provider.model = model
    answer = post(serve().url, api, hello(api, stream=stream, unknown={"kept": 1.5}), params={"beta": "true"})
    assert answer.content == b"".join(sent)
    assert (answer.headers["x-ratelimit-remaining-tokens"], answer.headers["request-id"]) == ("7", "r1")
    assert provider.turns[0].body["unknown"] == {"kept": 1.5}
    assert provider.turns[0].path.endswith("?beta=true")


@each_api
def test_errors_pass_through_with_their_headers(serve, provider, api):
    limited = error(429, "slow down", {"retry-after": "17"})
    provider.model = script(limited)
    url = serve().url
    answer = post(url, api, hello(api, stream=True))
    assert (answer.status_code, answer.content, answer.headers["retry-after"]) == (429, *limited.pieces, "17")
    assert metric(url, "upstream_errors_total") == 1


def test_a_redirect_is_the_clients_to_follow_and_a_cookie_the_clients_to_keep(serve, provider):
    provider.model = script(
        Raw([], 307, {"location": f"{provider.url}/elsewhere", "set-cookie": "who=first"})
    )
    url = serve().url
    assert post(url, "chat", hello("chat")).status_code == 307
    http.cookies.clear()
    post(url, "chat", hello("chat"))
    assert [(seen.path, seen.headers.get("cookie")) for seen in provider.requests] == [
        (PATHS["chat"], None)
    ] * 2


@pytest.mark.parametrize(
    ("api", "body", "headers"),
    [
        ("responses", hello("responses", previous_response_id="resp_1"), {}),
        ("responses", hello("responses", conversation="conv_1"), {}),
        ("chat", hello("chat", n=2), {}),
        ("anthropic", hello("anthropic"), {"x-claude-code-session-id": "asking-for-a-title"}),
    ],
)
def test_requests_that_cannot_be_managed_go_as_they_are_and_their_usage_is_kept(
    serve, provider, tmp_path, api, body, headers
):
    raw = json.dumps(body, indent=3).encode()
    assert http.post(serve().url + PATHS[api], content=raw, headers=headers).status_code == 200
    assert provider.requests[0].raw == raw
    serve.stop()
    assert [event.kind for event in stored_events(tmp_path / "store.db")] == ["usage"]


@each_api
@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"{",
        b"[]",
        b"[" * 100_000,
        b'{"messages": 1, "input": 1}',
        b'{"messages": [{}], "input": [{"role": 1}]}',
    ],
    ids=range(6),
)
def test_a_request_that_makes_no_sense_is_left_for_upstream_to_judge(serve, provider, api, raw):
    assert http.post(serve().url + PATHS[api], content=raw).status_code == 400
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_request_is_read(serve, provider, coding, pack):
    url, headers = serve().url + PATHS["chat"], {"content-encoding": coding}
    assert (
        http.post(url, content=pack(json.dumps(hello("chat")).encode()), headers=headers).status_code == 200
    )
    assert "elbowroom_recall" in provider.turns[0].tools
    assert "content-encoding" not in provider.turns[0].headers
    assert f"not valid {coding}" in http.post(url, content=b"plain text", headers=headers).text


def test_half_a_surrogate_pair_and_a_huge_number_survive(serve, provider):
    body = hello("chat", seed=10**30) | {"messages": [{"role": "user", "content": "cut \ud83d"}]}
    url = serve().url
    assert http.post(url + PATHS["chat"], content=json.dumps(body)).status_code == 200
    assert (provider.turns[0].text, provider.turns[0].body["seed"]) == ("cut \ud83d", 10**30)
    assert metric(url, "faults_total") == 0


def test_a_body_past_the_limit_is_refused_before_it_is_read(serve, provider):
    url = httpx2.URL(serve().url)
    with socket.create_connection((url.host, url.port)) as connection:
        head = (
            f"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: {BODY_LIMIT_BYTES + 1}\r\n\r\n"
        )
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    packed = zstandard.compress(bytes(BODY_LIMIT_BYTES + 1))
    answer = http.post(f"{url}/v1/messages", content=packed, headers={"content-encoding": "zstd"})
    assert (answer.status_code, provider.requests) == (413, [])
    assert "128 MiB" in answer.text


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/other"])
@pytest.mark.parametrize("begun", [True, False], ids=["in the stream", "before any answer"])
def test_a_client_that_leaves_cancels_upstream(serve, provider, path, begun):
    arrived, outcome, noticed = threading.Event(), [], threading.Event()

    def pieces(seen):
        yield b": hello\n\n" * begun
        arrived.set()
        outcome.append(seen.hung_up(20))
        noticed.set()

    provider.model = provider.other = lambda seen: Raw(pieces(seen) if begun else list(pieces(seen)))
    url, body = httpx2.URL(serve().url), json.dumps(hello("chat", stream=True))
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert arrived.wait(20)
    assert noticed.wait(30)
    assert outcome == [True]


def test_an_upstream_that_is_down_is_named(serve):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        upstream = f"http://127.0.0.1:{unused.getsockname()[1]}"
        answer = post(serve(upstream).url, "anthropic", hello("anthropic"))
    assert answer.status_code == 502
    assert f"cannot reach {upstream}" in answer.json()["error"]["message"]


def test_count_tokens_counts_a_conversation_as_it_would_be_sent(serve, provider):
    url, body = serve(budget=4_000).url, long_history("anthropic", 12)
    http.post(f"{url}/v1/messages/count_tokens", json=body)
    post(url, "anthropic", body)
    counted, sent = (json.loads(seen.raw) for seen in provider.requests)
    assert counted == sent != body


def test_count_tokens_leaves_a_lone_message_as_it_is(serve, provider):
    body = hello("anthropic") | {"messages": [{"role": "user", "content": source(1, 400)}]}
    http.post(f"{serve(budget=4_000).url}/v1/messages/count_tokens", json=body)
    assert json.loads(provider.requests[0].raw) == body


def test_observing_changes_nothing_and_reports_what_would_be_saved(serve, provider, tmp_path):
    server, raw = (
        serve(budget=4_000, observe=True),
        json.dumps(long_history("chat", 12) | {"stream": True}).encode(),
    )
    assert http.post(server.url + PATHS["chat"], content=raw).text.endswith("[DONE]\n\n")
    assert provider.requests[0].raw == raw
    serve.stop()
    assert server.metrics.total("tokens_after") <= 4_000 < server.metrics.total("tokens_before")
    assert "would have been sent" in server.summary()
    # No saving may show in the reports, and nothing may pass for having been sent.
    assert [event.kind for event in stored_events(tmp_path / "store.db")] == ["usage"]
