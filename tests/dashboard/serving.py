"""A home with transcripts, an archive and a project, and a real dashboard in front of it."""

import contextlib
import http.client
import json
import threading
from urllib.parse import urlencode, urlsplit

from elbowroom import Engine
from elbowroom.dashboard.answers import Answers
from elbowroom.dashboard.server import Dashboard
from elbowroom.store import Event
from tests.replay import samples

MARKUP = '</script><img src=x onerror="window.ran=1"><!--<script>window.ran=1</script>'
TEST_LOG = f"{samples.passing_tests()}\nERROR {MARKUP} needle_in_log"
DAY = 86_400
KEY = "ghp_" + "a1B2c3D4e5F6" * 3


def messages():
    history = samples.conversation(
        samples.exchange("x", TEST_LOG, command=f"pytest -v # {MARKUP}"), samples.reads(14)
    )
    history[0]["content"] = f"Fix it {MARKUP}"
    return history


def write_transcripts(home):
    folder = home / ".claude" / "projects" / "-src-app"
    samples.write_rows(folder / "s1.jsonl", samples.claude_rows(messages(), compact_at=21))
    later = samples.claude_rows(
        samples.conversation(samples.reads(2)), session="s2", start=samples.START + 3 * DAY
    )
    samples.write_rows(folder / "s2.jsonl", later)
    samples.write_rows(
        home / ".codex" / "sessions" / "rollout-2026-05-28T20-26-40-c1.jsonl", samples.codex_rows(3)
    )


def fill_archive(session="live"):
    history = messages()
    with Engine(budget=4_000, project="/src/app") as engine:
        ends = range(1, len(history), 2)
        return [engine.fit({"model": samples.MODEL, "messages": history[:end]}, session) for end in ends]


def write_costly_session(home):
    """It has a subagent, one cache miss, and a project that ends in the same folders as another."""
    folder = home / ".claude" / "projects" / "-work-src-app"
    about = {"session": "s10", "cwd": "/home/work/src/app", "start": samples.START + 3 * DAY}
    rows = samples.claude_rows(samples.conversation(samples.reads(3)), **about)
    for row, cached in zip(rows[1::2], (0, 150_000, 0, 150_000), strict=True):
        usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": 150_000 - cached}
        row["message"]["usage"] = {**usage, "input_tokens": 10, "output_tokens": 100}
    samples.write_rows(folder / "s10.jsonl", rows)
    rows = samples.claude_rows(samples.conversation(samples.reads(2)), **about | {"session": "a7"})
    rows = [row | {"sessionId": "s10", "isSidechain": True} for row in rows]
    samples.write_rows(folder / "s10" / "subagents" / "agent-a7.jsonl", rows)


def run_behind_proxy(home, name="run", direct=0):
    """The transcript and the records that `elbowroom run` leaves. The last `direct` requests go past it."""
    history, start, fitted = samples.conversation(samples.reads(14)), samples.START + 5 * DAY, []
    rows = samples.claude_rows(history, session="run", cwd="/home/play/src/app", start=start)
    system = [{"type": "text", "text": "Answer briefly and check your work. " * 60}]
    now = start
    with Engine(budget=4_000, clock=lambda: now) as engine:
        for end in range(1, len(history) - 2 * direct, 2):
            now, reply = start + 10 * end - 5, rows[end]["message"]
            fitted.append(
                engine.fit({"model": samples.MODEL, "system": system, "messages": history[:end]}, name)
            )
            reply["usage"] = {"input_tokens": fitted[-1].tokens_after, "output_tokens": 100}
            usage = {
                "id": reply["id"],
                "model": samples.MODEL,
                "input": fitted[-1].tokens_after,
                "output": 100,
            }
            engine.store.save(session=name, events=[Event("usage", now + 5, usage)])
    shape = {"system": system, "tools": [{"name": "Read", "input_schema": {}}]}
    rows.append({"type": "api-request-shape", "sessionId": "run", "shape": shape})
    samples.write_rows(home / ".claude" / "projects" / "-play-src-app" / "run.jsonl", rows)
    return fitted


def write_project(folder):
    (folder / ".claude" / "agents").mkdir(parents=True)
    (folder / "CLAUDE.md").write_text(f"# {MARKUP}\n" + "Keep functions short and name them well.\n" * 120)
    for name, words in (("reviewer", 90), ("planner", 30)):
        text = f"---\nname: {name}\ndescription: {'checks work ' * words}\n---\nDo the job.\n"
        (folder / ".claude" / "agents" / f"{name}.md").write_text(text)


class Site:
    def __init__(self, dashboard):
        self.dashboard = dashboard
        self.url = dashboard.url

    def get(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(*self.dashboard.server_address, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers

    def ask(self, question, expect=200, **parameters):
        status, body, _ = self.get(f"{urlsplit(self.url).path}api/{question}?{urlencode(parameters)}")
        assert status == expect, body
        return json.loads(body)

    def key_of(self, id):
        return next(each["key"] for each in self.ask("conversations")["conversations"] if each["id"] == id)


@contextlib.contextmanager
def serving(directory, port=0):
    with (
        contextlib.closing(Answers(None, str(directory))) as answers,
        Dashboard(answers.questions, port) as dashboard,
    ):
        thread = threading.Thread(target=dashboard.serve_forever, args=[0.01])
        thread.start()
        try:
            yield Site(dashboard)
        finally:
            dashboard.shutdown()
            thread.join()
