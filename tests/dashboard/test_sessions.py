"""One row and one page for each session, with the figures of `elbowroom cost`."""

import json
import time
from itertools import pairwise

import pytest

from elbowroom import Engine
from elbowroom.cli import main
from elbowroom.dashboard.windows import ShownTurn, merged
from elbowroom.store import Event, open_store
from tests.dashboard import serving
from tests.dashboard.serving import TEST_LOG, fill_archive, write_transcripts
from tests.replay import samples


def cost(capsys, *arguments):
    assert main(["cost", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def rows_of(site, **parameters):
    return {row["session"]: row for row in site.ask("sessions", **parameters)["rows"]}


@pytest.fixture
def mixed(scratch_home):
    write_transcripts(scratch_home)
    serving.write_costly_session(scratch_home)
    fill_archive()
    return serving.run_behind_proxy(scratch_home)


@pytest.mark.parametrize(
    "scope",
    [{}, {"source": "claude-code"}, {"source": "proxy"}, {"since": "2026-05-30", "until": "2026-06-02"}],
)
def test_totals_and_ranking_are_those_of_cost_by_session(site, mixed, capsys, scope):
    command = cost(capsys, "--by", "session", *(f"--{name}={value}" for name, value in scope.items()))
    page = site.ask("sessions", **scope)
    counted = [row for row in page["rows"] if row["is_counted"]]
    assert counted and page["rows"][: len(counted)] == counted
    assert [{key: row[key] for key in command["rows"][0]} for row in counted] == command["rows"]
    assert page["totals"] == command["totals"] == site.ask("spend", **scope)["totals"]
    why = command["why"]
    assert sum(row["misses"]["cost"] for row in counted) == pytest.approx(why["cache_misses"]["cost"])
    saved = sum(row["saved"]["net_cost"] for row in page["rows"] if row.get("saved"))
    assert saved == pytest.approx(why["saved"]["net_cost"] if why["saved"] else 0)


def test_a_sessions_page_leaves_out_a_session_whose_id_starts_alike(site, mixed):
    rows = rows_of(site)
    assert rows["s10"]["misses"]["count"] == 1
    for name, misses in (("s1", 0), ("s10", 1)):
        page = site.ask("session", id=name)
        assert page["cost"] == page["report"]["totals"]["cost"] == rows[name]["cost"]
        assert len(page["every_miss"]) == misses


def test_a_subagent_is_a_conversation_of_its_parents_session(site, mixed):
    assert rows_of(site).keys() == {"s1", "s10", "s2", "c1", "live", "run"}
    page = site.ask("session", id="s10")
    assert [each["id"] for each in page["conversations"]] == ["s10", "agent-a7"]
    assert page["report"]["parts"]["subagents"]["requests"] == 3
    with Engine() as engine:
        engine.compress(TEST_LOG, tool="Bash", command="pytest -v", session="s10/a7")
    inner = site.ask("session", key="store:s10/a7")
    assert (inner["session"], inner["key"]) == ("s10", page["conversations"][1]["key"])
    assert (len(inner["conversation"]["turns"]), len(inner["conversation"]["compressed"])) == (3, 1)
    assert [hit["session"] for hit in site.ask("search", q="needle_in_log", session="s10")["hits"]] == [
        "s10/a7"
    ]


@pytest.mark.parametrize("name", ["run", "proxy-0123456789abcdef"])
def test_a_run_behind_the_proxy_is_one_session_with_its_folds(site, scratch_home, name):
    fitted = serving.run_behind_proxy(scratch_home, name)
    (row,) = rows_of(site).values()
    assert (row["session"], row["title"], row["recorders"]) == ("run", samples.ASK, ["claude-code", "proxy"])
    assert row["folds"] == sum(each.folded for each in fitted) >= 2
    turns = site.ask("session", id="run")["conversation"]["turns"]
    assert [(turn["tokens"], turn["cut"] == "fold") for turn in turns] == [
        (each.tokens_after, each.folded) for each in fitted
    ]
    assert len({turn["kinds"]["system"] for turn in turns}) == 1
    assert turns[3]["label"] == "read /src/3"


def test_a_request_that_was_sent_again_is_drawn_once(site):
    request = {"messages": samples.conversation(samples.reads(2))[:-1]}
    with Engine() as engine:
        for _ in range(3):
            engine.fit(request, "live")
        engine.store.save(session="live", events=[Event("usage", time.time(), {"model": "m", "input": 9})])
        engine.fit(request, "live")
    assert len(site.ask("session", id="live")["conversation"]["turns"]) == 2


def test_requests_that_went_past_the_proxy_come_from_the_transcript(site, scratch_home):
    fitted = serving.run_behind_proxy(scratch_home, direct=3)
    turns = site.ask("session", id="run")["conversation"]["turns"]
    assert [turn["budget"] for turn in turns] == [4_000] * len(fitted) + [None] * 3


@pytest.mark.parametrize(("client", "fit_times"), [("pi", [9, 19, 19.5]), ("opencode", [11, 21, 21.5])])
def test_each_record_replaces_the_logged_request_that_it_belongs_to(client, fit_times):
    logged = [ShownTurn(0, {}, 0, label=str(time), answered=time) for time in (10, 20, 30)]
    turns = merged(logged, [ShownTurn(1, {}, 1, time) for time in fit_times], client)
    assert [(turn.tokens, turn.label) for turn in turns] == [(1, "10"), (1, ""), (1, "20"), (0, "30")]


def test_a_constant_system_prompt_keeps_its_size_when_the_provider_counts_less(site, scratch_home):
    serving.run_behind_proxy(scratch_home)
    with Engine() as engine:
        engine.store.forget(session="run")
    turns = site.ask("session", id="run")["conversation"]["turns"]
    assert any(later["tokens"] < earlier["tokens"] for earlier, later in pairwise(turns))
    assert len({turn["kinds"]["system"] for turn in turns}) == 1
    assert all(sum(turn["kinds"].values()) == turn["tokens"] for turn in turns)


def test_before_a_fold_is_the_request_that_would_have_been_sent(site):
    small = samples.conversation(samples.reads(1))[:-1]
    large = [*small, *samples.reads(12, first=1)]
    with Engine(budget=4_000) as engine:
        first, second = (engine.fit({"messages": each}, "live") for each in (small, large))
    turn = site.ask("session", id="live")["conversation"]["turns"][1]
    assert second.folded and first.tokens_after < second.tokens_after
    assert turn["before"] == second.tokens_before > turn["tokens"]


def test_a_later_fold_starts_from_the_last_window_and_not_from_the_whole_history(site):
    fitted = fill_archive()
    turns = site.ask("session", id="live")["conversation"]["turns"]
    at = max(index for index, each in enumerate(fitted) if each.folded)
    growth = fitted[at].tokens_before - fitted[at - 1].tokens_before
    assert turns[at]["before"] == fitted[at - 1].tokens_after + growth < fitted[at].tokens_before


def test_a_compaction_opens_both_elbowrooms_digest_and_the_clients_summary(site, scratch_home):
    history = samples.conversation(samples.reads(6))
    with Engine() as engine:
        digest = engine.compact({"messages": history[:9]}, "s1", tokens=2_000)
    assert site.ask("session", id="s1")["conversation"]["compactions"][0]["data"]["digest"]
    rows = samples.claude_rows(history, compact_at=9, start=time.time() - 100)
    rows.insert(10, {"type": "user", "rowSource": "hook", "message": {"role": "user", "content": digest}})
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "s1.jsonl", rows)
    page = site.ask("session", id="s1")
    view = page["conversation"]
    (turn,) = (turn for turn in view["turns"] if turn["cut"])
    assert [view["texts"][turn[key]]["text"] for key in ("digest", "summary")] == [
        digest,
        "So far: files read.",
    ]
    assert (page["folds"], view["compactions"]) == (1, [])


def test_a_recall_that_names_no_session_is_shown_where_cost_charges_it(site, scratch_home):
    write_transcripts(scratch_home)
    asked = {"query": "timeout", "hit": True, "tokens": 70}
    store = open_store()
    store.save(session="", events=[Event("recall", samples.START + 3 * serving.DAY + 15, asked)])
    store.close()
    assert [each["query"] for each in site.ask("session", id="s2")["every_recall"]] == ["timeout"]
    assert {name: row.get("recalls", 0) for name, row in rows_of(site).items()} == {"s1": 0, "s2": 1, "c1": 0}


def test_a_librarys_session_has_its_first_prompt_and_savings_but_no_cost(site):
    fitted = fill_archive()
    (row,) = rows_of(site).values()
    assert (row["title"], row["is_counted"], row["requests"]) == (
        f"Fix it {serving.MARKUP}",
        False,
        len(fitted),
    )
    assert row["saved"] == site.ask("spend")["why"]["saved"] is not None


def test_outputs_compressed_outside_any_session_have_a_row(site):
    with Engine() as engine:
        engine.compress(TEST_LOG, tool="Bash", command="pytest -v", session="")
    assert rows_of(site)[""]["title"] == "Outside any session"
    assert len(site.ask("session")["conversation"]["compressed"]) == 1


def test_a_session_is_dated_by_its_requests_and_not_by_its_file(site, scratch_home):
    write_transcripts(scratch_home)
    assert rows_of(site)["s1"]["time"] == pytest.approx(samples.START, abs=900)


def test_a_title_hides_a_secret(site, scratch_home):
    rows = samples.claude_rows([{"role": "user", "content": f"Deploy with {serving.KEY} please"}])
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "s1.jsonl", rows)
    assert rows_of(site)["s1"]["title"] == "Deploy with [secret] please"


def test_a_transcript_that_cannot_be_read_still_has_a_page(site, scratch_home):
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "odd.jsonl", [{"a": 1}])
    assert "odd.jsonl is not" in site.ask("session", id="odd")["conversation"]["warnings"][0]
