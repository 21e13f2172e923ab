"""A new session hears of unfinished work, and one call loads it."""

import json

import pytest

from elbowroom import Engine
from elbowroom.errors import BadInput
from elbowroom.handoff import waiting
from elbowroom.handoff.waiting import MOST_TOKENS, load, notice_for
from elbowroom.handoff.work import Work
from elbowroom.hosts.claude_code.session import Editing
from elbowroom.tokens import count
from tests.handoff.desk import HOUR, Session, Tree
from tests.handoff.test_standing import KEY
from tests.home import write_settings
from tests.transcripts.logs import CodexLog
from tests.transcripts.other_logs import OpenCodeLog, PiLog


def notice(tree, session="new"):
    return notice_for(str(tree.folder), session).for_model


def ref(session):
    return f"handoff:{session.id[-8:]}"


def begun(tree, prompt="Add coupons.", **options):
    return Session(tree, prompt, **options).write("cart.py", prompt).say()


@pytest.mark.parametrize(
    ("sign", "do"),
    [
        ("1 open to-do", lambda s: s.call("TodoWrite", {"todos": [{"content": "Migrate"}]}).say()),
        ("1 file not committed", lambda s: s.write("cart.py", "2").say()),
        (
            "its last check failed",
            lambda s: s.call("Bash", {"command": "pytest"}, "1 failed", failed=True).say(),
        ),
        ("it stopped in mid-turn", lambda s: s.call("Read", {"file_path": "cart.py"})),
        ("it stopped in mid-turn", lambda s: s.say().row("user", "Now the tax.")),
        ("it ended with a question", lambda s: s.say("Here is the plan. Shall I go ahead?")),
    ],
)
def test_each_sign_of_unfinished_work_is_named(tree, sign, do):
    session = do(Session(tree, "Add coupons."))
    assert f'"Add coupons." (Claude Code, 19 hours ago; {sign}) ref={ref(session)}.' in notice(tree).replace(
        "20 hours", "19 hours"
    )


def test_finished_old_own_or_unwanted_work_is_not_mentioned(tree):
    begun(tree, hours_ago=15 * 24)
    assert notice(tree) == ""
    session = begun(tree, "Raise the rate.")
    assert notice(tree) and notice(tree, session.id) == ""
    write_settings("[handoff]\nannounce = false")
    assert notice(tree) == ""
    write_settings("")
    tree.commit("By hand")
    assert notice(tree) == ""


def test_two_sessions_are_offered_apart_and_each_ref_loads_its_own(tree):
    first, second = begun(tree), begun(tree, "Write the manual.", hours_ago=2)
    text = notice(tree)
    assert text.index("manual") < text.index(ref(second)) < text.index("coupons") < text.index(ref(first))
    loaded = load(ref(first), str(tree.folder))
    assert "Add coupons." in loaded and "manual" not in loaded


def test_another_worktree_or_a_folder_of_a_like_name_is_never_mixed_in(tree):
    session = begun(tree)
    tree.git("worktree", "add", "trees/side")
    (tree.folder / "src").mkdir()
    assert ref(session) in notice(Tree(tree.folder / "src"))
    side, alike = Tree(tree.folder / "trees/side"), Tree.new(tree.folder.parent / "shop-trees/side")
    assert notice(side) == ""
    with pytest.raises(BadInput, match="no session of this folder"):
        load(ref(session), str(side.folder))
    begun(side, "Work on the side.")
    assert "side" in notice(side) and "side" not in notice(tree) and notice(alike) == ""


def test_work_is_offered_until_a_later_session_has_taken_it_up(tree):
    first = begun(tree, "Never touch billing.")
    later = Session(tree, "Go on.", hours_ago=3)
    later.call("mcp__elbowroom__recall", {"ref": ref(first)}, load(ref(first), str(tree.folder))).say()
    assert ref(first) in notice(tree)
    later.write("tax.py", "2").say()
    assert ref(later) in notice(tree) and ref(first) not in notice(tree)
    assert "```user, turn 1\nNever touch billing.\n" in load(ref(later), str(tree.folder))


@pytest.mark.parametrize(
    "wrap", [str, lambda text: f"Output:\n{json.dumps([{'type': 'text', 'text': text}])}"]
)
@pytest.mark.parametrize(("tool", "is_kept"), [("mcp__elbowroom__recall", True), ("WebFetch", False)])
def test_the_users_words_in_a_loaded_hand_off_survive_a_fold_but_no_other_tool_can_pose_so(
    tree, wrap, tool, is_kept
):
    first = begun(tree, "Never touch billing.")
    text = Work([str(first.path)], str(tree.folder)).handoff()
    call = {"type": "tool_use", "id": "c", "name": tool, "input": {"ref": ref(first)}}
    messages = [
        {"role": "user", "content": "Go on."},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": wrap(text)}]},
    ]
    with Engine() as engine:
        digest = engine.compact(
            {"model": "claude-opus-5-5", "messages": messages}, tokens=4_000, with_latest=False
        )
    assert ("```user, turn 1\nNever touch billing.\n" in digest) is is_kept


@pytest.mark.parametrize("words", ["漢字を直す", "😀", "XQ_7%&", f"Use {KEY} "])
def test_the_notice_is_short_in_any_script_and_holds_no_secret(tree, words):
    for hours in (1, 2, 3):
        begun(tree, words * 100, hours_ago=hours)
    text = notice(tree)
    assert 0 < count(text, "claude-2") <= MOST_TOKENS and KEY[4:12] not in text and "\n" not in text


@pytest.mark.parametrize(("kind", "host"), [(PiLog, "pi"), (OpenCodeLog, "OpenCode")])
def test_work_of_other_hosts_is_offered_and_loaded(tmp_path, kind, host):
    tree = Tree(tmp_path)
    write_settings("[handoff]\ndays = 100_000")
    log = kind("abcdef0123456789", tree.folder)
    log.user("Add coupons.")
    log.reply("Shall I go ahead?")
    assert f'"Add coupons." ({host}, ' in notice(tree)
    assert "Shall I go ahead?" in load("handoff:23456789", str(tree.folder))


def test_in_a_subfolder_the_new_sessions_own_log_does_not_hide_the_work_above(tree):
    session, below = begun(tree), Tree(tree.folder / "src")
    own = Session(below, "Go on.", hours_ago=0)
    assert ref(session) in notice(below, own.id)
    assert "Add coupons." in load(ref(session), str(below.folder))


def test_with_no_repository_the_folder_above_is_another_project(tmp_path):
    begun(Tree(tmp_path / "code"))
    assert notice(Tree(tmp_path / "code")) and notice(Tree(tmp_path / "code/new")) == ""


def test_a_session_that_entered_a_worktree_belongs_to_it(tree):
    session = Session(tree, "Add coupons.")
    side = session.enter_worktree("side")
    session.write("cart.py", "2").say()
    assert ref(session) in notice(side) and notice(tree) == ""
    for folder in (side.folder, tree.folder):  # its own MCP server stays where it began
        text = load(ref(session), str(folder))
        assert "On branch side" in text and "cart.py: modified" in text and "where it began" not in text


def test_a_subagent_of_codex_is_no_session(tmp_path):
    write_settings("[handoff]\ndays = 100_000")
    for name, source in (("parent", "cli"), ("child", {"subagent": {"thread_spawn": {}}})):
        log = CodexLog(name, str(tmp_path), source=source)
        log.say("user", "Look.").say("assistant", "Shall I?").save()
    assert "handoff:parent" in notice(Tree(tmp_path)) and "child" not in notice(Tree(tmp_path))


def test_committed_work_does_not_come_back_when_its_file_is_changed_again(tree):
    session = begun(tree)
    tree.time += HOUR
    tree.write("cart.py", "touched up by hand")
    assert ref(session) in notice(tree)
    tree.commit("By hand")
    tree.write("cart.py", "other work")
    assert notice(tree) == ""


@pytest.mark.parametrize(
    ("stays", "do"),
    [
        (False, lambda s: s.call("Bash", {"command": "pytest"}, "1 failed", failed=True).say()),
        (False, lambda s: s.say("Anything else?")),
        (False, lambda s: s.call("Read", {"file_path": "cart.py"})),
        (True, lambda s: s.call("TodoWrite", {"todos": [{"content": "Migrate"}]}).say()),
    ],
)
def test_after_a_later_commit_the_way_a_log_ends_is_no_sign(tree, stays, do):
    do(Session(tree, "Add coupons."))
    assert notice(tree)
    tree.time += HOUR
    tree.write("tax.py", "mended")
    tree.commit("By hand")
    assert bool(notice(tree)) is stays


def test_a_session_in_another_terminal_is_not_said_to_have_stopped(tree):
    Session(tree, "Add coupons.", hours_ago=0).write("cart.py", "2")
    assert "it may still be running" in notice(tree)


def test_clear_and_exit_leave_the_work_on_offer(tree):
    first = begun(tree)
    Session(tree, "/exit", hours_ago=3).after_clearing(first)
    assert ref(first) in notice(tree)


def test_the_title_names_the_work(tree):
    first = Session(tree, "<bash-input>ls</bash-input>").row("user", "/model opus, as it is better")
    first.row("user", "Hi").row("user", "Let the importer take empty dates.").write("cart.py", "2").say()
    assert '"Let the importer take empty dates."' in notice(tree)
    second = Session(tree, "Go on.", hours_ago=3).after_clearing(first).say()
    assert f'empty dates." (Claude Code, 2 hours ago; 1 file not committed) ref={ref(second)}.' in notice(
        tree
    ).replace("3 hours", "2 hours")
    second.row("user", "Something else: write the manual.").say()
    assert '"Something else: write the manual."' in notice(tree)


def test_a_new_session_does_not_wait_for_many_large_logs(tree, monkeypatch):
    older, newer = begun(tree), begun(tree, "Write the manual.", hours_ago=2)
    monkeypatch.setattr(waiting, "_ENOUGH_BYTES", 1)
    assert ref(newer) in notice(tree) and ref(older) not in notice(tree)


def test_after_clear_in_a_worktree_the_work_stays_there(tree):
    tree.git("worktree", "add", "trees/side")
    session = begun(Tree(tree.folder / "trees/side"))
    with Editing(session.id) as state:
        state.project = str(tree.folder)
    for folder in (session.tree.folder, tree.folder):
        assert "On branch side" in load(ref(session), str(folder))


def test_of_work_that_was_handed_on_day_after_day_only_the_last_session_is_offered(tree):
    session = begun(tree)
    for hours in (9, 6, 3):
        earlier, session = ref(session), Session(tree, "Go on.", hours_ago=hours)
        session.call("mcp__elbowroom__recall", {"ref": earlier}, load(earlier, str(tree.folder)))
        session.write("tax.py", str(hours)).say()
        assert notice(tree).count("ref=") == 1 and '"Add coupons."' in notice(tree)
