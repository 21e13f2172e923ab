from datetime import date

import pytest
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from elbowroom.cost.summary import PRICE_STEPS
from elbowroom.errors import BadInput
from tests.cost.reports import counts, inputs, report, totals
from tests.home import write_settings
from tests.transcripts.logs import DAY, OPUS, ClaudeLog, CodexLog, stamp, usage

HAIKU = "claude-haiku-4-5"
MILLION = 1_000_000


@pytest.mark.parametrize(
    ("answer", "cost"),
    [
        ({"input": 1000}, 0.005),
        ({"output": 1000}, 0.025),
        ({"read": 1000}, 0.0005),
        ({"write": 1000}, 0.00625),
        ({"write_1h": 1000}, 0.01),
        ({"write": 1000, "cache_creation": None}, 0.00625),
        ({"read": MILLION, "model": "claude-fable-5-2"}, 0.2),
        ({"input": 200_000, "model": "claude-sonnet-4-5"}, 0.6),
        ({"input": 200_001, "model": "claude-sonnet-4-5"}, 1.200006),
        ({"input": 1000, "model": "claude-opus-4-8", "speed": "fast"}, 0.01),
    ],
)
def test_each_kind_of_token_has_its_price(answer, cost):
    ClaudeLog().answer(**answer).save()
    assert report()["totals"]["cost"] == pytest.approx(cost)


def test_a_request_has_the_price_of_its_day():
    CodexLog(model="o3").wait(-400 * DAY).count(MILLION).wait(400 * DAY).count(MILLION).save()
    assert [row["cost"] for row in report()["rows"]] == [10, 2]


def test_the_summaries_tell_apart_every_length_at_which_a_price_changes():
    models = [model for provider in get_snapshot().providers for model in provider.models]
    periods = [
        each for model in models for each in (model.prices if isinstance(model.prices, list) else [model])
    ]
    tiered = [
        each for period in periods for each in vars(period.prices).values() if isinstance(each, TieredPrices)
    ]
    starts = {tier.start for price in tiered for tier in price.tiers}
    assert 200_000 in starts
    assert starts <= set(PRICE_STEPS)


def test_an_unknown_model_is_unpriced_until_the_user_prices_it():
    ClaudeLog().answer(input=MILLION, model="house").answer(input=MILLION).save()
    result = report("model")
    assert [(row["model"], row["cost"]) for row in result["rows"]] == [(OPUS, 5), ("house", None)]
    assert (result["unpriced_models"], result["totals"]["unpriced_requests"]) == (["house"], 1)
    for price in (2, 3):
        write_settings(f"[models.house]\ninput = {price}\noutput = 1\n")
        assert report()["totals"]["cost"] == 5 + price


@pytest.fixture
def spread():
    """Wednesday 1 July at noon, Sunday 5 July at 18:40, and Saturday 1 August, in UTC."""
    ClaudeLog("aaa", "/home/dev/app").answer(input=1).wait(4 * DAY + 24_000).answer(
        input=10, model=HAIKU
    ).save()
    CodexLog("bbb", "/home/dev/app-two").wait(31 * DAY).count(100).save()


@pytest.mark.parametrize(
    ("by", "options", "expected"),
    [
        ("day", {}, {"2026-07-01": 1, "2026-07-05": 10, "2026-08-01": 100}),
        ("week", {}, {"2026-06-29": 11, "2026-07-27": 100}),
        ("week", {"timezone": "Asia/Kolkata"}, {"2026-06-29": 1, "2026-07-06": 10, "2026-07-27": 100}),
        ("month", {}, {"2026-07": 11, "2026-08": 100}),
        ("model", {}, {OPUS: 1, HAIKU: 10, "gpt-5.5": 100}),
        ("project", {}, {"/home/dev/app": 11, "/home/dev/app-two": 100}),
        ("session", {}, {"aaa": 11, "bbb": 100}),
        ("session", {"source": "codex"}, {"bbb": 100}),
        ("session", {"source": "claude-code"}, {"aaa": 11}),
        ("session", {"source": "proxy"}, {}),
        ("session", {"project": "/home/dev/app"}, {"aaa": 11}),
        ("session", {"project": "TWO"}, {"bbb": 100}),
        ("session", {"session": "b"}, {"bbb": 100}),
        ("session", {"since": date(2026, 7, 5), "until": date(2026, 7, 5)}, {"aaa": 10}),
        ("session", {"until": date(2026, 7, 5), "timezone": "Asia/Kolkata"}, {"aaa": 1}),
    ],
)
def test_groups_and_filters(spread, by, options, expected):
    assert inputs(by, **options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "hour"}, "cannot group by 'hour'"),
        ({"source": "cursor"}, "unknown source"),
        ({"timezone": "Mars/Olympus"}, "unknown time zone"),
        ({"timezone": "../x"}, "unknown time zone"),
        ({"timezone": "Europe"}, "unknown time zone"),
        ({"since": date(2026, 2, 1), "until": date(2026, 1, 1)}, "is after the last"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(BadInput, match=message):
        report(**options)


def test_subagents_and_their_compactions_count_under_their_session():
    ClaudeLog().answer(input=1).answer(input=10, row={"isSidechain": True}).save()
    ClaudeLog(agent="a1").answer(input=100, row={"cwd": "/elsewhere"}).save()
    ClaudeLog(agent="acompact-1").answer(input=1000).save()
    parts = {part: usage["input"] for part, usage in report()["parts"].items()}
    assert parts == {"conversation": 1, "subagents": 110, "compaction": 1000}
    assert (inputs("session"), inputs("project")) == ({"main": 1111}, {"/home/dev/app": 1111})


def test_a_subagent_that_is_echoed_in_progress_rows_counts_once_with_or_without_its_log():
    agent = ClaudeLog(agent="a1").answer("m", input=5, output=1).answer("m", input=5, output=8).save()
    ClaudeLog().row("progress", data={"type": "agent_progress", "message": agent.rows[0]}).save()
    assert totals() == (1, 5, 8, 0, 0)
    agent.path.unlink()
    assert totals() == (1, 5, 1, 0, 0)


def test_a_resumed_session_leaves_copied_requests_with_the_original():
    original = ClaudeLog("zzz").answer(input=1).answer(input=2).answer(input=4).save()
    ClaudeLog("resumed").raw(original.rows[0]).answer(input=10).save()
    assert inputs("session") == {"zzz": 7, "resumed": 10}


def test_rows_without_an_id_or_a_time_still_count():
    log = ClaudeLog().answer(input=1)
    for _ in range(2):
        log.raw({"type": "assistant", "message": {"usage": usage(input=10)}})
    log.answer(input=100, row={"timestamp": "soon"}).answer(model="<synthetic>").save()
    assert inputs("day") == {"2026-07-01": 121}
    assert totals()[0] == 4


def test_a_message_belongs_to_the_day_of_its_fullest_row():
    ClaudeLog().answer("m", input=1, output=1).wait(DAY).answer("m", input=1, output=9).save()
    assert inputs("day") == {"2026-07-02": 1}


def test_the_providers_own_compaction_is_a_line_beside_the_totals():
    inner = [usage(input=1000, output=50, type="compaction"), usage(input=7, output=3, type="message")]
    ClaudeLog().answer("m", input=7, output=3, iterations=inner).answer(
        "m", input=7, output=3, iterations=inner
    ).save()
    result = report()
    assert counts(result["totals"]) == (1, 7, 3, 0, 0)
    assert counts(result["extra"]["compaction"]) == (1, 1000, 50, 0, 0)
    assert counts(result["grand_total"]) == (2, 1007, 53, 0, 0)


def extra():
    return {name: counts(usage)[:3] for name, usage in report()["extra"].items() if any(counts(usage))}


def test_what_the_running_total_has_beyond_the_messages_is_compaction_or_side_requests():
    ClaudeLog(agent="a").answer(input=5).save()
    log = ClaudeLog().answer(input=10, output=1).running_total(**{f"{OPUS}[1m]": (15, 1), HAIKU: (3, 2)})
    log.wait(60).compact().answer(input=20).running_total(**{f"{OPUS}[1m]": (935, 71), HAIKU: (3, 2)})
    log.wait(60).answer(input=1).running_total(run=2, **{OPUS: (1, 0)}).save()
    expected = {"compaction": (1, 900, 70), "side_requests": (0, 3, 2)}
    assert extra() == expected
    log.path.with_name("copy.jsonl").write_text(log.text())
    assert extra() == expected


def test_a_fork_does_not_count_the_running_total_that_it_inherits():
    log = ClaudeLog("fork").answer(row={"requestSessionId": "parent"}).answer(input=1)
    log.running_total(**{OPUS: (5001, 0)}).compact().running_total(**{OPUS: (5031, 0)}).save()
    assert extra() == {"compaction": (1, 30, 0)}


def test_a_gateway_that_renames_the_model_adds_nothing():
    ClaudeLog().answer(input=10, model="served-as").running_total(**{OPUS: (10, 0)}).save()
    assert extra() == {}


@pytest.mark.parametrize("ids", [(None, None), ("resp_1", "resp_2")])
def test_codex_counts_each_request_once_and_takes_the_cache_out_of_the_input(ids):
    log = CodexLog().row("event_msg", type="token_count", info=None).count(1000, 0, 5, ids[0])
    log.raw(log.rows[-1]).turn("gpt-5.3-codex").count(1500, 900, 7, ids[1]).save()
    assert totals() == (2, 1600, 12, 900, 0)
    assert inputs("model") == {"gpt-5.5": 1000, "gpt-5.3-codex": 600}


def test_codex_rows_with_only_a_running_total():
    log = CodexLog()
    for total in (100, 100, 350):
        log.row("event_msg", type="token_count", info={"total_token_usage": {"input_tokens": total}})
    log.save()
    assert totals() == (2, 350, 0, 0, 0)


def test_a_codex_fork_that_replays_its_parent_counts_only_its_own():
    parent = CodexLog("parent").count(100).save()
    fork = CodexLog("fork", forked_from_id="parent").wait(DAY)
    fork.rows += [row | {"timestamp": stamp(fork.time)} for row in parent.rows]
    fork.total = parent.total
    fork.turn().count(20).save()
    CodexLog("unrelated").count(100).save()
    assert inputs("session") == {"parent": 100, "fork": 20, "unrelated": 100}


def test_codex_subagents_and_compactions():
    log = CodexLog().command("ls", "a").count(1).say("assistant", "summary").count(10)
    log.row("compacted", message="summary").count(100).save()
    CodexLog("child", source={"subagent": {"thread_spawn": {"parent_thread_id": "thread"}}}).count(
        1000
    ).save()
    parts = {part: usage["input"] for part, usage in report()["parts"].items()}
    assert parts == {"conversation": 101, "subagents": 1000, "compaction": 10}
    assert inputs("session") == {"thread": 1111}


def test_codex_names_the_request_that_made_a_compaction():
    CodexLog().count(1, response_id="a").count(10, response_id="b").row(
        "compacted", compaction_response_id="a"
    ).save()
    assert report()["parts"]["compaction"]["input"] == 1
