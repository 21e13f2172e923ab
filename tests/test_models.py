from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.models import TOKENIZERS, ModelTable, Prices, budget_for, canonical_name

TABLE = ModelTable()


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-5-20250929",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "claude-sonnet-4-5@20250929",
        "openrouter/anthropic/claude-sonnet-4.5",
        " Claude-Sonnet-4-5[1m]",
    ],
)
def test_each_providers_spelling_is_the_same_model(name):
    assert canonical_name(name) == "claude-sonnet-4-5"
    assert TABLE.lookup(name).prices == Prices(3, 15, 0.3, 3.75, 6)


@pytest.mark.parametrize(
    ("name", "window", "tokenizer"),
    [
        ("claude-3-5-sonnet-20241022", 200_000, "claude-1"),
        ("claude-opus-4-20250514", 200_000, "claude-1"),
        ("claude-opus-4-6", 200_000, "claude-1"),
        ("claude-opus-4-6[1m]", 1_000_000, "claude-1"),
        ("claude-opus-4-7", 1_000_000, "claude-2"),
        ("claude-fable-5", 1_000_000, "claude-2"),
        ("opus", 1_000_000, "claude-2"),
        ("claude-next", None, "claude-2"),
        ("gpt-5.3-codex", 272_000, "o200k"),
        ("gpt-4o-2024-08-06", 128_000, "o200k"),
        ("gpt-4-0125-preview", 128_000, "o200k"),
        ("moonshotai/kimi-k2.5", 262_144, "o200k"),
        ("gemma-4-31b-it", 262_144, "o200k"),
        ("my-local-model", None, "o200k"),
    ],
)
def test_windows_and_tokenizers(name, window, tokenizer):
    assert (TABLE.window(name), TABLE.tokenizer(name)) == (window, tokenizer)


@pytest.mark.parametrize(
    ("name", "prices"),
    [
        ("claude-opus-5-6", (4, 20, 0.2, 5, 8)),
        ("claude-sonnet-5-6", (2, 10, 0.1, 2.5, 4)),
        ("claude-haiku-5-5", (0.1, 0.5, 0.01, 0.125, 0.2)),
        ("claude-fable-5-2", (8, 40, 0.2, 10, 16)),
    ],
)
def test_prices_are_those_that_claude_code_applies(name, prices):
    assert TABLE.lookup(name).prices == Prices(*prices)


@pytest.mark.parametrize("ending", ["-thinking", "-20260101", "-latest", "-high"])
def test_a_mode_or_a_date_in_a_name_keeps_its_price(ending):
    assert TABLE.lookup(f"claude-opus-4-7{ending}").prices == TABLE.lookup("claude-opus-4-7").prices


BORROWED = ["claude-opus-4-7-distill-qwen-9b", "me/claude-sonnet-4-5-gguf:q4_k_m", "deepseek-r1:8b"]


@pytest.mark.parametrize("name", ["", "my-local-model", "claude-opus-5-99", "claude-opus-4-42", *BORROWED])
def test_an_unknown_model_has_no_price_and_borrows_none(name):
    assert TABLE.lookup(name).prices is None
    assert TABLE.price_changes(name) == []


def test_prices_follow_the_prompt_the_date_and_the_speed():
    assert [(tier.above_tokens, tier.prices.input) for tier in TABLE.tiers("claude-sonnet-4-5")] == [
        (0, 3),
        (200_000, 6),
    ]
    cut = datetime(2025, 6, 10, tzinfo=UTC).timestamp()
    assert cut in TABLE.price_changes("o3")
    assert [TABLE.tiers("o3", at=at)[0].prices.input for at in (cut - 1, cut)] == [10, 2]
    assert [TABLE.tiers("claude-opus-4-8", service=one)[0].prices.input for one in ("", "fast")] == [5, 10]


@pytest.mark.parametrize(
    ("name", "service", "times"),
    [
        ("gpt-5.4", "priority", 2),
        ("gpt-5.4", "fast", 2),
        ("gpt-5.4", "flex", 0.5),
        ("claude-opus-5-6", "batch", 0.5),
        ("claude-opus-5-6", "priority", 1),
    ],
)
def test_each_tier_of_service_has_its_price(name, service, times):
    assert TABLE.tiers(name, service=service)[0].prices.input == times * TABLE.tiers(name)[0].prices.input


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("claude-opus-5-6", 250_000),
        ("claude-sonnet-4-5", 150_000),
        ("claude-haiku-5-5", 75_000),  # its price steps up at 100,000
        ("gpt-6.3-astra", 204_000),  # Codex compacts at 244,800
        ("gpt-6.9-unlisted", 204_000),
        ("deepseek-chat", 48_000),
        ("my-local-model", 96_000),
    ],
)
def test_the_default_budget_is_under_the_window_the_price_step_and_the_hosts_compaction(name, budget):
    assert budget_for({"model": name}, TABLE) == budget


def test_overrides_change_only_what_they_name():
    table = ModelTable(
        {
            "claude-opus-4-7": {"output": 1},
            "House": {"like": "claude-opus-4-7", "window": 5000},
            "local": {"input": 0, "output": 0, "tokenizer": "claude-1"},
            "half": {"input": 1},
        }
    )
    assert table.lookup("claude-opus-4-7-20260416").prices == Prices(5, 1, 0.5, 6.25, 10)
    assert table.lookup("house") == ("house", 5000, "claude-2", Prices(5, 25, 0.5, 6.25, 10))
    assert table.lookup("local") == ("local", None, "claude-1", Prices(0, 0, 0, 0, 0))
    assert table.lookup("half").prices is None


@given(
    st.lists(st.sampled_from(["claude", "-", "4", "٤", ".", "/", "[1m]", "gpt-5", "\ud800", "\n", "opus"]))
)
def test_any_name_can_be_looked_up(pieces):
    model = TABLE.lookup("".join(pieces))
    assert model.tokenizer in TOKENIZERS
