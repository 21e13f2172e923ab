"""`elbowroom handoff`: print one block that carries the work into a new session."""

import argparse
import os
import sys

from elbowroom._base.home import handoff_path, write_private
from elbowroom._base.references import HANDOFF_REF
from elbowroom.cli.common import add_json_option, positive_int, print_json
from elbowroom.errors import BadInput, StoreError
from elbowroom.handoff.logs import logs_behind, newest_session, sessions_named
from elbowroom.handoff.work import Work
from elbowroom.hosts.claude_code.session import read_session
from elbowroom.transcripts import Transcript, find_transcripts

_LEAST_CHARS = 4_000
_CHARS_IN_CLAUDE_CODE = 28_000  # which cuts a command's output at 30,000


def configure_handoff(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session", nargs="?", help="a session's id or transcript (default: the newest in this project)"
    )
    parser.add_argument(
        "--max-chars", type=positive_int, metavar="N", help="default: as much as every host passes on whole"
    )
    add_json_option(parser)


def _find(named: str | None) -> Transcript:
    if named and os.path.isfile(named):
        return Transcript(named, "", 0, 0)
    wanted = named or os.environ.get("CLAUDE_CODE_SESSION_ID") or os.environ.get("CODEX_THREAD_ID")
    if not wanted:
        if not (newest := newest_session(os.getcwd())):
            raise BadInput(f"no session was found for {os.getcwd()}; name one")
        return newest
    if os.path.isfile(known := read_session(wanted).transcript):
        return Transcript(known, "", 0, 0)
    found = [transcript for transcript in find_transcripts() if transcript.id.startswith(wanted)]
    found = found or sessions_named(wanted.removeprefix(HANDOFF_REF), os.getcwd())
    if len({transcript.id for transcript in found}) != 1:
        raise BadInput(f"{wanted} is {'part of several ids' if found else 'no file and no session id'}")
    return found[0]


def run_handoff(args: argparse.Namespace) -> int:
    max_chars = args.max_chars or (
        _CHARS_IN_CLAUDE_CODE if os.environ.get("CLAUDE_CODE_SESSION_ID") else None
    )
    if max_chars and max_chars < _LEAST_CHARS:
        raise BadInput(f"--max-chars must be at least {_LEAST_CHARS}")
    transcript = _find(args.session)
    logs, project = logs_behind(transcript)
    work = Work(logs, project)
    work.refuse_withheld()
    path: str | None = handoff_path(transcript.id)
    text = ""
    try:
        work.archive()
        text = work.handoff(max_chars)
        write_private(handoff_path(transcript.id), text)
    except (StoreError, OSError) as error:
        path = None
        print(f"elbowroom: the hand-off is not saved, and its references may fail: {error}", file=sys.stderr)
    text = text or work.handoff(max_chars)
    if args.json:
        print_json({"session": transcript.id, "project": project, "path": path, "text": text})
    else:
        print(text, end="")
    return 0
