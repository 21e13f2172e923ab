"""Hosts, origins, tokens and tenants."""

import logging
import socket
import ssl
import subprocess

import httpx2
import pytest

from elbowroom.errors import BadInput
from elbowroom.proxy.access import Access, fingerprint, parse_tokens
from elbowroom.proxy.upstream import Upstream
from tests.provider import Provider, error, script
from tests.proxy.bodies import hello, post, with_a_long_log
from tests.proxy.clients import Messages
from tests.proxy.errand import REF, recall, search
from tests.proxy.serving import KEY, http

ANN, BOB = "token-of-ann-0123456789", "token-of-bob-0123456789"
TOKENS = f"# the team\nann {ANN}\n\nbob sha256:{fingerprint(BOB)}  # hashed\n"
TEAM = Access(tenants=parse_tokens(TOKENS.encode(), "tokens"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]"}, 200),
        ({"host": "Named.example:443"}, 200),
        ({"origin": "https://app.example"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "127.0.0.1.other.example"}, 403),
        ({"host": "other.example@localhost"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(serve, provider, headers, status):
    access = Access(hosts=frozenset(["named.example"]), origins=frozenset(["https://app.example"]))
    assert post(serve(access=access).url, "chat", hello("chat"), headers=headers).status_code == status
    assert len(provider.requests) == (status == 200)


def test_only_loopback_needs_no_tokens():
    with pytest.raises(BadInput, match="needs access tokens"):
        Access("0.0.0.0")
    Access("0.0.0.0", TEAM.tenants).check_source({"host": "gateway.example"})


def test_every_route_but_health_needs_a_token_which_upstream_never_sees(serve, provider):
    url = serve(access=TEAM).url
    assert http.get(f"{url}/healthz").json()["status"] == "ok"
    for base in (url, f"{url}/t/not-a-token", f"{url}/t/sha256:{fingerprint(BOB)}"):
        assert {
            http.post(base + path).status_code for path in ("/metrics", "/v1/messages", "/v1/models")
        } == {401}
    assert provider.requests == []
    assert post(f"{url}/t/{ANN}", "chat", hello("chat")).status_code == 200
    assert post(url, "chat", hello("chat"), headers={"x-elbowroom-token": BOB}).status_code == 200
    assert "token-of" not in str([(seen.path, seen.headers) for seen in provider.requests])


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_tenant_can_neither_recall_nor_search_anothers_data(serve, provider, request, database):
    store = {"store": request.getfixturevalue("postgres_url")} if database == "postgres" else {}
    url, same_session = serve(access=TEAM, **store).url, {"x-elbowroom-session": "shared-name"}
    post(f"{url}/t/{ANN}", "anthropic", with_a_long_log("anthropic"), headers=same_session)
    ref = REF.search(provider.turns[0].text)[0]
    found = {}
    for token in (ANN, BOB):
        provider.model = script([recall(ref, lines="701"), search("worker 700 4900")], ["Well."])
        agent = Messages(f"{url}/t/{token}", headers=same_session)
        agent.ask("Look.")
        agent.ask("And the rounds that are replayed?")
        found[token] = ["took job" in result for result in provider.turns[-1].results]
    assert found == {ANN: [True, True], BOB: [False, False]}


def test_credentials_are_neither_stored_nor_logged(serve, provider, tmp_path, caplog):
    caplog.set_level(logging.INFO, "elbowroom.proxy")
    provider.model = script([search("job")], error(401, "no"))
    url = serve(access=TEAM).url
    headers = {"x-api-key": KEY, "authorization": f"Bearer {KEY}"}
    for body in (with_a_long_log("chat"), {"messages": [{"role": 1}]}):
        post(f"{url}/t/{ANN}", "chat", body, headers=headers, params={"key": KEY})
    written = http.get(f"{url}/t/{ANN}/metrics").content + b"".join(
        file.read_bytes() for file in tmp_path.iterdir()
    )
    logged = "".join(record.getMessage() for record in caplog.records if record.name == "elbowroom.proxy")
    assert "tokens" in logged
    assert not [secret for secret in (KEY, ANN) if secret in logged or secret.encode() in written]


@pytest.mark.parametrize("target", ["/v1/../../x", "/v1/%2E%2e/x", "http://localhost/x", "*"])
def test_a_request_cannot_leave_the_path_of_upstream(serve, provider, target):
    url = httpx2.URL(serve(f"{provider.url}/team").url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        connection.recv(100)
    assert all(seen.path == "/team/x" for seen in provider.requests)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_tokens_file_may_be_saved_on_windows(encoding):
    assert parse_tokens(TOKENS.replace("\n", "\r\n").encode(encoding), "tokens") == TEAM.tenants


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nobody\n", "no tokens"),
        (ANN, "line 1: expected a tenant"),
        ("ann short", "16 to 512"),
        (f"a/b {ANN}", "a tenant's name"),
        (f"ann {ANN}\nbob {ANN}", "line 2: this token already belongs"),
    ],
)
def test_a_bad_tokens_file_names_the_cause_and_no_token(text, cause):
    with pytest.raises(BadInput, match=cause) as raised:
        parse_tokens(text.encode(), "tokens")
    assert ANN not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:1",
        "ftp://localhost",
        "http://me:secret@localhost",
        "http://localhost?k=secret",
        "http://localhost:99999",
        "http://[",
    ],
)
def test_a_bad_upstream_is_refused_without_being_quoted(url):
    with pytest.raises(BadInput, match="upstream") as raised:
        Upstream(url)
    assert "secret" not in str(raised.value)


@pytest.mark.slow
def test_a_key_goes_only_to_an_upstream_whose_certificate_is_trusted(serve, tmp_path, monkeypatch):
    pem = tmp_path / "upstream.pem"
    names = ["-subj", "/CN=upstream", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", pem, "-out", pem, *names]
    subprocess.run(make, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with Provider(tls=tls) as upstream:
        refused = post(serve(upstream.url).url, "chat", hello("chat"))
        assert (refused.status_code, upstream.requests) == (502, [])
        assert "certificate verify failed" in refused.text
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert post(serve(upstream.url).url, "chat", hello("chat")).status_code == 200
