"""`elbowroom uninstall`: take Elbowroom out of a host, and restore its settings."""

import argparse

from elbowroom.cli._hosts import add_host_options, setup_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_host_options(parser)


def run(args: argparse.Namespace) -> int:
    print(*setup_of(args.host).uninstall(args.scope), sep="\n")
    return 0
