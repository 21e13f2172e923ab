"""Each saving is checked against the report on a log in which the remedy was followed."""

import pytest

from elbowroom import budgets
from elbowroom.cli import main
from elbowroom.cost import remedies
from elbowroom.cost.summary import CAUSES
from elbowroom.digest.planner import FOLDED_SHARE
from elbowroom.hosts.claude_code.client import window_for_budget
from tests.cost.reports import report
from tests.transcripts.logs import ClaudeLog


def saved_by(cause, as_it_was, with_remedy):
    """The remedy, and what following it really saves."""
    as_it_was.save()
    before = report()
    with_remedy.save()
    [remedy] = [each for each in before["remedies"] if each["cause"] == cause]
    return remedy, before["grand_total"]["cost"] - report()["grand_total"]["cost"]


def opened(**counts):
    return ClaudeLog().prompt().answer(**counts)


def test_every_cause_of_a_miss_has_a_remedy():
    assert sorted([*remedies.AVOIDABLE, *remedies.UNAVOIDABLE]) == sorted(CAUSES)


def test_short_pauses_call_for_the_hour_long_cache():
    short, long = opened(write=50_000), opened(write_1h=50_000)
    for size in (50_000, 51_000, 52_000):
        short.wait(600).answer(write=size + 1000)
        long.wait(600).answer(read=size, write_1h=1000)
    remedy, saved = saved_by("idle", short, long)
    assert "promptCacheTtl" in remedy["remedy"] and remedy["saves"] == pytest.approx(saved)


def test_a_long_break_calls_for_a_compaction_before_it():
    def grown():
        return opened(write=10_000).answer(read=10_000, write=90_000)

    compacted = grown().answer(read=100_000, output=4000).compact().wait(7200).answer(write=14_000)
    remedy, saved = saved_by("idle", grown().wait(7200).answer(write=100_000), compacted)
    assert remedy["command"] == "/compact" and remedy["saves"] == pytest.approx(saved)


def test_a_remedy_that_would_not_have_paid_is_not_offered(capsys):
    opened(write=10_000).wait(7200).answer(write=10_000).save()
    assert [each["cause"] for each in report()["remedies"]] == ["resident"]
    main(["cost"])
    assert "Remedy: None pays." in capsys.readouterr().out


def test_an_avoidable_miss_saves_what_it_cost():
    changed = opened(write=50_000).answer(write=51_000, row={"effort": "max"})
    remedy, saved = saved_by("effort", changed, opened(write=50_000).answer(read=50_000, write=1000))
    assert remedy["saves"] == pytest.approx(saved)


def test_shorter_outputs_and_a_leaner_setup():
    def session(output, resident=5000):
        log = (
            ClaudeLog().prompt().tool("Bash", {"command": "make"}, "x" * round(2.15 * output), write=resident)
        )
        return log.answer(read=resident, write=output).answer(read=resident + output)

    for cause, better in (("outputs", session(2000)), ("resident", session(20_000, 4000))):
        remedy, saved = saved_by(cause, session(20_000), better)
        assert remedy["saves"] == pytest.approx(saved)


def test_a_budget_for_long_sessions_ends_the_report(capsys):
    whole, held, size = opened(write=20_000), opened(write=20_000), 20_000
    for step in range(150):
        whole.answer(read=20_000 + 2000 * step, write=2000)
        if size + 2000 > 120_000:
            held.answer(read=size, write=2000, output=4000).compact().answer(read=20_000, write=44_000)
            size = 64_000
        else:
            held.answer(read=size, write=2000)
            size += 2000
    remedy, saved = saved_by("length", whole, held)
    assert remedy["saves"] == pytest.approx(saved) and saved > 1
    whole.save()
    main(["cost"])
    to_do = capsys.readouterr().out.partition("What to do")[2].split("\n")
    assert f"${saved:.2f}" in to_do[1] and to_do[3].strip() == "elbowroom install claude-code --budget 120k"


def test_a_model_without_a_price_still_gets_its_remedies():
    opened(model="mine", write=50_000).wait(7200).answer(model="mine", write=50_000).save()
    assert {each["cause"]: each["saves"] for each in report()["remedies"]} == {"idle": None, "resident": None}


def test_the_reports_predict_from_what_the_hosts_do():
    assert budgets.LEAST_BUDGETS["claude-code"] == window_for_budget(1)[1]
    assert budgets.digest_tokens(100_000, 10**6) == int(FOLDED_SHARE * 100_000)
