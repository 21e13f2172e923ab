import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom import tokens
from elbowroom.errors import BadInput
from elbowroom.models import TOKENIZERS
from elbowroom.tokens import check_tokenizer, count

CODE = (
    'func (s *Server) handleRequest(ctx context.Context) error {\n\treturn errors.New("NOT_FOUND")\n}\n' * 20
)
PROSE = "The committee met on Tuesday, and agreed to put the question off until the spring. " * 20


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", 0), ("hello world", 2), ("Hello, world!", 4), ("1234567", 3), ("你好", 1), ("<|endoftext|>", 7)],
)
def test_o200k_is_exact_and_special_tokens_are_plain_text(text, expected):
    assert count(text) == expected


@pytest.mark.parametrize("text", [CODE, PROSE])
def test_each_generation_of_claude_counts_higher(text):
    base, first, second = (count(text, name) for name in TOKENIZERS)
    assert 1.05 * base <= first < second <= 2.1 * base + 1


@pytest.mark.parametrize("tokenizer", ["claude-1", "claude-2"])
@pytest.mark.parametrize(
    "text", ["上下文窗口是有限的资源", "コンテキストは限られた資源です", "문맥은제한된자원입니다"]
)
def test_cjk_takes_about_a_token_a_character(text, tokenizer):
    assert count(text * 100, tokenizer) == pytest.approx(1.1 * len(text) * 100, abs=1)
    assert count(CODE + text, tokenizer) == pytest.approx(count(CODE, tokenizer) + 1.1 * len(text), abs=1)


def test_a_long_rule_is_not_counted_by_the_character():
    assert count("=" * 10_000, "claude-2") < 500


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_lone_surrogates_and_nul_are_counted(tokenizer):
    assert count("a\ud800b\0", tokenizer) >= 3


@pytest.mark.parametrize("char", [" ", "\n", "a", "=", "😀"])
def test_a_long_run_reaches_the_tokenizer_once_in_bounded_pieces(char, monkeypatch):
    lengths = []
    monkeypatch.setattr(tokens, "_count_piece", lambda piece: lengths.append(len(piece)) or 1)
    count(char * 3_000_000)
    assert sum(lengths) == 3_000_000
    assert max(lengths) <= 1 << 19


@given(st.lists(st.text(" \n\t/'sA1_中.;", max_size=6), min_size=20, max_size=60))
def test_counting_in_pieces_is_exact(words):
    text = "".join(f"{word}x y" for word in words)
    whole = count(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokens, "_PIECE_CHARS", 24)
        assert count(text) == whole


def test_an_unknown_tokenizer_is_named():
    assert tuple(map(check_tokenizer, tokens.SCALES)) == TOKENIZERS
    with pytest.raises(BadInput, match="unknown tokenizer 'gpt2'"):
        count("text", "gpt2")
