"""A hand-off is checked against the repository each time that it is made."""

import re

import pytest

from elbowroom import AskInText, Engine
from elbowroom._base.references import REFERENCE
from elbowroom.handoff.work import Work
from tests.handoff.desk import HOUR, Session, Tree

KEY = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def work_of(session):
    work = Work([str(session.path)], str(session.tree.folder))
    work.archive()
    return work


def standing(session):
    return work_of(session).handoff().partition("## Repository")[2].partition("## References")[0]


def test_every_uncommitted_file_is_named_however_it_was_changed(tree):
    session = Session(tree, "Tidy up.").write("cart.py", "RATE = 2\n")
    tree.write("new dir/é.py", "")
    tree.git("mv", "tax.py", "levy.py")
    (tree.folder / "old.py").unlink()
    text = standing(session.say())
    for line in (
        "cart.py: modified",
        "new dir/é.py: untracked",
        "levy.py: renamed from tax.py",
        "old.py: deleted",
    ):
        assert f"- {line}\n" in text
    assert "On branch main, at " in text and "after this work" not in text


def test_what_changed_after_the_work_is_told_apart_from_the_work(tree):
    session = Session(tree, "Raise the rate.").write("cart.py", "RATE = 2\n").commit("Raise it").say()
    assert "after this work" not in standing(session)
    tree.time += HOUR
    tree.git("checkout", "-b", "hotfix")
    tree.write("tax.py", "RATE = 3\n")
    tree.commit("Mend the tax")
    tree.write("old.py", "")
    text = standing(session)
    assert "On branch hotfix" in text and "this work ended on main" in text
    assert re.search(r"1 commit came after this work ended:\n- \w+ Mend the tax\n", text)
    assert "read them again:\n- old.py\n- tax.py\n`" in text


def test_commits_that_head_no_longer_holds_are_named(tree):
    session = (
        Session(tree, "Two steps.").write("cart.py", "2").commit("Kept").write("tax.py", "3").commit("Lost")
    )
    assert "does not hold" not in standing(session.say())
    tree.git("reset", "--hard", "HEAD~")
    text = standing(session).partition("does not hold:")[2]
    assert "(on no branch: amended, rebased or reset) Lost" in text and "Kept" not in text
    assert "where it began:\n- tax.py\n`" in text
    tree.git("branch", "rescue", "HEAD@{1}")
    assert "(on rescue) Lost" in standing(session)


def test_git_and_not_the_log_says_whether_an_operation_is_in_progress(tree):
    session = Session(tree, "Merge it.")
    for branch in ("side", "main"):
        tree.git("checkout", "-B", branch, "main")
        tree.write("cart.py", branch)
        tree.commit(branch)
    session.call("Bash", {"command": "git merge side"}, tree.git("merge", "side", check=False), failed=True)
    assert "IN PROGRESS: git merge\nNot committed:\n- cart.py: IN CONFLICT" in standing(session)
    tree.git("merge", "--abort")
    assert "IN PROGRESS" not in work_of(session).handoff()


def test_documents_are_named_while_they_exist_and_with_no_repository(tmp_path):
    session = Session(Tree(tmp_path), "Plan it.").write("plans/one.md", "1").write("plans/two.md", "2").say()
    (tmp_path / "plans/two.md").unlink()
    text = standing(session)
    assert "- plans/one.md" in text and "two.md" not in text and "committed" not in text


def test_a_repository_with_no_commit_and_very_many_files(tmp_path):
    tree = Tree(tmp_path)
    tree.git("init", "-b", "main")
    for number in range(500):
        tree.write(f"a{number}.txt", "")
    text = standing(Session(tree, "Start.").write("z.py", "").say())
    assert "with no commit yet\nNot committed:\n- z.py: untracked" in text and "- and 461 more" in text


def test_secrets_are_masked_in_a_hand_off_but_not_in_the_sessions_own_resume_note(tree):
    session = Session(tree, f"Push with {KEY}.").call("Bash", {"command": f"curl -H 'token: {KEY}' x"}).say()
    assert KEY in work_of(session).resume_note(10_000)
    assert KEY[4:12] not in work_of(session).handoff()


def test_a_password_from_a_file_is_masked_where_it_stands_alone(tree):
    session = Session(tree, "Log in.").call("Bash", {"command": "cat .env"}, "DB_PASSWORD=hunter2go")
    text = work_of(session.say().row("user", "Try hunter2go again.").say()).handoff()
    assert "Try [secret] again." in text and "hunter2go" not in text


def test_the_latest_notes_and_the_hosts_summary_are_carried(tree):
    session = Session(tree, "Find the leak.").say()
    session.row("system", "", subtype="compact_boundary")
    session.row("user", "The pool was ruled out.", isCompactSummary=True).say()
    turns = [{"role": role, "content": "word " * 400} for role in ("user", "assistant") * 20]
    with Engine(budget=64_000) as engine:
        ask = AskInText(lambda _: "The lease cache leaks.")
        engine.fit({"model": "gpt-5", "messages": turns[:-1]}, session.id, fold=True, ask=ask)
    text = work_of(session).handoff()
    assert "The pool was ruled out." in text and "The lease cache leaks." in text


def test_every_reference_can_be_recalled_even_that_of_a_paste(tree):
    paste = "\n".join(f"2026-01-01 10:00:{n % 60:02} INFO batch={n} synced=1" for n in range(900))
    text = work_of(Session(tree, f"Why is this slow?\n{paste}\nPlease look.").say()).handoff()
    with Engine() as engine:
        assert paste in [engine.recall(ref) for ref in REFERENCE.findall(text)]


def test_long_prompts_do_not_leave_the_users_questions_without_answers(tree):
    session = Session(tree, "Start.")
    for number in range(30):
        session.row("user", f"Question {number}. " + "Please think about this part. " * 40)
        session.say(f"Answer {number}: the lease expires early.")
    text = work_of(session).handoff()
    assert all(f"Question {number}." in text and f"Answer {number}:" in text for number in range(30))


def test_a_file_of_the_same_name_in_another_folder_is_not_called_undone(tree):
    session = Session(tree, "Raise the rate.").call("Bash", {"command": "mkdir api; cd api"})
    assert "where it began" not in standing(session.call("Bash", {"command": "sed -i s/1/2/ cart.py"}).say())


def checks(session):
    return work_of(session.say()).handoff().partition("## Checks")[2].splitlines()[2:-2]


def test_a_check_names_the_folder_that_it_ran_in(tree):
    session = Session(tree, "Test it.").call("Bash", {"command": "make lint"})
    session.call("exec_command", {"cmd": "go test ./...", "workdir": str(tree.folder)})
    session.call("exec_command", {"cmd": "npm test", "workdir": str(tree.folder / "web app")})
    session.call("Bash", {"command": "cd api"}).call("Bash", {"command": "pytest"})
    assert checks(session) == ["make lint", "go test ./...", "cd 'web app' && npm test", "cd api && pytest"]


@pytest.mark.parametrize(
    ("is_offered", "commands"),
    [
        (
            True,
            ["uv run pytest -q tests/a.py -k 'a and b'", "make -j8 test lint", "npm run build >/dev/null"],
        ),
        (
            True,
            ["source .venv/bin/activate && CI=1 python -m pytest --tb=short", "go test -race . 2>&1 | tail"],
        ),
        (False, ["npx jest -u", "go test ./... -update", "pytest --snapshot-update", "yarn test -u"]),
        (False, ["cmake --install build", "docker build --push .", "gcc -o /usr/bin/x x.c", "make"]),
        (False, ["ssh prod pytest", "kubectl exec prod -- pytest", "sudo pytest", "pytest $(rm -rf x)"]),
        (False, ["DATABASE=prod pytest", "export DATABASE=prod; pytest", ". prod.env && pytest"]),
        (False, ["pytest > a.txt", "pytest 2>a.txt", "pytest | tee a.txt", "pytest | sort -o a.txt"]),
    ],
)
def test_only_known_programs_options_and_variables_are_called_safe(tree, is_offered, commands):
    for command in commands:
        session = Session(tree, "Test it.").call("Bash", {"command": command})
        assert checks(session) == ([command] if is_offered else [])


def test_in_the_middle_of_a_rebase_the_branch_is_named_and_no_work_is_called_undone(tree):
    tree.git("branch", "side")
    tree.write("cart.py", "main")
    tree.commit("Move on")
    tree.git("checkout", "side")
    session = Session(tree, "Rebase.").write("cart.py", "2").commit("Cart").write("tax.py", "3").commit("Tax")
    tree.git("rebase", "main", check=False)
    text = standing(session.say())
    assert "Rebasing branch side, at " in text and "cart.py: IN CONFLICT" in text
    assert "where it began" not in text and "does not hold" not in text
