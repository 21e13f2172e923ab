import pytest

from elbowroom.usage import read_charges, read_usage

LIFETIMES = {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 10}


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ({"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 70}, (5, 2, 70, 0, 0)),
        (
            {"input_tokens": 5, "cache_creation_input_tokens": 30, "cache_creation": LIFETIMES},
            (5, 0, 0, 30, 10),
        ),
        ({"input_tokens": 5, "cache_creation": LIFETIMES}, (5, 0, 0, 30, 10)),
        (
            {"prompt_tokens": 75, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 70}},
            (5, 2, 70, 0, 0),
        ),
        ({"input_tokens": 75, "input_tokens_details": {"cached_tokens": 70}}, (5, 0, 70, 0, 0)),
        ({"input_tokens": 75, "cached_input_tokens": 60, "cache_write_input_tokens": 10}, (5, 0, 60, 10, 0)),
        ({"input_tokens": 75, "cached_input_tokens": 90}, (0, 0, 75, 0, 0)),
        ({"input_tokens": 75, "input_tokens_details": {"cache_write_tokens": 70}}, (5, 0, 0, 70, 0)),
        ({"prompt_tokens": 75, "prompt_cache_hit_tokens": 70}, (5, 0, 70, 0, 0)),
        ({"prompt_tokens": 75, "cached_tokens": 70}, (5, 0, 70, 0, 0)),
        (
            {
                "prompt_tokens": 75,
                "cache_read_input_tokens": 40,
                "cache_creation_input_tokens": 30,
                "prompt_tokens_details": {"cached_tokens": 40, "cache_creation_token_details": LIFETIMES},
            },
            (5, 0, 40, 30, 10),
        ),
        ({"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 50}, (5, 45, 0, 0, 0)),
        ({"input_tokens": "many", "output_tokens": -1}, (0, 0, 0, 0, 0)),
        (None, (0, 0, 0, 0, 0)),
    ],
)
def test_every_token_of_a_report_is_counted_once(report, expected):
    assert tuple(read_usage(report).counts().values()) == expected


def charged(passes, tokens):
    iterations = [{"type": kind, "model": model, "input_tokens": count} for kind, model, count in passes]
    reply = {"model": "main", "usage": {"input_tokens": tokens, "iterations": iterations}}
    return [(usage.model, usage.prompt) for usage in read_charges(reply)]


def test_each_pass_is_charged_once_and_to_its_own_model():
    passes = [("compaction", None, 90), ("message", "main", 4), ("advisor_message", "wise", 7)]
    assert charged([*passes, ("message", "main", 6)], 10) == [("main", 10), ("main", 90), ("wise", 7)]


@pytest.mark.parametrize("reported", [6, 10])
def test_a_model_that_gave_up_is_charged_once_whether_or_not_the_total_includes_it(reported):
    passes = [("message", "first", 4), ("fallback_message", "main", 6)]
    assert charged(passes, reported) == [("main", 6), ("first", 4)]


@pytest.mark.parametrize(
    ("reply", "service"),
    [
        ({"usage": {"speed": "fast", "service_tier": "priority"}}, "fast"),
        ({"usage": {"input_tokens": 1}, "service_tier": "flex"}, "flex"),
        ({"usage": {"service_tier": "standard"}}, ""),
    ],
)
def test_the_tier_of_service_is_read_where_each_api_puts_it(reply, service):
    assert read_charges(reply)[0].service == service
