"""The real OpenClaw. It is slow to start, so the tests share one home and one gateway."""

import os
import signal

import pytest

from tests.hosts.adapters.errand import (
    GATE_WORD,
    QUESTION,
    TASK,
    Errand,
    assert_done,
    reading,
    rewrites,
    write_files,
)
from tests.hosts.adapters.hosts import OpenClaw
from tests.provider import NOTES, Provider, error
from tests.rig.network import loopback_only

pytestmark = pytest.mark.slow

BUDGET = 26_000
ROUNDS = reading(16, lambda name: ("read", {"path": name}), ("exec", {"command": "cat < sync.log | cat"}))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with loopback_only(), Provider(None, skips_asides=True) as provider:
        host = OpenClaw(tmp_path_factory.mktemp("a home"), BUDGET)
        write_files(host.work, len(ROUNDS), 100)
        # The profile that onboarding chooses, which hides plug-in tools unless they are allowed.
        host.configure(provider.url, tools={"profile": "coding"})
        yield host, provider


@pytest.fixture
def provider(world):
    for seen in (world[1].requests, world[1].turns, world[1].calls_for_notes):
        seen.clear()
    return world[1]


def test_example_does_the_errand(world, provider):
    provider.model = Errand(ROUNDS[:7], [])

    printed = world[0].example(TASK, QUESTION)

    assert 'It displaces "legacy"' in printed
    assert f"The word is {GATE_WORD}." in printed
    assert_done(provider, BUDGET, most_rewrites=1)
    assert len(provider.calls_for_notes) == 1 and NOTES in provider.model.asked.text


class TestGateway:
    @pytest.fixture(scope="class")
    @staticmethod
    def host(world):
        world[0].run("elbowroom", "install", "openclaw")
        with world[0].gateway():
            yield world[0]

    def test_errand_goes_on_when_python_is_killed(self, host, provider):
        errand = Errand(*(ROUNDS[at : at + 2] for at in range(0, 12, 2)), [])
        killed = []

        def killing(seen):
            if len(provider.turns) in (2, 14):
                [python] = host.pythons()
                os.kill(python, signal.SIGKILL)
                killed.append(python)
            return errand(seen)

        provider.model = killing
        for prompt in (TASK, *["Go on."] * 5, QUESTION):
            host.turn("long", prompt)

        provider.model = errand
        assert_done(provider, BUDGET, most_rewrites=2)
        assert len({*killed, *host.pythons()}) == 3
        assert "quarantin" not in host.log
        assert host.events("fault") == []

    def test_compact_folds_at_once_and_keeps_the_transcript(self, host, provider):
        provider.model = Errand(ROUNDS[:3], [])
        host.turn("manual", TASK)

        printed = host.run("openclaw", "sessions", "compact", "agent:main:manual", "--json")
        host.turn("manual", QUESTION)

        assert '"compacted": true' in printed
        assert_done(provider, BUDGET, most_rewrites=1)
        fit = [event.data for event in host.events("fit")][-1]
        assert fit["messages"] == 9 and fit["digest"]

    def test_one_turn_that_the_provider_refuses_is_folded_and_goes_on(self, host, provider):
        errand, refused = Errand(ROUNDS[:16]), []

        def limited(seen):
            if seen.tokens > 32_000:
                refused.append(seen)
                return error(400, f"This model's maximum context length is 32000 tokens, not {seen.tokens}.")
            return errand(seen)

        provider.model = limited

        assert host.turn("refused", TASK) == f"The word is {GATE_WORD}."
        assert len(refused) == 1
        assert GATE_WORD not in errand.asked.text

    def test_one_turn_stays_in_budget_with_the_mid_turn_check(self, host, provider):
        provider.model = Errand(ROUNDS[:12])

        host.turn("checked", TASK, model="small")

        assert_done(provider, BUDGET, most_rewrites=4)

    def test_turns_go_on_while_python_cannot_start(self, host, provider):
        settings = host.home / ".elbowroom" / "settings.toml"
        good = settings.read_text()
        settings.write_text("[openclaw]\nbudget = 'plenty'\n")
        for python in host.pythons():
            os.kill(python, signal.SIGKILL)
        provider.model = errand = Errand(ROUNDS[:2], [])

        assert host.turn("broken", TASK) == "I have read those."
        assert "[openclaw] in" in host.log
        assert provider.turns[-1].text.count("synced batch") > 200

        settings.write_text(good)
        host.turn("broken", QUESTION)
        assert errand.answer == GATE_WORD
        assert rewrites(provider.turns) == 0
