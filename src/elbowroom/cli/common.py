"""Options, input and output that several subcommands share."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from elbowroom.errors import BadInput


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_store_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store", metavar="PATH_OR_URL", help="the archive (default: store.db in ELBOWROOM_HOME)"
    )


def refuse_excluded_folder(args: argparse.Namespace) -> None:
    """Whoever names an archive with --store has decided for this once."""
    from elbowroom.settings import refuse_excluded

    if args.store is None:
        refuse_excluded(os.path.realpath("."))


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


def shown(text: str) -> str:
    """Names come from other people's files and logs, and must not move the cursor or turn the text around."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else "?" for char in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def table(rows: Sequence[Sequence[str]], aligns: str, indent: str = "", widest: int = 200) -> Iterator[str]:
    """`aligns` has `<` or `>` for each column, and an empty row is a rule.

    Rich's tables take a second for each thousand rows, and would cut names short in a pipe.
    """
    rows = [[shown(cell) for cell in row] for row in rows]
    widths = [min(max(map(_width, column)), widest) for column in zip(*filter(None, rows), strict=True)]
    for row in rows:
        cells = []
        for cell, width, align in zip(row or ["-" * width for width in widths], widths, aligns, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(cell + padding if align == "<" else padding + cell)
        yield indent + "  ".join(cells).rstrip()


def money(cost: float | None) -> str:
    if cost is None:
        return "unpriced"
    if 0 < cost < 5e-5:
        return "<$0.0001"
    if cost < 0:
        return f"-{money(-cost)}"
    return f"${cost:,.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"
