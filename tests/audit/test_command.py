import io
import json
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from elbowroom.audit import audit_json
from elbowroom.cli import main
from tests.audit import setups
from tests.audit.scratch import call
from tests.audit.setups import SETTINGS, Writer, agent, server, skill
from tests.transcripts.logs import DAY, ClaudeLog

HEAVY = {f"project/.claude/rules/{n}.md": Writer(n).page(200) for n in range(8)}


def test_the_report_has_bars_findings_and_actions(project):
    project.write(setups.every_scope(project.home), {"project/.mcp.json": {"mcpServers": {"db": server()}}})
    project.write({"project/.claude/rules/again.md": "Never commit secrets to the repository."})
    project.write({"project/CLAUDE.local.md": "Never commit secrets to the repository."})
    _, brief, _ = project.run()
    _, verbose, _ = project.run("--verbose")
    for words in (
        f"{project.audit()['resident_tokens']:,} tokens",
        "██",
        "Findings",
        "After compaction",
        "  3. ",
    ):
        assert words in brief
    for words in ("~/notes.md", "Heaviest sections of", "Never commit secrets", "mcp__db__unknown_tool_1"):
        assert words in verbose and words not in brief


def test_names_from_files_cannot_steer_the_terminal_or_the_page(project):
    project.write(
        agent("x", "word " * 40)
        | {"project/.claude/agents/x.md": agent('"\\e[2J[red]</script>"').popitem()[1]}
    )
    _, output, _ = project.run("--verbose", "--html", project.home / "page.html")
    assert "\\x1b[2J[red]" in output and "\x1b" not in output
    page = (project.home / "page.html").read_text()
    assert "[red]" in page and "[red]</script>" not in page


def test_the_function_gives_what_the_command_prints(project):
    project.write(setups.small(project.home))
    assert audit_json(project.path) == project.audit()


def test_the_projects_score_depends_on_the_projects_own_files_alone(project, monkeypatch):
    project.write(HEAVY, setups.small(project.home), {SETTINGS: {"autoMemoryEnabled": False}})
    first = project.audit("--project-only")
    assert 0 < first["score"] < 80
    project.write(Writer(9).library(".claude", 9, 200, 9), {"CLAUDE.md": Writer(8).page(900)})
    project.write(
        {
            "project/CLAUDE.local.md": Writer(7).page(900),
            ".claude/settings.json": {"model": "claude-opus-4-6"},
        }
    )
    project.log_session(call("Skill", skill="craft-0"))
    monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", "10")
    project.path = shutil.copytree(project.path, project.home / "another and much longer path")
    whole = project.audit("--threshold", "rule_lines=999")
    assert whole["score"] < whole["project_score"] == first["score"]
    assert project.run("--min-score", first["score"])[0] == 0
    project.write({"from-0.1.0.json": {"resident_tokens": 10**6, "score": first["score"]}})
    assert project.run("--baseline", project.home / "from-0.1.0.json")[0] == 0
    assert project.audit("--project-only")["resident_tokens"] == first["resident_tokens"]


def test_the_score_follows_the_size_however_large_and_after_a_fix(project):
    points = []
    for n in range(4):
        project.write({f".claude/rules/java-{n}.md": Writer(n).page(1200), "project/app.py": ""})
        report = project.audit()
        points.append(report["score_checks"][0]["points"])
    assert report["resident_tokens"] > 60_000 and points == sorted(set(points), reverse=True)
    project.audit("--fix", "--yes")
    assert report["score"] < report["fix"]["score_after"] == project.audit()["score"]


def test_savings_are_priced_at_the_users_own_rate_of_use(project):
    project.write({"project/app.py": "", "project/.claude/rules/java.md": Writer(1).page(90)})
    assert project.audit()["fix"]["saves_usd"] is None
    ClaudeLog("elsewhere", "/other").prompt().answer(write=10_000).save()
    assert project.audit()["rate"]["in_this_project"] is False

    log = ClaudeLog(project=str(project.path)).prompt().answer(write=10_000).wait(60 * DAY)
    log.answer(write=10_000).answer(read=10_000, write=50).wait(29 * DAY).answer(write_1h=10_050).save()
    report = project.audit()
    fix, a_token = report["fix"], (6.25 + 0.5 + 10) / 1e6
    assert report["rate"]["requests"] == 3
    assert fix["saves_usd"] == pytest.approx(fix["saves_tokens"] * a_token, rel=1e-3)
    assert fix["saves_usd"] == fix["saves_usd_a_month"] == report["findings"][0]["saves_usd"]
    assert f"about ${fix['saves_usd']:.4f} a month" in (text := project.run()[1])
    assert "over your 3 requests here" in text
    assert project.audit("--project-only")["rate"] is None


def test_limits_fail_the_run_only_when_passed(project):
    project.write(HEAVY)
    report = project.audit()
    tokens, score = report["resident_tokens"], report["score"]
    assert project.run("--max-tokens", tokens, "--min-score", score)[0] == 0
    assert project.run("--max-tokens", tokens - 1)[0] == project.run("--min-score", score + 1)[0] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_baseline_names_what_grew(project, encoding):
    project.write(skill("tidy"))
    baseline = project.home / "baseline.json"
    baseline.write_text(json.dumps(project.audit()), encoding)
    assert project.run("--baseline", baseline)[0] == 0
    project.write(agent("newcomer"))
    status, _, errors = project.run("--baseline", baseline)
    assert status == 1 and "agent newcomer +" in errors


def test_bad_input_is_refused_with_its_cause(project):
    project.write({"baseline.json": {"score": "high"}})
    for arguments, cause in (
        (("--baseline", project.home / "baseline.json"), "baseline.json is not the output"),
        (("--threshold", "colour=3"), "unknown field `colour`"),
        (("--plugin-dir", "nowhere"), "nowhere is not a directory"),
        (("--fix", "--client", "codex"), "drop --client"),
    ):
        status, _, errors = project.run(*arguments)
        assert status == 2 and cause in errors


def test_the_pre_commit_hook_fails_a_heavy_project(project, monkeypatch):
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    arguments = [*shlex.split(hook["entry"])[1:], *hook["args"]]
    monkeypatch.chdir(project.path)
    assert main(arguments) == 0
    project.write(HEAVY)
    assert main(arguments) == 1


def depths(capsys, *arguments):
    assert main(["depth", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("prompt", "complexity", "least", "most"),
    [
        ("What is a JWT?", "simple", 3, 8),
        ("How does a B-tree stay balanced?", "medium", 8, 20),
        ("为什么天空是蓝色的？", "medium", 8, 20),
        ("Write a function that parses dates", "code", 10, 25),
        ("See:\n```\nstory = compare(a, b)\n```", "code", 10, 25),
        ("Compare Kafka and RabbitMQ for billing events", "complex", 15, 40),
        ("Write a story about a lighthouse", "creative", 10, 30),
    ],
)
def test_depths_step_through_the_range_of_the_prompts_kind(capsys, prompt, complexity, least, most):
    result = depths(capsys, prompt)
    size = result["input_tokens"]
    assert result["complexity"] == complexity
    assert {each["percent"]: each["tokens"] for each in result["depths"]} == {
        percent: int(size * (least + (most - least) * percent / 100)) for percent in (25, 50, 75, 100)
    }


def test_depths_stay_apart_under_the_output_limit(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"word " * 50_000)))
    sizes = [each["tokens"] for each in depths(capsys, "-", "--max-output", "8k")["depths"]]
    assert sizes == sorted(set(sizes)) and sizes[-1] == 8000
    assert main(["depth", " "]) == 2


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_a_declared_model_gives_the_window_and_the_tokenizer(project, client):
    project.write({f"project/{name}": "Keep functions short.\n" * 50 for name in ("CLAUDE.md", "AGENTS.md")})
    arguments = "--client", client, "--model", "my-local"
    before = project.audit(*arguments)
    project.write(
        {".elbowroom/settings.toml": '[models."my-local"]\nwindow = 32768\ntokenizer = "claude-2"\n'}
    )
    after = project.audit(*arguments)
    assert after["window"] == 32_768
    assert after["resident_tokens"] > before["resident_tokens"]
    assert after["project_score"] == before["project_score"]
