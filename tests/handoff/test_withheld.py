"""The host keeps its own log, but no hand-off brings back from it what was forgotten or excluded."""

import json
import os
from pathlib import Path

import pytest

from elbowroom._base.faults import read_faults
from elbowroom._base.home import default_store, handoff_path
from elbowroom._base.references import ref_of
from elbowroom.cli import main
from elbowroom.errors import BadInput
from elbowroom.handoff.waiting import load
from elbowroom.hosts.claude_code import hook as claude_hook
from tests.cli.test_forget import SAID, WORD, holders
from tests.handoff.desk import Session
from tests.handoff.test_standing import KEY
from tests.handoff.test_waiting import begun, notice, ref
from tests.home import write_settings
from tests.hosts.claude_code.client import serve
from tests.transcripts.other_logs import OpenCodeLog


def hook(session, event, **fields):
    place = {"session_id": session.id, "cwd": str(session.tree.folder), "transcript_path": str(session.path)}
    return serve(claude_hook, {"hook_event_name": event, **place, **fields})


def after_clear(session):
    hook(session, "SessionEnd", reason="clear")
    return hook(session, "SessionStart", source="clear", session_id="next", transcript_path="next.jsonl")


def loaded(session):
    return load(ref(session), str(session.tree.folder))


def assert_no_hand_off(session, capsys, cause):
    assert notice(session.tree) == after_clear(session) == ""
    with pytest.raises(BadInput):
        loaded(session)
    for name in (session.id, str(session.path)):
        capsys.readouterr()
        assert main(["handoff", name]) != 0
        printed = capsys.readouterr()
        assert printed.out == "" and cause in printed.err
    hook(session, "PreCompact")
    assert not os.path.exists(handoff_path(session.id)) and read_faults() == []


@pytest.mark.parametrize("is_archived", [True, False])
@pytest.mark.parametrize("option", ["--session", "--project"])
def test_a_forgotten_session_has_no_hand_off_and_is_not_imported(tree, capsys, option, is_archived):
    session = begun(tree, SAID)
    assert WORD in notice(tree)
    if is_archived:
        assert main(["handoff", session.id]) == 0 and WORD in Path(handoff_path(session.id)).read_text()
        assert WORD in after_clear(session)
    assert main(["forget", option, session.id if option == "--session" else str(tree.folder)]) == 0
    assert_no_hand_off(session, capsys, "was forgotten")
    assert main(["import"]) == 0 and holders() == []


def test_nor_has_its_subagent(tree, capsys):
    session = begun(tree, SAID)
    log = session.path.with_suffix("") / "subagents" / "agent-a1.jsonl"
    log.parent.mkdir(parents=True)
    log.write_bytes(session.path.read_bytes())
    assert main(["forget", "--session", session.id]) == 0
    assert main(["handoff", str(log)]) != 0 and WORD not in capsys.readouterr().out


def test_an_excluded_project_has_no_hand_off_but_a_compaction_still_gets_its_note(tree, capsys):
    session = begun(tree, SAID)
    write_settings(f"[archive]\nexclude = [{json.dumps(str(tree.folder))}]")
    assert_no_hand_off(session, capsys, "excluded")
    assert WORD in hook(session, "SessionStart", source="compact")
    assert not os.path.exists(default_store())


@pytest.mark.parametrize("is_archived", [True, False])
def test_a_forgotten_text_is_left_out_and_the_rest_is_handed_on(tree, is_archived):
    session = begun(tree, SAID).row("user", "Now add the tax.")
    session.call("Bash", {"command": f"./open {WORD}"}, "refused", failed=True).say(f"{WORD} did not work.")
    session.row("system", "", subtype="compact_boundary")
    session.row("user", f"So far: the word is {WORD[:5]} and {WORD[5:]}.", isCompactSummary=True).say(
        "Go on?"
    )
    if is_archived:
        assert WORD[5:] + "." in loaded(session) and main(["import"]) == 0
    assert main(["forget", "--text", WORD]) == 0
    hook(session, "PreCompact")
    texts = [loaded(session), after_clear(session), hook(session, "SessionStart", source="compact")]
    assert all("Now add the tax." in text and WORD[5:] not in text for text in texts)
    assert ref(session) in notice(tree) and WORD not in notice(tree)
    assert main(["import", "--again"]) == 0 and holders() == []


def test_a_text_forgotten_by_its_reference_is_left_out(tree):
    session = Session(tree, SAID).write("tax.py", "2").say()
    assert WORD in loaded(session)
    assert main(["forget", ref_of(SAID)]) == 0
    assert WORD not in loaded(session) and holders() == []


@pytest.mark.parametrize("is_archived", [True, False])
@pytest.mark.parametrize("way", ["tool", "paste", "hook", "notice"])
def test_a_later_session_does_not_keep_or_pass_on_the_hand_off_that_it_loaded(tree, way, is_archived):
    first = begun(tree, f"{SAID} Use {KEY}.")
    later = Session(tree, "Go on.", hours_ago=3).say()
    if way == "tool":
        later.call("mcp__elbowroom__recall", {"ref": ref(first)}, loaded(first))
    elif way == "notice":
        loaded(first)
        later.row("user", f"<system-reminder>\n{notice(tree, later.id)}\n</system-reminder>")
    else:
        later.row(
            "user",
            ("{}" if way == "paste" else "<system-reminder>\n{}</system-reminder>").format(loaded(first)),
        )
    later.say().row("user", "Now add the tax.").say()
    if is_archived:
        loaded(later)
    assert main(["forget", "--session", first.id]) == 0
    assert holders() == []
    assert "Now add the tax." in loaded(later) and WORD not in loaded(later)
    assert main(["import"]) == 0 and holders() == []


def test_a_fresh_start_with_the_same_prompt_keeps_its_prompt(tree):
    first = begun(tree, "Never touch billing.")
    loaded(first)
    assert main(["forget", "--session", first.id]) == 0
    assert "Never touch billing." in loaded(begun(tree, "Never touch billing.", hours_ago=1))


def test_nothing_is_offered_while_the_archive_cannot_say_what_was_forgotten(tree):
    session = begun(tree)
    loaded(session)
    Path(default_store()).write_bytes(b"damaged" * 1000)
    assert notice(tree) == ""
    with pytest.raises(BadInput, match="cannot be read"):
        loaded(session)


def test_a_notice_in_opencode_goes_without_the_prompt_that_it_came_with(tree):
    write_settings("[handoff]\ndays = 100_000")
    first = begun(tree, SAID)
    log = OpenCodeLog("abcdef0123456789", tree.folder)
    parts = [{"text": "Now add the tax."}, {"text": notice(tree), "synthetic": True}]
    log.message({"role": "user"}, *({"type": "text", **part} for part in parts))
    log.reply("Shall I go ahead?")
    assert main(["import"]) == 0 and main(["forget", "--session", first.id]) == 0
    assert holders() == [] and "Now add the tax." in load("handoff:23456789", str(tree.folder))
