"""Record what a release offers and what it leaves on a user's disk, for later versions to be tested against.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python -m tests.promises.record

Run it once for each release. The files of earlier releases stay as they are.
"""

import gzip
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2

from elbowroom import Engine, __version__
from tests.promises import dashboard, interface
from tests.promises.homes import INSTALLS, Home
from tests.promises.releases import FOLDER
from tests.provider import PATHS, Provider, call, script

REFERENCE = re.compile(r"er_[0-9a-f]{16}")
SETTINGS = """[claude_code]
cost_warnings = false
scope_files = 30

[models."my-local-model"]
window = 32768

[openclaw]
budget = 64000

[hermes]
budget = 64000
"""
ODD_TEXT = "getUserName snake_case Straße ＡＢＣ 数据库连接超时 ไฟล์ \0 \ud800\r\n"


def _history():
    messages = [{"role": "user", "content": "Make the importer pass its tests. Never touch legacy_api.py."}]
    for n in range(14):
        source = "".join(f"def step_{n}_{k}(row):\n    return row[{k}] * {n}\n" for k in range(30))
        log = "".join(f"tests/test_import.py::test_row_{k} PASSED\n" for k in range(150))
        name, given, output = (
            ("Bash", {"command": "pytest -v"}, f"{log}=== 150 passed in 0.{n}s ===")
            if n % 3 == 1
            else ("Read", {"file_path": f"src/part_{n}.py"}, source)
        )
        messages += [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": f"c{n}", "name": name, "input": given}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": output}]},
        ]
    return messages


def _library_store(path):
    request = {"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": _history()}
    with Engine(path, 5000, project="importer", clock=lambda: 1_800_000_000.0) as engine:
        turns = [
            engine.fit({**request, "messages": request["messages"][:length]}, "run")
            for length in range(1, len(request["messages"]) + 1, 2)
        ]
        assert any(turn.folded for turn in turns[:-1])
        sent = turns[-1].request
        refs = [*REFERENCE.findall(json.dumps(sent)), engine.compress(ODD_TEXT * 300, session="hook").ref]
        return {"request": request, "sent": sent, "originals": {ref: engine.recall(ref) for ref in refs}}


@contextmanager
def proxy_for(provider, store):
    """The URL of `elbowroom proxy`, which is stopped as a user would stop it."""
    command = [sys.executable, "-m", "elbowroom", "proxy", "--port", "0", "--budget", "6000", "--quiet"]
    command += ["--upstream", provider.url, "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            yield re.search(r"http://[\d.:]+", proxy.stdout.readline())[0]
        finally:
            proxy.terminate()


def take_turn(url, api, request, output):
    """Send the request, and add the reply to its history, with `output` as the result of its one call."""
    headers = {"x-elbowroom-session": api}
    reply = (
        httpx2.post(url + PATHS[api], json=request, headers=headers, trust_env=False, timeout=60)
        .raise_for_status()
        .json()
    )
    if api == "anthropic":
        result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": output}
        request["messages"] += [
            {"role": "assistant", "content": reply["content"]},
            {"role": "user", "content": [result]},
        ]
    elif api == "chat":
        message = reply["choices"][0]["message"]
        request["messages"] += [
            message,
            {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": output},
        ]
    else:
        result = {"type": "function_call_output", "call_id": reply["output"][-1]["call_id"], "output": output}
        request["input"] += [*reply["output"], result]


def _opening(api):
    schema = {"type": "object", "properties": {"file_path": {"type": "string"}}}
    history = _history()[:1]
    if api == "anthropic":
        return {
            "model": "claude-sonnet-4-5",
            "max_tokens": 1000,
            "tools": [{"name": "Read", "input_schema": schema}],
            "messages": history,
        }
    function = {"name": "Read", "parameters": schema}
    if api == "chat":
        return {
            "model": "gpt-4.1",
            "tools": [{"type": "function", "function": function}],
            "messages": history,
        }
    return {"model": "gpt-5", "store": False, "tools": [{"type": "function", **function}], "input": history}


def _proxy_store(path):
    """For each API, a conversation that has just folded and then had a search that the client never saw."""
    found = {}
    read = [call("Read", file_path="src/part.py")]
    with Provider(lambda seen: read) as provider, proxy_for(provider, path) as url:
        for api in PATHS:
            request = _opening(api)
            provider.model, provider.turns = lambda seen: read, []
            while not provider.breaks:
                n = len(provider.turns)
                source = "".join(f"def step_{n}_{k}(row):\n    return row[{k}] * {n}\n" for k in range(30))
                take_turn(url, api, request, source)
            provider.model = script([call("elbowroom_search", query="step_0_7")], read)
            take_turn(url, api, request, "pass")
            last = provider.turns[-1]
            assert "step_0_7" in last.results[-1] and len(provider.breaks) == 1
            found[api] = {"request": request, "fixed": last.fixed, "steps": last.steps}
    return found


def _install(root, arguments, before):
    home = Home(root)
    home.write(before)
    found = {"arguments": arguments, "before": home.files()}
    home.elbowroom("install", *arguments)
    return {**found, "after": home.files()}


def _used_home(root):
    """Settings, and the hooks' state after two of the three like calls that make a loop."""
    home = Home(root)
    home.write({".elbowroom/settings.toml": SETTINGS})
    for _ in range(2):
        assert "loop" not in home.elbowroom("hook", given=home.repeated_call())
    return home.files()


def record(scratch):
    os.environ.update(HOME=str(scratch), ELBOWROOM_HOME=str(scratch / "unused"))
    engine = Engine("archive.db", 5000, "o200k", compress=False, summarizer=False, project="importer")
    return {
        "interface.json": interface.describe(),
        "library.json": _library_store(scratch / "library.db"),
        "library.db": (scratch / "library.db").read_bytes(),
        "dashboard.json": dashboard.describe(scratch, scratch / "library.db"),
        "proxy.json": _proxy_store(scratch / "proxy.db"),
        "proxy.db": _checkpointed(scratch / "proxy.db"),
        "engine.pickle": pickle.dumps(engine),
        "installs.json": {
            name: _install(scratch / str(n), *INSTALLS[name]) for n, name in enumerate(INSTALLS)
        },
        "home.json": _used_home(scratch / "used"),
    }


def _checkpointed(path):
    with Engine(path) as engine:  # the last connection to close moves the write-ahead log into the file
        assert engine.store.check() == []
    return path.read_bytes()


if __name__ == "__main__":
    (FOLDER / __version__).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in record(Path(scratch)).items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            for place in (scratch, sys.prefix, os.getcwd()):
                assert place.encode() not in data, f"{name} names {place}"
            (FOLDER / __version__ / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))
