"""`elbowroom audit`: what fills the window before the first prompt."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from elbowroom.audit import gates
from elbowroom.audit.auditor import Audit
from elbowroom.audit.options import CLIENTS, Options, configured_options
from elbowroom.audit.report import FixPromise
from elbowroom.cli.common import add_json_option, positive_int, print_json, read_input
from elbowroom.errors import BadInput

_LIMIT_BASELINE_BYTES = 256 << 20


def _threshold(text: str) -> tuple[str, int]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NUMBER")
    return name, positive_int(value)


def _score(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def configure_audit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", nargs="?", default=".", metavar="DIR", help="where the client starts (default: here)")
    add("--client", choices=CLIENTS, default=CLIENTS[0])
    add("--model", default="", help="the model, if not the one in the settings")
    add(
        "--plugin-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="a plugin that the client is started with",
    )
    add("--project-only", action="store_true", help="leave out user, parent and local files, and transcripts")
    add(
        "--probe",
        action="store_true",
        help="start the MCP servers and count their tools; this runs their commands",
    )
    add(
        "--probe-timeout",
        type=positive_int,
        default=30,
        metavar="SECONDS",
        help="for each server (default: 30)",
    )
    add(
        "--threshold",
        type=_threshold,
        action="append",
        default=[],
        metavar="NAME=N",
        help="such as rule_lines=150",
    )
    add("--keep", action="append", default=[], metavar="NAME", help="count this as needed; * is a wildcard")
    add("-v", "--verbose", action="store_true", help="add each file, sections, repeated lines and MCP tools")
    add("--html", metavar="FILE", help="also write the report as one web page")
    add_json_option(parser)

    add = parser.add_argument_group("checks for CI (exit status 1)").add_argument
    add("--max-tokens", type=positive_int, metavar="N", help="fail over this many resident tokens")
    add("--min-score", type=_score, metavar="N", help="fail under this score")
    add("--baseline", metavar="FILE", help="fail if larger or scoring lower than this earlier --json report")

    add = parser.add_argument_group("fixing").add_argument
    add("--fix", action="store_true", help="show a diff of the project's local settings, ask, and apply it")
    add("--undo", action="store_true", help="take the last fix back")
    add("-y", "--yes", action="store_true", help="do not ask")
    add("--dry-run", action="store_true", help="only show the diff")


def _options(args: argparse.Namespace) -> Options:
    base = Options(args.client) if args.project_only else configured_options(args.client)
    return replace(
        base,
        model=args.model,
        project_only=args.project_only,
        plugin_dirs=tuple(args.plugin_dir),
        probe=args.probe,
        probe_seconds=args.probe_timeout,
        keep=(*base.keep, *args.keep),
        thresholds=base.thresholds.adjusted(dict(args.threshold), "--threshold"),
    )


def _agrees() -> bool:
    print("Apply this? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _edit(args: argparse.Namespace) -> int:
    from elbowroom.audit import fix
    from elbowroom.cli.audit_view import describe_promise, print_diff, print_warnings

    if args.client != "claude-code" or args.project_only:
        raise BadInput("--fix and --undo need Claude Code's whole set-up: drop --client and --project-only")
    if args.undo:
        if not os.path.isdir(args.directory):
            raise BadInput(f"{args.directory} is not a directory")
        edit, promise = fix.plan_undo(os.path.realpath(args.directory)), FixPromise()
    else:
        audit = Audit(args.directory, _options(args))
        edit, promise = fix.plan_fix(audit.directory, audit.switches), audit.promise()
        print_warnings(audit.warnings, args.verbose)
    # With --json, standard output is for the result alone.
    screen = sys.stderr if args.json else sys.stdout
    applied = False
    if edit is None:
        print("Nothing to undo." if args.undo else "Nothing to fix.", file=screen)
    else:
        print_diff(edit.diff(), screen)
        if not args.undo:
            print(
                f"\nThis {describe_promise(promise)}. --keep NAME spares a component.",
                file=screen,
                flush=True,
            )
        if applied := not args.dry_run and (args.yes or args.undo or _agrees()):
            fix.apply(edit)
        done = "Undone." if args.undo else "Applied from the next session on. --undo takes it back."
        print(done if applied else "Nothing was changed.", file=screen)
    if args.json:
        changes = {"applied": applied, "path": edit and str(edit.path), "diff": edit.diff() if edit else ""}
        print_json(changes if args.undo else changes | msgspec.structs.asdict(promise))
    return 0


def run_audit(args: argparse.Namespace) -> int:
    if args.fix or args.undo:
        if args.html or args.baseline or args.max_tokens or args.min_score is not None:
            raise BadInput(
                "--fix and --undo make no report, so --html and the checks need a run of their own"
            )
        return _edit(args)
    baseline = None
    if args.baseline:
        baseline = gates.parse_baseline(read_input(args.baseline, _LIMIT_BASELINE_BYTES), args.baseline)
    report = Audit(args.directory, _options(args)).report()
    if args.html:
        from elbowroom.dashboard.page import audit_page

        Path(args.html).write_text(audit_page(msgspec.to_builtins(report)), "utf-8", "replace")
    if args.json:
        print_json(report)
    else:
        from elbowroom.cli.audit_view import print_report

        print_report(report, args.verbose)
    failures = list(gates.failures(report, args.max_tokens, args.min_score, baseline))
    for failure in failures:
        print(f"elbowroom: {failure}", file=sys.stderr)
    return 1 if failures else 0
