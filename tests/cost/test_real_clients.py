"""The report against what a scripted provider served to Claude Code and Codex themselves."""

import json

import pytest

from elbowroom.transcripts import read_recording
from tests.cost.reports import counts
from tests.provider import Provider, Reply, call, plain_provider
from tests.proxy.agents import ClaudeCode, Codex
from tests.proxy.errand import Errand, files
from tests.proxy.serving import ELBOWROOM

pytestmark = pytest.mark.slow


def cost(box, *arguments):
    finished = box.elbowroom("cost", "--json", *arguments)
    assert (finished.returncode, finished.stderr) == (0, "")
    return json.loads(finished.stdout)


def test_claude_code_with_a_subagent_forks_of_forks_and_two_compactions(box):
    agent = call("Agent", description="Look", prompt="Look", run_in_background=False)
    calls = iter(
        [call("Bash", command="seq 500"), call("Write", file_path=str(box.project / "a"), content=""), agent]
    )

    def respond(request):
        n = len(api.turns)
        usage = {
            "input_tokens": n,
            "output_tokens": 10 * n,
            "cache_read_input_tokens": 1000 * n,
            "cache_creation_input_tokens": 100 * n,
        }
        return Reply([next(calls, "<summary>done</summary>")], usage)

    fork = "on -c --fork-session"
    runs = ["hello --allowedTools Bash,Write", "/compact -c", "again -c", fork, fork, "/compact -c", fork]
    with plain_provider(respond) as api:
        for arguments in runs:
            finished = box.run(api, "-p", *arguments.split(), "--output-format", "json")
    served = sum(range(len(api.turns) + 1))
    report = cost(box)
    assert counts(report["grand_total"])[1:] == (served, 10 * served, 1000 * served, 100 * served)
    assert report["grand_total"]["cost"] == pytest.approx(json.loads(finished.stdout)["total_cost_usd"])
    assert (report["parts"]["subagents"]["requests"], report["extra"]["compaction"]["requests"]) == (1, 2)
    assert report["why"]["largest_outputs"][0]["subject"] == "seq 500"
    assert not [
        warning for log in box.config.glob("projects/**/*.jsonl") for warning in read_recording(log).warnings
    ]


@pytest.mark.parametrize(("kind", "source"), [(ClaudeCode, "claude-code"), (Codex, "codex")])
def test_a_client_behind_the_proxy_is_counted_once(box, kind, source):
    agent = kind(box, files(16, 80))
    with Provider() as provider:
        provider.model = Errand(agent.read, 16)
        agent.run(provider.url, before=[*ELBOWROOM, "run", "--budget", agent.budget, "--"])
    report = cost(box, "--by", "session")
    total = report["grand_total"]
    paid = [*provider.turns, *provider.calls_for_notes]
    assert (
        total["requests"] == len(paid)
        and report["why"]["saved"]["notes"] == len(provider.calls_for_notes) > 0
    )
    assert total["input"] + total["cache_read"] + total["cache_write"] == sum(turn.tokens for turn in paid)
    assert [row["source"] for row in report["rows"]] == [source]
    assert report["why"]["saved"]["folds"] > 0
    assert report["why"]["saved"]["recall_cost"] > 0
    assert cost(box, "--source", source)["totals"]["requests"] > 16
