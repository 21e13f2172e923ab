"""`elbowroom gc`: delete the sessions that have not been used for a while, or check the archive."""

import argparse
import re
import time

from elbowroom.cli._archive import (
    add_archive_options,
    describe,
    is_hooks_archive,
    open_archive,
    removal_report,
)
from elbowroom.cli._common import add_json_option, print_json
from elbowroom.hosts.claude_code.session import remove_unused

_SECONDS = {"h": 3600, "d": 86_400, "": 86_400, "w": 7 * 86_400}


def _age_seconds(value: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([hdw]?)", value.strip().lower())):
        raise argparse.ArgumentTypeError(f"{value!r} is not an age; write 12h, 30d or 8w")
    return float(match[1]) * _SECONDS[match[2]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        type=_age_seconds,
        default="90d",
        help="time since a session's last use, such as 12h, 30d or 8w (default: 90d)",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    instead.add_argument("--check", action="store_true", help="delete nothing; verify every original")
    instead.add_argument("--compact", action="store_true", help="delete nothing; only rewrite the index")
    add_archive_options(parser)
    add_json_option(parser)


def _report_check(problems: list[str], as_json: bool) -> int:
    if as_json:
        print_json({"problems": problems})
    else:
        print("\n".join(problems) or "The archive is sound.")
    return 1 if problems else 0


def run(args: argparse.Namespace) -> int:
    with open_archive(args) as store:
        if args.check:
            return _report_check(store.check(), args.json)
        unused_since = 0.0 if args.compact else time.time() - args.older_than
        removed = store.gc(unused_since=unused_since, dry_run=args.dry_run)
    hook_files = remove_unused(unused_since, dry_run=args.dry_run) if is_hooks_archive(args) else 0
    if args.json:
        print_json(removal_report(removed, hook_files))
        return 0
    if args.compact:
        print("Compacted the archive.")
    else:
        verb = "Would delete" if args.dry_run else "Deleted"
        print(
            f"{verb} {describe(removed, hook_files)} unused for {args.older_than / _SECONDS['d']:.4g} days."
        )
    if removed.traces_remain:
        print("Another process is reading the archive, so traces of what was deleted remain; try again.")
    return 0
