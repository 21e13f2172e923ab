"""A scripted summarising model on loopback, which speaks both APIs."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from elbowroom.digest.summary import SECTIONS


def notes(goal="Fix the build", files="None"):
    said = {"Goal": goal, "Files": files}
    return "\n".join(f"## {name}\n{said.get(name, 'None')}" for name in SECTIONS)


def good_notes(prompt):
    names = re.search(r"These names must appear: (.*)", prompt)
    return notes(files=names[1] if names else "None")


def agent_history(rounds, output_lines=40):
    """An Anthropic history in which each round edits a file and runs a test."""
    messages = [{"role": "user", "content": "Fix the build, and never touch legacy_api.py."}]
    for n in range(rounds):
        edit = {"file_path": f"src/part_{n}.py", "old_string": "a = 1", "new_string": f"a = {n}"}
        output = "\n".join(f"round {n} output {line} value {n * line}" for line in range(output_lines))
        calls = [("Edit", edit, "edited"), ("Bash", {"command": f"./probe {n}"}, output)]
        uses = [
            {"type": "tool_use", "id": f"{name}{n}", "name": name, "input": given} for name, given, _ in calls
        ]
        results = [
            {"type": "tool_result", "tool_use_id": f"{name}{n}", "content": text} for name, _, text in calls
        ]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    return messages


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append({"path": self.path, "headers": self.headers, "body": body})
        reply = self.server.script(body["messages"][-1]["content"])
        if isinstance(reply, str):
            reply = 200, [json.dumps(self._shaped(reply)).encode()]
        with suppress(ConnectionError):
            self.send_response(reply[0])
            self.send_header("location", "/elsewhere")
            self.end_headers()
            for piece in reply[1]:
                self.wfile.write(piece)

    def _shaped(self, text):
        if self.path.endswith("/messages"):
            blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": text}]
            return {"content": blocks, "usage": {"input_tokens": 900, "output_tokens": 100}}
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": 100}}

    def log_message(self, *_):
        pass


@contextmanager
def summary_server():
    """Set `script` to a function from the prompt to a text, or to a status and the pieces of a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.ending = good_notes, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.ending.set()
            server.shutdown()
