"""`elbowroom depth`: how long an answer to a prompt might be, at four depths."""

from __future__ import annotations

import argparse
import re

from msgspec import Struct

from elbowroom import tokens
from elbowroom.cli.common import add_json_option, positive_int, print_json, read_input
from elbowroom.errors import BadInput
from elbowroom.settings import model_table

# The answer's tokens for each of the prompt's, at the least and at the most.
_RATIOS = {"simple": (3, 8), "medium": (8, 20), "code": (10, 25), "complex": (15, 40), "creative": (10, 30)}
_DEPTHS = (
    (25, "Essential", "Answer in two to four sentences, with no preamble."),
    (50, "Moderate", "Answer in one to three paragraphs, with the context needed and one example."),
    (75, "Detailed", "Give a structured answer with examples, alternatives and trade-offs."),
    (100, "Exhaustive", "Cover everything: the full analysis, all the code and the edge cases."),
)
# The first match decides.
_SIGNS = {
    "creative": r"\b(story|stories|poem|essay|lyrics|screenplay|novel|haiku|fiction|blog post|slogan"
    r"|cuento|poema)\b|故事|诗|小说|散文|歌词|物語|소설",
    "complex": r"\b(compare|comparison|versus|vs|trade-?offs?|architect\w*|design an?|analy[sz]\w+"
    r"|evaluate|strategy|pros and cons|migrat\w+|compara\w*)\b|比较|对比|架构|分析|权衡|优缺点|比較|비교",
    "code": r"```|\b(implement|refactor|debug|traceback|stack trace|unit tests?)\b"
    r"|\b(def|func|fn|function) \w+\(|\b(write|fix|add|create|build)\b.{0,60}"
    r"\b(function|script|class|code|bug|test|query|regex|endpoint|program)s?\b"
    r"|实现|重构|调试|函数|脚本|代码|実装|구현",
    "medium": r"\b(how(?! (many|much|old|long))|why|explain|describe|summari[sz]e|cómo|por qué|explica)\b"
    r"|如何|怎么|怎样|为什么|解释|总结|なぜ|説明|어떻게|설명",
}
_LONG_PROMPT_TOKENS = 60
_QUESTIONS_IN_A_COMPLEX_PROMPT = 3
_CHARS_READ_AT_EACH_END = 4_000


class Depth(Struct):
    percent: int
    name: str
    tokens: int
    instruction: str


class Depths(Struct):
    input_tokens: int
    complexity: str
    min_tokens: int
    max_tokens: int
    depths: list[Depth]


def complexity_of(prompt: str, input_tokens: int) -> str:
    """The request stands before or behind any long paste, so only the ends are read."""
    if len(prompt) > 2 * _CHARS_READ_AT_EACH_END:
        prompt = f"{prompt[:_CHARS_READ_AT_EACH_END]}\n{prompt[-_CHARS_READ_AT_EACH_END:]}"
    prose = "```".join(prompt.split("```")[::2])
    if len(re.findall(r"[?？](?:\s|$)|？", prose)) >= _QUESTIONS_IN_A_COMPLEX_PROMPT:
        return "complex"
    for name, signs in _SIGNS.items():
        if re.search(signs, prose, re.IGNORECASE):
            return name
    return "simple" if input_tokens < _LONG_PROMPT_TOKENS else "medium"


def depths_for(prompt: str, input_tokens: int, output_limit: int) -> Depths:
    complexity = complexity_of(prompt, input_tokens)
    least, most = (input_tokens * ratio for ratio in _RATIOS[complexity])
    if most > output_limit:  # shrink the whole range, so that the depths stay apart
        least, most = least * output_limit // most, output_limit
    depths = [
        Depth(percent, name, least + (most - least) * percent // 100, text) for percent, name, text in _DEPTHS
    ]
    return Depths(input_tokens, complexity, least, most, depths)


_LIMIT_BYTES = 16 << 20


def configure_depth(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="+", metavar="PROMPT", help="the prompt, or - for standard input")
    parser.add_argument("--model", default="default", help="whose tokens to count (default: Claude Code's)")
    parser.add_argument(
        "--max-output",
        type=positive_int,
        default=128_000,
        metavar="N",
        help="the longest answer (default: 128k)",
    )
    add_json_option(parser)


def run_depth(args: argparse.Namespace) -> int:
    text = " ".join(args.prompt)
    if args.prompt == ["-"]:
        text = read_input("-", _LIMIT_BYTES).decode("utf-8-sig", "replace")
    if not (prompt := text.replace("\r\n", "\n").strip()):
        raise BadInput("the prompt is empty")
    result = depths_for(prompt, tokens.count(prompt, model_table().tokenizer(args.model)), args.max_output)
    if args.json:
        print_json(result)
        return 0
    print(f"Prompt: {result.input_tokens:,} tokens, {result.complexity}\n")
    for depth in result.depths:
        print(f"{depth.percent:>4}%  {depth.name:<10}  {f'~{depth.tokens:,}':>8} tokens  {depth.instruction}")
    print("\nThe sizes are a rule of thumb. To choose a depth, add its sentence to the prompt.")
    return 0
