"""Share an excerpt's room among failures and findings. Each is shown briefly before any is shown in full."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt
from elbowroom.compress.job import Job, weight
from elbowroom.compress.records import Failure, Finding, details, origin
from elbowroom.compress.signals import QUOTED_SUBJECT

_RULE = pattern(r"\b[A-Z]{1,5}\d{2,5}\b|(?<=[\[(])[\w=+-]+(?=[\])]$)|(?<= )@?[a-z]+(?:[-/][a-z]+)+$")
_ERROR = pattern(r"(?i)(?:fatal )?error\b|[EF]\d{4}\b|F\d{3}\b")
_LINE = pattern("[:,]")
_SHARE_FOR_PLACES = 0.55
_BRIEF_OVERHEAD = 18
_LONGEST_IN_FULL = 250
_RULES_COUNTED = 12
_MESSAGE_CHARS = 200


def _rule(message: str) -> str:
    found = _RULE.search(message[:400])
    return found[0] if found else ""


def _places(findings: Iterable[Finding], *, rough: bool = False) -> str:
    """Each file once, with its positions. A rough one has no column."""
    parts = []
    for file, found in groupby(findings, key=lambda finding: finding.file):
        positions = (one.position for one in found)
        if rough:
            positions = (_LINE.split(position)[0] for position in positions)
        parts.append(f"{file}:{' '.join(dict.fromkeys(positions) if rough else positions)}")
    return "; ".join(parts)


def _distinct_first(failures: list[Failure], lines: Sequence[str]) -> list[Failure]:
    """One from each place, then one with each message. A single fault may fail a hundred tests."""
    places: set[str] = set()
    met: Counter[str] = Counter()
    ranks = {}
    for failure in failures:
        place, cause = origin(lines, failure), lines[failure.brief[-1]]
        is_new = place not in places if place else not met[cause]
        ranks[failure.lines] = not failure.has_failed, not is_new, met[cause]
        places.add(place)
        met[cause] += 1
    return sorted(failures, key=lambda failure: ranks[failure.lines])


class Report:
    def __init__(self, excerpt: Excerpt, records: Sequence[Failure | Finding], job: Job) -> None:
        self._excerpt = excerpt
        self._job = job
        failures = [record for record in records if isinstance(record, Failure)]
        self._failures = _distinct_first(failures, excerpt.lines)
        self._findings = [record for record in records if isinstance(record, Finding)]
        self.lines = {index: record for record in records for index in record.lines}  # and whose each is
        self._listed: list[list[Finding]] = []  # groups of one message, whose places a closing line gives
        self._by_rule: dict[str, list[Finding]] = {}  # likewise, for the rules that room was paid for
        self._by_message: dict[str, list[Finding]] = defaultdict(list)
        for finding in self._findings:
            self._by_message[finding.message].append(finding)

    def _is_shown(self, record: Failure | Finding) -> bool:
        return record.lines.start in self._excerpt.kept

    def _briefly(self, record: Failure | Finding, room: float) -> bool:
        if isinstance(record, Failure):
            return self._excerpt.take_together(record.brief + record.place, room)
        return self._excerpt.take_in_brief(record.lines, record.brief, room)

    def error_lines(self) -> set[int]:
        errors = (group[0] for message, group in self._by_message.items() if _ERROR.match(message))
        return {one.lines.start for one in errors} | {i for one in self._failures for i in one.brief}

    def take_forewarnings(self, errors: Iterable[str]) -> None:
        """A warning about a name that an error quotes is often that error's cause."""
        names = {name: None for line in errors for name in QUOTED_SUBJECT.findall(line[:400])}
        for name in list(names)[:_RULES_COUNTED]:
            for message in [message for message in self._by_message if name in message][:2]:
                self._briefly(self._by_message[message][0], self._job.room)

    def take_briefs(self) -> None:
        job, excerpt = self._job, self._excerpt
        most = min(1.3 * job.room if job.asked else 2 * job.room_for_records, 0.9 * job.ceiling)
        for failure in self._failures:
            self._briefly(failure, most)
        needed = sum(weight(finding.brief) + _BRIEF_OVERHEAD for finding in self._findings)
        if needed <= min(job.room_for_records, most - excerpt.spent):
            for finding in self._findings:
                self._briefly(finding, job.ceiling)
            return
        if not job.asked:
            self._pay_for_places(most - excerpt.spent)
        groups = list(self._by_message.values())
        errors = [group for group in groups if _ERROR.match(group[0].message)]
        others = [group for group in groups if not _ERROR.match(group[0].message)]
        self._take_messages(errors, most)
        self._take_messages(
            others, min(excerpt.spent + job.room / 2, most) if self._has_background() else most
        )

    def _pay_for_places(self, left: float) -> None:
        """With too many findings for a line each, a rule's findings can still all have their places.

        With few distinct messages, the places are listed by message instead, which says more.
        """
        messages = sum(len(message) + _BRIEF_OVERHEAD for message in self._by_message)
        if messages <= left / 4 or self._has_background():
            return
        by_rule: dict[str, list[Finding]] = defaultdict(list)
        for message, group in self._by_message.items():
            if group[0].file and (rule := _rule(message)):
                by_rule[rule] += group
        groups = sorted(by_rule.items(), key=lambda pair: len(pair[1]))
        start = self._excerpt.spent
        for _, group in reversed(groups):  # a rule's code says little without one of its messages
            group.sort(key=lambda finding: finding.lines.start)
            self._briefly(group[0], start + 0.6 * left)
        room = min(self._excerpt.spent + _SHARE_FOR_PLACES * left, start + left)
        for rule, group in groups:
            cost = weight(_places(group[1:], rough=True)) + 30
            if len(group) > 1 and self._is_shown(group[0]) and self._excerpt.pay(cost, room):
                self._by_rule[rule] = group

    def _has_background(self) -> bool:
        """Beside a build's errors or failed tests, its warnings are seldom what the agent ran it for."""
        return bool(self._failures) or any("warning" in message[:12].lower() for message in self._by_message)

    def _take_messages(self, groups: list[list[Finding]], room: float) -> None:
        """The first finding with each message, taking turns among the rules, and then the others' places."""
        met: Counter[str] = Counter()
        turns = []
        for group in groups:
            rule = _rule(group[0].message)
            turns.append((met[rule], len(group), group[0].lines.start, group))
            met[rule] += 1
        for *_, group in sorted(turns):
            self._briefly(group[0], room)
        for group in sorted(groups, key=len):
            if _rule(group[0].message) in self._by_rule:
                continue
            if len(group) == 2 or not group[0].file:
                self._briefly(group[-1], room)
            elif len(group) > 2 and self._is_shown(group[0]):
                cost = weight(_places(group[1:])) + min(len(group[0].message), _MESSAGE_CHARS) + 20
                if self._excerpt.pay(cost, room):
                    self._listed.append(group)

    def take_matches(self, matches: Mapping[int, float], room: float) -> None:
        """The records that hold the question's words, the best of them in full."""
        for rank, index in enumerate(index for index in matches if index in self.lines):
            record = self.lines[index]
            if matches[index] < 0.3 or not self._briefly(record, room):
                break
            if rank < 3 and not self._in_full(record, room) and isinstance(record, Failure):
                self._excerpt.take_together(sorted({index, *details(self._excerpt.lines, record)}), room)

    def _in_full(self, record: Failure | Finding, room: float) -> bool:
        return len(record.lines) <= _LONGEST_IN_FULL and self._excerpt.take_together(record.lines, room)

    def take_details(self, room: float) -> None:
        for failure in filter(self._is_shown, self._failures):
            if self._excerpt.spent >= room:
                break
            self._excerpt.take_together(details(self._excerpt.lines, failure), room)

    def take_in_full(self, room: float) -> None:
        if self._by_rule:  # some findings have only a place, and each gets a line before any gets more
            for finding in self._findings:
                self._briefly(finding, room)
            return
        firsts = [group[0] for group in self._by_message.values()]
        firsts.sort(key=lambda one: (not _ERROR.match(one.message), len(self._by_message[one.message])))
        records: list[Failure | Finding] = [*self._failures, *firsts]
        misfits = 0
        for record in filter(self._is_shown, records):
            if (misfits := misfits + (not self._in_full(record, room))) > _RULES_COUNTED:
                break

    def closing(self) -> list[str]:
        """Lines that account for every record which is not shown."""
        rows, listed = [], set()
        for group in self._listed:
            if hidden := [finding for finding in group if not self._is_shown(finding)]:
                message = group[0].message
                message = message if len(message) <= _MESSAGE_CHARS else f"{message[:_MESSAGE_CHARS]}…"
                rows.append(f'[{len(hidden):,} more of "{message}" at {_places(hidden)}]')
                listed.add(group[0].message)
        for rule, group in self._by_rule.items():
            if hidden := [finding for finding in group if not self._is_shown(finding)]:
                rows.append(f"[{len(hidden):,} more with {rule} at {_places(hidden, rough=True)}]")
            listed.update(finding.message for finding in group)
        rules: Counter[str] = Counter()
        for message, group in self._by_message.items():
            if message not in listed and (count := sum(not self._is_shown(finding) for finding in group)):
                rules[_rule(message)] += count
        if total := rules.total():
            named = [f"{rule} ×{count:,}" for rule, count in rules.most_common(_RULES_COUNTED) if rule]
            among = f", among them {', '.join(named)}" if named else ""
            rows.append(f"[{total:,} {'other ' if rows else ''}findings are not shown{among}]")
        unseen = Counter(failure.has_failed for failure in self._failures if not self._is_shown(failure))
        if unseen[True]:
            rows.append(f"[{unseen[True]:,} failures are not shown]")
        if unseen[False]:
            rows.append(
                f"[{unseen[False]:,} reports on tests that passed or were expected to fail are not shown]"
            )
        return rows
