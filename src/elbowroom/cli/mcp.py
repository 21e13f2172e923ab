"""`elbowroom mcp`: serve recall, search and notes on standard input and output."""

import argparse
import os

from elbowroom.cli._common import add_store_option


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_option(parser)
    parser.add_argument("--project", metavar="DIR", help="the project that search covers (default: this one)")


def run(args: argparse.Namespace) -> int:
    from elbowroom.hosts.mcp import serve

    project = os.path.realpath(args.project or os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    serve(args.store, project, os.environ.get("CLAUDE_CODE_SESSION_ID", ""))
    return 0
