"""Parse arguments, run one subcommand, and turn errors into exit statuses."""

import argparse
import io
import os
import sys
from collections.abc import Mapping
from importlib import import_module

from elbowroom import __version__
from elbowroom.errors import ElbowroomError

BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def parser_for(chosen: str, commands: Mapping[str, tuple[str, str]]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="elbowroom", description="Manage an AI agent's context window as a budget."
    )
    parser.add_argument("--version", action="version", version=f"elbowroom {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (module_name, summary) in commands.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name == chosen:
            module = import_module(f"elbowroom.cli.{module_name}")
            getattr(module, f"configure_{name}")(subparser)
            subparser.set_defaults(run_command=getattr(module, f"run_{name}"))
    return parser


def dispatch(arguments: list[str], commands: Mapping[str, tuple[str, str]]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parser_for(arguments[0] if arguments else "", commands).parse_args(arguments)
        status = int(args.run_command(args))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone; without this, Python complains again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (ElbowroomError, OSError) as error:
        print(f"elbowroom: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
