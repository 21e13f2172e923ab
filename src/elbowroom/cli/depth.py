"""`elbowroom depth`: how long an answer to a prompt might be, at four depths."""

import argparse

from elbowroom import tokens
from elbowroom.audit.depth import depths_for
from elbowroom.cli.common import add_json_option, positive_int, print_json, read_input
from elbowroom.errors import BadInput
from elbowroom.settings import model_table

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
