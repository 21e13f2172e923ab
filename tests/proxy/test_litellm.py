"""The callback, inside LiteLLM's real gateway and on PostgreSQL, with only loopback in reach."""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from elbowroom._base.references import ref_of
from elbowroom.proxy.access import fingerprint
from elbowroom.store import open_store
from tests.provider import Call, Provider, error, script
from tests.proxy.bodies import hello, long_history, post, server_log, with_a_long_log
from tests.proxy.clients import AGENTS
from tests.proxy.errand import REF, Errand, assert_done_well, digest_of, files, recall, search
from tests.proxy.serving import http, wait_until
from tests.rig.network import loopback_only
from tests.store.postgres import running_server

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAM = ROOT / ".tools/litellm/bin/litellm"
PORT = 4000  # the network is this module's own
URL = f"http://127.0.0.1:{PORT}"
BUDGET = 9_000
MASTER_KEY = "sk-dummy"
OFFLINE = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"]


def settings_for(provider):
    def model(name, real, path=""):
        place = {"model": real, "api_base": provider.url + path, "api_key": "dummy"}
        return {"model_name": name, "litellm_params": place}

    return {
        "model_list": [
            model("claude-opus-4-6", "anthropic/claude-opus-4-6"),
            model("gpt-5", "openai/gpt-5", "/v1"),
            model("smart", "anthropic/claude-opus-4-7"),
        ],
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "general_settings": {"master_key": MASTER_KEY, "custom_auth": "litellm_site.check_key"},
        "litellm_settings": {"callbacks": ["elbowroom.proxy.litellm.callback", "litellm_site.bills"]},
        "callback_settings": {"elbowroom": {"budget": BUDGET, "store": "os.environ/ARCHIVE"}},
    }


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    assert PROGRAM.exists(), "LiteLLM is missing; run .ci/tools/litellm.sh"
    home = tmp_path_factory.mktemp("litellm")
    with ExitStack() as stack:
        stack.enter_context(loopback_only())
        postgres, provider = stack.enter_context(running_server()), stack.enter_context(Provider())
        (home / "config.yaml").write_text(json.dumps(settings_for(provider)))
        shutil.copy(Path(__file__).with_name("litellm_site.py"), home)
        store = postgres.new_database()
        environment = {f"LITELLM_LOCAL_{name}": "True" for name in OFFLINE} | {
            "LITELLM_TELEMETRY_DISABLED": "true",
            "PATH": os.defpath,
            "HOME": str(home),
            "ELBOWROOM_HOME": str(home / "elbowroom"),
            "PYTHONPATH": str(ROOT / "src"),
            "ARCHIVE": store,
        }
        command = [PROGRAM, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(PORT)]
        output = stack.enter_context((home / "log").open("w"))
        process = stack.enter_context(
            subprocess.Popen(command, env=environment, cwd=home, stdout=output, stderr=output)
        )
        stack.callback(process.kill)
        while True:
            assert process.poll() is None, (home / "log").read_text()
            with suppress(httpx2.TransportError):
                if http.get(f"{URL}/health/liveliness").is_success:
                    break
            time.sleep(0.2)
        yield SimpleNamespace(provider=provider, postgres=postgres, store=store, home=home)


@pytest.fixture
def provider(running):
    provider = running.provider
    provider.model, provider.window = script(), 10**9
    for seen in (provider.requests, provider.turns, provider.rejections, provider.calls_for_notes):
        seen.clear()
    return provider


@pytest.fixture
def key(request):
    return "sk-dummy-" + fingerprint(request.node.name)[:12]


def send(key, body, api="chat", **headers):
    return post(URL, api, body, headers={"authorization": f"Bearer {key}", **headers})


def sessions_of(running, key):
    with closing(open_store(running.store, tenant=fingerprint(key))) as store:
        return store.sessions()


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("kind", AGENTS)
def test_an_errand_goes_through_folds_and_recalls_and_every_round_is_billed(
    running, provider, key, kind, stream
):
    errand = provider.model = Errand(lambda path: Call("read", {"path": path}), 14)
    agent = kind(URL, stream=stream, files=files(14, 40), headers={"x-litellm-api-key": key})
    assert_done_well(errand, provider, agent.ask("Read every module, then tell me the watchword."), BUDGET)
    assert "elbowroom" not in str(agent.history)

    def billed():
        bills = map(json.loads, (running.home / "bills.jsonl").read_text().splitlines())
        return sorted(tokens for payer, tokens in bills if payer == fingerprint(key))

    wait_until(lambda: len(billed()) == len(provider.requests))
    assert billed() == sorted(seen.tokens for seen in provider.requests)


def test_a_key_cannot_recall_or_find_what_another_archived(provider, key):
    session = {"x-elbowroom-session": "the same"}
    send(key, with_a_long_log("chat"), **session)
    ref = REF.search(provider.turns[0].text)[0]
    for asking, finds in ((key + "-other", False), (MASTER_KEY, False), (key, True)):
        provider.model = script([recall(ref, lines="701"), search("worker 700")])
        assert send(asking, hello("chat"), **session).status_code == 200
        assert ["job 4900" in result for result in provider.turns[-1].results] == [finds, finds]


def test_the_tenant_is_the_key_that_litellm_accepted_and_not_another_header(running, provider, key):
    send(key + "-named", hello("chat"), **{"x-litellm-api-key": key})
    assert (len(sessions_of(running, key)), sessions_of(running, key + "-named")) == (1, [])


@pytest.mark.parametrize(("unknown", "status"), [("sk-wrong", 401), ("while-the-key-database-is-down", 200)])
def test_nothing_is_archived_or_cut_for_a_key_that_litellm_does_not_know(running, provider, unknown, status):
    assert send(unknown, with_a_long_log("chat")).status_code == status
    assert sessions_of(running, unknown) == []
    assert not any(REF.search(seen.text) or seen.tools for seen in provider.turns)


def test_a_gateways_name_for_a_model_is_counted_as_that_model(provider, key):
    for model in ("gpt-5", "smart"):
        assert send(key + model, long_history("chat", 10, model=model)).status_code == 200
    assert [bool(digest_of(turn)) for turn in provider.turns] == [False, True]


def test_a_refusal_is_mended_or_passed_on_as_by_the_proxy(provider, key):
    provider.window = 4_000
    assert send(key, long_history("chat", 8)).status_code == 200
    assert len(provider.rejections) == 1
    provider.model = lambda seen: error(429, "slow down")
    answer = send(key, hello("chat"))
    assert (answer.status_code, "slow down" in answer.text) == (429, True)


def test_other_routes_are_left_alone(provider):
    listed = http.get(f"{URL}/v1/models", headers={"authorization": f"Bearer {MASTER_KEY}"}).json()
    assert "smart" in [model["id"] for model in listed["data"]]


def test_the_gateway_goes_on_while_postgresql_is_frozen(running, provider, key):
    with running.postgres.frozen():
        assert send(key, with_a_long_log("chat")).status_code == 200
    assert provider.turns[0].results == [server_log(1_500)]
    wait_until(lambda: sessions_of(running, key))
    with closing(open_store(running.store, tenant=fingerprint(key))) as store:
        assert store.read(ref_of(server_log(1_500))) == server_log(1_500)
