import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom.errors import BadInput
from elbowroom.models import ModelTable
from elbowroom.replay.playback import Options, replay
from elbowroom.replay.policies import TRIMMERS, Update
from elbowroom.replay.scores import report_of
from elbowroom.store import open_store
from elbowroom.transcripts import Recording
from tests.replay.samples import START, conversation, exchange, passing_tests, play, reads, scores, source

BUDGET = 4_000
PRICES = {"input": 2.0, "output": 9.0, "cache_read": 0.5, "cache_write_5m": 3.0, "cache_write_1h": 5.0}


def test_only_never_trimming_breaks_the_budget():
    by_policy = scores(conversation(reads(30)), budget=BUDGET)
    never = by_policy.pop("never")
    assert never.over_budget > 15
    assert (never.rewrites, never.cost_pct) == (0, 100)
    for score in by_policy.values():
        assert (score.requests, score.over_budget, score.invalid) == (31, 0, 0)
        assert score.peak_tokens <= BUDGET


def test_a_window_that_slides_at_every_turn_costs_more_than_never_trimming():
    by_policy = scores(conversation(reads(40)), budget=BUDGET)
    assert by_policy["sliding"].rewrites > 3 * by_policy["halving"].rewrites
    assert by_policy["sliding"].cost_pct > 100 > by_policy["halving"].cost_pct


def test_the_window_is_what_the_engine_says_it_sent():
    store = open_store(":memory:")
    messages = conversation(exchange("x", passing_tests(), command="pytest -v"), reads(20))
    turns = play(messages, budget=BUDGET, store=store).windows["elbowroom"]
    fits = [event.data for event in store.events(kinds=["fit"])]
    assert [(t.tokens, t.history, t.cut == "fold") for t in turns] == [
        (fit["tokens_after"], fit["tokens_before"], fit["folded"]) for fit in fits
    ]
    assert turns[-1].kinds["digest"] and store.read(turns[-1].digest).startswith("[elbowroom")


def test_a_plain_text_agent_is_scored_and_its_commands_are_counted_once():
    def step(command, output):
        return [
            {"role": "assistant", "content": f"```bash\n{command}\n```"},
            {"role": "user", "content": f"<output>\n{output}\n</output>"},
        ]

    store = open_store(":memory:")
    filler = [message for n in range(12) for message in step(f"cat {n}", source(n))]
    messages = conversation(step("ls", "retry_policy.py"), filler, step("cat retry_policy.py", "pass"))
    replayed = play(messages, store=store)
    assert replayed.windows["never"][-1].tokens == store.events(kinds=["fit"])[-1].data["tokens_before"]
    assert {s.policy: s.name_misses for s in replayed.summary.scores}["masking"] == 1


def test_a_name_that_left_the_window_is_a_miss_and_its_message_is_repeated_work():
    listing = exchange("a", "retry_policy.py\nother_module.py", command="ls")
    use = exchange("b", "ok", command="wc retry_policy.py other_module.py never_seen.py")
    replayed = play(conversation(listing, reads(20), use), budget=BUDGET)
    by_policy = {score.policy: score for score in replayed.summary.scores}
    sliding = by_policy["sliding"]
    assert (sliding.name_steps, sliding.name_misses, sliding.repeated_fetches) == (1, 1, 1)
    assert sliding.repeated_tokens == replayed.timeline.entries[2].tokens
    assert by_policy["never"].name_misses == by_policy["never"].repeated_tokens == 0


@pytest.mark.parametrize(("file", "misses"), [(0, 1), (19, 0)])
def test_an_edit_misses_only_if_its_source_is_out_of_view(file, misses):
    line = f"value = compute({file}, 3) + offset * 21"
    edit = exchange("e", "Edited", "Edit", file_path=f"/src/{file}", old_string=line, new_string="pass")
    score = scores(conversation(reads(20), edit), budget=BUDGET)["sliding"]
    assert (score.edit_steps, score.edit_misses) == (1, misses)


def test_a_lost_instruction_counts_at_every_request_that_lacks_it():
    rule = [
        {"role": "assistant", "content": "Go on?"},
        {"role": "user", "content": "Yes, but keep the old flag."},
    ]
    replayed = play(conversation(rule, reads(20)), budget=BUDGET)
    by_policy = {score.policy: score for score in replayed.summary.scores}
    first_cut = next(index for index, turn in enumerate(replayed.windows["halving"]) if turn.cut)
    assert by_policy["halving"].instructions == 1 + 2 * 21
    assert by_policy["halving"].instructions_lost == 22 - first_cut
    assert by_policy["elbowroom"].folds and not by_policy["elbowroom"].instructions_lost


def test_clearing_keeps_the_words_that_halving_drops():
    rule = [
        {"role": "assistant", "content": "Go on?"},
        {"role": "user", "content": "Yes, but keep the old flag."},
    ]
    by_policy = scores(conversation(rule, reads(20)), budget=BUDGET)
    assert by_policy["clearing"].rewrites and not by_policy["clearing"].instructions_lost


def test_masking_blanks_one_result_a_turn_from_the_eleventh_on():
    assert scores(conversation(reads(14)))["masking"].rewrites == 4


@pytest.mark.parametrize(("cache", "write", "second_is_cached"), [("5m", 3.0, False), ("1h", 5.0, True)])
def test_cost_follows_the_models_prices_and_the_caches_life(cache, write, second_is_cached):
    times = [START, START + 1, START + 600, START + 601, START + 602, START + 603]
    replayed = play(conversation(reads(2)), times=times, model="m", models={"m": PRICES}, cache=cache)
    first, second, third = (turn.tokens for turn in replayed.windows["never"])
    cached = second + first * second_is_cached
    dollars = (0.5 * cached + write * (first + second + third - cached)) / 1e6
    never = replayed.summary.scores[1]
    assert never.tokens_cached == cached
    assert never.cost_usd == pytest.approx(dollars, abs=1e-6)


def test_pauses_do_not_matter_to_a_cache_that_lasts_for_ever():
    messages = conversation(reads(30))
    times = [START + 4_000 * position for position in range(len(messages))]
    assert scores(messages, times=times, cache="forever", budget=BUDGET) == scores(messages, budget=BUDGET)


def test_an_unknown_model_is_unpriced_and_so_is_a_total_that_includes_it():
    priced = play(conversation(reads(2)), model="m", models={"m": PRICES}).summary
    unpriced = play(conversation(reads(3)), model="mystery").summary
    total = report_of([priced, unpriced], BUDGET).scores[1]
    assert priced.scores[1].cost_usd > 0
    assert (total.cost_usd, total.cost_pct, total.requests) == (None, 100, 7)
    assert total.peak_tokens == unpriced.scores[1].peak_tokens


def test_thinking_is_never_sent_after_its_prefix_has_changed():
    messages = conversation(reads(20))
    for position, message in enumerate(messages[1:-1:2]):
        message["content"].insert(0, {"type": "thinking", "thinking": "Next.", "signature": f"s{position}"})
    replayed = play(messages, budget=BUDGET)
    assert [score.invalid for score in replayed.summary.scores] == [0] * 6
    assert (
        replayed.windows["never"][-1].kinds["thinking"]
        and "thinking" not in replayed.windows["sliding"][-1].kinds
    )


def test_a_result_without_its_call_is_invalid_until_it_is_repaired():
    by_policy = scores(conversation(reads(1), exchange("x", "stray")[1:], reads(1, first=1)))
    assert (by_policy["never"].invalid, by_policy["elbowroom"].invalid) == (2, 0)
    assert by_policy["elbowroom"].repairs == 1


def test_calls_that_only_repeat_an_output_are_counted():
    again = exchange("again", source(0), "Read", file_path="/src/0")
    changed = exchange("changed", source(9), "Read", file_path="/src/0")
    short = [*exchange("a", "ok", command="make"), *exchange("b", "ok", command="make")]
    summary = play(conversation(reads(2), again, changed, short)).summary
    assert summary.repeated_calls == 1
    assert 300 < summary.repeated_call_tokens < 600


def test_a_history_that_awaits_its_answer_ends_with_a_request():
    assert play([{"role": "user", "content": "Hello"}]).summary.requests == 1
    with pytest.raises(BadInput, match="no request"):
        play([{"role": "assistant", "content": "Hello"}])


@settings(max_examples=15)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=25), st.integers(2_000, 6_000))
def test_running_totals_agree_for_any_sizes(sizes, budget):
    messages = conversation(
        *(exchange(n, source(n, size), "Read", file_path="/f") for n, size in enumerate(sizes))
    )
    untouched = copy.deepcopy(messages)
    replayed = play(messages, budget=budget)
    assert messages == untouched
    for policy, turns in replayed.windows.items():
        for before, turn in zip([None, *turns], turns, strict=False):
            assert turn.tokens == sum(turn.kinds.values())
            assert turn.tokens == turn.history if policy == "never" else turn.tokens <= budget
            assert (turn.cached == before.tokens) == (turn.cut is None) if before else not turn.cached


def test_a_policy_that_resends_thinking_after_a_rewrite_is_invalid(monkeypatch):
    class DropsTheFirstExchange:
        def __init__(self, room, meter):
            self.view = []

        def advance(self, new, time):
            self.view += new
            return Update(1, self.view[3:]) if len(self.view) == 5 else Update(len(self.view) - len(new), new)

    monkeypatch.setitem(TRIMMERS, "careless", DropsTheFirstExchange)
    messages = conversation(reads(2))
    assert scores(messages)["careless"].invalid == 0
    messages[3]["content"].insert(0, {"type": "thinking", "thinking": "Next.", "signature": "s"})
    assert scores(messages)["careless"].invalid == 1


def test_a_fold_survives_a_reply_that_was_only_reasoning():
    text = "\n".join(f"retry_limit_{n} = compute_value({n})" for n in range(60))
    call = {"type": "function_call", "call_id": "a", "name": "Edit", "arguments": "{}"}
    output, reasoning = (
        {"type": "function_call_output", "call_id": "a", "output": text},
        {"type": "reasoning"},
    )
    request = {"input": [output, call, output, reasoning, reasoning, output, output]}
    replayed = replay(
        Recording("r", "", request), Options(budget=1_500), open_store(":memory:"), ModelTable()
    )
    ours = replayed.summary.scores[0]
    assert ours.folds and not ours.invalid and not ours.over_budget
