"""One piece of work, read from a host's logs, as a resume note or a hand-off."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice

from elbowroom._base.masking import masker_for
from elbowroom._base.moments import local_minute
from elbowroom._base.references import MARK, handoff_ref
from elbowroom.conversation import Call, Result, Text
from elbowroom.conversation.actions import one_line
from elbowroom.conversation.messages import fenced
from elbowroom.digest.dialogue import Kind
from elbowroom.digest.digest import GUIDE, resume_note
from elbowroom.digest.notes import notes_in
from elbowroom.digest.state import DigestState
from elbowroom.digest.voices import CLOSING, HANDOFF_OPENING
from elbowroom.engine import Engine
from elbowroom.errors import Excluded, StoreError, UnknownReference
from elbowroom.formats import read_messages
from elbowroom.handoff.checks import harmless_checks
from elbowroom.handoff.logs import folder_of
from elbowroom.handoff.standing import Standing
from elbowroom.handoff.withheld import Withheld, withheld_from
from elbowroom.recall.notes import saved_notes
from elbowroom.settings import refuse_excluded
from elbowroom.store import Document, Store
from elbowroom.transcripts import Recording, read_recording
from elbowroom.transcripts.locations import TITLES, parent_of
from elbowroom.transcripts.paths import is_log

# Every host passes a tool's result of this size on whole. Codex cuts soonest, at 40,000 bytes.
_HANDOFF_BYTES = 39_000
_LINE_CHARS = 300
_LIST_LENGTHS = (40, 20, 10, 5, 2, 0)
_STANDING_SHARE = 0.2
# A password is named in a command or a small file. Reading every output for one would take seconds.
_TELLING_CHARS = 2_000
_TELLING_TEXTS = 1_000


def recordings_of(transcripts: Sequence[str]) -> list[Recording]:
    """The last has to exist."""
    return [read_recording(path) for path in (*filter(is_log, transcripts[:-1]), transcripts[-1])]


def typed_in(recordings: Sequence[Recording]) -> dict[str, str]:
    return {sent: words for one in recordings for sent, words in one.typed.items()}


def _units(text: str) -> int:
    """Clients count characters in UTF-16 units, of which an emoji takes two."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _bytes_as_json(text: str) -> int:
    """In Codex's code mode, a tool's result reaches the model as JSON."""
    return len(json.dumps(text, ensure_ascii=False).encode("utf-8", "surrogatepass"))


def _within(most: int, render: Callable[[int], str], measure: Callable[[str], int] = _units) -> str:
    """`render` takes a number of characters."""
    allowance = most
    while (size := measure(text := render(allowance))) > most:
        if allowance <= 0:
            return text[: most // 2]
        allowance = min(allowance, len(text)) * most // size - 1
    return text


def _notes_of_last_fold(store: Store, session: str) -> str:
    for event in reversed(store.events(kinds=["fit"], session=session)):
        if event.data.get("digest"):
            with suppress(UnknownReference):
                return notes_in(store.read(event.data["digest"]))
            break
    return ""


class Work:
    """It may run through several transcripts, oldest first. The last has to exist."""

    def __init__(self, transcripts: Sequence[str], project: str) -> None:
        recordings = recordings_of(transcripts)
        self._project = project
        self._folder = folder_of(transcripts[-1], project)
        last = recordings[-1]
        self.session, self.host = last.id, TITLES[last.client]
        histories = {recording.id: read_messages(recording.request) for recording in recordings}
        parent = parent_of(transcripts[-1])
        withheld, self.is_checked = Withheld(), False  # against what was forgotten
        with suppress(StoreError):
            withheld = withheld_from(filter(None, [parent, *histories]), [*chain(*histories.values())])
            self.is_checked = True
        self._is_forgotten = not withheld.sessions.isdisjoint((last.id, parent))
        self._recordings = [one for one in recordings[:-1] if one.id not in withheld.sessions] + [last]
        logged = [message for recording in self._recordings for message in histories[recording.id]]
        typed = typed_in(self._recordings)
        self.messages = withheld.blanked(logged, typed)
        self.start = len(logged) - len(histories[last.id])  # where the last session's messages begin
        self.was_continued = any(message.role == "assistant" for message in histories[last.id])
        self.state = DigestState(typed)
        for position, message in enumerate(self.messages):
            self.state.read(message, position)
        times = [moment for recording in self._recordings for moment in recording.times if moment]
        self._began = min(times, default=0.0)
        self.ended = max(times, default=time.time())
        summaries = [summary for recording in self._recordings for summary in recording.summaries]
        # The host's summary may retell what was forgotten, in any words.
        self._summary = summaries[-1] if summaries and self.messages == logged else ""
        self._saved_notes: list[str] = []
        self._references: list[str] = []

    @cached_property
    def standing(self) -> Standing:
        return Standing(self.state, self._folder, (self._began, self.ended))

    @cached_property
    def mask(self) -> Callable[[str], str]:
        """The user's words and the newest short texts tell it which passwords to look for."""
        parts = (part for message in reversed(self.messages) for part in message.parts)
        texts = (part.text for part in parts if isinstance(part, Text | Call | Result))
        short = islice((text for text in texts if len(text) <= _TELLING_CHARS), _TELLING_TEXTS)
        said = (entry.text for entry in self.state.dialogue.entries if entry.kind is Kind.USER)
        return masker_for(dict.fromkeys([*said, *short]))

    @property
    def ref(self) -> str:
        """By which the recall tool loads the hand-off."""
        return handoff_ref(self.session)

    @property
    def is_archived(self) -> bool:
        return len(self._references) == len(self._recordings)

    def refuse_withheld(self) -> None:
        """Raises `Excluded` if none of this work may reach another conversation."""
        refuse_excluded(self._project)
        if self._is_forgotten:
            raise Excluded(f"the session {self.session} was forgotten, so it has no hand-off")

    def archive(self, parent: str = "") -> None:
        """Store every message, so that the references in the note can be recalled, and fetch the notes.

        A subagent's go under its `parent` session, so that forgetting that one reaches them.
        """
        self.refuse_withheld()
        with Engine(project=self._project) as engine:
            sessions = [recording.id for recording in self._recordings]
            self._saved_notes = saved_notes(engine.store, self._project, sessions, since=self._began)
            self.state.earlier_notes = _notes_of_last_fold(engine.store, self.session)
            pastes = [Document(text, "summary") for text in self.state.dialogue.pastes]
            engine.store.save(session=parent or self.session, project=self._project, documents=pastes)
            for recording in self._recordings:
                ref = engine.archive(recording.request, parent or recording.id)
                self._references.append(f"every message of session {recording.id}: ref={ref}")

    def _standing_text(self, max_chars: int) -> str:
        lists = ("\n".join(self.standing.lines(most)) for most in _LIST_LENGTHS)
        text = next((text for text in lists if len(text) <= _STANDING_SHARE * max_chars), "")
        return text and fenced(
            text, f"checked at {local_minute(time.time())}; this outranks the records above"
        )

    def _note(self, max_chars: int, *, header: str, summary: str = "") -> str:
        if self.standing.repository:
            git = self.state.facts.git
            git.branch = git.operation = ""  # git itself knows better than the log
        return resume_note(
            self.state,
            max_chars=max(max_chars, 0),
            header=header,
            notes=list(dict.fromkeys(self._saved_notes)),
            summary=summary,
            repository=self._standing_text(max_chars),
            references=self._references,
        )

    def resume_note(self, max_chars: int) -> str:
        """For the same conversation, beside the host's own summary."""
        header = f"{MARK} resume note: the work so far. {GUIDE}]"
        return _within(max_chars, lambda room: self._note(room, header=header))

    def handoff(self, max_chars: int | None = None) -> str:
        """For another conversation, so its secrets are masked. By default it is as long as hosts allow."""
        self.refuse_withheld()
        masked = self.mask
        self.state.dialogue.rewrite(masked)
        # Where the host has stored a digest as its summary, only the notes in it add anything.
        is_digest = self._summary.startswith(MARK)
        if is_digest:
            self.state.earlier_notes = notes_in(self._summary) or self.state.earlier_notes
        header = (
            f"{HANDOFF_OPENING}{one_line(self._folder, _LINE_CHARS)}: "
            f"session {self.session} of {self.host}, last active {local_minute(self.ended)}. {GUIDE} "
            f"`elbowroom handoff {self.session}` prints it afresh.]"
        )
        checks = "\n".join(harmless_checks(self.state.facts, self._folder))
        after = checks and "\n\n## Checks\n" + fenced(
            checks, "safe to run; the facts say how each last ended"
        )
        after += CLOSING + "\n"
        summary = "" if is_digest else masked(self._summary)
        return _within(
            max_chars or _HANDOFF_BYTES,
            lambda room: masked(self._note(room - len(after), header=header, summary=summary) + after),
            _units if max_chars else _bytes_as_json,
        )
