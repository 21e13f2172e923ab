"""The audit's report for a terminal."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.console import Console
from rich.text import Text

from elbowroom.audit.components import RELOADED, TOKENS_KEPT_OF_A_SKILL, TOKENS_KEPT_OF_ALL_SKILLS
from elbowroom.audit.report import ComponentReport, FixPromise, Report
from elbowroom.cli.common import table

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


def describe_promise(promise: FixPromise) -> str:
    saves = f"saves {promise.saves_tokens:,} tokens ({promise.saves_chars:,} characters) in every request"
    if promise.descriptions_restored:
        return f"{saves}, and gives {promise.descriptions_restored:,} skills their description back"
    return saves


def _report(report: Report, verbose: bool) -> Iterator[Line]:
    yield f"{report.directory} ({_CLIENTS[report.client]}, {report.model} model)", "dim"
    share = f", {report.resident_tokens / report.window:.1%} of the window" if report.window else ""
    about = "~" if report.estimated else ""
    yield (
        f"Resident: {about}{report.resident_tokens:,} tokens ({report.resident_chars:,} characters){share}",
        "bold",
    )
    yield f"On use:   {report.on_use_tokens:,} tokens more, if everything were used"
    yield f"Score:    {report.score} of 100, from the project's own files"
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
        saves = f" Saves {action.saves_tokens:,} tokens." if action.saves_tokens else ""
        yield f"  {number}. {action.text}{saves}"
    if report.fix.switches:
        yield from ("", f"`elbowroom audit --fix` {describe_promise(report.fix)}.")


def print_report(report: Report, verbose: bool) -> None:
    _print(_report(report, verbose), sys.stdout)


def print_diff(diff: str, file: TextIO) -> None:
    _print(((line, {"+": "green", "-": "red"}.get(line[:1], "")) for line in diff.split("\n")), file)
