"""`forget` and `gc`. They delete from the archive, and from Elbowroom's other files that repeat it."""

import argparse
import os
import sys
import time
from contextlib import closing

from msgspec import structs

from elbowroom._base.faults import clear_faults, read_faults
from elbowroom._base.home import cost_cache, default_store, files_in, remove
from elbowroom._base.moments import DAY_SECONDS, age_seconds
from elbowroom._base.plurals import counted
from elbowroom.cli.archive import add_archive_options, known_project, open_archive
from elbowroom.cli.common import add_json_option, print_json, read_input, shown
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.session import remove_holding, remove_session, remove_unused
from elbowroom.importing.importer import import_holding
from elbowroom.importing.logs import Origin, find_logs, origins, subagents_of
from elbowroom.store import Purged, Removed, Store, deadlines, open_store
from elbowroom.store.contract import forgettable
from elbowroom.store.quotes import escaped_forms, holds_any

_MOST_TEXT_BYTES = 1 << 20
_NAMED = 5
_RUNNING_SECONDS = 3_600
_RUNNING = "One that goes on may quote the text again in a digest, so run this again once it has ended."
_TRACES = (
    "Traces stay in the archive's files, because another process is using them or the disk is nearly full. "
    "Run `elbowroom gc --compact` later."
)


def is_hooks_archive(args: argparse.Namespace) -> bool:
    """The hooks' files go with the archive that the hooks write to, and with no other."""
    named, usual = (os.path.realpath(os.path.expanduser(one or default_store())) for one in (args.store, ""))
    return named == usual and not args.tenant


def removal_report(removed: Removed, hook_files: int) -> dict[str, object]:
    return {**structs.asdict(removed), "hook_files": hook_files}


def describe(removed: Removed, hook_files: int, quotes: int = 0) -> str:
    parts = [
        counted(removed.sessions, "session") if removed.sessions else "",
        f"{counted(removed.documents, 'original')} ({removed.bytes:,} bytes)",
        counted(quotes, "quote") if quotes else "",
        f"{hook_files:,} of the hooks' files" if hook_files else "",
    ]
    *first, last = filter(None, parts)
    return f"{', '.join(first)} and {last}" if first else last


def configure_forget(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("ref", metavar="REF", nargs="?", help="the original to delete")
    target.add_argument("--session", metavar="ID", help="the session to delete, with its subagents")
    target.add_argument("--project", metavar="DIR", help="delete every session of this project")
    target.add_argument(
        "--text", metavar="TEXT", help="delete all that holds this text, such as a key; - asks for it"
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    add_archive_options(parser)
    add_json_option(parser)


def _text_to_forget(given: str) -> str:
    """Typed on the command line, a secret would stay in the shell's history."""
    if given != "-":
        return given
    if sys.stdin and sys.stdin.isatty():
        import getpass

        return getpass.getpass("Text to forget (not shown): ").strip()
    return read_input("-", _MOST_TEXT_BYTES).decode("utf-8-sig", "surrogateescape").strip()


def _sessions_to_forget(store: Store, args: argparse.Namespace, logged: list[Origin]) -> list[str]:
    if args.session is not None:
        named = [args.session]
    else:
        project = known_project(store, args.project)
        folders = tuple(os.path.join(one, "") for one in (project, os.path.realpath(project)))
        known = [(one.id, one.project) for one in store.sessions()] + [
            (one.session, one.folder) for one in logged
        ]
        named = list({name: None for name, place in known if os.path.join(place, "").startswith(folders)})
        if not named or not args.project:
            raise BadInput(f"there is no session of the project {project}")
    return [*named, *sorted(subagents_of(named, logged))]


def _remove_files(purged: Purged, sessions: list[str], text: str | None) -> int:
    """Returns the number of the hooks' files. The index of `cost` goes too: it names commands."""
    for entry in files_in(cost_cache()):
        if ".db" in entry.name:
            remove(entry.path)
    literals = {*purged.refs, *(escaped_forms(text) if text else ())}
    # A fault names no session, and may quote anything.
    if any(holds_any(str(fault.get("error")), literals) for fault in read_faults()):
        clear_faults()
    owners = {*sessions, *purged.sessions, *(session.partition("/")[0] for session in purged.sessions)}
    return sum(map(remove_session, owners)) + remove_holding(purged.refs, escaped_forms(text) if text else ())


def _some(names: tuple[str, ...]) -> str:
    return shown(", ".join(names[:_NAMED])) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")


def run_forget(args: argparse.Namespace) -> int:
    text = None if args.text is None else _text_to_forget(args.text)
    ref = None if args.ref is None else args.ref.strip().removeprefix("ref=")
    # The hosts' logs stay, and an import or a hand-off would read what was never archived from there.
    has_logs, sessions, logged = is_hooks_archive(args), None, list[Origin]()
    may_create = has_logs and ref is None and not args.dry_run
    with closing(open_store(args.store, tenant=args.tenant, create=may_create)) as store:
        if text is None and ref is None:
            logged = origins() if has_logs else []
            sessions = _sessions_to_forget(store, args, logged)
        elif text is not None and has_logs and not args.dry_run:
            with deadlines.upkeep():
                import_holding(store, find_logs()[0], escaped_forms(forgettable(text)))
        recent = [one.id for one in store.sessions() if one.last_used > time.time() - _RUNNING_SECONDS]
        purged = store.purge(ref=ref, sessions=sessions, text=text, dry_run=args.dry_run)
        removed, hook_files = purged.removed, 0
        if has_logs and not args.dry_run:
            hook_files = _remove_files(purged, sessions or [], text)
        is_logged = not {origin.session for origin in logged}.isdisjoint(sessions or ())
        if args.session is not None and not (
            removed.sessions or removed.documents or hook_files or is_logged
        ):
            newest = ", ".join(repr(known.id) for known in store.sessions()[:_NAMED]) or "none"
            raise BadInput(f"there is no session {args.session!r}; the most recent are: {newest}")
    if args.json:
        left = {"quotes": purged.quotes, "forks": purged.forks, "repeats": purged.repeats}
        print_json(removal_report(removed, hook_files) | left)
        return 0
    print(f"{'Would delete' if args.dry_run else 'Deleted'} {describe(removed, hook_files, purged.quotes)}.")
    if is_logged and not args.dry_run:
        print("The host's own logs stay, but Elbowroom will not import them or make a hand-off from them.")
    if running := _some(tuple(name for name in recent if name in purged.sessions)):
        print(
            f"elbowroom: these sessions were in use in the last hour: {running}. {_RUNNING}", file=sys.stderr
        )
    if forks := _some(purged.forks):
        print(f"These sessions go on from it, and keep their own copy of its messages: {forks}.")
    if purged.repeats:
        print(f"These originals repeat the text or a secret in it, and stay: {_some(purged.repeats)}.")
        print("To delete all that holds a secret, run `elbowroom forget --text -`.")
    if removed.traces_remain:
        print(_TRACES)
    return 0


def _age_seconds(value: str) -> float:
    if (seconds := age_seconds(value)) is None:
        raise argparse.ArgumentTypeError(f"{value!r} is not an age; write 12h, 30d or 8w")
    return seconds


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
    instead.add_argument("--compact", action="store_true", help="delete nothing; only rewrite the file")
    add_archive_options(parser)
    add_json_option(parser)


def _report_check(problems: list[str], as_json: bool) -> int:
    if as_json:
        print_json({"problems": problems})
    else:
        print("\n".join(problems) or "The archive is sound.")
    return 1 if problems else 0


def run_gc(args: argparse.Namespace) -> int:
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
        print(f"{verb} {describe(removed, hook_files)} unused for {args.older_than / DAY_SECONDS:.4g} days.")
    if removed.traces_remain:
        print(_TRACES)
    return 0
