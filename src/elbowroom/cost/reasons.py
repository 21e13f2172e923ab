"""Why it cost that: cache misses, the largest outputs, repeated reads and the resident share."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from elbowroom._base.plurals import counted
from elbowroom.budgets import USUAL_SUMMARY_TOKENS
from elbowroom.cost import remedies
from elbowroom.cost.pricing import Json, PriceList, dollars, resident_cost
from elbowroom.cost.remedies import Remedy
from elbowroom.cost.selection import Selection
from elbowroom.cost.summary import CAUSES, TRIED_BUDGET, Finding, Summary
from elbowroom.transcripts.locations import TITLES

LISTED = 10

_ADVICE_KEYS = ("remedy", "command", "saves")

_Found = tuple[Finding, Summary]


def _advice(remedy: Remedy, saves: float | None) -> Json:
    return {"remedy": remedy.text, "command": remedy.command, "saves": saves and round(saves, 10)}


class Reasons:
    def __init__(
        self, summaries: Sequence[Summary], selection: Selection, prices: PriceList, listed: int = LISTED
    ) -> None:
        self._listed = listed
        self._summaries = summaries
        self._selection = selection
        self._prices = prices

    def _found(self, kind: str) -> list[_Found]:
        day, findings_of = self._selection.day, attrgetter(kind)
        return [
            (each, summary) for summary in self._summaries for each in findings_of(summary) if day(each.time)
        ]

    def _miss_cost(self, miss: Finding) -> float | None:
        """What it cost beyond a cache read."""
        prices = self._prices[miss.tariff]
        return prices and miss.tokens * max(0.0, getattr(prices, miss.fresh_price) - prices.cache_read) / 1e6

    def _carrying_cost(self, output: Finding) -> float | None:
        """Written once, then read by each later request until a compaction."""
        prices = self._prices[output.tariff]
        if prices is None:
            return None
        price: float = getattr(prices, output.fresh_price) + (output.carried - 1) * prices.cache_read
        return output.tokens * price / 1e6 if output.carried else 0.0

    def _place(self, finding: Finding, summary: Summary) -> Json:
        moment = self._selection.moment(finding.time)
        return {"time": moment, "session": summary.session, "project": summary.project}

    def _grouped(
        self, found: Sequence[_Found], field: str, cost_of: Callable[[Finding], float | None]
    ) -> tuple[Json, list[tuple[str, Json]]]:
        """Sums over all findings, and for each value of a field, dearest first."""
        groups = defaultdict(list)
        for finding, _ in found:
            groups[getattr(finding, field)].append(finding)
        sums: dict[str, Json] = {
            name: {
                "count": len(group),
                "tokens": sum(each.tokens for each in group),
                "cost": dollars(map(cost_of, group)),
            }
            for name, group in groups.items()
        }
        tokens = sum(each["tokens"] for each in sums.values())
        total = {
            "count": len(found),
            "tokens": tokens,
            "cost": dollars(each["cost"] for each in sums.values()),
        }
        return total, sorted(
            sums.items(), key=lambda item: (-(item[1]["cost"] or 0), -item[1]["tokens"], item[0])
        )

    def _hour_cache_saving(self, misses: Sequence[_Found]) -> float:
        """The short pauses would cost nothing, but every other write would cost more."""
        saving = 0.0
        for miss, summary in misses:
            prices = self._prices[miss.tariff]
            if prices and summary.source == "claude-code" and remedies.is_within_an_hour(miss):
                saving += miss.tokens * (prices.cache_write_1h - prices.cache_read)
        for summary in self._summaries if saving else ():
            for bucket in summary.buckets if summary.source == "claude-code" else ():
                if self._selection.day(bucket.tariff.time) and (prices := self._prices[bucket.tariff]):
                    premium = prices.cache_write_1h - prices.cache_write_5m
                    saving -= (bucket.cache_write - bucket.cache_write_1h) * premium
        return saving / 1e6

    def _against(self, cause: str, cost: float | None) -> Json:
        """The remedy for one cause of misses."""
        if cause in remedies.AVOIDABLE:
            return _advice(remedies.AVOIDABLE[cause], cost)
        if cause == "idle":
            misses = [(miss, summary) for miss, summary in self._found("misses") if miss.name == cause]
            by_compacting = sum(
                max(0.0, remedies.saved_by_compacting(miss, summary.resident, prices))
                for miss, summary in misses
                if (prices := self._prices[miss.tariff])
            )
            if (by_waiting := self._hour_cache_saving(misses)) > by_compacting:
                return _advice(remedies.HOUR_CACHE, by_waiting)
            if by_compacting or cost is None:
                return _advice(remedies.COMPACT_FIRST, by_compacting or None)
        return _advice(remedies.UNAVOIDABLE[cause], 0.0)

    def cache_misses(self) -> Json:
        found = self._found("misses")
        total, causes = self._grouped(found, "name", self._miss_cost)
        return total | {
            "causes": [
                {"cause": cause, "explanation": CAUSES[cause], **sums, **self._against(cause, sums["cost"])}
                for cause, sums in causes
            ],
            "largest": [
                self._place(miss, summary)
                | {"model": miss.tariff.model, "cause": miss.name, "tokens": miss.tokens}
                | {"cost": dollars([self._miss_cost(miss)])}
                for miss, summary in heapq.nlargest(self._listed, found, key=lambda pair: pair[0].tokens)
            ],
        }

    def largest_outputs(self) -> list[Json]:
        return [
            self._place(output, summary)
            | {"tool": output.name, "subject": output.subject, "tokens": output.tokens}
            | {"requests": output.carried, "cost": dollars([self._carrying_cost(output)])}
            for output, summary in heapq.nlargest(
                self._listed, self._found("largest"), key=lambda pair: pair[0].tokens
            )
        ]

    def repeated_reads(self) -> Json:
        total, files = self._grouped(self._found("repeats"), "subject", self._carrying_cost)
        total |= _advice(remedies.NO_REREADS, total["cost"])
        return total | {"files": [{"path": path, **sums} for path, sums in files[: self._listed]]}

    def resident(self) -> Json:
        tokens = measured = 0
        costs: list[float | None] = []
        trimmed: list[float | None] = []
        sizes = []
        for summary in self._summaries:
            buckets = [
                each for each in summary.buckets if each.measured and self._selection.day(each.tariff.time)
            ]
            if buckets and summary.resident:
                sizes.append(summary.resident)
            for bucket in buckets:
                tokens += bucket.resident
                measured += bucket.measured
                prices = self._prices[bucket.tariff]
                cost = prices and resident_cost(bucket, prices, bucket.resident, bucket.resident_read)
                costs.append(cost)
                trimmed.append(
                    cost and cost * min(1, remedies.RESIDENT_TOKENS * bucket.requests / bucket.resident)
                )
        return {
            "tokens": tokens,
            "share": round(tokens / measured, 4) if measured else None,
            "cost": dollars(costs) if measured else None,
            "typical_tokens": sorted(sizes)[len(sizes) // 2] if sizes else None,
        } | _advice(remedies.LEANER_SETUP, dollars(trimmed))

    def _long_outputs(self) -> Iterator[Json]:
        limit = remedies.OUTPUT_TOKENS
        if long := [output for output, _ in self._found("largest") if output.tokens > limit]:
            costs = ((self._carrying_cost(each), each.tokens) for each in long)
            saves = dollars(cost and cost * (1 - limit / tokens) for cost, tokens in costs)
            problem = f"{counted(len(long), 'output')} of over {limit:,} tokens stayed in the window"
            yield {"cause": "outputs", "problem": problem} | _advice(remedies.SHORT_OUTPUTS, saves)

    def _long_sessions(self) -> Iterator[Json]:
        savings: dict[str, list[float | None]] = defaultdict(list)
        sessions: dict[str, set[str]] = defaultdict(set)
        for summary in self._summaries:
            for each in (one for one in summary.spared if self._selection.day(one.tariff.time)):
                saving = None
                if prices := self._prices[each.tariff]:
                    saving = each.read * prices.cache_read + each.fresh * getattr(prices, each.fresh_price)
                    saving = (saving - each.compactions * USUAL_SUMMARY_TOKENS * prices.output) / 1e6
                savings[summary.source].append(saving)
                sessions[summary.source].add(summary.session)
        for source, amounts in savings.items():
            if (saves := dollars(amounts)) is None or saves > 0:
                many = counted(len(sessions[source]), f"{TITLES.get(source, 'proxied')} session")
                problem = f"{many} grew past {TRIED_BUDGET:,} tokens"
                yield {"cause": "length", "problem": problem} | _advice(remedies.budget_remedy(source), saves)

    def to_do(self, why: Json) -> list[Json]:
        """Every cause that the user can do something about, the largest saving first."""

        def of(found: Json, cause: str, problem: str) -> Json:
            return {"cause": cause, "problem": problem, **{key: found[key] for key in _ADVICE_KEYS}}

        found = [*self._long_sessions(), *self._long_outputs()]
        found += [of(each, each["cause"], each["explanation"]) for each in why["cache_misses"]["causes"]]
        if count := why["repeated_reads"]["count"]:
            problem = f"{counted(count, 'read')} repeated lines that were in the window"
            found.append(of(why["repeated_reads"], "repeats", problem))
        if typical := why["resident"]["typical_tokens"]:
            found.append(
                of(why["resident"], "resident", f"every request starts with about {typical:,} tokens")
            )
        return sorted((each for each in found if each["saves"] != 0), key=lambda each: -(each["saves"] or 0))
