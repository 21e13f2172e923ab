"""The commands that put Elbowroom into a host, and those that the host then starts."""

import argparse
import os
from importlib import import_module
from typing import Protocol, cast

from elbowroom.cli import serve_host
from elbowroom.cli.common import add_store_option, positive_int

HOSTS = ("claude-code", "codex", "pi", "opencode", "openclaw", "hermes")


class Setup(Protocol):
    """A host's `setup` module. `install` and `uninstall` return lines to print."""

    def install(self, scope: str = "user", budget: int | None = None) -> list[str]: ...

    def uninstall(self, scope: str = "user") -> list[str]: ...

    def check(self) -> list[tuple[bool, str]]:
        """Whether each check passed, and what it found. Empty when Elbowroom is not installed there."""


def setup_of(host: str) -> Setup:
    return cast(Setup, import_module(f"elbowroom.hosts.{host.replace('-', '_')}.setup"))


def configure_uninstall(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument(
        "--scope",
        choices=("user", "project", "local"),
        default="user",
        help="every project (the default), this project's shared files, or this project for you alone",
    )


def configure_install(parser: argparse.ArgumentParser) -> None:
    configure_uninstall(parser)
    parser.add_argument(
        "--budget", type=positive_int, metavar="N", help="the size at which the host folds, such as 120k"
    )


def run_install(args: argparse.Namespace) -> int:
    from elbowroom.cli.importing import offer_import

    print(*setup_of(args.host).install(args.scope, args.budget), sep="\n")
    offer_import(args.host)
    return 0


def run_uninstall(args: argparse.Namespace) -> int:
    print(*setup_of(args.host).uninstall(args.scope), sep="\n")
    return 0


def configure_mcp(parser: argparse.ArgumentParser) -> None:
    add_store_option(parser)
    parser.add_argument("--project", metavar="DIR", help="the project that search covers (default: this one)")


def run_mcp(args: argparse.Namespace) -> int:
    from elbowroom.hosts.mcp import serve

    project = os.path.realpath(args.project or os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    serve(args.store, project, os.environ.get("CLAUDE_CODE_SESSION_ID", ""))
    return 0


def configure_bridge(parser: argparse.ArgumentParser) -> None:
    from elbowroom.hosts import bridge

    parser.add_argument("host", choices=bridge.HOSTS)


def run_bridge(args: argparse.Namespace) -> int:
    from elbowroom.hosts import bridge

    return bridge.serve(args.host)


def configure_hook(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", nargs="?", choices=("claude-code", "codex"), default="claude-code")


def run_hook(args: argparse.Namespace) -> int:
    return serve_host("hook", args.host)


def configure_statusline(parser: argparse.ArgumentParser) -> None:
    """There are no options: all that it needs comes on standard input."""


def run_statusline(args: argparse.Namespace) -> int:
    return serve_host("statusline")
