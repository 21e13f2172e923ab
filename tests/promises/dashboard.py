"""The fields that the dashboard's routes answer with, asked of the command as any release offers it."""

import json
import subprocess
import sys

import httpx2

from tests.replay import samples

# The keys of these tables are data.
_TABLES = ("texts", "models", "kinds")


def _fields(value, path):
    if isinstance(value, dict):
        inner = (
            _fields(item, f"{path}.{'*' if path.endswith(_TABLES) else key}") for key, item in value.items()
        )
        return {path}.union(*inner)
    if isinstance(value, list):
        return {path}.union(*(_fields(item, f"{path}[]") for item in value))
    return {path}


def _answers(http):
    def ask(route, **parameters):
        return http.get(f"api/{route}", params=parameters).raise_for_status().json()

    listed, found = ask("conversations"), ask("search", q="importer", session="run")
    keys = {each["id"]: each["key"] for each in listed["conversations"]}
    return {
        "spend": ask("spend", days=0, by="week", source="claude-code"),
        "conversations": listed,
        "conversation": [ask("conversation", key=keys[name]) for name in ("s1", "run")],
        "replay": ask("replay", key=keys["s1"], budget=32_000),
        "search": found,
        "text": ask("text", ref=found["hits"][0]["ref"]),
        "audit": ask("audit", client="claude-code"),
    }


def describe(home, store):
    """`store` is the library's archive that `record.py` makes."""
    rows = samples.claude_rows(samples.conversation(samples.reads(6)), compact_at=7)
    samples.write_rows(home / ".claude" / "projects" / "p" / "s1.jsonl", rows)
    (home / "CLAUDE.md").write_text("Keep functions short.\n" * 300)
    command = [sys.executable, "-m", "elbowroom", "dashboard", "--json", "--store", store, home]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
                return {route: sorted(_fields(answer, route)) for route, answer in _answers(http).items()}
        finally:
            server.terminate()
