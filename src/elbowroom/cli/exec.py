"""`elbowroom exec`: run a command, print its output compressed, and exit as it did."""

import argparse
import os
import shlex
import sys
from typing import Any

from elbowroom.cli._capture import Stream, capture
from elbowroom.cli._common import print_json
from elbowroom.cli.compress import add_compression_options, for_a_shell, printable, text_of
from elbowroom.compress import MAX_CHARS, SMALL_CHARS, UNCHANGED
from elbowroom.errors import BadInput

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_SHELLS = ("sh", "bash", "zsh", "dash")


def configure(parser: argparse.ArgumentParser) -> None:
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

        with Engine(args.store) as engine:
            options = {"session": args.session, "failed": status != 0, "max_chars": args.max_chars}
            return asdict(engine.compress(text, args.query, "exec", command, **options))
    except Exception as error:
        print(f"elbowroom: the output is not compressed: {error}", file=sys.stderr)
        return {"text": text, "ref": None, "kind": UNCHANGED, "tokens_before": None, "tokens_after": None}


def _show(stream: Stream, command: str, status: int, args: argparse.Namespace) -> None:
    data = bytes(stream.data)
    if stream.overflowed:
        print(f"elbowroom: the output is not compressed: it is over {MAX_CHARS:,} bytes", file=sys.stderr)
    elif args.json:
        result = _compressed(text_of(data), command, status, args)
        print_json(result | {"text": printable(result["text"]), "exit_status": status})
        sys.stdout.flush()
        return
    elif len(data) >= min(SMALL_CHARS, args.max_chars or SMALL_CHARS) and "\0" not in (text := text_of(data)):
        short = _compressed(text, command, status, args)["text"]
        data = data if short == text else for_a_shell(short).encode()
    stream.sink.write(data)


def run(args: argparse.Namespace) -> int:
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
