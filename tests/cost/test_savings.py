from datetime import date

import pytest

from elbowroom import Engine
from elbowroom.cost.savings import SUMMARIES_SESSION
from elbowroom.engine import summaries
from tests.cost.reports import proxied, record, report
from tests.transcripts.logs import OPUS, ClaudeLog

WRITE, READ = 6.25e-6, 0.5e-6


def saved(**options):
    return report(**options)["why"]["saved"]


def fit(at, before, after, cached=0, **more):
    record(
        "fit",
        at=at,
        **{"model": OPUS, "tokens_before": before, "tokens_after": after, "cached_tokens": cached} | more,
    )


def test_a_compression_saves_until_the_next_compaction_and_a_recall_costs_a_request():
    ClaudeLog().answer(write=9).answer(write=9).answer(read=700, write=300).answer(write=9).compact().answer(
        write=9
    ).save()
    record("compress", at=1.5, tokens_before=5000, tokens_after=1000, via="compress")
    record("recall", session="", at=2.5, tokens=300)
    result = saved()
    assert result["gross_cost"] == pytest.approx(4000 * (WRITE + 2 * READ))
    assert result["recall_cost"] == pytest.approx(300 * (WRITE + READ) + 700 * READ)
    assert result["net_cost"] == pytest.approx(result["gross_cost"] - result["recall_cost"])
    assert result["net_tokens"] == 3700
    assert saved(since=date(2026, 7, 2)) is saved(source="codex") is saved(project="other") is None


def test_a_fold_first_costs_its_rewrite_and_pays_back_later():
    fit(0, 60_000, 60_000)
    fit(1, 61_000, 21_000, 5000, folded=True)
    rewrite = 15_000 * (WRITE - READ)
    assert saved()["net_cost"] == pytest.approx(40_000 * READ - rewrite)
    assert saved()["net_cost"] < 0
    for turn in range(1, 6):
        fit(1 + turn, 61_000 + turn, 21_000 + turn, 21_000)
    assert saved()["net_cost"] == pytest.approx(6 * 40_000 * READ - rewrite)
    assert (saved()["removed_tokens"], saved()["rewritten_tokens"]) == (40_000, 15_000)


def test_a_cut_is_credited_once_across_titles_retries_and_rewinds():
    fit(0, 50_000, 40_000, chain="a")
    record("compress", tokens_before=11_000, tokens_after=1000, via="fit")
    fit(1, 300, 300, chain="title")
    fit(2, 70_000, 60_000, 40_000, chain="b")
    fit(3, 70_000, 60_000, 60_000, chain="b")
    fit(4, 55_000, 45_000, 40_000, chain="rewound")
    assert saved()["removed_tokens"] == 10_000
    assert saved()["gross_cost"] == pytest.approx(10_000 * (WRITE + 2 * READ))


def test_nothing_is_credited_past_the_window_and_summaries_are_charged():
    fit(0, 9_000_000, 50_000, 50_000, model="claude-opus-4-6")
    proxied("summary", summaries.SPEND_SESSION, input=1000)
    assert summaries.SPEND_SESSION == SUMMARIES_SESSION
    assert saved()["net_cost"] == pytest.approx(150_000 * READ - 0.005)


def test_calls_for_notes_are_shown_and_charged():
    fit(0, 1000, 1000)
    record("notes", at=1, model=OPUS, cache_read=50_000, input=1000)
    result = saved()
    assert (result["notes"], result["notes_tokens"]) == (1, 51_000)
    assert -result["net_cost"] == result["notes_cost"] == pytest.approx(50_000 * READ + 0.005)


def test_a_recall_after_the_last_request_is_still_charged():
    fit(0, 1000, 1000)
    record("recall", at=9999, tokens=100)
    assert saved()["net_cost"] == pytest.approx(-100 * WRITE - 900 * READ)


def test_the_engines_own_records_are_understood():
    messages, fits = [{"role": "user", "content": "Read on."}], []
    with Engine(budget=4000) as engine:
        for turn in range(12):
            fits.append(engine.fit({"model": OPUS, "max_tokens": 9, "messages": messages}, "s"))
            answer = {"role": "assistant", "content": f"Chapter {turn}. " + "Some words go here. " * 80}
            messages = [*messages, answer, {"role": "user", "content": "Next."}]
    result = saved()
    assert result["folds"] == sum(each.folded for each in fits) > 0
    assert result["removed_tokens"] == max(each.tokens_before - each.tokens_after for each in fits)
    assert result["gross_cost"] == pytest.approx(
        READ * sum(each.tokens_before - each.tokens_after for each in fits)
    )
    assert result["rewrite_cost"] > 0
