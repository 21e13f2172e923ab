"""What a log lacks, what its session really did, and which budget to use."""

import json
import shlex
import subprocess
import sys

import pytest

from elbowroom._base.references import MARK
from elbowroom.cli import main
from elbowroom.replay.advice import advised
from elbowroom.replay.scores import Conversation, Report, Score
from tests.replay.samples import ASK, MODEL, claude_rows, codex_rows, conversation, play, reads, write_rows

MESSAGES = conversation(reads(60))


def logged_sizes(messages):
    return [turn.tokens for turn in play(messages, model=MODEL).windows["never"]]


def log_with(path, sizes, messages=MESSAGES, **options):
    """Each request has the size given, and reads the one before from the cache if it has grown."""
    rows, last = claude_rows(messages, **options), 0
    for row, size in zip((row for row in rows if row["type"] == "assistant"), sizes, strict=True):
        read = last if last < size else 0
        row["message"]["usage"] = {
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": size - read,
            "output_tokens": 1,
        }
        last = size
    return write_rows(path, rows)


def replayed(capsys, *arguments):
    assert main(["replay", "--json", *map(str, arguments)]) == 0
    report = json.loads(capsys.readouterr().out)
    return report, {score["policy"]: score for score in report["scores"]}


@pytest.mark.parametrize("first_lacks", [0, 25_000], ids=["constant", "tools arrive late"])
def test_what_the_log_lacks_is_in_every_window(first_lacks, capsys, tmp_path):
    sizes = [47_000 + int(1.3 * size) for size in logged_sizes(MESSAGES)]
    sizes[0] -= first_lacks
    report, scores = replayed(capsys, log_with(tmp_path / "a.jsonl", sizes), "--budget", "32k")
    found = report["conversations"][0]
    assert found["unlogged_tokens"] == pytest.approx(47_000, abs=20)
    assert found["unlogged_ratio"] == pytest.approx(1.3, abs=0.01)
    assert scores["never"]["peak_tokens"] == pytest.approx(sizes[-1], abs=20)
    assert scores["elbowroom"]["peak_tokens"] > 47_000
    assert scores["elbowroom"]["over_budget"] == len(sizes)
    assert any("leaves no room" in note for note in found["notes"])


@pytest.fixture
def compacted(tmp_path):
    logged = logged_sizes(MESSAGES)
    sizes = [20_000 + size - (logged[40] if number >= 40 else 0) for number, size in enumerate(logged)]
    return log_with(tmp_path / "a.jsonl", sizes, compact_at=81), sizes


def test_the_session_as_it_ran_has_the_logs_own_sizes_and_cost(compacted, capsys, scratch_home):
    path, sizes = compacted
    real = replayed(capsys, path, "--budget", "64k")[1]["recorded"]
    assert (real["peak_tokens"], real["tokens_sent"], real["folds"]) == (max(sizes), sum(sizes), 1)

    whole = log_with(scratch_home / ".claude/projects/app/b.jsonl", logged_sizes(MESSAGES))
    assert main(["cost", "--json"]) == 0
    spent = json.loads(capsys.readouterr().out)["totals"]["cost"]
    assert replayed(capsys, whole)[1]["recorded"]["cost_usd"] == pytest.approx(spent, rel=0.01)


def test_a_plain_install_adds_a_digest_where_the_client_compacted(compacted, capsys):
    scores = replayed(capsys, compacted[0], "--budget", "64k")[1]
    real, installed = scores["recorded"], scores["install_default"]
    assert real["instructions_lost"] == 21 and installed["instructions_lost"] == 0
    assert installed["folds"] == 1 and real["cost_usd"] < installed["cost_usd"] < 1.5 * real["cost_usd"]


def test_a_digest_in_the_log_is_in_view_and_is_not_added_twice(capsys, tmp_path):
    rows = codex_rows(20)
    digest = {"type": "input_text", "text": f"{MARK} digest] The user said: {ASK}"}
    rows[33:33] = [
        {"type": "compacted", "payload": {"message": "So far."}},
        {"type": "response_item", "payload": {"type": "message", "role": "developer", "content": [digest]}},
    ]
    bare = replayed(capsys, write_rows(tmp_path / "a.jsonl", rows[:34] + rows[35:]))[1]
    scores = replayed(capsys, write_rows(tmp_path / "b.jsonl", rows))[1]
    assert scores["install_default"]["tokens_sent"] == scores["recorded"]["tokens_sent"]
    assert bare["recorded"]["tokens_sent"] < scores["recorded"]["tokens_sent"]


def test_install_compacts_at_the_budget_that_the_host_accepts(capsys, tmp_path):
    sizes = [30_000 + 2 * size for size in logged_sizes(MESSAGES)]
    report, scores = replayed(capsys, log_with(tmp_path / "a.jsonl", sizes), "--budget", "50k")
    assert scores["elbowroom"]["peak_tokens"] <= 50_000 < scores["install"]["peak_tokens"] <= 67_000
    assert scores["install"]["folds"] >= 1 and scores["install"]["instructions_lost"] == 0
    assert report["recommendation"]["budget"] in (None, 67_000)


def test_each_of_several_budgets_scores_as_it_does_alone(capsys, tmp_path):
    path = write_rows(tmp_path / "a.jsonl", codex_rows(30))
    together = replayed(capsys, path, "--budget", "4k, 8k,4k")[0]["budgets"]
    alone = [replayed(capsys, path, "--budget", budget)[0] for budget in ("4k", "8k")]
    assert together == [{"budget": each["budget"], "scores": each["scores"]} for each in alone]


@pytest.mark.parametrize(("typed", "cause"), [("64,000", "a comma separates"), ("32k,lots", "lots")])
def test_a_mistyped_list_of_budgets_is_refused(typed, cause, capsys):
    with pytest.raises(SystemExit):
        main(["replay", "--example", "--budget", typed])
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_the_report_ends_with_a_command_that_works(capsys, tmp_path, scratch_home):
    sizes = [30_000 + 8 * size for size in logged_sizes(MESSAGES)]
    assert main(["replay", str(log_with(tmp_path / "a.jsonl", sizes)), "--budget", "120k,900k"]) == 0
    out = capsys.readouterr().out
    assert "as it ran" in out and "Not 900k: it is never reached." in out
    assert (command := out.splitlines()[-1].strip()) == "elbowroom install claude-code --budget 120k"
    assert main(shlex.split(command)[1:]) == 0


def advice(real, trials, host="codex", overflows=False):
    def score(policy, cost, misses, **fields):
        return Score(policy, cost_tokens=cost, name_steps=100, name_misses=misses, **{"folds": 1, **fields})

    about = Conversation("a", "", "", 0, 0, 0, 0, [], [], host=host, overflows=overflows)
    ours, theirs = ("install", "recorded") if host else ("elbowroom", "never")
    reports = [
        Report(1, budget, [score(ours, cost, misses, **fields), score(theirs, *real)], [about])
        for budget, cost, misses, fields in trials
    ]
    return advised(reports).recommendation


@pytest.mark.parametrize(
    ("smaller", "chosen"),
    [
        ((50, 4, {}), 64_000),
        ((50, 9, {}), 120_000),
        ((50, 0, {"over_budget": 1}), 120_000),
        ((50, 0, {"instructions_lost_pct": 5.0}), 120_000),
        ((90, 0, {}), 120_000),
    ],
)
def test_the_cheapest_budget_that_loses_little_is_recommended(smaller, chosen):
    assert advice((100, 0), [(64_000, *smaller), (120_000, 80, 1, {})]).budget == chosen


def test_no_budget_is_recommended_if_each_misses_much_or_saves_nothing():
    found = advice((100, 0), [(64_000, 50, 30, {}), (120_000, 70, 9, {}), (200_000, 99, 0, {})])
    assert (found.budget, found.command, len(found.rejected)) == (None, "elbowroom install codex", 3)
    assert "`--budget 120k` saves 30%" in found.text


def test_a_history_too_long_for_the_model_gets_the_budget_that_misses_least():
    found = advice((100, 0), [(64_000, 50, 30, {}), (120_000, 70, 20, {})], host="", overflows=True)
    assert found.command == "elbowroom proxy --budget 120k"


def test_the_page_is_written_although_the_reader_of_the_output_has_gone(tmp_path):
    path, page = write_rows(tmp_path / "a.jsonl", codex_rows(3)), tmp_path / "a.html"
    command = [sys.executable, "-m", "elbowroom", "replay", path, "--html", page]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
    assert page.read_text().rstrip().endswith("</html>")
