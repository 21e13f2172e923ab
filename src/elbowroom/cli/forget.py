"""`elbowroom forget`: delete one original, or a session with all that no other session uses."""

import argparse

from elbowroom.cli._archive import (
    add_archive_options,
    describe,
    is_hooks_archive,
    open_archive,
    removal_report,
)
from elbowroom.cli._common import add_json_option, print_json
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.session import remove_session
from elbowroom.store import Removed, Store


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("ref", metavar="REF", nargs="?", help="the original to delete")
    target.add_argument("--session", metavar="ID", help="the session to delete")
    add_archive_options(parser)
    add_json_option(parser)


def _forget_session(store: Store, args: argparse.Namespace) -> tuple[Removed, int]:
    removed = store.forget(session=args.session)
    hook_files = remove_session(args.session) if is_hooks_archive(args) else 0
    if not (removed.sessions or removed.documents or hook_files):
        recent = ", ".join(repr(known.id) for known in store.sessions()[:5]) or "none"
        raise BadInput(f"there is no session {args.session!r}; the most recent are: {recent}")
    return removed, hook_files


def run(args: argparse.Namespace) -> int:
    with open_archive(args) as store:
        if args.session is None:
            removed, hook_files = store.forget(ref=args.ref.strip().removeprefix("ref=")), 0
        else:
            removed, hook_files = _forget_session(store, args)
    if args.json:
        print_json(removal_report(removed, hook_files))
    else:
        print(f"Deleted {describe(removed, hook_files)}.")
        if removed.traces_remain:
            print("Traces stay in the archive's files until `elbowroom gc --compact` has run.")
    return 0
