"""`elbowroom recall`: an original, byte for byte, or a part of it."""

import argparse
import sys
import time

from elbowroom._base.references import to_bytes
from elbowroom.cli._archive import add_archive_options, open_archive
from elbowroom.cli._common import add_json_option, print_json
from elbowroom.recall.parts import select
from elbowroom.recall.tools import record_recall


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF", help="er_ and 16 hexadecimal digits, from a marker or a search")
    parser.add_argument("--lines", metavar="RANGES", help="such as 120-180, 5,9-12 or 120-")
    parser.add_argument("--grep", metavar="PATTERN", help="only the lines that match, with their numbers")
    parser.add_argument("--path", metavar="JSON_PATH", help="such as items[3].name")
    add_archive_options(parser)
    add_json_option(parser)


def _original_bytes(text: str) -> bytes:
    """Output that was not UTF-8 is archived with its stray bytes as surrogate escapes."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return to_bytes(text)


def run(args: argparse.Namespace) -> int:
    ref = args.ref.strip().removeprefix("ref=")
    with open_archive(args) as store:
        started = time.perf_counter()
        text = select(store.read(ref), lines=args.lines, grep=args.grep, path=args.path)
        # What an agent reads back, through a pipe, is taken off the savings. A person's look is not.
        if not sys.stdout.isatty():
            record_recall(store, {"ref": ref, "hit": True}, text, started)
    if args.json:
        print_json({"ref": ref, "text": text})
    elif args.grep and not text:
        print("elbowroom: no line matches", file=sys.stderr)
    else:
        is_part = args.lines or args.grep or args.path
        ends_line = (is_part or sys.stdout.isatty()) and not text.endswith("\n")
        sys.stdout.buffer.write(_original_bytes(text) + b"\n" * bool(ends_line))
    return 0
