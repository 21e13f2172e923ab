"""What was said, in order: standing orders, the user's words, and the agent's own between them.

Nothing here judges what a text means. Texts claim room in tiers, by who wrote them and where they stand. A
long text claims twice: early for its two ends, and later for all of it. The claims are met in order until the
room is full, so what finds none is the oldest of the lowest tier that was reached. In the last room that is
given out, a claim too large for it is passed over.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import groupby

from msgspec import Struct

from elbowroom._base.references import ref_of
from elbowroom.conversation import shell
from elbowroom.conversation.actions import one_line, only_recalls
from elbowroom.conversation.messages import fenced
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.facts import checks_of
from elbowroom.digest.index import Span
from elbowroom.digest.pastes import with_short_pastes
from elbowroom.digest.sightings import effects_of
from elbowroom.digest.sizing import CLOSE_ENOUGH, Measure, both_ends, longest_fitting
from elbowroom.digest.steps import Step, TextStep, ToolStep
from elbowroom.digest.voices import ATTACHED, JOB_REPORT, label_of

_PASTE_CHARS = 400, 3_000  # at least, and where there is room
_OPENING_CHARS = 1_000
_FOREMOST = 5  # orders and the first and latest message get this many times the room of other messages
_LONG_CHARS = 6_000
_REPEATED_CHARS = 200
_REMARK_CHARS = 160  # a shorter remark mostly announces the next call
_OUTPUT_CHARS = 500
_NEWEST_REPORTS = 3
_NEWEST_NOTICES = 2
_ENTRIES_CONSIDERED = 2_000
_LATEST_ENTRIES = 12
_FRAME_CHARS = 30
_MOST_PASSED_OVER = 8
_ASSISTANT = "assistant"
_RELOADED = ("rules", "notice", "environment")
_RELOADED_SKILL = "Base directory for this skill"  # as Claude Code opens one
_CHANGES_REPOSITORY = re.compile(
    r"\bgit (?:push|pull|merge |rebase|reset|revert|cherry-pick|stash|checkout|switch|restore|tag|apply)"
    r"|\bgh (?:pr|issue|release) (?:create|edit|merge|close|comment|review|ready)"
)
_MOST_FAILURES = 100
_MESSAGE_ARGUMENT = re.compile(r"""(?:-a?m|--message|--body)[ =](["'])(.+?)(?<!\\)\1""", re.DOTALL)


class Kind(Enum):
    ORDER = auto()
    USER = auto()
    PROSE = auto()  # the agent's own; a report if its turn made no call, otherwise a remark
    MESSAGE = auto()  # a question to the user, a saved note, or what another agent wrote to this one
    RECORD = auto()  # a call whose words were written to last, such as a commit
    CHANGE = auto()  # a call that changed something or failed
    JOB_REPORT = auto()
    LOOK = auto()  # any other command or call of an unknown tool
    NOTICE = auto()


class Entry(Struct):
    step: Step
    kind: Kind
    label: str
    text: str
    fuller: str = (
        ""  # a call with its message or the start of its output, or a message with more of its pastes
    )
    is_reloaded: bool = False  # a standing order that a host sends again after its own compaction


Claim = tuple[int, str]  # an entry's index, and the text to show for it
Chosen = dict[int, str]


class Dialogue:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.pastes: list[str] = []  # that were cut out of messages, and are not archived yet
        self._turns_with_calls: set[int] = set()
        self._latest: dict[str, int] = {}  # by key, of entries that a later one replaces
        self._replaced: set[int] = set()
        self._plan: Entry | None = None
        self._failures: list[tuple[Entry, list[str]]] = []  # each with what has not worked since

    def see(self, step: Step) -> None:
        if isinstance(step, TextStep):
            self._see_text(step)
        elif isinstance(step, ToolStep):
            self._turns_with_calls.add(step.turn)
            if not only_recalls(step.call):
                self._see_call(step)

    def _add(self, entry: Entry, key: str = "") -> None:
        if key:
            self._drop(key)
            self._latest[key] = len(self.entries)
        self.entries.append(entry)

    def _drop(self, key: str) -> None:
        if key in self._latest:
            self._replaced.add(self._latest[key])

    def _see_text(self, step: TextStep) -> None:
        text, label = step.text.strip(), label_of(step.speaker, step.name, step.turn)
        without_numbers = ref_of(re.sub(r"\d+", "0", text)) if len(text) < _LONG_CHARS else step.ref
        if step.speaker == "assistant":
            self._add(Entry(step, Kind.MESSAGE if step.name else Kind.PROSE, _ASSISTANT, text))
        elif step.speaker == "order":
            is_named = ": " in step.name or step.name.startswith("prompt")
            key = without_numbers if step.name == "environment" else ref_of(text)
            is_reloaded = step.name.startswith(_RELOADED) or text.startswith(_RELOADED_SKILL)
            order = Entry(step, Kind.ORDER, label, text, is_reloaded=is_reloaded)
            self._add(order, step.name if is_named else key)
            if step.name.startswith("plan"):
                # An earlier plan was mostly revised or carried out, so it gets room as a report does.
                if self._plan:
                    self._plan.kind = Kind.MESSAGE
                self._plan = order
        elif step.speaker == "agent":
            self._add(Entry(step, Kind.JOB_REPORT if step.name == JOB_REPORT else Kind.MESSAGE, label, text))
        elif step.speaker == "client" and step.name != ATTACHED:
            self._add(Entry(step, Kind.NOTICE, label, text), without_numbers)
        else:
            short, fuller = (with_short_pastes(text, chars, self.pastes.append) for chars in _PASTE_CHARS)
            key = f"typed {ref_of(text)}" if len(text) > _REPEATED_CHARS else ""
            self._add(Entry(step, Kind.USER, label, short, fuller), key)

    def _mend_failures(self, step: ToolStep, subjects: list[str]) -> None:
        """A failure that was mended is no dead end, so it keeps only room that nothing else wants."""
        for entry, failing in self._failures:
            if step.outcome.is_check and entry.step.turn < step.checked_out:
                continue
            failing[:] = [old for old in failing if not any(_mends(new, old, step) for new in subjects)]
            if not failing:
                entry.kind = Kind.LOOK
                entry.text = f"{entry.text.rpartition(' ref=')[0]} (worked at turn {step.turn})"
        self._failures = [failure for failure in self._failures[-_MOST_FAILURES:] if failure[1]]

    def _see_call(self, step: ToolStep) -> None:
        action, outcome = step.action, step.outcome
        has_worked = outcome.passed if outcome.is_check else not (outcome.failed or outcome.running)
        if has_worked and self._failures:
            self._mend_failures(step, _subjects_of(step))
        line = f"→ {action.label}"
        if outcome.failed:
            kind = Kind.CHANGE if action.kind in ("run", "other") else Kind.LOOK
            entry = Entry(step, kind, _ASSISTANT, f"{line} ⇒ FAILED: {outcome.headline} ref={step.ref}")
            self._failures.append((entry, _subjects_of(step)))
            self._add(entry, f"failed {action.label} {outcome.headline}")
        elif note := saved_note(step):
            self._add(Entry(step, Kind.MESSAGE, _ASSISTANT, f"Saved as a note: {note}"))
        elif action.kind in ("edit", "write"):
            for path in action.paths:
                self._drop(f"skill: {path}")  # a skill that the agent edits is its work, not its orders
            names = ", ".join(re.split(r"[\\/]", path)[-1] for path in action.paths)
            self._add(Entry(step, Kind.CHANGE, _ASSISTANT, one_line(f"→ {action.kind} {names}", 200)))
        elif action.kind in ("run", "other", "web"):
            output = one_line(output_of(step.result.text), _OUTPUT_CHARS)
            if message := _recorded_message(action.command):
                line = f"{line.partition(' -')[0]} ⇒ {one_line(output, 160)}".removesuffix(" ⇒ ")
                self._add(Entry(step, Kind.RECORD, _ASSISTANT, line, f"{line}\n{message}"))
            else:
                changes = any(effects_of(step)) or _CHANGES_REPOSITORY.search(action.command)
                fuller = f"{line} ⇒ {output}" if output else ""
                self._add(Entry(step, Kind.CHANGE if changes else Kind.LOOK, _ASSISTANT, line, fuller), line)

    def _before(self, cut: int, *kinds: Kind) -> list[int]:
        """From new to old."""
        start = 0 if {Kind.USER, Kind.ORDER} & set(kinds) else max(len(self.entries) - _ENTRIES_CONSIDERED, 0)
        return [
            at
            for at in reversed(range(start, len(self.entries)))
            if self.entries[at].kind in kinds
            and self.entries[at].step.position < cut
            and at not in self._replaced
        ]

    def _ends(self, indexes: Iterable[int], chars: int) -> Iterator[Claim]:
        for at in indexes:
            entry = self.entries[at]
            is_worth_cutting = len(entry.text) > 1.3 * chars
            yield at, both_ends(entry.text, chars, entry.step.ref) if is_worth_cutting else entry.text

    def _whole(self, indexes: Iterable[int]) -> Iterator[Claim]:
        return ((at, self.entries[at].fuller or self.entries[at].text) for at in indexes)

    def _standing(self, cut: int, *, with_rules: bool) -> list[int]:
        return [at for at in self._before(cut, Kind.ORDER) if with_rules or not self.entries[at].is_reloaded]

    def rewrite(self, change: Callable[[str], str]) -> None:
        """Change every text while it is still whole, before any is cut to size."""
        for entry in self.entries:
            entry.text, entry.fuller = change(entry.text), entry.fuller and change(entry.fuller)

    def latest_words(self) -> str:
        """What the user and the agent said last, and the latest failures."""
        return "\n".join(entry.text[:_LONG_CHARS] for entry in self.entries[-_LATEST_ENTRIES:])

    def orders_and_users_words(
        self, cut: int, allowance: int, measure: Measure, *, with_rules: bool
    ) -> Chosen:
        """All of them whole, if they fit. The latest and the first message are the last to be cut."""
        every = self._before(cut, Kind.USER)
        # A hundred times "go on" must not push out a rule, so repeats come last.
        newest = {self.entries[at].text: at for at in reversed(every)}
        typed = sorted(newest.values(), reverse=True)
        standing = self._standing(cut, with_rules=with_rules)
        ends = [*typed[:1], *typed[-1:]]
        claims = [
            *self._ends(ends, _REPEATED_CHARS),
            *self._ends(ends, _OPENING_CHARS),
            *self._ends(standing, _OPENING_CHARS),
            *self._ends(typed, _REPEATED_CHARS),
            *self._ends(typed, _OPENING_CHARS),
            *self._growing([*ends, *standing], typed),
            *((at, self.entries[at].text) for at in (*typed, *every)),
            *self._whole(typed[:1]),
        ]
        return self._longest(
            {}, claims, allowance, lambda chosen: measure(self.orders(chosen) + self.render(chosen))
        )

    def _growing(self, foremost: Sequence[int], others: Sequence[int]) -> Iterator[Claim]:
        """Claims of rising size, so that one huge text fills what room there is and cuts no smaller one."""
        chars = _OPENING_CHARS
        while foremost or others:
            yield from self._ends(foremost, _FOREMOST * chars)
            yield from self._ends(others, chars)
            foremost = [at for at in foremost if len(self.entries[at].text) > _FOREMOST * chars]
            others = [at for at in others if len(self.entries[at].text) > chars]
            chars += chars // 5

    def main_claims(self, cut: int) -> list[Claim]:
        prose = self._before(cut, Kind.PROSE, Kind.MESSAGE)
        remarks = [
            at
            for at in prose
            if self.entries[at].kind is Kind.PROSE and self.entries[at].step.turn in self._turns_with_calls
        ]
        reports = sorted(set(prose).difference(remarks), reverse=True)
        telling = [at for at in remarks if len(self.entries[at].text) > _REMARK_CHARS]
        records = self._before(cut, Kind.RECORD)
        return [
            *self._ends(reports[:_NEWEST_REPORTS], 600),
            *self._ends(remarks[:1], 600),
            *self._ends(reports[:_NEWEST_REPORTS], 3_000),
            *self._ends(reports, 600),
            *self._ends(self._before(cut, Kind.NOTICE)[:_NEWEST_NOTICES], 300),
            *self._ends(records, 600),
            *self._ends(telling, 600),
            *self._ends(reports, 1_500),
            *self._ends(sorted(reports + telling, reverse=True), _LONG_CHARS),
            *self._ends(self._before(cut, Kind.JOB_REPORT), 1_000),
            *self._ends(self._before(cut, Kind.CHANGE), 600),
            *self._ends(remarks, 600),
            *self._whole(records),
        ]

    def spare_claims(self, cut: int) -> list[Claim]:
        """For room that the files leave."""
        reports, looks = self._before(cut, Kind.JOB_REPORT), self._before(cut, Kind.LOOK)
        return [
            *self._whole(self._before(cut, Kind.USER)),
            *self._ends(looks, 600),
            *self._whole(self._before(cut, Kind.PROSE, Kind.MESSAGE)),
            *self._ends(self._before(cut, Kind.NOTICE), 300),
            *self._whole(self._before(cut, Kind.CHANGE, Kind.LOOK)),
            *self._whole(reports),
            *self._growing([], self._before(cut, Kind.PROSE, Kind.MESSAGE)[:_NEWEST_REPORTS] + reports[:1]),
        ]

    def choose(self, given: Chosen, claims: Iterable[Claim], allowance: int, measure: Measure) -> Chosen:
        """`given`, and as many of the claims as `render` can show with it in the allowance."""
        return self._longest(given, claims, allowance, lambda chosen: measure(self.render(chosen)))

    def fill(self, given: Chosen, claims: Sequence[Claim], allowance: int, measure: Measure) -> Chosen:
        """As `choose`, but a claim that is too large does not keep the room from smaller ones after it."""
        for _ in range(_MOST_PASSED_OVER):
            given = self.choose(given, claims, allowance, measure)
            unmet = [
                (more, (at, text)) for at, text in claims if (more := len(text) - len(given.get(at, ""))) > 0
            ]
            if not unmet or measure(self.render(given)) >= CLOSE_ENOUGH * allowance:
                break
            claims = [claim for more, claim in unmet if more < unmet[0][0] * 3 // 4]
        return given

    @staticmethod
    def _longest(
        given: Chosen, claims: Iterable[Claim], allowance: int, size_of: Callable[[Chosen], int]
    ) -> Chosen:
        longest, growing, sizes = {at: len(text) for at, text in given.items()}, [], []
        for at, text in claims:
            if len(text) > longest.get(at, 0):
                growing.append((at, text))
                sizes.append(len(text) - longest.get(at, -_FRAME_CHARS))
                longest[at] = len(text)
        base = size_of(given)
        count = longest_fitting(
            sizes, lambda count: size_of(given | dict(growing[:count])) - base, allowance - base
        )
        return given | dict(growing[:count])

    def orders(self, chosen: Mapping[int, str]) -> str:
        return "\n".join(
            fenced(chosen[at], self.entries[at].label)
            for at in sorted(chosen)
            if self.entries[at].kind is Kind.ORDER
        )

    def render(self, chosen: Mapping[int, str]) -> str:
        """The agent's words and calls share one fence until somebody else speaks."""
        blocks = []
        spoken = [at for at in sorted(chosen) if self.entries[at].kind is not Kind.ORDER]
        for is_own, group in groupby(spoken, key=lambda at: self.entries[at].label == _ASSISTANT):
            run = list(group)
            if is_own:
                first, last = (self.entries[at].step.turn for at in (run[0], run[-1]))
                turns = f"turn {first}" if first == last else f"turns {first}-{last}"
                texts = dict.fromkeys(chosen[at] for at in run)
                blocks.append(fenced("\n".join(texts), f"{_ASSISTANT}, {turns}"))
            else:
                blocks += [fenced(chosen[at], self.entries[at].label) for at in run]
        return "\n".join(blocks)

    def gaps(self, chosen: Mapping[int, str], cut: int, spans: Sequence[Span], *, with_rules: bool) -> str:
        """What found no room, and the references that lead to it."""
        lines = []
        for indexes, name in (
            (self._standing(cut, with_rules=with_rules), "standing orders"),
            (self._before(cut, Kind.USER), "messages of the user's"),
        ):
            if missing := sum(at not in chosen for at in indexes):
                lines.append(f"({missing} older {name} are left out; search or recall finds them.)")
        if len(spans) > 1:
            listed = ", ".join(f"{span.first_turn}-{span.last_turn} ref={span.ref}" for span in spans)
            lines.append(f"(Steps are left out below. All of them, by turns: {listed}.)")
        return "\n".join(lines)


def saved_note(step: ToolStep) -> str:
    """What the agent saved with Elbowroom's note tool in this step."""
    call = step.call
    if "elbowroom" in call.name and call.name.endswith("note") and isinstance(call.arguments, dict):
        return str(call.arguments.get("text", "")).strip()
    return ""


def _recorded_message(command: str) -> str:
    """The message of a commit, pull request or comment: the agent's words, written to last."""
    if shell.command_kind(command) != shell.COMMIT and not re.search(r"\bgh (?:pr|issue) ", command):
        return ""
    document = shell.split_heredoc(command)[1]
    return (document or "\n".join(text for _, text in _MESSAGE_ARGUMENT.findall(command))).strip()


def _subjects_of(step: ToolStep) -> list[str]:
    """What a call tried to do, in words that a second try shares. `git mv` and `mv` do the same."""
    commands = []
    for one in shell.steps(step.action.command):
        words = one.pipeline[0]
        if not shell.only_looks(one.pipeline):
            is_file_tool = words[0] == "git" and words[1:2] in (["mv"], ["rm"])
            commands.append(f"{one.folder}$ {' '.join(words[1:] if is_file_tool else words)}")
    return checks_of(step) or commands or [step.action.label]


def _mends(new: str, old: str, step: ToolStep) -> bool:
    return shell.covers(new, old) if step.outcome.is_check else new == old
