"""The mod, in the real Claude Code."""

import json
import re
import shutil

import pytest

from elbowroom.hosts.claude_code.registration import PLUGIN
from elbowroom.transcripts import read_recording
from tests.handoff.desk import Tree
from tests.hosts.claude_code.client import ENDING, ROOT_CAUSE, failing_log
from tests.hosts.claude_code.test_real_client import (
    INSTRUCTION,
    WITH_ELBOWROOM,
    assert_no_fault,
    bash,
    events,
)
from tests.provider import Provider, Reply, call, plain_provider, script
from tests.rig.sandbox import ELBOWROOM

pytestmark = pytest.mark.slow

TOOLS = ("--allowedTools", "Bash,Skill,Agent")
RULES = [f"House rule {number} says that nothing is renamed on day {number}." for number in range(80)]
SKILL = [f"Release step {number} needs a second look." for number in range(60)]
SUMMARY = "Some work was done."
DIGEST = "[elbowroom digest of"


def full(*parts):
    return Reply([*parts, call("Bash", command="true")], usage={"input_tokens": 380_000})


def is_summary(seen):
    return "<summary>" in seen.text[-16_000:] and "TEXT ONLY" in seen.text


def forgetful(*turns):
    """A model whose summaries keep nothing."""
    scripted = script(*turns)
    return lambda seen: [f"<summary>{SUMMARY}</summary>"] if is_summary(seen) else scripted(seen)


def findings(first, count):
    return [
        [f"Finding {number}: the lease of shard {number} expires early.", call("Bash", command="true")]
        for number in range(first, first + count)
    ]


def test_three_compactions_keep_every_rule_word_and_finding_and_an_original_is_recalled(installed):
    installed.write("project/CLAUDE.md", "\n".join(RULES))
    installed.write(
        "project/.claude/skills/release/SKILL.md", "---\ndescription: Ship.\n---\n" + "\n".join(SKILL)
    )
    installed.write("project/secret.txt", "The gate word is quince.")

    def recall(seen):
        ref = re.search(r"ref=(er_\w+) line 1 \(result", seen.results[-1])[1]
        return [call("mcp__elbowroom__recall", ref=ref)]

    prompts = [INSTRUCTION, "Use port 8471.", "/compact Keep the shard numbers.", "And no new files."]
    turns = [
        *(
            [call("Skill", skill="release")],
            bash("cat secret.txt"),
            *findings(0, 10),
            full(),
            ["First part done."],
        ),
        *(*findings(10, 10), full(), ["Second part done."], *findings(20, 10), ["Third part done."]),
        *([call("mcp__elbowroom__search", query="gate word")], recall),
    ]
    with Provider(forgetful(*turns), skips_asides=True, usage={"input_tokens": 10}) as api:
        api.wants_open_thinking = False  # the client's own compaction does not keep that either
        installed.converse(api, prompts, *TOOLS)
        before_resuming = api.turns[-1]
        installed.run(api, "-p", "--continue", "Look it up.", *TOOLS)

    assert api.rejections == [] and sum(map(is_summary, api.turns)) == 3
    for seen in (before_resuming, api.turns[-1]):
        wanted = [*RULES, *SKILL, INSTRUCTION, "Use port 8471.", "Keep the shard numbers.", "# Environment"]
        assert [line for line in wanted if line not in seen.text] == []
        assert all(f"Finding {number}:" in seen.text for number in range(30))
        assert seen.text.count(DIGEST) == seen.text.count(SUMMARY) == seen.text.count(INSTRUCTION) == 1
        assert "resume note" not in seen.text and seen.text.count(RULES[7]) == 1
    assert "quince" in api.turns[-1].results[-1]
    [log] = (installed.config / "projects").glob("*/*.jsonl")
    history = json.dumps(read_recording(log).request["messages"])
    assert DIGEST not in history and history.count("Finding 9:") == history.count("Second part done.") == 1
    assert_no_fault(installed)


def test_a_subagent_keeps_its_task_and_findings(installed):
    task = {
        "description": "Look",
        "prompt": "Check every lease, and change nothing.",
        "run_in_background": False,
    }
    parent = script([call("Agent", subagent_type="general-purpose", **task)])
    child = forgetful(*findings(0, 5), full())
    with plain_provider(
        lambda seen: (child if "x-claude-code-agent-id" in seen.headers else parent)(seen)
    ) as api:
        installed.run(api, "-p", INSTRUCTION, *TOOLS)
    last = [seen for seen in api.turns if "x-claude-code-agent-id" in seen.headers][-1].text
    assert DIGEST in last and "Finding 0:" in last and INSTRUCTION not in last
    assert re.search(r"```standing order[^\n]*\nCheck every lease", last)
    assert_no_fault(installed)


def test_with_a_broken_archive_the_clients_own_compaction_stands(installed):
    installed.write(".elbowroom/store.db", "This is no database. " * 100)
    with plain_provider(forgetful(*findings(0, 2), full(), ["The end."])) as api:
        done = installed.run(api, "-p", INSTRUCTION, *TOOLS)
    assert (
        done.stdout.strip() == "The end."
        and SUMMARY in api.turns[-1].text
        and DIGEST not in api.turns[-1].text
    )
    assert "claude-code digest" in (installed.home / ".elbowroom/claude-code/faults.jsonl").read_text()


@pytest.mark.parametrize("also_installed", [False, True])
def test_the_plug_in_brings_the_mod_which_also_shortens_a_failure(box, also_installed):
    if also_installed:
        box.elbowroom("install", "claude-code")
    plugin = shutil.copytree(PLUGIN, box.root / "plugin")
    box.write("project/log.txt", failing_log(80))
    box.write("project/check.sh", "cat log.txt; exit 3")  # a file that the agent prints itself stays exact
    with plain_provider(forgetful(bash("sh check.sh"), bash("ls"), full())) as api:
        box.run(api, "-p", INSTRUCTION, "--plugin-dir", plugin, *TOOLS, env=WITH_ELBOWROOM)
    (shown,) = api.turns[1].results
    assert (
        shown.startswith("Exit code 3\n")
        and "[elbowroom" in shown
        and ROOT_CAUSE in shown
        and ENDING in shown
    )
    assert len(events(box, "compress")) == 1 and b'"is_error":true' in api.turns[1].raw
    assert api.turns[-1].text.count(DIGEST) == 1 and INSTRUCTION in api.turns[-1].text


def test_a_projects_install_leaves_other_projects_alone(box):
    box.elbowroom("install", "claude-code", "--scope", "local")
    (box.home / "other").mkdir()

    def compacted(folder):
        with plain_provider(forgetful(bash("ls"), full())) as api:
            box.execute(["/usr/bin/env", "-C", box.home / folder, box.binary, "-p", "Go.", *TOOLS], api)
        return api.turns[-1].text

    assert DIGEST in compacted("project")
    assert SUMMARY in (elsewhere := compacted("other")) and "[elbowroom" not in elsewhere


def test_a_session_that_enters_a_worktree_keeps_its_digest_and_is_handed_off_from_there(box):
    Tree.new(box.project)
    box.elbowroom("install", "claude-code", "--scope", "local")
    turns = [call("EnterWorktree", name="side")], bash("sed -i s/1/2/ cart.py"), full()
    with plain_provider(forgetful(*turns)) as api:
        box.run(api, "-p", INSTRUCTION, "--allowedTools", "Bash,EnterWorktree")
    assert DIGEST in api.turns[-1].text
    side = box.project / ".claude/worktrees/side"
    text = box.execute(["/usr/bin/env", "-C", side, ELBOWROOM, "handoff"]).stdout
    assert "On branch worktree-side" in text and "cart.py: modified" in text


def test_without_the_mod_a_compaction_gets_the_resume_note_and_doctor_says_so(installed):
    assert "the mod gives a compaction the whole digest" in installed.elbowroom("doctor").stdout
    shutil.rmtree(installed.config / "skills")
    with plain_provider(forgetful(bash("ls"), full())) as api:
        installed.run(api, "-p", INSTRUCTION, *TOOLS)
    assert "resume note" in api.turns[-1].text and INSTRUCTION in api.turns[-1].text
    assert "there is no mod" in installed.elbowroom("doctor").stdout


def test_the_client_compacts_at_the_budget_that_was_installed(box):
    assert (
        "under Claude Code's floor. It will compact at 67,000"
        in box.elbowroom("install", "claude-code", "--budget", "40k").stdout
    )
    box.elbowroom("install", "claude-code", "--budget", "90k")
    for tokens, compacts in ((89_000, False), (91_000, True)):
        last = Reply([call("Bash", command="true")], usage={"input_tokens": tokens})
        with plain_provider(forgetful(bash("ls"), last)) as api:
            box.run(api, "-p", "Go.", *TOOLS)
        assert (DIGEST in api.turns[-1].text) is compacts


def test_once_elbowroom_is_removed_the_client_works_without_errors(installed):
    for path in (installed.config / "settings.json", *installed.config.glob("skills/*/hooks/launch.js")):
        path.write_text(path.read_text().replace("/bin/elbowroom", "/gone/elbowroom"))
    with plain_provider(forgetful(bash("ls"), full(), ["The end."])) as api:
        done = installed.run(api, "-p", "Go.", *TOOLS)
    [log] = (installed.config / "projects").glob("*/*.jsonl")
    assert (done.stdout.strip(), done.stderr) == ("The end.", "") and "blocking_error" not in log.read_text()


def test_the_mod_leaves_a_failure_whole_on_request_and_when_it_is_run_again(installed):
    installed.write("project/job.sh", "cat log.txt; exit 3")
    installed.write("project/log.txt", failing_log(80))
    commands = ("ELBOWROOM_COMPRESS_OUTPUTS=0 sh job.sh", "sh job.sh", "sh job.sh")
    with plain_provider(script(*map(bash, commands))) as api:
        installed.run(api, "-p", INSTRUCTION, *TOOLS)
    assert ["[elbowroom:" in shown for shown in api.turns[-1].results] == [False, True, False]
    assert_no_fault(installed)


@pytest.mark.parametrize("is_excluded", [True, False])
def test_where_nothing_is_archived_the_summary_is_not_told_to_leave_output_out(installed, is_excluded):
    if is_excluded:
        installed.write(".elbowroom/settings.toml", f'[archive]\nexclude = ["{installed.project}"]\n')
    with plain_provider(forgetful(bash("ls"), full())) as api:
        installed.run(api, "-p", INSTRUCTION, *TOOLS, *([] if is_excluded else ["--no-session-persistence"]))
    [asked] = filter(is_summary, api.turns)
    assert "Keep, word for word" in asked.text and "are archived" not in asked.text
    assert_no_fault(installed)
