"""The providers' SDKs, through folds and recalls, against the strict provider."""

import time

import httpx2
import pytest

from tests.provider import Call
from tests.proxy.clients import AGENTS, API_ERRORS, Messages
from tests.proxy.errand import DETAIL, Errand, assert_done_well, files, kills
from tests.proxy.serving import ProxyProcess, metric, taking_turns, wait_until
from tests.store.postgres import running_server

BUDGET = 9_000
COUNT = 14
PROMPT = "Read every module, then tell me the watchword."


def read(path):
    return Call("read", {"path": path})


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("kind", AGENTS)
def test_an_errand_goes_through_folds_and_recalls(serve, provider, kind, stream):
    errand = provider.model = Errand(read, COUNT)
    agent = kind(serve(budget=BUDGET).url, stream=stream, files=files(COUNT, 40))
    assert_done_well(errand, provider, agent.ask(PROMPT), BUDGET)
    assert "elbowroom" not in str(agent.history)


@pytest.mark.slow
@pytest.mark.parametrize("kind", AGENTS)
def test_an_errand_goes_on_when_the_proxy_is_killed(provider, kind):
    with ProxyProcess(provider.url, "--budget", BUDGET) as proxy:
        errand = provider.model = Errand(read, COUNT, kills(proxy, COUNT))
        agent = kind(proxy.url, files=files(COUNT, 40))
        agent.history.append({"role": "user", "content": PROMPT})
        for _ in range(300):
            try:
                answer = agent.go_on()
                break
            except (*API_ERRORS, httpx2.TransportError):
                time.sleep(0.2)
    assert_done_well(errand, provider, answer, BUDGET)


@pytest.mark.slow
@pytest.mark.parametrize("kind", AGENTS)
def test_two_replicas_take_turns(provider, postgres_url, kind):
    errand = provider.model = Errand(read, COUNT)
    options = (provider.url, "--budget", BUDGET, "--store", postgres_url)
    with ProxyProcess(*options) as one, ProxyProcess(*options) as other, taking_turns(one, other) as url:
        answer = kind(url, files=files(COUNT, 40)).ask(PROMPT)
        served = [metric(replica.url, "requests_total") for replica in (one, other)]
    assert_done_well(errand, provider, answer, BUDGET)
    assert min(served) >= COUNT // 2


@pytest.mark.slow
def test_an_errand_goes_on_while_postgresql_is_down(provider):
    with running_server() as postgres:

        def restart():
            postgres.start()
            wait_until(lambda: metric(proxy.url, "store_up") == 1)

        errand = provider.model = Errand(read, COUNT, {6: (0, postgres.stop), 8: (0, restart)})
        with ProxyProcess(provider.url, "--budget", BUDGET, "--store", postgres.new_database()) as proxy:
            answer = Messages(proxy.url, files=files(COUNT, 40)).ask(PROMPT)
            assert metric(proxy.url, "faults_total") > 0
    assert DETAIL in answer
    assert (errand.was_in_view, provider.rejections) == (False, [])
