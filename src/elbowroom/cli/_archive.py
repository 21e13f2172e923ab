"""What the commands that read and prune the archive share."""

import argparse
import os
from contextlib import closing

from msgspec import structs

from elbowroom._base.home import default_store
from elbowroom._base.plurals import counted
from elbowroom.cli._common import add_store_option
from elbowroom.store import Removed, Store, open_store


def add_archive_options(parser: argparse.ArgumentParser) -> None:
    add_store_option(parser)
    parser.add_argument("--tenant", metavar="NAME", default="", help="whose part of a gateway's archive")


def open_archive(args: argparse.Namespace) -> closing[Store]:
    return closing(open_store(args.store, tenant=args.tenant, create=False))


def is_hooks_archive(args: argparse.Namespace) -> bool:
    """The hooks' files go with the archive that the hooks write to, and with no other."""
    named, usual = (os.path.realpath(os.path.expanduser(one or default_store())) for one in (args.store, ""))
    return named == usual and not args.tenant


def removal_report(removed: Removed, hook_files: int) -> dict[str, object]:
    return {**structs.asdict(removed), "hook_files": hook_files}


def describe(removed: Removed, hook_files: int) -> str:
    sessions = f"{counted(removed.sessions, 'session')} and " if removed.sessions else ""
    originals = f"{counted(removed.documents, 'original')} ({removed.bytes:,} bytes)"
    return sessions + originals + (f" and {hook_files:,} of the hooks' files" if hook_files else "")
