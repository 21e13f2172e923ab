"""`elbowroom import`, and its offer after `install`."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing, suppress

from elbowroom._base.home import default_store, store_exists
from elbowroom._base.plurals import counted
from elbowroom.cli.archive import add_archive_options
from elbowroom.cli.common import add_json_option, print_json, shown
from elbowroom.errors import ElbowroomError
from elbowroom.importing.importer import Outcome, import_logs, is_new
from elbowroom.importing.logs import HOSTS, Log, find_logs
from elbowroom.settings import is_excluded
from elbowroom.store import Store, deadlines, open_store
from elbowroom.transcripts.locations import TITLES

_TITLES = TITLES | {"openclaw": "OpenClaw", "hermes": "Hermes"}
_NAMED_PROBLEMS = 10
_INTERRUPTED = 130


def configure_import(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "paths",
        metavar="PATH",
        nargs="*",
        default=[],
        help="logs, or folders of them (default: every host's)",
    )
    source.add_argument("--host", choices=HOSTS, action="append", help="only this host's logs")
    parser.add_argument("--again", action="store_true", help="also read the logs that have not changed")
    add_archive_options(parser)
    add_json_option(parser)


def _import_with_bar(store: Store, logs: Sequence[Log], outcome: Outcome) -> bool:
    """False if the user interrupted it."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with suppress(KeyboardInterrupt), bar, deadlines.upkeep():
        task = bar.add_task("", total=sum(log.size for log in logs))
        for done in import_logs(store, logs, outcome):
            bar.update(task, completed=done)
        return True
    return False


def _report(outcome: Outcome, is_finished: bool) -> None:
    if outcome.imported:
        hosts = ", ".join(f"{count:,} of {_TITLES[host]}" for host, count in outcome.imported.most_common())
        logs = counted(outcome.imported.total(), "log")
        print(f"Imported {logs} with {counted(outcome.messages, 'message')} ({hosts}).")
    passed = {
        "unchanged since the last import": outcome.unchanged,
        "without a conversation": outcome.empty,
        "of excluded projects": outcome.excluded,
        "of forgotten sessions": outcome.forgotten,
    }
    for reason, count in passed.items():
        if count:
            print(f"Passed over {counted(count, 'log')} {reason}.")
    if outcome.warnings:
        logs = counted(len(outcome.warnings), "log")
        print(f"Left out rows of {logs} that were undone, damaged or of an unknown kind.")
    for path, cause in list(outcome.failed.items())[:_NAMED_PROBLEMS]:
        print(shown(f"elbowroom: could not import {path}: {cause}"), file=sys.stderr)
    if (more := len(outcome.failed) - _NAMED_PROBLEMS) > 0:
        print(f"elbowroom: and {more:,} more; --json lists them", file=sys.stderr)
    if not is_finished:
        print("Stopped. Run `elbowroom import` again to go on from here.")
    elif outcome.imported:
        print('Search them with: elbowroom search "what you remember"')
    elif not (any(passed.values()) or outcome.failed):
        print("No logs were found.")


def run_import(args: argparse.Namespace) -> int:
    is_excluded("")  # a mistake in the setting stops the import before it begins
    logs, unreadable = find_logs(args.paths, args.host or HOSTS)
    outcome = Outcome(failed=dict.fromkeys(unreadable, "it is compressed, damaged or not open to you"))
    with closing(open_store(args.store, tenant=args.tenant)) as store:
        new = [log for log in logs if args.again or is_new(store, log)]
        outcome.unchanged = len(logs) - len(new)
        is_finished = _import_with_bar(store, new, outcome)
    if args.json:
        fields = {name: getattr(outcome, name) for name in outcome.__struct_fields__}
        print_json(fields | {"imported": dict(outcome.imported), "finished": is_finished})
    else:
        _report(outcome, is_finished)
    return int(bool(outcome.failed)) if is_finished else _INTERRUPTED


def offer_import(host: str) -> None:
    """Asks only where a person can answer. The install is done, so nothing here may fail it."""
    with suppress(ElbowroomError, OSError, EOFError):
        logs = find_logs(hosts=[host])[0]
        if logs and store_exists(default_store()):
            with closing(open_store()) as store:
                logs = [log for log in logs if is_new(store, log)]
        if not logs:
            return
        found = f"Search does not know {counted(len(logs), 'earlier log')} of {_TITLES[host]} yet."
        if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            print(f"{found} To archive them on this machine, run `elbowroom import`.")
        elif input(f"{found} Archive them on this machine now? [y/N] ").strip().lower() not in ("y", "yes"):
            print("You can do it later with `elbowroom import`.")
        else:
            _import_offered(logs)


def _import_offered(logs: Sequence[Log]) -> None:
    outcome = Outcome()
    try:
        is_excluded("")
        with closing(open_store()) as store:
            _report(outcome, _import_with_bar(store, logs, outcome))
    except ElbowroomError as error:
        print(f"elbowroom: the import stopped: {error}", file=sys.stderr)
