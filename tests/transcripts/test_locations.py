import os

from elbowroom.transcripts import find_transcripts, project_of, read_inventory
from tests.transcripts.logs import ClaudeLog, CodexLog


def test_transcripts_are_found_newest_first_by_client_and_project():
    logs = [
        ClaudeLog("old", "/home/dev/my 项目").prompt(),
        ClaudeLog("old", "/home/dev/my 项目", agent="a").prompt(),
        CodexLog("codex", "/home/dev/my 项目"),
        ClaudeLog("other").prompt(),
    ]
    for time, log in enumerate(logs):
        os.utime(log.save().path, (time, time))
    assert [each.id for each in find_transcripts()] == ["other", "codex", "agent-a", "old"]
    assert [each.id for each in find_transcripts("codex")] == ["codex"]
    assert [each.id for each in find_transcripts(project="/home/dev/my 项目", subagents=False)] == [
        "codex",
        "old",
    ]
    assert project_of(logs[0].path) == "/home/dev/my 项目"


def test_links_are_followed_but_not_in_circles(tmp_path):
    log = ClaudeLog().prompt().save()
    (tmp_path / "linked.jsonl").write_text(log.text())
    (log.path.parent / "out").symlink_to(tmp_path)
    (log.path.parent / "circle").symlink_to(log.path.parent)
    (tmp_path / "back").symlink_to(log.path.parent)
    assert sorted(each.id for each in find_transcripts()) == ["linked", "main"]


def test_the_inventory_has_what_was_resident_and_what_was_used():
    log = ClaudeLog().row("attachment", attachment={"type": "skill_listing", "content": "- pdf: PDFs"})
    log.row("attachment", attachment={"type": "deferred_tools_delta", "addedNames": ["a", "b"]})
    log.row("attachment", attachment={"type": "deferred_tools_delta", "removedNames": ["a"]})
    log.prompt("<command-name>/review</command-name>").tool("Skill", {"skill": "pdf"}, "")
    log.raw(log.rows[-2]).tool("Agent", {}, "")
    inventory = read_inventory(log.save().path)
    assert (inventory.skill_listing, inventory.deferred_tools) == ("- pdf: PDFs", ["b"])
    assert (inventory.skills, inventory.agents) == ({"review": 1, "pdf": 1}, {"general-purpose": 1})
