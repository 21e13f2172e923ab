"""Options, input and output that several subcommands share."""

import argparse
import json
import sys
from typing import Any

import msgspec

from elbowroom.errors import BadInput


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_store_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store", metavar="PATH_OR_URL", help="the archive (default: store.db in ELBOWROOM_HOME)"
    )


def positive_int(value: str) -> int:
    """An argparse type that also reads `64k` and `1m`."""
    factor = {"k": 1_000, "m": 1_000_000}.get(value[-1:].lower(), 1)
    digits = (value[:-1] if factor > 1 else value).replace("_", "")
    if not digits.isdecimal() or not int(digits):
        raise argparse.ArgumentTypeError(f"{value!r} is not a positive whole number")
    return int(digits) * factor


def read_input(path: str | None, limit_bytes: int) -> bytes:
    """A file's bytes, or standard input's for `-` and no path."""
    if path is None or path == "-":
        if sys.stdin is None:
            raise BadInput("standard input is closed; name a file")
        path, data = "standard input", sys.stdin.buffer.read(limit_bytes + 1)
    else:
        with open(path, "rb") as file:
            data = file.read(limit_bytes + 1)
    if len(data) > limit_bytes:
        raise BadInput(f"{path} is larger than the limit of {limit_bytes:,} bytes")
    return data


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))
