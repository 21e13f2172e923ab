"""The hooks, in the real Codex."""

import json
import re

import pytest

from tests.hosts.claude_code.test_mod import DIGEST, RULES, SKILL, SUMMARY
from tests.provider import Call, Provider, Reply, call, script
from tests.proxy.agents import Codex
from tests.rig.fixtures import box
from tests.rig.sandbox import ELBOWROOM

__all__ = ["box"]
pytestmark = pytest.mark.slow

TASK = "Never touch the billing module."
FULL = {"input_tokens": 70_000, "output_tokens": 5, "total_tokens": 70_005}


def shell(command):
    return Call("exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)")


def run(box, model, *words, broken=False):
    """The flag stands for the trust that a user gives once. These hooks are the test's own."""
    agent = Codex(box)
    with Provider(model) as api:
        variables = agent.point_at(api.url)
        box.execute([ELBOWROOM, "install", "codex", "--budget", "64k"], env=variables)
        if broken:
            box.write(".elbowroom/store.db", "This is no database. " * 100)
        command = [*agent.program, *agent.arguments[:-1], "--dangerously-bypass-hook-trust", *words]
        done = box.execute(command, env=variables)
    assert done.returncode == 0, done.stderr
    return api


def forgetful(*turns):
    scripted = script(*turns)
    return lambda seen: [SUMMARY] if "CHECKPOINT COMPACTION" in seen.text[-1_000:] else scripted(seen)


def test_three_compactions_keep_every_rule_word_and_finding_and_an_original_is_recalled(box):
    box.write("project/AGENTS.md", "\n".join(RULES))
    box.write("project/ship/SKILL.md", "\n".join(SKILL))
    box.write("project/secret.txt", "The gate word is quince.")
    turns = [[shell("cat ship/SKILL.md")], [shell("cat secret.txt")]]
    for number in range(30):
        parts = [f"Finding {number}: the lease of shard {number} expires early.", shell("true")]
        turns.append(Reply(parts, FULL) if number % 10 == 9 else parts)

    def tool(name, **arguments):
        return [Call("exec", f"text(await tools.mcp__elbowroom__{name}({json.dumps(arguments)}))")]

    def recall(seen):
        return tool("recall", ref=re.search(r"ref=(er_\w+) line \d+ \(result", seen.results[-1])[1])

    api = run(box, forgetful(*turns, [shell("sleep 3")], tool("search", query="gate word"), recall), TASK)

    last = api.turns[-1]
    assert sum("CHECKPOINT COMPACTION" in seen.text for seen in api.turns) == 3
    assert [line for line in (*RULES, *SKILL, TASK) if line not in last.text] == []
    assert all(last.text.count(f"Finding {number}:") == 1 for number in range(30))
    assert last.text.count(DIGEST) == last.text.count(RULES[7]) == 1 and "quince" in last.results[-1]
    assert not (box.home / ".elbowroom/claude-code/faults.jsonl").exists()


def test_with_a_broken_archive_codexs_own_compaction_stands(box):
    api = run(box, forgetful(Reply([shell("true")], FULL)), TASK, broken=True)
    assert SUMMARY in api.turns[-1].text and DIGEST not in api.turns[-1].text


def test_a_check_that_says_how_it_ended_is_shortened_and_any_other_output_keeps_its_status(box):
    passing = "".join(f"tests/test_a.py::test_{number} PASSED\n" for number in range(300))
    box.write("project/log.txt", f"{passing}=== 300 passed in 2.1s ===\n")
    box.write("project/Makefile", "test:\n\t@cat log.txt\n")
    turns = [[call("exec_command", cmd=command)] for command in ("make test", "seq 2000; exit 3")]
    check, other = run(box, script(*turns), "-m", "gpt-5.5", TASK).turns[-1].results
    assert "300 passed" in check and "[elbowroom" in check and len(check) < 2_000
    assert "exited with code 3" in other and "\n1999\n" in other


def test_a_session_that_keeps_no_log_is_no_fault(box):
    api = run(box, forgetful(Reply([shell("true")], FULL)), "--ephemeral", TASK)
    assert SUMMARY in api.turns[-1].text and not (box.home / ".elbowroom/claude-code/faults.jsonl").exists()
