"""`elbowroom audit`: what fills the window before the first prompt."""

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO

import msgspec
from rich.console import Console
from rich.text import Text

from elbowroom._base.plurals import counted
from elbowroom.audit.auditor import Audit
from elbowroom.audit.components import (
    CLIENTS,
    RELOADED,
    TOKENS_KEPT_OF_A_SKILL,
    TOKENS_KEPT_OF_ALL_SKILLS,
    Options,
    configured_options,
)
from elbowroom.audit.report import ComponentReport, FixPromise, Report, failures, parse_baseline
from elbowroom.cli.common import add_json_option, money, positive_int, print_json, read_input, table
from elbowroom.cost.rate import Rate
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
    add("--min-score", type=_score, metavar="N", help="fail if the project's own files score less")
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

    if args.client != "claude-code" or args.project_only:
        raise BadInput("--fix and --undo need Claude Code's whole set-up: drop --client and --project-only")
    if args.undo:
        if not os.path.isdir(args.directory):
            raise BadInput(f"{args.directory} is not a directory")
        edit, promise, rate = fix.plan_undo(os.path.realpath(args.directory)), FixPromise(), None
    else:
        audit = Audit(args.directory, _options(args))
        edit, promise, rate = fix.plan_fix(audit.directory, audit.switches), audit.promise(), audit.rate
        print_warnings(audit.warnings, args.verbose)
    # With --json, standard output is for the result alone.
    screen = sys.stderr if args.json else sys.stdout
    applied = False
    if edit is None:
        print("Nothing to undo." if args.undo else "Nothing to fix.", file=screen)
        _print(_spared(promise), screen)
    else:
        print_diff(edit.diff(), screen)
        if not args.undo:
            _print(_promise("This", promise, rate), screen)
            print("--keep NAME spares a component.", file=screen, flush=True)
        if applied := not args.dry_run and (args.yes or args.undo or _agrees()):
            fix.apply(edit)
        done = "Undone." if args.undo else "Applied from the next session on. --undo takes it back."
        print(done if applied else "Nothing was changed.", file=screen)
    if args.json:
        changes = {"applied": applied, "path": edit and str(edit.path), "diff": edit.diff() if edit else ""}
        print_json(changes if args.undo else changes | msgspec.to_builtins(promise))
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
        baseline = parse_baseline(read_input(args.baseline, _LIMIT_BASELINE_BYTES), args.baseline)
    report = Audit(args.directory, _options(args)).report()
    if args.html:
        from elbowroom.dashboard.export import audit_page, write_page

        write_page(args.html, audit_page(report))
    if args.json:
        print_json(report)
    else:
        print_report(report, args.verbose)
    failed = list(failures(report, args.max_tokens, args.min_score, baseline))
    for failure in failed:
        print(f"elbowroom: {failure}", file=sys.stderr)
    return 1 if failed else 0


Line = str | tuple[str, str]  # plain, or with a style

_BAR_CELLS = 24
_WIDEST_COLUMN = 48
_FINDINGS = 12
_NAMES = 3
_WARNINGS = 8
_SECTIONS = 5
_CLIENTS = {"claude-code": "Claude Code", "codex": "Codex"}
# Names and lines come from other people's files, which must not steer the terminal.
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _print(lines: Iterator[Line], file: TextIO) -> None:
    console = Console(file=file, soft_wrap=True)
    for line in lines:
        text, style = (line, "") if isinstance(line, str) else line
        text = _CONTROL.sub(lambda sign: ascii(sign[0])[1:-1], text)
        if style and console.is_terminal:
            console.print(Text(text, style))
        else:
            print(text, file=file)


def _heading(text: str) -> Iterator[Line]:
    yield from ("", (text, "bold"))


def _columns(rows: Sequence[Sequence[str]], alignment: str) -> Iterator[Line]:
    for number, line in enumerate(table(rows, alignment, "  ", _WIDEST_COLUMN)):
        yield line, "" if number else "dim"


def _some(names: list[str], limit: int) -> str:
    if len(names) > limit:
        return f"{', '.join(names[:limit])} and {len(names) - limit:,} more"
    return ", ".join(names)


def _tokens(components: Sequence[ComponentReport], field: str) -> str:
    total = sum(getattr(each, field) for each in components)
    if not total:
        return "-"
    return f"~{total:,}" if any(each.estimated for each in components) else f"{total:,}"


def _breakdown(report: Report, field: str, title: str) -> Iterator[Line]:
    groups: dict[str, list[ComponentReport]] = {}
    for component in report.components:
        if component.after_compaction or component.resident_chars:
            groups.setdefault(getattr(component, field), []).append(component)
    totals = Counter({name: sum(each.resident_tokens for each in group) for name, group in groups.items()})
    sign = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    rows = [[title, "count", "resident", "", "on use"]]
    for name, total in totals.most_common():
        bar = sign * -(-_BAR_CELLS * total // max(*totals.values(), 1))
        group = groups[name]
        resident, on_use = _tokens(group, "resident_tokens"), _tokens(group, "on_use_tokens")
        rows.append([name, f"{len(group):,}", resident, bar.ljust(_BAR_CELLS), on_use])
    if groups:
        yield ""
        yield from _columns(rows, "<>><>")


def _findings(report: Report, verbose: bool) -> Iterator[Line]:
    shown = report.findings if verbose else report.findings[:_FINDINGS]
    yield from _heading("Findings, by resident tokens saved" if shown else "No findings")
    for finding in shown:
        saved = f"{finding.saves_tokens:,}" if finding.saves_tokens else "-"
        line = f"  {saved:>7}  {finding.message}"
        if finding.saves_on_use_tokens:
            line += f" ({finding.saves_on_use_tokens:,} tokens on use)"
        yield f"{line} [--fix]" if finding.fixable else line
        if verbose:
            yield from ((f"{'':11}{each.name}: {each.detail}", "dim") for each in finding.subjects)
        elif finding.subjects:
            yield f"{'':11}{_some([each.name for each in finding.subjects], _NAMES)}", "dim"
        if not finding.subjects and finding.path:
            yield f"{'':11}{finding.path}", "dim"
        if verbose or not finding.subjects:
            yield f"{'':11}{finding.advice}"
    if hidden := len(report.findings) - len(shown):
        yield f"{'':11}and {hidden:,} more; see --verbose", "dim"


def _compaction(report: Report) -> Iterator[Line]:
    fates: dict[str, list[str]] = {}
    for component in report.components:
        if component.after_compaction and component.kind != "setting":
            fates.setdefault(component.after_compaction, []).append(component.name)
    if fates:
        yield from _heading("After compaction")
    for fate, names in fates.items():
        line = f"  {len(names):>7,}  {fate}"
        yield line if fate == RELOADED else f"{line}: {_some(names, _NAMES)}"
    if report.client == "claude-code" and any(each.kind == "skill" for each in report.components):
        each, total = TOKENS_KEPT_OF_A_SKILL, TOKENS_KEPT_OF_ALL_SKILLS
        yield f"{'':11}Skills in use come back up to {each:,} tokens each, and {total:,} in all.", "dim"


def _details(report: Report) -> Iterator[Line]:
    components = sorted(report.components, key=lambda each: (-each.resident_tokens, -each.on_use_tokens))
    rows = [["name", "kind", "scope", "state", "resident", "on use", "after compaction", "need"]]
    for each in components:
        reasons = dict.fromkeys(
            filter(None, (*each.evidence, each.note, *(f"copy at {p}" for p in each.copies)))
        )
        sizes = _tokens([each], "resident_tokens"), _tokens([each], "on_use_tokens")
        need = f"{each.bucket}: {'; '.join(reasons)}"
        rows.append([each.name, each.kind, each.scope, each.state, *sizes, each.after_compaction, need])
    yield from _heading("Components")
    yield from _columns(rows, "<<<<>><<")
    for each in components:
        is_server = each.kind == "mcp-server"
        if len(each.parts) > 1 or (is_server and each.parts):
            yield from _heading(f"{'Tools' if is_server else 'Heaviest sections'} of {each.name}")
            parts = sorted(each.parts, key=lambda part: -part.tokens)
            yield from (
                f"  {part.tokens:>7,}  {part.name}" for part in parts[: None if is_server else _SECTIONS]
            )
        if each.repeated_lines:
            yield from _heading(f"Repeated in {each.name}")
            yield from (f"  {line.strip()}" for line in each.repeated_lines)
    yield from _heading("Score")
    rows = [
        [check.name, f"{check.points:g} of {check.out_of}", check.detail] for check in report.score_checks
    ]
    yield from _columns([["check", "points", ""], *rows], "<><")


def _warnings(warnings: list[str], verbose: bool) -> Iterator[Line]:
    shown = warnings if verbose else warnings[:_WARNINGS]
    if shown:
        yield from _heading("Warnings")
    yield from ((f"  {text}", "yellow") for text in shown)
    if hidden := len(warnings) - len(shown):
        yield f"  and {hidden:,} more; see --verbose", "dim"


def print_warnings(warnings: list[str], verbose: bool) -> None:
    _print(_warnings(warnings, verbose), sys.stderr)


def _period(rate: Rate) -> str:
    where = "here" if rate.in_this_project else "in other projects"
    when = f"on {rate.last_day}" if rate.days == 1 else f"from {rate.first_day} to {rate.last_day}"
    return f"over your {counted(rate.requests, 'request')} {where} {when}, at list prices"


def _spared(promise: FixPromise) -> Iterator[Line]:
    yield from ((f"{each.name} stays, because {each.detail}.", "dim") for each in promise.spared)


def _promise(subject: str, promise: FixPromise, rate: Rate | None) -> Iterator[Line]:
    size = f"{promise.saves_tokens:,} tokens ({promise.saves_chars:,} characters)"
    yield from (
        "",
        (f"{subject} saves {size} in every request. The score becomes {promise.score_after}.", "bold"),
    )
    if rate and promise.saves_tokens > 0:
        if promise.saves_usd_a_month:
            yield f"At your rate of use, that is about {money(promise.saves_usd_a_month)} a month."
        else:
            yield f"That is {money(promise.saves_usd)} {_period(rate)}."
    if promise.descriptions_restored:
        yield f"The skill list gains {counted(promise.descriptions_restored, 'description')}."
    if promise.descriptions_lost:
        yield f"The skill list is still full, and loses {counted(promise.descriptions_lost, 'description')}."
    yield from _spared(promise)


def _report(report: Report, verbose: bool) -> Iterator[Line]:
    yield f"{report.directory} ({_CLIENTS[report.client]}, {report.model} model)", "dim"
    share = f", {report.resident_tokens / report.window:.1%} of the window" if report.window else ""
    about = "~" if report.estimated else ""
    yield (
        f"Resident: {about}{report.resident_tokens:,} tokens ({report.resident_chars:,} characters){share}",
        "bold",
    )
    yield f"On use:   {report.on_use_tokens:,} tokens more, if everything were used"
    own = (
        f" ({report.project_score} for the project's own files)"
        if report.project_score != report.score
        else ""
    )
    yield f"Score:    {report.score} of 100{own}"
    if report.rate and report.resident_tokens > 0:
        yield f"Cost:     {money(report.resident_usd)} {_period(report.rate)}"
    yield from _breakdown(report, "kind", "kind")
    yield from _breakdown(report, "bucket", "needed")
    for note in dict.fromkeys(f"{each.kind}: {each.note}" for each in report.components if each.estimated):
        yield f"  ~ {note}", "dim"
    yield from _findings(report, verbose)
    yield from _compaction(report)
    if verbose:
        yield from _details(report)
    if report.advice:
        yield from _heading("Worth considering")
        yield from (f"  {text}" for text in report.advice)
    yield from _warnings(report.warnings, verbose)
    if report.actions:
        yield from _heading("Do these first")
    for number, action in enumerate(report.actions, 1):
        worth = f" ({money(action.saves_usd)})" if action.saves_usd else ""
        saves = f" Saves {action.saves_tokens:,} tokens{worth}." if action.saves_tokens else ""
        yield f"  {number}. {action.text}{saves}"
    if report.fix.switches:
        yield from _promise("`elbowroom audit --fix`", report.fix, report.rate)


def print_report(report: Report, verbose: bool) -> None:
    _print(_report(report, verbose), sys.stdout)


def print_diff(diff: str, file: TextIO) -> None:
    _print(((line, {"+": "green", "-": "red"}.get(line[:1], "")) for line in diff.split("\n")), file)
