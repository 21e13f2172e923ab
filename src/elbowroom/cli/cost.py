"""`elbowroom cost`."""

import argparse
import json
import re
import sys
from datetime import date, datetime, timedelta

import msgspec

from elbowroom._base.home import store_exists
from elbowroom.cli.common import add_store_option, shown
from elbowroom.cli.cost_view import as_csv, as_text
from elbowroom.cost import GROUPS, SOURCES, cost_report
from elbowroom.cost.selection import time_zone
from elbowroom.errors import BadInput


def configure_cost(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", choices=GROUPS, default="day", help="what a row is (default: day)")
    parser.add_argument(
        "--since", metavar="DAY", help="the first day: 2026-03-01, today, or 7d for a week ago"
    )
    parser.add_argument("--until", metavar="DAY", help="the last day")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="such as UTC or Asia/Tokyo (default: the local one)"
    )
    parser.add_argument("--source", choices=SOURCES, help="read only this (default: all)")
    parser.add_argument("--project", metavar="PATH", help="a directory, such as `.`, or part of its path")
    parser.add_argument("--session", metavar="ID", help="a session's id, or its start")
    add_store_option(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--why", action="store_true", help="list more of the reasons, with times and sessions"
    )
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--csv", action="store_true", help="print the rows as CSV")


def _day(text: str | None, timezone: str | None) -> date | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"(\d{1,5})d", {"today": "0d", "yesterday": "1d"}.get(text, text)):
        return datetime.now(time_zone(timezone)).date() - timedelta(days=int(ago[1]))
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise BadInput(f"{text!r} is not a day; write 2026-03-01, today, yesterday or 7d") from None


def run_cost(args: argparse.Namespace) -> int:
    if args.store and not store_exists(args.store):
        raise BadInput(f"there is no archive at {args.store}")
    report = cost_report(
        args.by,
        since=_day(args.since, args.timezone),
        until=_day(args.until, args.timezone),
        timezone=args.timezone,
        source=args.source,
        project=args.project,
        session=args.session,
        store=args.store,
    )
    if args.json:
        # The standard library indents in pure Python, which for a year of rows takes as long as the report.
        print(msgspec.json.format(json.dumps(report), indent=2))
    elif args.csv:
        # As bytes, so that no system changes the line ends or the encoding.
        sys.stdout.buffer.write(as_csv(report).encode())
    else:
        print(as_text(report, in_full=args.why))
    for warning in report["warnings"]:
        print(f"elbowroom: warning: {shown(warning)}", file=sys.stderr)
    return 0
