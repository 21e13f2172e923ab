"""Show that a change leaves every request as it was.

    python benchmarks/same_bytes.py record FOLDER RECORDING    write down what this version sends
    python benchmarks/same_bytes.py check FOLDER RECORDING     compare; exit with 1 if anything differs

FOLDER holds conversations (*.json.gz). Each is fitted request by request, at 64k and with a fixed clock.
Then three runs go through the proxy, one for each API, with folds, searches and recalls. `--only TEXT` keeps
the runs whose name contains TEXT.

Only the public interface is used, so `PYTHONPATH=OLD_CHECKOUT/src` records an earlier release.
"""

import argparse
import difflib
import gzip
import hashlib
import json
import operator
import os
import re
import subprocess
import sys
import tempfile
import threading
import urllib.request
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from pathlib import Path

BUDGET = 64_000
FIELDS = {
    "anthropic": {"model": "claude-opus-5-5", "max_tokens": 8192, "thinking": {"type": "adaptive"}},
    "openai": {"model": "gpt-5.4"},
}
PATHS = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions", "responses": "/v1/responses"}
PROXY_TURNS = 14


class Tape:
    """The requests of one run. Each is kept as a hash, and as the lines that it adds to the one before."""

    def __init__(self):
        self.requests = []
        self._lines = []
        self._spelled = {}

    def _spell(self, message):
        # Most messages are the same objects in every request, so each is serialised once.
        if id(message) not in self._spelled:
            self._spelled[id(message)] = (message, json.dumps(message))
        return self._spelled[id(message)][1]

    def add(self, body, sent=None):
        """`sent` is the body as it was on the wire, where there was one."""
        key = "input" if "input" in body else "messages"
        lines = [json.dumps({**body, key: None}), *map(self._spell, body.get(key, ()))]
        kept = sum(takewhile(bool, map(operator.eq, self._lines, lines)))
        added = lines[kept:]
        digest = hashlib.sha256(sent or json.dumps([kept, added]).encode()).hexdigest()
        self.requests.append({"sha256": digest, "kept": kept, "added": added})
        self._lines = lines


def fit_conversation(path, scratch):
    from elbowroom import Engine

    recording = json.loads(gzip.decompress(path.read_bytes()))
    history, tape = recording["messages"], Tape()
    with Engine(scratch / "store.db", BUDGET, "o200k", clock=lambda: 1_800_000_000.0) as engine:
        for end in range(1, len(history)):
            if history[end]["role"] == "assistant" != history[end - 1]["role"]:
                request = {**FIELDS[recording["format"]], "messages": history[:end]}
                tape.add(engine.fit(request, recording["id"]).request)
    return tape.requests


def call_item(api, number, name, arguments):
    """A call as the API's history holds it."""
    call_id, spelled = f"call_{number}", json.dumps(arguments)
    if api == "anthropic":
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return {"role": "assistant", "content": [block]}
    if api == "openai":
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": spelled}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": spelled}


def reply_with(api, number, item):
    if api == "anthropic":
        usage = {"input_tokens": 10, "output_tokens": 5}
        return {"id": f"msg_{number}", "type": "message", **item, "stop_reason": "tool_use", "usage": usage}
    if api == "openai":
        choice = {"index": 0, "message": item, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return {"id": f"chat_{number}", "object": "chat.completion", "choices": [choice], "usage": usage}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    return {
        "id": f"resp_{number}",
        "object": "response",
        "status": "completed",
        "output": [item],
        "usage": usage,
    }


def answered(api, reply, output):
    """What a client adds to its history for a reply with one call."""
    if api == "anthropic":
        result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": output}
        return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": [result]}]
    if api == "openai":
        message = reply["choices"][0]["message"]
        return [message, {"role": "tool", "tool_call_id": message["tool_calls"][-1]["id"], "content": output}]
    call_id = reply["output"][-1]["call_id"]
    return [*reply["output"], {"type": "function_call_output", "call_id": call_id, "output": output}]


def first_request(api):
    schema = {"type": "object", "properties": {"command": {"type": "string"}}}
    history = [{"role": "user", "content": "Make the importer pass its tests. Never touch legacy_api.py."}]
    if api == "anthropic":
        tool = {"name": "Bash", "input_schema": schema}
        return {"model": "claude-opus-5-5", "max_tokens": 1000, "tools": [tool], "messages": history}
    if api == "openai":
        tool = {"type": "function", "function": {"name": "Bash", "parameters": schema}}
        return {"model": "gpt-4.1", "tools": [tool], "messages": history}
    tool = {"type": "function", "name": "Bash", "parameters": schema}
    return {"model": "gpt-5.4", "store": False, "tools": [tool], "input": history}


def output_of(turn):
    if turn % 2:
        return "".join(f"def step_{turn}_{k}(row):\n    return row[{k}] * {turn}\n" for k in range(90))
    passed = "".join(f"tests/test_import.py::test_row_{k} PASSED\n" for k in range(400))
    return f"{passed}=== 400 passed in 0.{turn}s ==="


def model_for(api, tape):
    """A model that runs commands, and before every third one searches and recalls."""
    calls = iter(range(1_000))
    turns = iter(range(1_000))

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["content-length"]))
            tape.add(json.loads(sent), sent)
            number = next(calls)
            if number % 5 == 2:
                name, arguments = "elbowroom_search", {"query": "step_1_7"}
            elif number % 5 == 3:
                ref = re.findall(r"er_[0-9a-f]{16}", sent.decode())[-1]
                name, arguments = "elbowroom_recall", {"ref": ref, "lines": "3-9"}
            else:
                turn = next(turns)
                name, arguments = "Bash", {"command": f"cat part_{turn}.py" if turn % 2 else "pytest -v"}
            body = json.dumps(reply_with(api, number, call_item(api, number, name, arguments))).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return Model


def run_proxy(api, scratch):
    tape, request = Tape(), first_request(api)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ThreadingHTTPServer(("127.0.0.1", 0), model_for(api, tape)) as upstream:
        threading.Thread(target=upstream.serve_forever, args=(0.01,), daemon=True).start()
        command = [sys.executable, "-m", "elbowroom", "proxy", "--port", "0", "--budget", "7000"]
        command += ["--upstream", f"http://127.0.0.1:{upstream.server_port}", "--store", scratch / "store.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as proxy:
            try:
                url = re.search(r"http://[\d.:]+", proxy.stdout.readline())[0] + PATHS[api]
                headers = {"content-type": "application/json", "x-elbowroom-session": "run"}
                for turn in range(PROXY_TURNS):
                    with opener.open(
                        urllib.request.Request(url, json.dumps(request).encode(), headers)
                    ) as got:
                        reply = json.load(got)
                    request["input" if api == "responses" else "messages"] += answered(
                        api, reply, output_of(turn)
                    )
            finally:
                proxy.kill()
        upstream.shutdown()
    return tape.requests


def lines_at(requests, number):
    lines = []
    for request in requests[: number + 1]:
        lines[request["kept"] :] = request["added"]
    return [piece for line in lines for piece in line.split("\\n")]


def first_difference(old, new):
    for number, (before, after) in enumerate(zip(old, new, strict=False)):
        if before["sha256"] != after["sha256"]:
            diff = difflib.unified_diff(lines_at(old, number), lines_at(new, number), n=1, lineterm="")
            shown = [f"    {line[:300]}" for line in list(diff)[2:24]] or [
                "    only in the spelling of its JSON"
            ]
            return "\n".join([f"request {number + 1} of {len(old)} differs", *shown])
    if len(old) != len(new):
        return f"{len(new)} requests in place of {len(old)}"
    return None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["record", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT")
    args = parser.parse_args()
    runs = {
        path.name.removesuffix(".json.gz"): partial(fit_conversation, path)
        for path in sorted(args.folder.glob("*.json.gz"))
    }
    if not runs:
        parser.error(f"no conversations (*.json.gz) in {args.folder}")
    runs |= {f"proxy-{api}": partial(run_proxy, api) for api in PATHS}
    runs = {name: run for name, run in runs.items() if args.only in name}
    if not runs:
        parser.error(f"no run's name contains {args.only!r}")
    for name in [name for name in os.environ if name.startswith("ELBOWROOM_")]:
        del os.environ[name]
    different = 0
    for name, run in runs.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(ELBOWROOM_HOME=scratch, ELBOWROOM_NOTES="off")
            requests = run(Path(scratch))
        path = args.recording / f"{name}.json.gz"
        if args.job == "record":
            args.recording.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(json.dumps(requests).encode(), 1))
            print(f"{name}: {len(requests)} requests", flush=True)
        else:
            difference = first_difference(json.loads(gzip.decompress(path.read_bytes())), requests)
            different += difference is not None
            print(f"{name}: {difference or f'the same in {len(requests)} requests'}", flush=True)
    sys.exit(1 if different else 0)


if __name__ == "__main__":
    main()
