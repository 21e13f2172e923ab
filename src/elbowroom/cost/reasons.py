"""Why it cost that: cache misses, the largest outputs, repeated reads and the resident share."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter

from elbowroom.cost.pricing import Json, PriceList, dollars, resident_cost
from elbowroom.cost.selection import Selection
from elbowroom.cost.summary import CAUSES, Finding, Summary

LISTED = 10

_Found = tuple[Finding, Summary]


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

    def cache_misses(self) -> Json:
        found = self._found("misses")
        total, causes = self._grouped(found, "name", self._miss_cost)
        return total | {
            "causes": [{"cause": cause, "explanation": CAUSES[cause], **sums} for cause, sums in causes],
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
        return total | {"files": [{"path": path, **sums} for path, sums in files[: self._listed]]}

    def resident(self) -> Json:
        tokens = measured = 0
        costs: list[float | None] = []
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
                costs.append(prices and resident_cost(bucket, prices, bucket.resident, bucket.resident_read))
        return {
            "tokens": tokens,
            "share": round(tokens / measured, 4) if measured else None,
            "cost": dollars(costs) if measured else None,
            "typical_tokens": sorted(sizes)[len(sizes) // 2] if sizes else None,
        }
