"""Share an excerpt's room among failures and findings. Each is shown briefly before any is shown in full."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt
from elbowroom.compress.job import Job, weight
from elbowroom.compress.records import Failure, Finding, details
from elbowroom.compress.signals import QUOTED_SUBJECT

_RULE = pattern(r"\b[A-Z]{1,5}\d{2,5}\b|(?<=[\[(])[\w=+-]+(?=[\])]$)|(?<= )@?[a-z]+(?:[-/][a-z]+)+$")
_ERROR = pattern(r"(?i)(?:fatal )?error\b|[EF]\d{4}\b|F\d{3}\b")
_BRIEF_OVERHEAD = 18
_LONGEST_IN_FULL = 250
_RULES_COUNTED = 12
_MESSAGE_CHARS = 200


def _rule(finding: Finding) -> str:
    found = _RULE.search(finding.message[:400])
    return found[0] if found else ""


def _places(findings: Iterable[Finding]) -> str:
    by_file = groupby(findings, key=lambda finding: finding.file)
    return "; ".join(f"{file}:{' '.join(one.position for one in found)}" for file, found in by_file)


class Report:
    def __init__(self, excerpt: Excerpt, records: Sequence[Failure | Finding], job: Job) -> None:
        self._excerpt = excerpt
        self._job = job
        self._failures = [record for record in records if isinstance(record, Failure)]
        self._findings = [record for record in records if isinstance(record, Finding)]
        self.lines = {index: record for record in records for index in record.lines}  # and whose each is
        self._listed: list[list[Finding]] = []  # groups of one message, whose places a closing line gives
        self._by_message: dict[str, list[Finding]] = defaultdict(list)
        for finding in self._findings:
            self._by_message[finding.message].append(finding)

    def _is_shown(self, record: Failure | Finding) -> bool:
        return record.lines.start in self._excerpt.kept

    def _briefly(self, record: Failure | Finding, room: float) -> bool:
        if isinstance(record, Failure):
            return self._excerpt.take_together(record.brief, room)
        return self._excerpt.take_in_brief(record.lines, record.brief, room)

    def _distinct_failures_first(self) -> list[Failure]:
        met: Counter[str] = Counter()
        ranks = {}
        for failure in self._failures:
            cause = self._excerpt.lines[failure.brief[-1]]
            ranks[failure.lines] = met[cause]
            met[cause] += 1
        return sorted(self._failures, key=lambda failure: ranks[failure.lines])

    def take_forewarnings(self, errors: Iterable[str]) -> None:
        """A warning about a name that an error quotes is often that error's cause."""
        names = {name: None for line in errors for name in QUOTED_SUBJECT.findall(line[:400])}
        for name in list(names)[:_RULES_COUNTED]:
            for message in [message for message in self._by_message if name in message][:2]:
                self._briefly(self._by_message[message][0], self._job.room)

    def take_briefs(self) -> None:
        job, excerpt = self._job, self._excerpt
        most = min(1.3 * job.room if job.asked else 2 * job.room_for_records, 0.9 * job.ceiling)
        for failure in self._distinct_failures_first():
            self._briefly(failure, most)
        needed = sum(weight(finding.brief) + _BRIEF_OVERHEAD for finding in self._findings)
        if needed <= min(job.room_for_records, most - excerpt.spent):
            for finding in self._findings:
                self._briefly(finding, job.ceiling)
            return
        groups = list(self._by_message.values())
        errors = [group for group in groups if _ERROR.match(group[0].message)]
        others = [group for group in groups if not _ERROR.match(group[0].message)]
        self._take_messages(errors, most)
        # Beside a build's errors or failed tests, its warnings are seldom what the agent ran it for.
        is_background = self._failures or any("warning" in group[0].message[:12].lower() for group in others)
        self._take_messages(others, min(excerpt.spent + job.room / 2, most) if is_background else most)

    def _take_messages(self, groups: list[list[Finding]], room: float) -> None:
        """The first finding with each message, taking turns among the rules, and then the others' places."""
        met: Counter[str] = Counter()
        turns = []
        for group in groups:
            rule = _rule(group[0])
            turns.append((met[rule], len(group), group[0].lines.start, group))
            met[rule] += 1
        for *_, group in sorted(turns):
            self._briefly(group[0], room)
        for group in sorted(groups, key=len):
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
        for failure in filter(self._is_shown, self._distinct_failures_first()):
            if self._excerpt.spent >= room:
                break
            self._excerpt.take_together(details(self._excerpt.lines, failure), room)

    def take_in_full(self, room: float) -> None:
        firsts = [group[0] for group in self._by_message.values()]
        firsts.sort(key=lambda one: (not _ERROR.match(one.message), len(self._by_message[one.message])))
        records: list[Failure | Finding] = [*self._distinct_failures_first(), *firsts]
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
        rules: Counter[str] = Counter()
        for message, group in self._by_message.items():
            if message not in listed and (count := sum(not self._is_shown(finding) for finding in group)):
                rules[_rule(group[0])] += count
        if total := rules.total():
            named = [f"{rule} ×{count:,}" for rule, count in rules.most_common(_RULES_COUNTED) if rule]
            rows.append(
                f"[{total:,} findings are not shown{', among them ' if named else ''}{', '.join(named)}]"
            )
        if failures := sum(not self._is_shown(failure) for failure in self._failures):
            rows.append(f"[{failures:,} failures are not shown]")
        return rows
