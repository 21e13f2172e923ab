"""What a resident token costs at the user's own rate of use, so that the audit can put savings in dollars."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from elbowroom._base.moments import DAY_SECONDS
from elbowroom.cost.index import load_sessions
from elbowroom.cost.pricing import PriceList, resident_cost
from elbowroom.cost.selection import Selection
from elbowroom.cost.summary import Bucket, Summary
from elbowroom.models import ModelTable

_MONTH_DAYS = 30
# Less use than this is too little to scale up to a month.
_DAYS_FOR_A_MONTH = 7


class Rate(Struct):
    """The user's last 30 days of use. Subagents are left out, as only some of them load the set-up."""

    requests: int
    first_day: str
    last_day: str
    days: int
    in_this_project: bool  # false if it has no sessions, so that those of all projects stand in
    usd_a_token: float  # for one more token in each of these requests

    def usd(self, tokens: int) -> float:
        return round(tokens * self.usd_a_token, 6)

    def usd_a_month(self, tokens: int) -> float | None:
        if self.days < _DAYS_FOR_A_MONTH:
            return None
        return round(tokens * self.usd_a_token * _MONTH_DAYS / self.days, 6)


def _priced_buckets(summaries: Sequence[Summary], prices: PriceList) -> list[Bucket]:
    buckets = (bucket for summary in summaries for bucket in summary.buckets)
    return [each for each in buckets if each.part == "conversation" and each.prompt and prices[each.tariff]]


def _day(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()


def rate_of_use(client: str, directory: str, models: ModelTable) -> Rate | None:
    """`None` if the client has logged no request to a model with a price."""
    prices = PriceList(models)
    sessions = load_sessions(client, [], in_detail=lambda summary: False, on_models=prices.learn)
    everywhere = [session.summary for session in sessions]
    here = Selection(None, None, "UTC", directory, None)
    own = _priced_buckets([each for each in everywhere if here.covers(each.project, each.session)], prices)
    buckets = own or _priced_buckets(everywhere, prices)
    prices.save()
    if not buckets:
        return None
    days = [bucket.tariff.time // DAY_SECONDS for bucket in buckets]
    last = max(days)
    first = max(min(days), last - _MONTH_DAYS + 1)
    requests, usd = 0, 0.0
    for bucket, day in zip(buckets, days, strict=True):
        if day >= first and (price := prices[bucket.tariff]):
            # In a fork the resident part is not known, so it is priced like the rest of the prompt.
            tokens, read = (bucket.resident, bucket.resident_read)
            if not tokens:
                tokens, read = bucket.prompt, bucket.cache_read
            requests += bucket.requests
            usd += bucket.requests * resident_cost(bucket, price, tokens, read) / tokens
    period = _day(first * DAY_SECONDS), _day(last * DAY_SECONDS)
    return Rate(requests, *period, last - first + 1, bool(own), usd)
