"""A fact is proven by the record, or it is left out."""

import pytest

from tests.digest.test_digest import digest_of, facts, section, start
from tests.engine.agent import Agent

FAILURE = "--- FAIL: TestSum (0.00s)"


def running(job):
    return f"Chunk ID: 1\nProcess running with session ID {job}\nOutput:\n"


def poll(agent, job, status, output):
    ended = f"Chunk ID: 2\nProcess exited with code {status}\nOutput:\n{output}"
    return agent.reply("", [("write_stdin", {"session_id": job}, ended)])


def test_to_dos_follow_both_kinds_of_list():
    todos = [{"content": "Add retries", "status": "completed"}, {"content": "Docs", "status": "pending"}]
    assert "- [pending] Docs" in facts(start().reply("", [("TodoWrite", {"todos": todos}, "ok")]))
    agent = start().reply("", [("TaskCreate", {"subject": "Add retries"}, "Task #4 created")])
    agent.reply("", [("TaskUpdate", {"taskId": "4", "status": "in_progress"}, "ok")])
    assert "- [in_progress] Add retries" in facts(agent)


def test_a_failure_behind_a_pipe_stands_until_the_check_passes():
    agent = start().run(
        "pytest -q | tail -3", "FAILED test_a.py::test_sum - assert 1 == 2\n1 failed, 4 passed"
    )
    assert "⇒ FAILED: FAILED test_a.py::test_sum" in facts(agent)
    text = facts(agent.run("pytest -v", "5 passed in 0.1s").edit("a.py", "1", "2"))
    assert "FAILED" not in text and "turn 2, before 1 more edit: $ pytest -v ⇒ passed: 5 passed" in text


def test_a_check_that_runs_on_gets_the_outcome_that_a_later_call_brings():
    agent = start().run("go test ./...", running(7))
    assert "id 7: $ go test ./..." in facts(agent) and "passed" not in facts(agent)
    text = facts(poll(agent, 7, 1, FAILURE))
    assert f"go test ./... ⇒ FAILED: {FAILURE}" in text and "id 7" not in text
    assert FAILURE in facts(agent.run("go test ./...", running(8)))
    text = facts(poll(agent, 8, 0, "ok  \tsums\t0.1s"))
    assert "⇒ passed" in text and FAILURE not in text


@pytest.mark.parametrize(
    ("second", "output", "is_mended"),
    [
        ("cd api && go test -v -count=1 ./...", "ok  \tsums\t0.1s", True),
        ("cd api && go test -run=TestOther ./...", "ok  \tsums\t0.1s", False),
        ("cd web && go test ./...", "ok  \tsums\t0.1s", False),
        ("cd api && go test ./... | head -1", "=== RUN   TestSum", False),
        ("cd api && go test ./...", "Command timed out after 2m 0s", False),
    ],
)
def test_only_the_same_run_passing_mends_a_failure(second, output, is_mended):
    text = facts(start().run("cd api && go test ./...", FAILURE).run(second, output))
    assert (FAILURE not in text and "⇒ passed" in text) is is_mended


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
    agent = start().reply("", [("book_flight", {"to": "Oslo"}, output)])
    assert "⇒ FAILED" in section(digest_of(agent), "Dialogue")


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ("git rebase --abort", ""),
        ("git rebase --continue", "Successfully rebased and updated refs/heads/fix."),
        ("git status", "On branch fix\nnothing to commit, working tree clean"),
    ],
)
def test_a_git_operation_is_named_until_it_ends(ending, output):
    agent = start().run("git rebase main", "CONFLICT (content): Merge conflict in a.py")
    assert "IN PROGRESS: git rebase" in facts(agent.run("git add a.py", ""))
    assert "IN PROGRESS" not in facts(agent.run(ending, output))


def test_files_are_listed_with_what_last_happened_to_them():
    agent = start().edit("a.py", "1", "2").edit("b.py", "1", "2").run("git mv a.py c.py && rm b.py", "")
    agent.run("rm d.py; true", "rm: cannot remove 'd.py': No such file or directory")
    assert facts(agent).split("\n")[2:-1] == [
        "- c.py: moved from a.py at turn 3",
        "- b.py: deleted at turn 3",
    ]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (
            "pytest",
            "<shell_metadata>\ntool terminated command after exceeding timeout 9 ms.\n</shell_metadata>",
        ),
        ("pytest", "....\n\n<bash_metadata>\nUser aborted the command\n</bash_metadata>"),
        ("pytest", "Wall time: 3.1 seconds\naborted by user"),
        ("pytest", '{"output": "Background process started", "session_id": "proc_1", "exit_code": 0}'),
        ("pytest", "..Segmentation fault (core dumped)"),
        ("pytest", "21 skipped in 0.1s"),
        ("pytest", "PreToolUse:Bash hook error: use uv run"),
        ("ruff check .", "a.py:1:8: F401 `os` imported but unused"),
        ("timeout 5 tsc | tail", ""),
        ("make -n test", "pytest"),
    ],
)
def test_a_run_that_proves_nothing_has_no_verdict(command, output):
    assert "⇒ no verdict" in facts(start().run(command, output))


def test_errors_that_a_passing_test_speaks_of_are_no_failure():
    assert "⇒ passed" in facts(start().run("pytest -s", "lost, 3 errors ignored\n21 passed in 1s"))


@pytest.mark.parametrize(
    "before",
    [
        ("cd /srv/other", ""),
        ("cd /srv/other && ls", "a.py"),
        ("git stash", "Saved working directory"),
        ("git stash -q && git status -s", ""),
        ("git checkout main", "Switched to branch 'main'"),
    ],
)
def test_a_pass_elsewhere_or_on_other_code_leaves_the_failure(before):
    agent = start().run("pytest", "1 failed in 1s").run(*before).run("pytest", "3 passed in 1s")
    assert "⇒ FAILED" in facts(agent) and "worked at" not in digest_of(agent)


def test_a_run_names_its_folder_where_that_tells_it_from_another():
    agent = start().run("cd /srv/a && pytest", "1 failed in 1s").run("cd /srv/b && pytest", "3 passed in 1s")
    assert "in /srv/a: $ pytest ⇒ FAILED" in facts(agent) and "in /srv/b: $ pytest ⇒ passed" in facts(agent)
    assert "FAILED" not in facts(agent.run("cd /srv/a && ls", "a.py").run("pytest", "3 passed in 1s"))


@pytest.mark.parametrize(
    ("command", "output", "name"),
    [
        ("git pull --rebase", "CONFLICT (content): a.py", "rebase"),
        ("git rebase main", 'Hinweis: Führen Sie dann "git rebase --continue" aus.', "rebase"),
        ("git status", 'On branch a\n  (use "git merge --abort" to abort the merge)', "merge"),
        ("git am a.patch", 'When you have resolved this problem, run "git am --continue".', "am"),
        ("git status; git diff", 'On branch a\n+Then run "git merge --abort".', ""),
    ],
)
def test_git_names_its_unfinished_operation(command, output, name):
    assert facts(start().run(command, output)).partition("IN PROGRESS: git ")[2].partition(" ")[0] == name


def test_changed_files_name_their_folder_once_and_leave_out_scratch():
    agent = start()
    for path in ("/tmp/try/probe.py", *(f"/home/dev/shop/{name}.py" for name in "abc")):
        agent.edit(path, "1", "2")
    text = facts(agent)
    assert text.count("/home/dev/shop/") == 1 and "- …/b.py: changed" in text and "probe" not in text


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("git rebase --continue | tail", "You must edit all merge conflicts and then"),
        ("git rebase --show-current-patch", "commit abc"),
        ("git rebase --continue 2>&1 | tail -1", "hint: mark them as resolved"),
        ("git cherry-pick abc", "[detached HEAD abc1234] Mend it"),
        ("cd ../lib && git status", "On branch vendor"),
    ],
)
def test_a_rebase_stays_named_while_nothing_has_ended_it(command, output):
    agent = start().run("git rebase main", "CONFLICT (content): a.py").run(command, output)
    assert "IN PROGRESS: git rebase" in facts(agent)


@pytest.mark.parametrize("command", ["test -f a.py && rm a.py || echo no", "git rm -n a.py", 'grep ">" a.py'])
def test_a_file_that_may_be_untouched_is_not_listed(command):
    assert "a.py" not in facts(start().run(command, ""))


@pytest.mark.parametrize(
    "wrapper", ["{}", "<system-reminder>\n[SYSTEM NOTIFICATION - NOT USER INPUT]\n\n{}\n</system-reminder>"]
)
def test_a_job_is_listed_until_its_end_is_seen(wrapper):
    agent = start().run("npm run dev", "Command running in background with ID: b7. Output")
    agent.reply("", [("TaskStop", {"task_id": "b7"}, "Error: permission denied")])
    agent.reply("", [("Agent", {"prompt": "Look."}, "The server b7 is still running.")])
    assert "id b7" in facts(agent)
    ended = "<task-notification>\n<task-id>b7</task-id><status>completed</status>\n</task-notification>"
    agent.user(wrapper.format(ended))
    assert "id b7" not in facts(agent)


@pytest.mark.parametrize(("output", "verdict"), [("3 passed in 1s", "passed"), ("collecting", "no verdict")])
def test_a_script_that_makes_one_call_counts_as_that_call_without_its_status(output, verdict):
    script = 'text((await tools.exec_command({cmd: "pytest -q", workdir: "/repo"})).output)'
    agent = Agent("responses").user("Go.")
    agent.history += [
        {"type": "custom_tool_call", "call_id": "1", "name": "exec", "input": script},
        {
            "type": "custom_tool_call_output",
            "call_id": "1",
            "output": f"Script completed\nWall time 1 s\nOutput:\n{output}",
        },
    ]
    assert f"$ pytest -q ⇒ {verdict}" in facts(agent)


def test_a_file_is_placed_in_the_folder_that_an_earlier_cd_led_to():
    assert "api/old.py: deleted" in facts(start().run("cd api", "").run("rm old.py", ""))
