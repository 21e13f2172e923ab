"""Each request counts once: whatever id a relay gave it, and however often its log was forked."""

import copy
import json

import pytest

from elbowroom.hosts.claude_code.session import Meter
from elbowroom.transcripts import latest_usage, read_recording
from elbowroom.usage import read_usage
from tests.cost.reports import inputs, proxied, report, totals
from tests.transcripts.logs import DAY, OPUS, ClaudeLog, CodexLog, stamp, usage


def relayed(session, *sizes, ids=("relay",)):
    log = ClaudeLog(session).prompt("go")
    for number, size in enumerate(sizes):
        given = ids[number % len(ids)]
        log.answer(given, input=size, output=1).tool("Bash", {}, "ok", id=given, input=size, output=50)
    return log


def fork_of(log, session):
    fork = ClaudeLog(session)
    for row in copy.deepcopy(log.rows):
        fork.raw(
            row | {"sessionId": session, "requestSessionId": row.get("requestSessionId", row["sessionId"])}
        )
    return fork


@pytest.mark.parametrize("ids", [("relay",), ("chatcmpl-1", "chatcmpl-2")])
def test_a_relays_reused_id_hides_no_request(ids):
    for session in ("a", "b"):
        log = relayed(session, 100, 200, 300, 400, ids=ids).save()
    assert totals()[:3] == (8, 2000, 400)
    meter = Meter()
    meter.advance(log.path)
    assert meter.totals[OPUS][:2] == [1000, 200]


def test_sessions_of_one_request_each_that_share_an_id():
    relayed("a", 100).save()
    relayed("b", 101).save()
    assert inputs("session") == {"a": 100, "b": 101}


@pytest.mark.parametrize("first", [(1,), (1, 2)])
def test_forks_of_forks_behind_such_a_relay(first):
    parent = relayed("a", *first).save()
    child = fork_of(parent, "b").prompt("on").answer("relay", input=10, output=5).save()
    fork_of(child, "c").prompt("on").answer("relay", input=100, output=5).save()
    assert inputs("session") == {"a": sum(first), "b": 10, "c": 100}


def test_the_proxy_and_the_log_agree_on_a_relays_requests():
    relayed("main", 100, 200, 300).save()
    for size in (100, 150, 200, 300):
        proxied("relay", input=size, output=50)
    assert totals()[:2] == (4, 750)


def test_a_row_that_corrects_an_estimate_is_no_new_request():
    ClaudeLog().tool("Bash", {}, "ok", id="m", input=90, output=1).answer("m", input=100, output=40).save()
    assert totals()[:3] == (1, 100, 40)


def test_a_fork_that_starts_at_a_compaction_inherits_its_running_total():
    ClaudeLog().compact().answer(input=1).running_total(**{OPUS: (5001, 0)}).save()
    assert report()["grand_total"]["input"] == 1


def test_codex_behind_a_relay_with_one_id():
    for session in ("a", "b"):
        CodexLog(session).count(100, 0, 1, "resp").count(200, 0, 1, "resp").save()
    assert totals()[:2] == (4, 600)


@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_codex_forks_of_forks_that_name_only_their_parent(has_turn_ids):
    def saved(log):
        for row in () if has_turn_ids else log.rows:
            row["payload"].pop("turn_id", None)
        return log.save()

    log = saved(CodexLog("a").row("event_msg", type="user_message", message="Fix the cart.").count(100))
    for name, parent, size in (("b", "a", 20), ("c", "b", 3)):
        fork = CodexLog(name, forked_from_id=parent).wait(DAY)
        fork.rows += [row | {"timestamp": stamp(fork.time)} for row in log.rows[1:]]
        fork.total = log.total
        log = saved(fork.turn().count(size))
    saved(CodexLog("other").row("event_msg", type="user_message", message="Add a test.").count(100))
    assert inputs("session") == {"a": 100, "b": 20, "c": 3, "other": 100}


def test_a_turn_around_an_advisor_is_billed_for_each_pass_and_sized_by_the_last():
    model = "claude-sonnet-4-5"  # twice the price above 200,000 tokens
    first, last = (usage(read=size, output=5, type="message") for size in (170_000, 172_000))
    passes = [first, usage(input=171_000, type="advisor_message", model=OPUS), last]
    log = ClaudeLog().prompt("go").answer(model=model, read=342_000, output=10, iterations=passes).save()
    assert latest_usage(log.path).context_tokens == 172_005
    assert read_recording(log.path).prompt_tokens[-1] == 172_000
    assert report()["totals"]["cost"] == pytest.approx((342_000 * 0.3 + 10 * 15) / 1e6)
    log.prompt("more").answer(model=model, read=172_000, write=25_000).save()
    assert report()["why"]["cache_misses"]["count"] == 0
    assert report()["extra"]["side_requests"]["input"] == 171_000


@pytest.mark.parametrize(
    "counts",
    [
        usage(1, 2, 3, 4, 5),
        usage(1, 2, 3, 4, 5) | {"cache_creation_input_tokens": 0},
        usage(1, 2, 3, 4, 5) | {"cache_creation_input_tokens": 2},
        {"input_tokens": 7, "cache_creation_input_tokens": 3},
    ],
)
def test_the_ledger_reads_counts_as_everything_else_does(counts):
    ClaudeLog().answer(message={"usage": counts}).save()
    assert report()["totals"].items() >= read_usage(counts).counts().items()


def test_a_new_kind_of_note_is_no_warning_unless_it_might_hold_spend():
    log = ClaudeLog().prompt("go").answer(input=1).raw({"type": "mood", "sessionId": "main"})
    log.raw(json.dumps({"type": "mood", "sessionId": "main", "data": 3})).save()
    assert report()["warnings"] == read_recording(log.path).warnings == []
    log.raw({"type": "bill", "sessionId": "main", "usage": usage(5)}).save()
    assert report()["skipped_rows"]["unknown"] == len(read_recording(log.path).warnings) == 1
