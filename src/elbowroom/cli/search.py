"""`elbowroom search`: ranked hits, each with the reference and line to recall."""

import argparse
import os
import re

from elbowroom.cli._archive import add_archive_options, open_archive
from elbowroom.cli._common import add_json_option, positive_int, print_json

# Archived output must not be able to drive the terminal.
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f]")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help='words, a name, a path or a "phrase"')
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--session", metavar="ID", help="only this session (default: all)")
    scope.add_argument("--project", metavar="DIR", help="only this project's sessions")
    parser.add_argument("--limit", metavar="N", type=positive_int, default=10, help="hits (default: 10)")
    add_archive_options(parser)
    add_json_option(parser)


def _show(line: str) -> None:
    print(_CONTROL.sub(" ", line).rstrip())


def run(args: argparse.Namespace) -> int:
    query, project = " ".join(args.query), args.project
    with open_archive(args) as store:
        if project is not None and all(session.project != project for session in store.sessions()):
            project = os.path.abspath(project)
        hits = store.search(query, session=args.session, project=project, limit=args.limit)
    scope = "all sessions" if project is None else f"project {project}"
    if args.session is not None:
        scope = f"session {args.session}"
    if args.json:
        print_json({"query": query, "scope": scope, "hits": hits})
        return 0
    for hit in hits:
        source = " ".join(f"{hit.kind} {hit.label}".split())[:80]
        _show(f"{hit.ref}  line {hit.line}  {source}" + (f"  (session {hit.session})" if hit.session else ""))
        for line in filter(str.strip, hit.snippet.splitlines()):
            _show(f"    {line}")
        print()
    _show(f"{len(hits) or 'No'} hit{'s' * (len(hits) != 1)} in {scope}.")
    return 0
