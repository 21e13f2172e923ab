import json
import subprocess
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

import pytest

from elbowroom._base.faults import read_faults
from elbowroom.hosts.bridge import Server
from elbowroom.hosts.bridge.plugin import plugin_files
from tests.hosts.adapters.hosts import ROOT


class Service:
    METHODS = ("echo", "consult")

    def echo(self, text):
        return text

    def consult(self, ask):
        return ask("Well?")

    def private(self):
        raise AssertionError


def request(method, *, id=7, protocol=1, ask=False, **params):
    return json.dumps(
        {"id": id, "protocol": protocol, "method": method, "params": params, "ask": ask}
    ).encode()


def answers(*lines):
    written = []
    Server("pi", Service(), written.append).run(lines)
    return [json.loads(line) for line in written]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{not json", "JSONDecodeError"),
        (b"[" * 100_000, "RecursionError"),
        (request("echo", protocol=2, text=""), "another version"),
        (request("private"), "another version"),
        (request("echo"), "text"),
    ],
    ids=["not JSON", "deep", "newer protocol", "private method", "bad parameters"],
)
def test_a_bad_request_gets_an_error_and_the_next_an_answer(line, cause):
    got = answers(line, b"\r\n", request("echo", id=8, text="hello"))

    got.remove({"id": 8, "result": "hello"})
    [bad], [fault] = got, read_faults()
    assert cause in bad["error"] and cause in fault["error"]


def test_a_request_that_waits_for_the_model_holds_up_no_other():
    lines, written = SimpleQueue(), SimpleQueue()
    server = Thread(
        target=Server("pi", Service(), written.put).run, args=[iter(lines.get, None)], daemon=True
    )
    server.start()

    def exchange(line):
        lines.put(line)
        return json.loads(written.get(timeout=30))

    assert exchange(request("consult", ask=True)) == {"id": 7, "question": "Well?"}
    assert exchange(request("echo", id=8, text="hello")) == {"id": 8, "result": "hello"}
    assert exchange(b'{"id": 7, "reply": "Yes."}') == {"id": 7, "result": "Yes."}
    lines.put(None)
    server.join()


def test_a_question_fails_when_the_host_goes():
    assert "the host has gone" in answers(request("consult", ask=True))[-1]["error"]


@pytest.mark.slow
def test_the_javascript_end_survives_its_python(tmp_path):
    for path, text in plugin_files("openclaw", tmp_path).items():
        Path(path).write_text(text)
    tests = tmp_path / "bridge.test.js"
    tests.write_bytes(Path(__file__).with_name(tests.name).read_bytes())

    node = ROOT / ".tools/openclaw/node/bin/node"
    done = subprocess.run([node, "--test", "--test-reporter=tap", tests], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 7" in done.stdout
