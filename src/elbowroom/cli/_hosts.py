"""The hosts that Elbowroom can be installed in."""

import argparse
from importlib import import_module
from typing import Protocol, cast

HOSTS = ("claude-code", "codex", "openclaw", "hermes")


class Setup(Protocol):
    """A host's `setup` module. `install` and `uninstall` return lines to print."""

    def install(self, scope: str = "user") -> list[str]: ...

    def uninstall(self, scope: str = "user") -> list[str]: ...

    def check(self) -> list[tuple[bool, str]]:
        """Whether each check passed, and what it found. Empty when Elbowroom is not installed there."""


def setup_of(host: str) -> Setup:
    return cast(Setup, import_module(f"elbowroom.hosts.{host.replace('-', '_')}.setup"))


def add_host_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument(
        "--scope",
        choices=("user", "project", "local"),
        default="user",
        help="every project (the default), this project's shared files, or this project for you alone",
    )
