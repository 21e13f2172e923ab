"""`elbowroom replay`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from itertools import pairwise

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from elbowroom._base.plurals import counted
from elbowroom.budgets import LEAST_BUDGETS
from elbowroom.cli.common import add_json_option, positive_int, print_json, read_input
from elbowroom.dashboard.export import replay_page, write_page
from elbowroom.dashboard.sessions import ReplayView
from elbowroom.engine import Engine
from elbowroom.errors import BadInput, BudgetError
from elbowroom.models import TOKENIZERS
from elbowroom.replay import recordings
from elbowroom.replay.advice import advised, applied_scores
from elbowroom.replay.playback import DEFAULT_BUDGET, Options, replay
from elbowroom.replay.scores import CACHE_SECONDS, Conversation, Report, Score, Turn, report_of
from elbowroom.settings import model_table
from elbowroom.store import open_store
from elbowroom.transcripts import Recording, find_transcripts

_MEANING = (
    "A miss is a step that used a name, or edited a line, that was no longer in view. Repeated work is the "
    "tokens that it would have had to fetch again. No model is in the loop, and costs are estimates."
)


_DEFAULT_BUDGETS = (DEFAULT_BUDGET, 120_000, 200_000)
_MOST_BUDGETS = 12


def _budgets(text: str) -> list[int]:
    if re.search(r",\d{3}(?![\dkKmM_])", text):
        raise argparse.ArgumentTypeError(f"a comma separates budgets, so write {text!r} like 64000 or 64k")
    budgets = list(dict.fromkeys(positive_int(each.strip()) for each in text.split(",")))
    if len(budgets) > _MOST_BUDGETS:
        raise argparse.ArgumentTypeError(f"give at most {_MOST_BUDGETS} budgets")
    return budgets


def configure_replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a request, a recording, a host's transcript, a folder of them, or - for stdin",
    )
    parser.add_argument("--example", action="store_true", help="replay the bundled, scripted example")
    parser.add_argument("--latest", action="store_true", help="replay this directory's newest transcript")
    parser.add_argument(
        "--budget",
        type=_budgets,
        metavar="N[,N...]",
        help="in tokens, such as 64k,120k (default: 64k, then 120k and 200k until one is good)",
    )
    parser.add_argument(
        "--host", choices=LEAST_BUDGETS, default="", help="for the `install` row (default: the log's own)"
    )
    parser.add_argument(
        "--model", default="", help="count and price as this model (default: the recorded one)"
    )
    parser.add_argument("--tokenizer", choices=("auto", *TOKENIZERS), default="auto")
    parser.add_argument(
        "--cache",
        choices=CACHE_SECONDS,
        default="",
        help="how long the cache lasts (default: as logged, or 5m)",
    )
    parser.add_argument(
        "--store", metavar="PATH_OR_URL", help="also archive the originals, for search and recall"
    )
    parser.add_argument("--html", metavar="FILE", help="also write the dashboard's views as one file")
    add_json_option(parser)


def _paths(args: argparse.Namespace) -> list[tuple[str, bool]]:
    """Each file, and whether the user named it. A missing one is reported before any work is done."""
    paths = []
    for name in args.files:
        if os.path.isdir(name):
            paths += [(path, False) for path in recordings.files_below(name)]
        elif name == "-" or os.path.exists(name):
            paths.append((name, True))
        else:
            raise BadInput(f"{name} does not exist")
    if args.latest:
        transcripts = find_transcripts(project=os.getcwd(), subagents=False)
        if not transcripts:
            raise BadInput(f"no host has a transcript for {os.getcwd()}")
        paths.append((transcripts[0].path, True))
    if not (args.files or paths or args.example):
        raise BadInput("name a file to replay, or use --latest or --example")
    return paths


def _check_page_path(page: str, paths: Sequence[tuple[str, bool]]) -> None:
    if os.path.isdir(page) or not os.path.isdir(os.path.dirname(page) or "."):
        raise BadInput(f"cannot write {page}: give a file's name in a folder that exists")
    if os.path.exists(page) and any(
        os.path.exists(path) and os.path.samefile(path, page) for path, _ in paths
    ):
        raise BadInput(f"--html would overwrite {page}, which is being replayed")


class _Batch:
    """Replays one file after another at one budget, and keeps only what the output needs."""

    def __init__(
        self, args: argparse.Namespace, budget: int, count: int, bar: Progress, is_first: bool
    ) -> None:
        """Only the first budget's batch is drawn and archived."""
        self.conversations: list[Conversation] = []
        self.last_turns: list[Turn] = []
        self.view = ReplayView(count)
        self._args, self._count, self._bar, self._is_first = args, count, bar, is_first
        self._options = Options(budget, args.model, args.tokenizer, args.cache, args.host)
        self._models = model_table()
        self._task = bar.task_ids[0] if bar.task_ids else bar.add_task("Reading", total=None)

    def add(self, recording: Recording, name: str) -> None:
        place = f" ({len(self.conversations) + 1} of {self._count})" if self._count > 1 else ""
        title = f"{printable(recording.id[:36])}{place} at {short(self._options.budget)}"
        self._bar.reset(self._task, description=title)
        # Never the user's store: `cost` would credit savings that nobody made.
        with closing(open_store(":memory:")) as scratch:
            try:
                replayed = replay(recording, self._options, scratch, self._models, self._progress)
            except (BadInput, BudgetError) as error:
                raise type(error)(f"{name}: {error}") from None
            if self._args.html and self._is_first:
                self.view.add(replayed, scratch)
        if self._args.store and self._is_first:
            with Engine(self._args.store, project=recording.project) as engine:
                ref = engine.archive(recording.request, recording.id)
            replayed.summary.notes.append(
                f"Archived as the session {recording.id}; {ref} leads to all of it."
            )
        self.conversations.append(replayed.summary)
        self.last_turns = replayed.windows["elbowroom"]

    def add_all(self, paths: list[tuple[str, bool]], load: Callable[[str], Recording]) -> None:
        """A file that is skipped is taken out of `paths`."""
        if self._args.example:
            self.add(recordings.example(), "the example")
        for path, is_named in list(paths):
            try:
                self.add(load(path), path)
            except (BadInput, OSError) as error:
                if is_named:
                    raise
                paths.remove((path, is_named))
                self._bar.console.print(printable(f"Skipped: {error}"), soft_wrap=True)
        if not self.conversations:
            raise BadInput(f"found no conversation in {', '.join(self._args.files)}")

    def _progress(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total)


def _read(path: str) -> Recording:
    if path == "-":
        return recordings.parse(read_input(path, recordings.MAX_BYTES), "stdin")
    return recordings.load(path)


def _try_budgets(
    args: argparse.Namespace, paths: list[tuple[str, bool]], bar: Progress
) -> tuple[Report, _Batch]:
    """A budget that the fixed part does not fit is passed over, unless all are."""
    read_once = cache(_read)  # for a pipe. A file is read again, so that only one is in memory.
    budgets = args.budget or _DEFAULT_BUDGETS
    reports: list[Report] = []
    batches: list[_Batch] = []
    for budget in budgets:
        batch = _Batch(args, budget, len(paths) + args.example, bar, not batches)
        try:
            batch.add_all(paths, lambda path: _read(path) if os.path.isfile(path) else read_once(path))
        except BudgetError as error:
            if not batches and budget == budgets[-1]:
                raise
            bar.console.print(printable(f"Skipped the budget of {budget:,}: {error}"), soft_wrap=True)
            continue
        batches.append(batch)
        reports.append(report_of(batch.conversations, budget))
        advice, was_reached = advised(reports).recommendation, reports[-1].scores[0].folds
        if not args.budget and advice and (advice.budget or not was_reached):
            break
    return advised(reports), batches[0]


def run_replay(args: argparse.Namespace) -> int:
    paths = _paths(args)
    if args.html:
        _check_page_path(args.html, paths)
    errors = Console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        report, batch = _try_budgets(args, paths, bar)
    hint = ""
    if args.html:  # first, because the reader of the output may stop early
        write_page(args.html, replay_page(batch.view.answer(report)))
        errors.print(printable(f"Wrote {args.html}"), soft_wrap=True)
    elif args.example:
        hint = "Add --html FILE to explore it in a browser, or try --latest in your project."
    if args.json:
        print_json(report)
    else:
        _show(report, batch.last_turns, hint)
    return 0


def _show(report: Report, turns: Sequence[Turn], hint: str) -> None:
    console = Console(highlight=False)
    conversations, first = report.conversations, report.conversations[0]
    is_alone = len(conversations) == 1
    facts = [
        first.id if is_alone else f"{len(conversations):,} conversations",
        *([first.model or "no model named", f"{first.tokenizer} tokens"] if is_alone else []),
        counted(report.scores[0].requests, "request"),
        f"budget {report.budget:,}",
    ]
    console.print(printable(", ".join(facts)), style="bold")
    for conversation in conversations:
        for note in conversation.notes:
            console.print(printable(note if is_alone else f"{conversation.id}: {note}"), style="yellow")
    console.print()
    if is_alone:
        console.print("The window under Elbowroom", style="bold")
        console.print(
            window_chart(turns, report.budget, console.width, ascii_only=console.options.ascii_only)
        )
    else:
        console.print(conversations_table(conversations))
    console.print()
    console.print(scores_table([each for each in report.scores if each.policy not in _HOSTS_POLICIES]))
    console.print()
    if calls := sum(each.repeated_calls for each in conversations):
        tokens = short(sum(each.repeated_call_tokens for each in conversations))
        console.print(
            f"As recorded, {calls:,} of the calls only repeated an earlier output ({tokens} tokens)."
        )
    width = min(console.width, 100)
    console.print(_MEANING, style="dim", width=width)
    if hint:
        console.print(hint, style="dim", width=width)
    console.print()
    console.print("What each choice would have given", style="bold")
    console.print(choices_table(report))
    if advice := report.recommendation:
        console.print()
        for reason in advice.rejected:
            console.print(reason, width=width)
        console.print(advice.text, style="bold", width=width)
        console.print(f"  {advice.command}", style="bold green", soft_wrap=True)


_ROWS = 12
_AXIS_WIDTH = 8
_MOST_COLUMNS = 120
_TO_ASCII = str.maketrans("▁█▒▓▼╌│┤└─·", "_#:%v-|++-.")
# From the bottom up. The shades tell the layers apart where there is no colour.
_LAYERS = (
    ("digest", "▓", "green", ("digest",)),
    ("messages and calls", "█", "magenta", ("system", "tools", "user", "assistant", "thinking", "calls")),
    ("tool results", "▒", "blue", ("results", "media")),
)


def short(count: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 0.9995 * size:
            return f"{float(f'{count / size:.3g}'):g}{unit}"
    return f"{count:.0f}"


def _cell(turn: Turn, row: int, tokens_per_row: float) -> tuple[str, str]:
    middle, level = (row + 0.5) * tokens_per_row, 0
    for _, shade, colour, kinds in _LAYERS:
        level += sum(turn.kinds.get(kind, 0) for kind in kinds)
        if middle <= level:
            return shade, colour
    if not row:
        return "▁", "magenta"
    return ("·", "dim") if int(turn.history / tokens_per_row) == row else (" ", "")


def window_chart(turns: Sequence[Turn], budget: int, width: int, *, ascii_only: bool) -> Text:
    """A column that stands for several requests shows the largest of them."""
    columns = max(10, min(width - _AXIS_WIDTH, _MOST_COLUMNS, 4 * len(turns)))
    starts = [column * len(turns) // columns for column in range(columns + 1)]
    spans = [turns[start : max(end, start + 1)] for start, end in pairwise(starts)]
    tallest = [max(span, key=lambda turn: turn.tokens) for span in spans]
    peak = max(1, *(turn.tokens for turn in tallest))
    # A budget far above the conversation would flatten it.
    top = max(peak, budget) if budget < 3 * peak else peak

    chart = Text(no_wrap=True, overflow="crop")
    chart.append(f"{short(top):>{_AXIS_WIDTH - 2}} ┤", "dim")
    for column, span in enumerate(spans):
        is_new = not column or starts[column] != starts[column - 1]
        folds = is_new and any(turn.cut == "fold" for turn in span)
        chart.append(*(("▼", "bold") if folds else ("╌" if top == budget else " ", "red")))
    for row in reversed(range(_ROWS)):
        axis = f"{short(top * row / _ROWS)} ┤" if row == _ROWS // 2 else "│"
        chart.append(f"\n{axis:>{_AXIS_WIDTH}}", "dim")
        for turn in tallest:
            chart.append(*_cell(turn, row, top / _ROWS))
    margin = " " * _AXIS_WIDTH
    last = f"request {len(turns):,}"
    chart.append(f"\n{'0 └':>{_AXIS_WIDTH}}{'─' * columns}\n{margin}1{last:>{columns - 1}}\n{margin}", "dim")
    for name, shade, colour, _ in _LAYERS:
        chart.append(shade, colour).append(f" {name}  ")
    chart.append("▼ fold  · untrimmed")
    if ascii_only:
        chart.plain = chart.plain.translate(_TO_ASCII)
    return chart


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}%"


def _dollars(score: Score) -> str:
    return "unpriced" if score.cost_usd is None else f"${score.cost_usd:,.2f}"


_FIGURES: tuple[dict[str, Callable[[Score], str]], ...] = (
    {
        "Largest window": lambda score: short(score.peak_tokens),
        "Tokens sent": lambda score: short(score.tokens_sent),
        "Input cost": _dollars,
        "  against never": lambda score: _percent(score.cost_pct),
    },
    {
        "Name misses": lambda score: _percent(score.name_miss_pct),
        "Edit misses": lambda score: _percent(score.edit_miss_pct),
        "Instructions lost": lambda score: _percent(score.instructions_lost_pct),
        "Repeated work": lambda score: short(score.repeated_tokens),
    },
    {
        "Folds or cuts": lambda score: f"{score.folds:,}",
        "Cache rewrites": lambda score: f"{score.rewrites:,}",
        "Pairing repairs": lambda score: f"{score.repairs:,}",
        "Over budget": lambda score: f"{score.over_budget:,}",
        "Invalid": lambda score: f"{score.invalid:,}",
    },
)


def _table() -> Table:
    return Table(
        box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True, border_style="dim"
    )


def scores_table(scores: Sequence[Score]) -> Table:
    table = _table()
    table.add_column("", overflow="fold")
    for score in scores:
        style = "bold green" if score.policy == "elbowroom" else ""
        table.add_column(score.policy, justify="right", style=style, overflow="fold")
    is_priced = scores[0].cost_usd is not None
    for section in _FIGURES:
        for name, figure in section.items():
            if is_priced or figure is not _dollars:
                title = "Cost against never" if name.startswith(" ") and not is_priced else name
                table.add_row(title, *map(figure, scores))
        table.add_section()
    return table


_HOSTS_POLICIES = ("recorded", "install_default", "install")


def choices_table(report: Report) -> Table:
    """What the session really did, and then what each budget would give."""
    first = {score.policy: score for score in report.scores}
    rows = {"as it ran": first["recorded"]} if "recorded" in first else {"never trimming": first["never"]}
    if "install_default" in first:
        rows["install"] = first["install_default"]
    if "install" in first:
        installed = applied_scores(report.budgets, report.conversations)
        rows |= {f"install {short(budget)}": score for budget, score in installed.items()}
    rows |= {f"proxy {short(trial.budget)}": trial.scores[0] for trial in report.budgets}
    table = _table()
    table.add_column("", overflow="fold")
    for title in ("Largest window", "Input cost", "Folds", "Name misses", "Edit misses", "Instructions lost"):
        table.add_column(title.replace(" ", "\n"), justify="right", no_wrap=True)
    for name, score in rows.items():
        cost = _percent(score.cost_pct) if score.cost_usd is None else _dollars(score)
        shares = map(_percent, (score.name_miss_pct, score.edit_miss_pct, score.instructions_lost_pct))
        table.add_row(name, short(score.peak_tokens), cost, f"{score.folds:,}", *shares)
    return table


def printable(text: str) -> Text:
    """A file's own words, which must not be read as markup or as terminal codes."""
    return Text("".join(char if char.isprintable() else " " for char in text))


def conversations_table(conversations: Sequence[Conversation]) -> Table:
    table = _table()
    table.add_column("Under Elbowroom", overflow="fold")
    for title in ("Requests", "Folds", "Cost", "Name\nmisses", "Edit\nmisses"):
        table.add_column(title, justify="right", no_wrap=True)
    for conversation in conversations:
        ours = conversation.scores[0]
        shares = map(_percent, (ours.cost_pct, ours.name_miss_pct, ours.edit_miss_pct))
        table.add_row(printable(conversation.id), f"{ours.requests:,}", f"{ours.folds:,}", *shares)
    return table
