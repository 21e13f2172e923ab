"""`elbowroom cost`."""

from __future__ import annotations

import argparse
import csv
import gc
import io
import json
import os
import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterator
from datetime import date, datetime, timedelta

import msgspec

from elbowroom._base.home import store_exists
from elbowroom._base.plurals import counted
from elbowroom.cli.common import add_store_option, money, shown, table
from elbowroom.cost import GROUPS, SOURCES, cost_report
from elbowroom.cost.pricing import Json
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
    gc.disable()  # a report makes many objects and keeps them all, so collecting only takes time
    try:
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
    finally:
        gc.freeze()
        gc.enable()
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


_COUNTS = ("requests", "input", "output", "cache_read", "cache_write")
_SESSION_FIELDS = ("project", "source", "last_day")
_LABEL_WIDTH = 44
_BRIEF = 3
_PROSE_WIDTH = 100


def _path(path: str, width: int = _LABEL_WIDTH) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    path = f"~{os.sep}{path.removeprefix(home)}" if path.startswith(home) else path
    return path if len(path) <= width else f"...{path[3 - width :]}"


def _subject(text: str) -> str:
    if os.path.isabs(text) and " " not in text:
        return _path(text, 56)
    return text if len(text) <= 56 else f"{text[:53]}..."


def _is_used(usage: Json) -> bool:
    return any(usage[count] for count in _COUNTS)


def _usage_table(report: Json) -> Iterator[str]:
    by = report["by"]
    headings = [
        "Week of" if by == "week" else by.title(),
        *(["Project", "Last day"] if by == "session" else []),
    ]

    def line(usage: Json, *labels: str) -> list[str]:
        cost = money(usage["cost"])
        if usage["unpriced_requests"] and usage["cost"] is not None:
            cost += "+"
        blanks = [""] * (len(headings) - len(labels))
        return [*labels, *blanks, *(f"{usage[count]:,}" for count in _COUNTS), cost]

    rows = [[*headings, "Requests", "Input", "Output", "Cache read", "Cache write", "Cost"], []]
    for row in report["rows"]:
        about = (_path(row["project"], 28), row["last_day"]) if by == "session" else ()
        rows.append(line(row, _path(row[by]), *about))
    rows += [[], line(report["totals"], "Total")]
    parts = report["parts"]
    rows += [
        line(parts[part], f"  of which {part}")
        for part in ("subagents", "compaction")
        if _is_used(parts[part])
    ]
    if extra := [
        line(usage, f"+ {name.replace('_', ' ')}")
        for name, usage in report["extra"].items()
        if _is_used(usage)
    ]:
        rows += [*extra, line(report["grand_total"], "Grand total")]
    yield from table(rows, "<" * len(headings) + ">" * 6)
    if extra:
        yield "The lines with + are usage that the client logs outside any message."


def _sum(found: Json) -> list[str]:
    return [money(found["cost"]), counted(found["tokens"], "token")]


def _when(found: Json) -> str:
    return f"{found['time'][:16].replace('T', ' ')} {found['session'][:8]}"


def _misses(misses: Json, in_full: bool) -> Iterator[str]:
    if not misses["count"]:
        yield "Cache misses: none"
        return
    yield f"Cache misses: {misses['count']:,}, which cost {money(misses['cost'])} more than hits would have"
    rows = []
    for cause in misses["causes"]:
        rows.append([*_sum(cause), f"{cause['count']:,}x", cause["explanation"]])
        if cause["saves"] == 0:  # the others are under "What to do"
            rows.append(["", "", "", f"  Remedy: {cause['remedy']}"])
    yield from table(rows, ">>><", "  ")
    if in_full:
        yield ""
        yield "Largest misses"
        rows = [[*_sum(miss), _when(miss), miss["cause"], miss["model"]] for miss in misses["largest"]]
        yield from table(rows, ">><<<", "  ")


def _saved(saved: Json) -> Iterator[str]:
    net = saved["net_cost"]
    verb = "cost" if net is not None and net < 0 else "saved"
    amount = "an unpriced amount" if net is None else money(abs(net))
    yield f"Elbowroom {verb} {amount}, net. Tokens left out, less those recalled: {saved['net_tokens']:,}"
    cuts = (
        f"left out by {counted(saved['compressions'], 'compression')} and {counted(saved['folds'], 'fold')}"
    )
    lines = [
        (saved["gross_cost"], saved["removed_tokens"], cuts),
        (
            saved["recall_cost"],
            saved["recalled_tokens"],
            f"read back by {counted(saved['recalls'], 'recall')}",
        ),
        (saved["rewrite_cost"], saved["rewritten_tokens"], "written to the cache again after folds"),
    ]
    if saved["notes"]:
        lines.append(
            (saved["notes_cost"], saved["notes_tokens"], f"{counted(saved['notes'], 'call')} for notes")
        )
    rows = [
        [money(cost and (-cost if index else cost)), counted(tokens, "token"), label]
        for index, (cost, tokens, label) in enumerate(lines)
    ]
    if (cost := saved["summary_cost"]) != 0:
        rows.append([money(cost and -cost), "", "model-written summaries"])
    yield from table(rows, ">><", "  ")


def _why(why: Json, in_full: bool) -> Iterator[Iterator[str] | list[str]]:
    listed = None if in_full else _BRIEF
    yield _misses(why["cache_misses"], in_full)
    if outputs := why["largest_outputs"][:listed]:
        rows = [
            [*_sum(each), f"{each['requests']:,}x", each["tool"], _subject(each["subject"])]
            for each in outputs
        ]
        if in_full:
            for row, each in zip(rows, outputs, strict=True):
                row.insert(3, _when(each))
        aligns = ">>>".ljust(len(rows[0]), "<")
        yield ["Largest outputs, and how many requests carried each", *table(rows, aligns, "  ")]
    if (reads := why["repeated_reads"])["count"]:
        rows = [
            [*_sum(file), f"{file['count']:,}x", _path(file["path"], 56)] for file in reads["files"][:listed]
        ]
        heading = (
            f"Repeated reads: {reads['count']:,}, of lines still in the window, for {money(reads['cost'])}"
        )
        yield [heading, *table(rows, ">>><", "  ")]
    if (resident := why["resident"])["share"] is not None:
        typical = (
            f"about {resident['typical_tokens']:,} tokens a request; " if resident["typical_tokens"] else ""
        )
        yield [
            f"Resident share: {resident['share']:.0%} of prompt tokens, for {money(resident['cost'])}",
            f"  System prompt, tools and instructions: {typical}`elbowroom audit` breaks it down.",
        ]
    if why["saved"]:
        yield _saved(why["saved"])


def _remedies(remedies: list[Json]) -> Iterator[str]:
    yield "What to do, and about what it would have saved (the savings overlap)"
    amounts = [money(each["saves"]) for each in remedies]
    width = max(map(len, amounts))
    margin = " " * (width + 4)
    for amount, each in zip(amounts, remedies, strict=True):
        yield f"  {amount:>{width}}  {each['problem'][0].upper()}{each['problem'][1:]}."
        yield from textwrap.wrap(
            each["remedy"], _PROSE_WIDTH, initial_indent=margin, subsequent_indent=margin
        )
        if each["command"]:
            yield f"{margin}  {each['command']}"


def as_text(report: Json, *, in_full: bool = False) -> str:
    sections = [_usage_table(report)] if _is_used(report["grand_total"]) else [iter(["No usage found."])]
    if report["rows"] or report["why"]["saved"]:
        sections += map(iter, _why(report["why"], in_full))
    notes = [report["note"]]
    if models := report["unpriced_models"]:
        notes.insert(0, shown(f"Unpriced, and missing from any cost with a +: {', '.join(models)}."))
        notes.insert(1, 'Give prices under [models."NAME"] in settings.toml.')
    sections.append(iter(notes))
    if report["remedies"]:
        sections.append(_remedies(report["remedies"]))
    return "\n\n".join("\n".join(section) for section in sections)


def _cell(text: str) -> str:
    """A spreadsheet runs what starts like a formula, even after spaces, unless an apostrophe comes first."""
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula or text.startswith(("\t", "\r", "\n")) else text


def as_csv(report: Json) -> str:
    """The rows, then each kind of extra usage, so that a column sums to the grand total."""
    by = report["by"]
    labels = (by, *(_SESSION_FIELDS if by == "session" else ()))
    counts = (*_COUNTS, "cache_write_1h", "unpriced_requests")
    extra = [
        usage | {by: f"(extra {name.replace('_', ' ')})"}
        for name, usage in report["extra"].items()
        if _is_used(usage)
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*labels, *counts, "estimated_cost_usd"])
    for row in (*report["rows"], *extra):
        cost = "unpriced" if row["cost"] is None else f"{row['cost']:.6f}"
        writer.writerow(
            [*(_cell(row.get(label, "")) for label in labels), *(row[count] for count in counts), cost]
        )
    return text.getvalue()
