"""`elbowroom proxy` and `elbowroom run`."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from elbowroom.cli import main
from tests.home import write_settings
from tests.provider import Call
from tests.proxy.bodies import hello, post
from tests.proxy.clients import AGENTS
from tests.proxy.errand import DETAIL, Errand, files
from tests.proxy.serving import ELBOWROOM, ProxyProcess, http, metric

PROGRAM = """
import json, os, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}]}).encode()
for name, path in ("ANTHROPIC_BASE_URL", "/v1/messages"), ("OPENAI_BASE_URL", "/chat/completions"):
    urllib.request.urlopen(os.environ[name] + path, body).read()
json.dump(dict(os.environ), open(sys.argv[1], "w"))
sys.exit(7)
"""


def test_run_serves_any_program_and_ends_with_it(provider, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # It must be bypassed. If it were not, requests would come here with a whole URL as their path.
    monkeypatch.setenv("http_proxy", provider.url)
    options = ["--upstream", provider.url, "--store", "own.db"]
    assert main(["run", *options, "--", sys.executable, "-c", PROGRAM, "environment"]) == 7
    assert [turn.path for turn in provider.turns] == ["/v1/messages", "/v1/chat/completions"]
    assert all("elbowroom_recall" in turn.tools for turn in provider.turns)
    assert "requests: 2" in capsys.readouterr().err
    environment = json.loads((tmp_path / "environment").read_text())
    assert environment["ELBOWROOM_STORE"] == str(tmp_path / "own.db")
    with pytest.raises(httpx2.ConnectError):
        http.get(environment["OPENAI_BASE_URL"])


def test_the_proxy_of_a_run_is_closed_to_other_programs(provider, capfd):
    program = (
        "import os, re; os.environ.update({k: re.sub('/t/[^/]+', '', v) for k, v in os.environ.items()})"
    )
    assert main(["run", "--upstream", provider.url, "--", sys.executable, "-c", program + PROGRAM]) == 1
    assert "HTTP Error 401" in capfd.readouterr().err
    assert provider.requests == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "name the agent"),
        (["run", "--", "no-such-agent"], "no program 'no-such-agent'"),
        (["proxy", "--host", "0.0.0.0"], "needs access tokens"),
        (["proxy", "--tokens", "no-such-file"], "no-such-file"),
        (["proxy", "--allow-host", "https://a.example"], "no scheme"),
        (["proxy", "--port", "0", "--store", "mysql://localhost"], "postgresql://"),
    ],
)
def test_bad_arguments_name_their_cause(provider, capsys, arguments, cause):
    assert main([arguments[0], "--upstream", provider.url, *arguments[1:]]) == 2
    assert cause in capsys.readouterr().err


def test_a_port_in_use_is_named(provider, capsys):
    port = provider.url.rpartition(":")[2]
    assert main(["proxy", "--upstream", provider.url, "--port", port]) == 2
    assert f"cannot listen on 127.0.0.1 port {port}" in capsys.readouterr().err


def test_bad_settings_stop_the_proxy_at_its_start(provider, capsys):
    write_settings("[")
    assert main(["run", "--upstream", provider.url, "--", sys.executable, "-c", ""]) == 2
    assert "not valid TOML" in capsys.readouterr().err


@pytest.mark.slow
def test_a_proxy_that_is_told_to_end_finishes_its_open_requests(provider):
    with ProxyProcess(provider.url) as proxy:

        def model(seen):
            proxy.process.terminate()
            time.sleep(0.5)
            return ["Still here."]

        provider.model = model
        assert "Still here." in post(proxy.url, "chat", hello("chat")).text
        assert proxy.process.wait(30) == 0
        assert "requests: 1" in proxy.process.stdout.read()


@pytest.mark.slow
def test_run_leaves_an_interrupt_to_the_agent_and_passes_on_a_termination(provider):
    program = "import time; print(flush=True); time.sleep(60)"
    command = [*ELBOWROOM, "run", "--upstream", provider.url, "--", sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            running.wait(1)
        running.terminate()
        assert running.wait(30) == 128 + signal.SIGTERM


@pytest.mark.slow
def test_fifty_conversations_at_once(provider):
    errands = [Errand(lambda path: Call("read", {"path": path}), 8) for _ in range(50)]
    provider.model = lambda seen: errands[int(seen.headers["x-number"])](seen)

    def converse(number):
        agent = AGENTS[number % len(AGENTS)](proxy.url, files=files(8, 40), headers={"x-number": str(number)})
        return agent.ask(f"Read every module for client {number}, then tell me the watchword.")

    with ProxyProcess(provider.url, "--budget", 6_000, "--quiet") as proxy, ThreadPoolExecutor(50) as pool:
        assert all(DETAIL in answer for answer in pool.map(converse, range(50)))
        assert metric(proxy.url, "folds_total") >= 100
        assert (metric(proxy.url, "faults_total"), provider.rejections) == (0, [])
