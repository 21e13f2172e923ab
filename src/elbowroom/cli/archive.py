"""The commands that read and prune the archive: `recall`, `search`, `forget` and `gc`."""

import argparse
import os
import re
import sys
import time
from contextlib import closing

from msgspec import structs

from elbowroom._base.home import default_store
from elbowroom._base.plurals import counted
from elbowroom._base.references import to_bytes
from elbowroom.cli.common import add_json_option, add_store_option, positive_int, print_json
from elbowroom.errors import BadInput
from elbowroom.store import Removed, Store, open_store
from elbowroom.store.contract import ROLES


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


def configure_recall(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF", help="er_ and 16 hexadecimal digits, from a marker or a search")
    parser.add_argument("--lines", metavar="RANGES", help="such as 120-180, 5,9-12 or 120-")
    parser.add_argument("--grep", metavar="PATTERN", help="only the lines that match, with their numbers")
    parser.add_argument("--path", metavar="JSON_PATH", help="such as items[3].name")
    add_archive_options(parser)
    add_json_option(parser)


def _original_bytes(text: str) -> bytes:
    """Output that was not UTF-8 is archived with its stray bytes as surrogate escapes."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return to_bytes(text)


def run_recall(args: argparse.Namespace) -> int:
    from elbowroom.recall.parts import select
    from elbowroom.recall.tools import record_recall

    ref = args.ref.strip().removeprefix("ref=")
    with open_archive(args) as store:
        started = time.perf_counter()
        text = select(store.read(ref), lines=args.lines, grep=args.grep, path=args.path)
        # What an agent reads back, through a pipe, is taken off the savings. A person's look is not.
        if not sys.stdout.isatty():
            record_recall(store, {"ref": ref, "hit": True}, text, started)
    if args.json:
        print_json({"ref": ref, "text": text})
    elif args.grep and not text:
        print("elbowroom: no line matches", file=sys.stderr)
    else:
        is_part = args.lines or args.grep or args.path
        if (is_part or sys.stdout.isatty()) and not text.endswith("\n"):
            text += "\n"
        sys.stdout.buffer.write(_original_bytes(text))
    return 0


# Archived output must not be able to drive the terminal.
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f]")


def configure_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help='words, a name, a path or a "phrase"')
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--session", metavar="ID", help="only this session (default: all)")
    scope.add_argument("--project", metavar="DIR", help="only this project's sessions")
    parser.add_argument("--limit", metavar="N", type=positive_int, default=10, help="hits (default: 10)")
    parser.add_argument("--role", choices=ROLES, help="only what this speaker wrote")
    parser.add_argument(
        "--failed", action="store_const", const=True, help="only results of calls that failed"
    )
    parser.add_argument("--since", metavar="WHEN", help="a date, a time, or an age such as 12h or 30d")
    parser.add_argument("--until", metavar="WHEN", help="as for --since")
    add_archive_options(parser)
    add_json_option(parser)


def _show(line: str) -> None:
    print(_CONTROL.sub(" ", line).rstrip())


def _known_project(store: Store, given: str) -> str:
    """A project is a name or a folder. Hosts record a folder with its links resolved."""
    known = {session.project for session in store.sessions()}
    folder = os.path.abspath(os.path.expanduser(given))
    return next((one for one in (given, os.path.realpath(folder)) if one in known), folder)


def run_search(args: argparse.Namespace) -> int:
    from elbowroom.recall.tools import describe as describe_hit
    from elbowroom.recall.tools import tally

    query, project = " ".join(args.query), args.project
    filters = {key: getattr(args, key) for key in ("role", "failed", "since", "until")}
    with open_archive(args) as store:
        if project is not None:
            project = _known_project(store, project)
        hits = store.search(query, session=args.session, project=project, limit=args.limit, **filters)
    scope = "all sessions" if project is None else f"project {project}"
    if args.session is not None:
        scope = f"session {args.session}"
    if args.json:
        print_json({"query": query, "scope": scope, "hits": hits})
        return 0
    for hit in hits:
        _show(f"{hit.ref}  line {hit.line}  {describe_hit(hit)}")
        places = {"project": hit.project, "session": hit.session}
        if place := ", ".join(f"{what} {name}" for what, name in places.items() if name):
            _show(f"  ({place})")
        for line in filter(str.strip, hit.snippet.splitlines()):
            _show(f"    {line}")
        print()
    _show(f"{tally(hits).capitalize()} in {scope}.")
    return 0


def configure_forget(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("ref", metavar="REF", nargs="?", help="the original to delete")
    target.add_argument("--session", metavar="ID", help="the session to delete")
    add_archive_options(parser)
    add_json_option(parser)


def _forget_session(store: Store, args: argparse.Namespace) -> tuple[Removed, int]:
    from elbowroom.hosts.claude_code.session import remove_session

    removed = store.forget(session=args.session)
    hook_files = remove_session(args.session) if is_hooks_archive(args) else 0
    if not (removed.sessions or removed.documents or hook_files):
        recent = ", ".join(repr(known.id) for known in store.sessions()[:5]) or "none"
        raise BadInput(f"there is no session {args.session!r}; the most recent are: {recent}")
    return removed, hook_files


def run_forget(args: argparse.Namespace) -> int:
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


_SECONDS = {"h": 3600, "d": 86_400, "": 86_400, "w": 7 * 86_400}


def _age_seconds(value: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([hdw]?)", value.strip().lower())):
        raise argparse.ArgumentTypeError(f"{value!r} is not an age; write 12h, 30d or 8w")
    return float(match[1]) * _SECONDS[match[2]]


def configure_gc(parser: argparse.ArgumentParser) -> None:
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


def run_gc(args: argparse.Namespace) -> int:
    from elbowroom.hosts.claude_code.session import remove_unused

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
