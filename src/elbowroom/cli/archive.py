"""The commands that read the archive: `recall` and `search`."""

import argparse
import os
import re
import sys
import time
from contextlib import closing

from elbowroom._base.references import to_bytes
from elbowroom.cli.common import add_json_option, add_store_option, positive_int, print_json
from elbowroom.store import Store, open_store
from elbowroom.store.contract import ROLES


def add_archive_options(parser: argparse.ArgumentParser) -> None:
    add_store_option(parser)
    parser.add_argument("--tenant", metavar="NAME", default="", help="whose part of a gateway's archive")


def open_archive(args: argparse.Namespace) -> closing[Store]:
    return closing(open_store(args.store, tenant=args.tenant, create=False))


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


def known_project(store: Store, given: str) -> str:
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
            project = known_project(store, project)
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
