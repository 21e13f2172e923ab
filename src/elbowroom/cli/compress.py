"""`compress` and `exec`: archive a tool's output and print its short form."""

import argparse
import json
import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

from elbowroom._base.references import RECALL_TOOL, well_formed
from elbowroom.cli.common import (
    add_json_option,
    add_store_option,
    positive_int,
    print_json,
    read_input,
    refuse_excluded_folder,
)
from elbowroom.compress import MAX_CHARS, SMALL_CHARS, UNCHANGED
from elbowroom.conversation.shell import is_code_file
from elbowroom.errors import BadInput

if TYPE_CHECKING:
    from elbowroom.cli.children import Stream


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


def for_a_shell(short: str) -> str:
    """Whoever reads this has the command, and perhaps not the tool, so the marker names the command."""
    marker, newline, body = short.partition("\n")
    return well_formed(marker.replace(RECALL_TOOL, "elbowroom recall") + newline + body + "\n")


def configure_compress(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="the output (default: standard input)")
    parser.add_argument("--tool", default="", help="the tool that made it, as a hint")
    parser.add_argument("--command", default="", help="the command that made it, as a hint")
    parser.add_argument("--failed", action="store_true", help="the command failed")
    add_compression_options(parser)


def run_compress(args: argparse.Namespace) -> int:
    data, is_file = read_input(args.file, MAX_CHARS), args.file not in (None, "-")
    # A file may have been saved as UTF-16. What comes through a pipe is a tool's output.
    encoding = json.detect_encoding(data) if is_file else "utf-8"
    text = data.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")

    from msgspec.structs import replace

    from elbowroom.engine import Engine

    tool, command = args.tool, args.command
    if not tool and not command and is_file:
        # Whoever names a file wants it shortened, unless it is code.
        tool, command = "read" if is_code_file(args.file) else "file", args.file
    refuse_excluded_folder(args)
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
        print_json(replace(short, text=well_formed(short.text)))
    else:
        shown = well_formed(text) if short.text == text else for_a_shell(short.text)
        sys.stdout.buffer.write(shown.encode())
    return 0


_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_SHELLS = ("sh", "bash", "zsh", "dash")


def configure_exec(parser: argparse.ArgumentParser) -> None:
    add_compression_options(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="run without a shell")


def _command_line(words: list[str]) -> str:
    is_script = len(words) == 3 and os.path.basename(words[0]) in _SHELLS and words[1] in ("-c", "-lc")
    return words[2] if is_script else shlex.join(words)


def _compressed(text: str, command: str, status: int, args: argparse.Namespace) -> dict[str, Any]:
    """The command has run, so nothing that goes wrong here may cost its output or its status."""
    try:
        from msgspec.structs import asdict

        from elbowroom.engine import Engine

        refuse_excluded_folder(args)
        with Engine(args.store) as engine:
            options = {"session": args.session, "failed": status != 0, "max_chars": args.max_chars}
            return asdict(engine.compress(text, args.query, "exec", command, **options))
    except Exception as error:
        print(f"elbowroom: the output is not compressed: {error}", file=sys.stderr)
        return {"text": text, "ref": None, "kind": UNCHANGED, "tokens_before": None, "tokens_after": None}


def _show(stream: "Stream", command: str, status: int, args: argparse.Namespace) -> None:
    data = bytes(stream.data)
    if stream.overflowed:
        print(f"elbowroom: the output is not compressed: it is over {MAX_CHARS:,} bytes", file=sys.stderr)
    elif args.json:
        result = _compressed(data.decode("utf-8", "surrogateescape"), command, status, args)
        print_json(result | {"text": well_formed(result["text"]), "exit_status": status})
        sys.stdout.flush()
        return
    elif len(data) >= min(SMALL_CHARS, args.max_chars or SMALL_CHARS) and b"\0" not in data:
        text = data.decode("utf-8", "surrogateescape")
        short = _compressed(text, command, status, args)["text"]
        data = data if short == text else for_a_shell(short).encode()
    stream.sink.write(data)


def run_exec(args: argparse.Namespace) -> int:
    from elbowroom.cli.children import capture

    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not words or not words[0]:
        raise BadInput("give a command to run, as in: elbowroom exec -- pytest -v")
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, as with 2>&-
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    # Where both outputs go to one place, one pipe keeps their lines in order.
    merged = args.json or os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    try:
        status, streams = capture(words, merged=merged, limit_bytes=MAX_CHARS)
    except BrokenPipeError:
        raise
    except OSError as error:
        hint = "; for a shell's syntax, use sh -c" if " " in words[0] else ""
        print(f"elbowroom: cannot run {words[0]}: {error.strerror}{hint}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    for stream in streams:
        _show(stream, _command_line(words), status, args)
        stream.release()
    return status
