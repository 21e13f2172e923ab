import pytest

from elbowroom.usage import read_usage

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
        ({"input_tokens": "many", "output_tokens": -1}, (0, 0, 0, 0, 0)),
        (None, (0, 0, 0, 0, 0)),
    ],
)
def test_every_token_of_a_report_is_counted_once(report, expected):
    assert tuple(read_usage(report).counts().values()) == expected
