import itertools

import pytest

from elbowroom import Engine
from tests.cost.reports import report, totals
from tests.transcripts.logs import ClaudeLog


@pytest.mark.parametrize("outputs", sorted(set(itertools.permutations((9, 9, 159)))))
@pytest.mark.parametrize("sessions", ["aaa", "aab", "abc"])
def test_miscounted_usage(outputs, sessions):
    logs = {name: ClaudeLog(name) for name in sessions}
    for name, output in zip(sessions, outputs, strict=True):
        logs[name].answer("msg_1", input=3, read=100, output=output).save()
    assert totals() == (1, 3, 159, 100, 0)


def test_inflated_savings():
    cap = 30_000
    output = "".join(f"INFO worker {number} finished {'.' * 970}\n" for number in range(10_000))
    assert len(output) > 9_900_000
    with Engine() as engine:
        short = engine.compress(output, tool="Bash", command="make", session="main", host_cap_chars=cap)
        allowed = engine.count(output[:cap]) - engine.count(short.text)
        assert 0 < report()["why"]["saved"]["net_tokens"] <= allowed
        recall = engine.tools("anthropic")[0]["name"]
        recalled = engine.call_tool(recall, {"ref": short.ref, "lines": "1-5"}, session="main")
        assert "worker 4 finished" in recalled
        assert report()["why"]["saved"]["net_tokens"] <= allowed - engine.count(recalled)
