"""One task, begun in the real Claude Code and handed on through the real Codex, pi and OpenCode."""

import json
import re

import pytest

from tests.handoff.desk import Tree
from tests.hosts import test_codex_hooks as codex
from tests.hosts.adapters.coding_agents import OpenCode, Pi
from tests.hosts.claude_code.test_mod import DIGEST, TOOLS
from tests.hosts.claude_code.test_real_client import assert_no_fault
from tests.provider import Call, Provider, Reply, call, plain_provider, script
from tests.rig.fixtures import box

__all__ = ["box"]
pytestmark = pytest.mark.slow

TASK = "Add coupons, and never touch billing."
DEAD_END = "A trigger did not work, because the replica ignores it."

# More than a hand-off holds, in characters of one byte and of three.
REMARKS = [
    [f'Row {row} is "late".\n第 {row} 行的日期是空的。\n' * 80, call("Bash", command="true")]
    for row in range(14)
]


def is_long_and_whole(result):
    return len(result.encode()) > 30_000 and "truncated" not in result and "digest ends" in result


def offered(seen):
    return re.search(r"Unfinished here: .*? ref=(handoff:\w+)", seen.text)[1]


def test_a_task_goes_from_claude_code_to_codex_to_pi_to_opencode_and_back(box):
    Tree.new(box.project)
    box.elbowroom("install", "claude-code")
    with plain_provider(script(*REMARKS, [call("Bash", command="sed -i s/1/2/ cart.py")], [DEAD_END])) as api:
        box.run(api, "-p", TASK, *TOOLS)
    assert "Unfinished" not in api.turns[0].text

    def load_in_codex(seen):
        return [
            Call("exec", f"text(await tools.mcp__elbowroom__recall({json.dumps({'ref': offered(seen)})}))")
        ]

    edit = Reply(["Codex did the tax.", codex.shell("sed -i s/1/2/ tax.py")], codex.FULL)
    turns = codex.run(box, codex.forgetful([codex.shell("sleep 3")], load_in_codex, edit), "Go on.").turns
    assert TASK not in turns[0].text.replace(f'"{TASK}"', "")
    assert all(part in turns[2].results[-1] for part in (TASK, DEAD_END, "cart.py: modified"))
    assert is_long_and_whole(turns[2].results[-1])
    assert DIGEST in turns[-1].text and re.search(rf"```user.*\n{TASK}", turns[-1].text)

    for kind, before in ((Pi, "Codex"), (OpenCode, "pi")):
        work = call("bash", command=f"touch {kind.name}.py && sed -i s/1/3/ old.py", description="Edit")
        model = script(lambda seen: [call("elbowroom_recall", ref=offered(seen))], [work])
        with Provider(model, skips_asides=True, thinks=False) as api:
            host = kind(box, api.url)
            host.elbowroom("install", kind.name)
            host.turn("Go on.")
        assert f"({before}, " in api.turns[0].text and api.turns[0].text.count("ref=handoff:") == 1
        assert all(part in api.turns[1].results[-1] for part in (TASK, DEAD_END, "Codex did the tax."))
        assert is_long_and_whole(api.turns[1].results[-1])

    with plain_provider(script(lambda seen: [call("mcp__elbowroom__recall", ref=offered(seen))])) as api:
        box.run(api, "-p", "Go on.")
    assert "(OpenCode, " in api.turns[0].text and TASK in api.turns[-1].results[-1]
    assert is_long_and_whole(api.turns[-1].results[-1])
    assert_no_fault(box)
