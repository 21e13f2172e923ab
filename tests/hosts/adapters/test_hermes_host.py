"""The real Hermes, which finds the plug-in by its entry point."""

import sqlite3
from contextlib import closing

import pytest

from tests.hosts.adapters.errand import GATE_WORD, QUESTION, TASK, Errand, assert_done, reading, write_files
from tests.hosts.adapters.hosts import Hermes
from tests.provider import NOTES, Provider

pytestmark = pytest.mark.slow

BUDGET = 28_000
ROUNDS = reading(12, lambda name: ("read_file", {"path": name}), ("terminal", {"command": "sh sync.sh"}))
MEMORY = "The user wants distances in furlongs."
MEMORY_PROVIDER = f"""
from agent.memory_provider import MemoryProvider

class Diary(MemoryProvider):
    name = "diary"
    def is_available(self): return True
    def initialize(self, session_id, **kwargs): pass
    def get_tool_schemas(self): return []
    def on_pre_compress(self, messages): return {MEMORY!r}

def register(ctx):
    ctx.register_memory_provider(Diary())
"""


@pytest.fixture
def host(loopback, tmp_path):
    hermes = Hermes(tmp_path / "a home", BUDGET)
    write_files(hermes.work, len(ROUNDS), 100)
    (hermes.work / "sync.sh").write_text("cat sync.log")
    return hermes


def stored(host, query):
    with closing(sqlite3.connect(host.home / ".hermes" / "state.db")) as database:
        return [row[0] for row in database.execute(query)]


@pytest.mark.parametrize("in_place", [True, False], ids=["same session", "new session at each fold"])
def test_example_does_the_errand(host, in_place):
    host.write(".hermes/plugins/diary/__init__.py", MEMORY_PROVIDER)
    with Provider(Errand(ROUNDS, []), skips_asides=True) as provider:
        host.configure(provider.url, memory={"provider": "diary"}, compression={"in_place": in_place})

        printed = host.example(TASK, QUESTION)

    assert 'It displaces "compressor"' in printed
    assert f"The word is {GATE_WORD}." in printed
    assert_done(provider, BUDGET, most_rewrites=3)
    assert provider.model.asked.text.count(MEMORY) == provider.model.asked.text.count(NOTES) == 1
    assert host.events("fault") == []
    assert len({event.session for event in host.events("fit")}) == 1
    assert (len(stored(host, "select id from sessions")) == 1) == in_place
    results = stored(host, "select content from messages where role = 'tool'")
    assert any(result.count("synced batch") == 239 for result in results)


@pytest.mark.parametrize(
    ("api_mode", "path", "telltale"),
    [("anthropic_messages", "", "system"), ("codex_responses", "/v1", "input")],
)
def test_errand_in_the_other_apis(host, api_mode, path, telltale):
    with Provider(Errand(ROUNDS[:8]), skips_asides=True) as provider:
        named = {"name": "mock", "base_url": provider.url + path, "api_key": "dummy", "api_mode": api_mode}
        model = {"provider": "custom:mock", "base_url": named["base_url"]}
        host.configure(provider.url, model, custom_providers=[named])
        host.run("elbowroom", "install", "hermes")

        host.run("hermes", "chat", "--quiet", "--query", TASK)

    assert telltale in provider.turns[0].body
    assert_done(provider, BUDGET, most_rewrites=2)
    assert host.events("fault") == []


def test_nothing_is_cut_where_the_toolsets_leave_out_recall(host):
    with Provider(Errand(ROUNDS[:2], []), skips_asides=True) as provider:
        host.configure(provider.url)
        host.run("elbowroom", "install", "hermes")

        host.run("hermes", "chat", "--quiet", "--toolsets", "file,terminal", "--query", TASK)

    assert "elbowroom_recall" not in provider.turns[-1].tools
    assert provider.turns[-1].text.count("synced batch") == 239
