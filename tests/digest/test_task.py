"""Nothing reads as passed that was not seen to pass, and what the user said stays."""

import pytest

from tests.digest.test_digest import digest_of, section, start, task
from tests.engine.agent import Agent, service_log

FAILURE = "--- FAIL: TestSum (0.00s)"


def running(job):
    return f"Chunk ID: 1\nProcess running with session ID {job}\nOutput:\n"


def poll(agent, job, status, output):
    ended = f"Chunk ID: 2\nProcess exited with code {status}\nOutput:\n{output}"
    return agent.reply("", [("write_stdin", {"session_id": job}, ended)])


def test_a_check_that_runs_on_gets_the_outcome_that_a_later_call_brings():
    agent = start().run("go test ./...", running(7))
    assert "go test ./... -> not seen to end" in task(agent)
    assert f"go test ./... -> FAILED: {FAILURE}" in task(poll(agent, 7, 1, FAILURE))
    assert "Resolved" not in task(agent.run("go test ./...", running(8)))
    text = task(poll(agent, 8, 0, "ok  sums 0.1s"))
    assert "Resolved" in text and "Open errors" not in text


@pytest.mark.parametrize(
    ("second", "resolved"),
    [
        ("cd api && go test -v -count=1 ./... | tail", True),
        ("cd api && go test -run=TestOther ./...", False),
        ("cd web && go test ./...", False),
    ],
)
def test_only_the_same_run_resolves_a_failure(second, resolved):
    assert ("Resolved" in task(start().run("cd api && go test ./...", FAILURE).run(second, "ok"))) is resolved


@pytest.mark.parametrize(
    "output",
    [
        "no route\n[Command finished with exit code 1]",
        '{"stdout": "", "exitCode": 2}',
        '{\n  "error": {"message": "sold out"}\n}',
        '{"status": "error"}',
        "The user denied this operation.",
        "错误：航班已满",
    ],
)
def test_each_hosts_way_to_report_a_failure_is_known(output):
    assert "Open errors" in task(start().reply("", [("book_flight", {"to": "Oslo"}, output)]))


@pytest.mark.parametrize(
    ("output", "clean"),
    [
        ("", True),
        ("On branch main\nnothing to commit, working tree clean", True),
        ("On branch main\nUntracked files:\n\tnew.py", False),
        ("位于分支 main\n\t修改：     a.py", False),
    ],
)
def test_git_is_called_clean_only_if_it_says_so(output, clean):
    assert (": clean" in task(start().run("git status", output))) is clean


def test_the_reason_for_refusing_a_call_is_kept():
    reason = (
        "The user doesn't want to proceed with this tool use. To go on, the user said:\nNever force-push."
    )
    agent = start().run("git push -f", reason)
    agent.history[-1]["content"][0]["is_error"] = True
    assert "refused $ git push -f, saying: Never force-push." in task(agent)


@pytest.mark.parametrize(
    "words",
    [
        "Exit code: 137 is what I get. Do not raise the memory limit.",
        "Observation: it only fails on Mondays. Find out why.",
        "<system-reminder>\nThe user sent a new message while you were working:\nStop.\n</system-reminder>",
    ],
)
def test_words_that_only_look_like_output_or_a_notice_stay_the_users(words):
    for agent in (Agent(), start().run("ls", "a.py").reply("Try:\n```sh\nmake\n```")):
        assert f"latest\n{words}\n" in section(digest_of(agent.user(words).reply("Yes.")), "Instructions")


@pytest.mark.parametrize(
    "rule", ["Orders of kind {} must be kept for a year. ", "第{}类订单必须保存一年，不得提前删除。"]
)
def test_a_long_specification_stays_whole_and_a_log_of_its_length_does_not(rule):
    specification, log = "".join(map(rule.format, range(90))).strip(), service_log(1, 60)
    agent = start().reply("Yes.").user(specification).reply("Yes.").user(log).reply("Yes.").user("Go on.")
    text = digest_of(agent, 20_000)
    assert specification in text and log not in text
