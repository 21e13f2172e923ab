"""The unfinished work that waits in a folder: a short notice for a new session, and the step that loads it.

The step is a call of the recall tool with `handoff:` and the end of a session's id as its ref. So it works in
every host, and no further tool takes room in every request.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from elbowroom._base.faults import Guard
from elbowroom._base.masking import masked
from elbowroom._base.moments import DAY_SECONDS
from elbowroom._base.plurals import counted
from elbowroom._base.references import HANDOFF_REF, MARK
from elbowroom.conversation import Call, Result, Text
from elbowroom.conversation.actions import one_line
from elbowroom.digest.dialogue import Kind
from elbowroom.digest.voices import HANDOFF_OPENING
from elbowroom.errors import BadInput
from elbowroom.handoff.logs import logs_behind, sessions_in, sessions_named
from elbowroom.handoff.repository import Repository
from elbowroom.handoff.work import Work
from elbowroom.settings import is_excluded, read_settings
from elbowroom.tokens import count

MOST_TOKENS = 150

# A new session waits for the notice, so only so much is read.
_SESSIONS_READ = 5
_ENOUGH_BYTES = 20 << 20
_LARGEST_BYTES = 100 << 20
_SESSIONS_NAMED = 2
_TITLE_CHARS = (70, 40, 20)
_TELLING_BYTES = 20  # a shorter prompt, such as "go on", seldom names the work
_RUNNING_SECONDS = 300
_LOADED = re.compile(rf"{re.escape(HANDOFF_OPENING)}[^\n]{{0,400}}?: session (\S+) of ")


class Notice(NamedTuple):
    for_user: str = ""
    for_model: str = ""


def _is_cut_off(work: Work) -> bool:
    """Whether the log ends inside a round of calls."""
    spoken = [message for message in work.messages if message.role != "system"]
    return any(isinstance(part, Call | Result) for part in spoken[-1].parts) if spoken else False


def _is_request(text: str) -> bool:
    """Not a command for the host or the shell."""
    return not text.startswith(("/", "<"))


def _signs(work: Work, repository: Repository | None) -> Iterator[str]:
    """What shows that the work is not finished, the most telling first."""
    facts = work.state.facts
    if _is_cut_off(work) and time.time() - work.ended < _RUNNING_SECONDS:
        yield "it may still be running"
    if repository and repository.operation and facts.git.operation:
        yield f"a {repository.operation} in progress"
    if todos := sum(not todo.done for todo in facts.todos.items.values()):
        yield counted(todos, "open to-do")
    if not repository and facts.files:
        yield f"{counted(len(facts.files), 'file')} changed"
    if repository and (files := work.standing.left_uncommitted(repository)):
        yield f"{counted(len(files), 'file')} not committed"
    # How a log ends says little once somebody has gone on and committed.
    if repository and repository.was_committed_to_after(work.ended):
        return
    if facts.runs and facts.runs[-1].step.outcome.failed:
        yield "its last check failed"
    said = [entry for entry in work.state.dialogue.entries if entry.kind not in (Kind.NOTICE, Kind.ORDER)]
    if _is_cut_off(work) or (said and said[-1].kind is Kind.USER and _is_request(said[-1].text)):
        yield "it stopped in mid-turn"
    elif said and said[-1].kind is Kind.PROSE and said[-1].text.endswith(("?", "？")):
        yield "it ended with a question"


def _sessions_loaded(work: Work) -> set[str]:
    texts = (
        part.text for message in work.messages for part in message.parts if isinstance(part, Text | Result)
    )
    return {session for text in texts if HANDOFF_OPENING in text for session in _LOADED.findall(text)}


def _size(logs: list[str]) -> int:
    return sum(os.path.getsize(log) for log in logs if os.path.isfile(log))


def _unfinished(project: str, current: str, since: float) -> Iterator[tuple[Work, str]]:
    """Newest first. A session is passed over once a later one has taken its work up."""
    sessions = [one for one in sessions_in(project, since=since) if one.id != current][:_SESSIONS_READ]
    repository = Repository.at(project) if sessions else None
    taken_up: set[str] = set()
    read = 0
    for transcript in sessions:
        logs, began_in = logs_behind(transcript)
        size = transcript.size + _size(logs[:-1])
        if read >= _ENOUGH_BYTES or size > _LARGEST_BYTES:
            continue
        try:
            work = Work(logs, began_in)
        except BadInput:
            continue  # a log with nothing in it yet
        if not work.is_checked:
            return
        if not work.was_continued:
            continue  # it has taken nothing up, though /clear may have loaded a hand-off into it
        read += size
        is_taken_up = transcript.id in taken_up  # and so is whatever it had taken up itself
        sign = "" if is_taken_up else next(_signs(work, repository), "")
        if is_taken_up or sign or work.state.facts.edits:
            taken_up |= _sessions_loaded(work)
        if sign:
            yield work, sign


def _ago(moment: float) -> str:
    minutes = max(int(time.time() - moment) // 60, 1)
    amount, unit = next(
        (minutes // size, unit)
        for size, unit in ((1_440, "day"), (60, "hour"), (1, "minute"))
        if minutes >= size
    )
    return f"{counted(amount, unit)} ago"


def _task(work: Work) -> str:
    """The first prompt that says something. After /clear the work may be another, so its own come first."""
    entries = [entry for entry in work.state.dialogue.entries if entry.kind is Kind.USER]
    entries.sort(key=lambda entry: entry.step.position < work.start)
    typed = [entry.text for entry in entries if not entry.text.startswith("<")]
    requests = list(filter(_is_request, typed)) or typed
    telling = (text for text in requests if len(text.encode(errors="replace")) >= _TELLING_BYTES)
    return next(telling, max(requests, key=len, default=""))


def _line(work: Work, sign: str, title_chars: int) -> str:
    title = one_line(masked(_task(work)), title_chars).replace('"', "'")
    return f'"{title}" ({work.host}, {_ago(work.ended)}; {sign})'


def _notice(found: list[tuple[Work, str]], title_chars: int) -> Notice:
    lines = [_line(work, sign, title_chars) for work, sign in found]
    refs = [f"ref={work.ref}" for work, _ in found]
    return Notice(
        f"Unfinished here: {' and '.join(lines)}. To load a hand-off, ask the agent to go on.",
        f"{MARK}] Unfinished here: {'; '.join(map(' '.join, zip(lines, refs, strict=True)))}. "
        "Only if the user wants to go on with that, first load it with Elbowroom's recall tool.",
    )


def notice_for(project: str, session: str) -> Notice:
    """For `session`, which has just begun in `project`. Empty if nothing waits."""
    settings = read_settings("handoff").handoff
    if not settings.announce or is_excluded(project):
        return Notice()
    since = time.time() - settings.days * DAY_SECONDS
    found = list(islice(_unfinished(project, session, since), _SESSIONS_NAMED))
    notices = (_notice(found[:named], chars) for named in range(len(found), 0, -1) for chars in _TITLE_CHARS)
    return next((one for one in notices if count(one.for_model, "claude-2") <= MOST_TOKENS), Notice())


def load(ref: str, project: str) -> str:
    """The hand-off behind a notice's ref, checked afresh. Only the project's own are found."""
    if is_excluded(project := project or os.getcwd()):
        raise BadInput("this project is excluded from the archive, so it has no hand-offs")
    found = sessions_named(ref.strip().removeprefix(HANDOFF_REF), project)
    if len({transcript.id for transcript in found}) != 1:
        raise BadInput(f"{ref!r:.60} names {'several sessions' if found else 'no session'} of this folder")
    work = Work(*logs_behind(found[0]))
    if not work.is_checked:
        raise BadInput(
            "the archive cannot be read, so what was forgotten is not known; `elbowroom doctor` says why"
        )
    # Without the archive the references are missing, but the rest still carries the work.
    with Guard("archive"):
        work.archive()
    return work.handoff()
