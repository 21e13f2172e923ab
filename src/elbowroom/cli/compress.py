"""`elbowroom compress`: archive a tool's output and print its short form."""

import argparse
import re
import sys

from elbowroom._base.decoding import decode_text, encoding_of
from elbowroom._base.references import RECALL_TOOL
from elbowroom.cli._common import add_json_option, add_store_option, positive_int, print_json, read_input
from elbowroom.compress import MAX_CHARS

_SURROGATE = re.compile("[\ud800-\udfff]")


def add_compression_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-q", "--query", default="", help="what you want from the output; allows a deeper cut"
    )
    parser.add_argument(
        "--max-chars", type=positive_int, metavar="N", help="a cap that even source code obeys"
    )
    parser.add_argument("--session", default="default", help="the session to archive it under")
    add_store_option(parser)
    add_json_option(parser)


def text_of(data: bytes) -> str:
    """Bytes that are not UTF-8 become lone surrogates, so that the archive loses none of them."""
    return decode_text(data, "surrogateescape" if encoding_of(data).startswith("utf-8") else "replace")


def printable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def for_a_shell(short: str) -> str:
    """Whoever reads this has the command, and perhaps not the tool, so the marker names the command."""
    marker, newline, body = short.partition("\n")
    return printable(marker.replace(RECALL_TOOL, "elbowroom recall") + newline + body + "\n")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="the output (default: standard input)")
    parser.add_argument("--tool", default="", help="the tool that made it, as a hint")
    parser.add_argument("--command", default="", help="the command that made it, as a hint")
    parser.add_argument("--failed", action="store_true", help="the command failed")
    add_compression_options(parser)


def run(args: argparse.Namespace) -> int:
    text = text_of(read_input(args.file, MAX_CHARS))

    from msgspec.structs import replace

    from elbowroom.engine import Engine

    tool, command = args.tool, args.command
    if not tool and not command and args.file not in (None, "-"):
        tool, command = "read", args.file
    with Engine(args.store) as engine:
        short = engine.compress(
            text,
            args.query,
            tool,
            command,
            session=args.session,
            failed=args.failed,
            max_chars=args.max_chars,
        )
    if args.json:
        print_json(replace(short, text=printable(short.text)))
    else:
        shown = printable(text) if short.text == text else for_a_shell(short.text)
        sys.stdout.buffer.write(shown.encode())
    return 0
