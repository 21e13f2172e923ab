import pytest

from tests.hosts.adapters.errand import Errand, reading, write_files
from tests.provider import Provider
from tests.rig.fixtures import loopback  # noqa: F401

FILES = 14


@pytest.fixture(autouse=True)
def no_tracing(scratch_home, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")


@pytest.fixture
def provider(tmp_path, monkeypatch, no_tracing):
    """The errand, in two turns, with its files in the working folder and every SDK pointed at it."""
    write_files(tmp_path, FILES, 40)
    monkeypatch.chdir(tmp_path)
    rounds = reading(FILES)
    with Provider(Errand(rounds[:9], rounds[9:]), skips_asides=True) as scripted:
        scripted.keeps_alive = False  # the frameworks keep one client across the tests' event loops
        monkeypatch.setenv("OPENAI_BASE_URL", f"{scripted.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        yield scripted
