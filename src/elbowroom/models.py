"""Windows, tokenizer generations and prices, in one table that the user can override.

Prices, and most windows, come from the `genai-prices` package. It takes a quarter of a second to import, so
it is loaded at first use. Tokenizers, and the windows of Claude and GPT, come from rules over the name.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

TOKENIZERS = ("o200k", "claude-1", "claude-2")


class Prices(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float

    def cost(
        self,
        input: float = 0,
        output: float = 0,
        cache_read: float = 0,
        cache_write_5m: float = 0,
        cache_write_1h: float = 0,
    ) -> float:
        """Dollars for these tokens. `input` is the part of the prompt that the cache had no share in."""
        counts = (input, output, cache_read, cache_write_5m, cache_write_1h)
        return sum(count * price for count, price in zip(counts, self, strict=True)) / 1e6


class Tier(NamedTuple):
    """The prices of a whole request whose prompt is longer than `above_tokens`."""

    above_tokens: int
    prices: Prices


class Model(NamedTuple):
    name: str
    window: int | None
    tokenizer: str
    prices: Prices | None  # today's, for a short prompt


_MILLION = 1_000_000

# What Claude Code's short names stand for.
_ALIASES = {
    "default": "claude-opus-5-6",
    "opus": "claude-opus-5-6",
    "opusplan": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}

# Models that are newer than the price package, at the prices that Claude Code 2.1.358 itself applies.
_NEWER_PRICES = {
    "claude-opus-5-6": Prices(4.0, 20.0, 0.2, 5.0, 8.0),
    "claude-sonnet-5-6": Prices(2.0, 10.0, 0.1, 2.5, 4.0),
}

# The longest prompt, by the start of the name; the first match wins. The price package gives these models'
# whole context, of which a part is set aside for output.
_WINDOWS = (
    (r"gpt-5(\.\d+)?-chat|gpt-5\.3$|gpt-5\.3-codex-spark", 128_000),
    (r"gpt-5\.4-(mini|nano)", 272_000),
    (r"gpt-5\.[4-9]|gpt-6", 922_000),
    (r"gpt-5", 272_000),
    (r"gpt-4-\d+-(vision-)?preview", 128_000),
)
# For the members of a family that the package lists without a window, or not at all.
_FAMILY_WINDOWS = (
    (r"gpt-4\.1|gemini-(1\.5|[2-9])", _MILLION),
    (r"(chat)?gpt-4o|gpt-4-turbo|gpt-4\.5|o1-(mini|preview)", 128_000),
    (r"gpt-4($|-0)", 8_192),
    (r"gpt-3\.5", 16_385),
    (r"gpt-oss", 131_072),
    (r"o[134]($|-)|codex-mini", 200_000),
)
# Codex 0.177 compacts at nine tenths of this, whatever the model could take.
_CODEX_MODELS = r"gpt-([5-9]|daybreak)|codex"
_CODEX_WINDOW = 272_000

_LONG_WINDOW = "[1m]"
_LONGEST_NAME = 300
_BEFORE_NAME = r"^.*/|^([a-z-]+\.)?(anthropic|openai)[.:]"
_AFTER_NAME = r"([-@]20\d\d-?\d\d-?\d\d|-latest)?(-v\d+:\d+|-v1)?$"
_WORD = r"[a-z]+"
_NO_SUCH_ENDING = "zzzz"
# What providers and relays add to a model's name, without making it another model.
_MODES = """beta chat exp fast high instruct latest low max medium minimal preview reasoning think thinking
v xhigh""".split()  # noqa: SIM905
_CLAUDE_VERSION = r"claude-(?:[a-z]+-)?(\d{1,2})(?:-(\d{1,2}))?(?!\d)"


def canonical_name(name: str) -> str:
    """The name without provider, region, date and `[1m]`, with an alias spelled out."""
    name = name[-_LONGEST_NAME:].strip().lower().removesuffix(_LONG_WINDOW)
    name = re.sub(_AFTER_NAME, "", re.sub(_BEFORE_NAME, "", name), count=1)
    if name.startswith("claude"):
        name = re.sub(r"(?<=\d)\.(?=\d)", "-", name)
    return _ALIASES.get(name, name)


def _by_rule(rules: tuple[tuple[str, int], ...], name: str) -> int | None:
    return next((window for pattern, window in rules if re.match(pattern, name)), None)


def _claude_version(name: str) -> tuple[int, int] | None:
    match = re.match(_CLAUDE_VERSION, name)
    return (int(match[1]), int(match[2] or 0)) if match else None


def _price_context(service: str) -> dict[str, str]:
    """How the price package names a tier of service."""
    if service == "fast":
        return {"speed": "fast", "service_tier": "priority"}
    if service == "batch":
        return {"processing": "batch"}
    return {"service_tier": service} if service else {}


@lru_cache(maxsize=1024)
def _listing(like: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    name = canonical_name(like)
    # A dated release can have a price of its own, so the name as given goes first.
    for candidate in (like[-_LONGEST_NAME:].removesuffix(_LONG_WINDOW), name):
        try:
            _, model = get_snapshot().find_provider_model(candidate, None, None, None)
        except LookupError:
            continue
        # The package matches by prefix, which would price an unreleased Opus 5.9 as Opus 5.
        if _claude_version(name) == _claude_version(canonical_name(model.id)):
            return None if _only_starts_alike(candidate, model) else model
    return None


def _only_starts_alike(name: str, model: ModelInfo) -> bool:
    """Local models borrow names, as in `claude-opus-4-7-distill-qwen-9b`. Those are not the listed model."""
    takes_any_ending = model.is_match(f"{name}-{_NO_SUCH_ENDING}")
    known = {*_MODES, *re.findall(_WORD, model.id.lower())}
    return takes_any_ending and not known.issuperset(re.findall(_WORD, canonical_name(name)))


@lru_cache(maxsize=1024)
def _listed_window(like: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot

    if (model := _listing(like)) and model.context_window:
        return model.context_window
    # An open model has many hosts, which do not agree.
    name = canonical_name(like)
    hosted = (model for provider in get_snapshot().providers for model in provider.models)
    windows = [one.context_window for one in hosted if one.context_window and canonical_name(one.id) == name]
    from statistics import median_low  # slow to load, and hooks import this module

    return median_low(windows) if windows else None


def _listed_tiers(like: str, at: float | None, service: str) -> list[Tier]:
    from genai_prices.types import TieredPrices

    model = _listing(like)
    if model is None:
        return []
    moment = datetime.now(UTC) if at is None else datetime.fromtimestamp(at, UTC)
    listed = vars(model.get_prices(moment, _price_context(service)))
    if listed.get("input_mtok") is None or listed.get("output_mtok") is None:
        return []

    def rate(above: int, *keys: str) -> float:
        price = next(listed[key] for key in (*keys, "input_mtok") if listed.get(key) is not None)
        if isinstance(price, TieredPrices):
            price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]
        return float(price)

    tiered = [price for price in listed.values() if isinstance(price, TieredPrices)]
    return [
        Tier(
            above,
            Prices(
                rate(above),
                rate(above, "output_mtok"),
                rate(above, "cache_read_mtok"),
                rate(above, "cache_write_mtok"),
                rate(above, "cache_write_1h_mtok", "cache_write_mtok"),
            ),
        )
        for above in sorted({0, *(tier.start for price in tiered for tier in price.tiers)})
    ]


class ModelTable:
    """`overrides` maps a name to any of `like`, `window`, `tokenizer` and the fields of `Prices`."""

    def __init__(self, overrides: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self.overrides = {name.strip().lower(): entry for name, entry in (overrides or {}).items()}
        self.default_window = lru_cache(maxsize=1024)(self._default_window)
        self.compacts_at: int | None = None  # where the user has set their host to compact

    def describe(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        """Add overrides, under names in lower case."""
        self.overrides = {**self.overrides, **entries}
        self.default_window.cache_clear()

    def _resolve(self, name: str) -> tuple[str, dict[str, Any]]:
        """The name to look up, and what the user has said about it."""
        name = name.strip().lower()
        spellings = (canonical_name(name), name.removesuffix(_LONG_WINDOW), name)
        entry = {key: value for each in spellings for key, value in self.overrides.get(each, {}).items()}
        return entry.get("like", name).lower(), entry

    def window(self, name: str) -> int | None:
        like, entry = self._resolve(name)
        if "window" in entry:
            return int(entry["window"])
        if like.endswith(_LONG_WINDOW) or name.lower().endswith(_LONG_WINDOW):
            return _MILLION
        canonical = canonical_name(like)
        if version := _claude_version(canonical):
            # The 4.6 models can take a million, but Claude Code asks for that only with `[1m]`.
            return _MILLION if version >= (4, 7) else 200_000
        return _by_rule(_WINDOWS, canonical) or _listed_window(like) or _by_rule(_FAMILY_WINDOWS, canonical)

    def _default_window(self, name: str) -> int:
        """The part of the window that a default budget is taken from.

        It ends where the price of the whole prompt steps up, or where the model's usual host thinks it ends.
        """
        like, entry = self._resolve(name)
        limits = [self.window(name) or _UNKNOWN_WINDOW]
        limits += [tier.above_tokens for tier in self.tiers(name)[1:]]
        if "window" not in entry and re.match(_CODEX_MODELS, canonical_name(like)):
            limits.append(_CODEX_WINDOW)
        return min(limits)

    def tokenizer(self, name: str) -> str:
        like, entry = self._resolve(name)
        if "tokenizer" in entry:
            return str(entry["tokenizer"])
        like = canonical_name(like)
        if "claude" not in like:
            return "o200k"
        # Without a version, the generation that counts higher is the one that keeps a budget.
        version = _claude_version(like[like.index("claude") :])
        return "claude-1" if version and version < (4, 7) else "claude-2"

    def tiers(self, name: str, *, at: float | None = None, service: str = "") -> list[Tier]:
        """Prices by prompt length, shortest first, at a time in seconds since the epoch. Empty if unknown.

        `service` is one of `usage.SERVICES`. A model with no prices for it has the standard ones.
        """
        like, entry = self._resolve(name)
        own = {key: float(entry[key]) for key in Prices._fields if key in entry}
        if len(own) == len(Prices._fields):
            return [Tier(0, Prices(**own))]
        canonical = canonical_name(like)
        tiers = _listed_tiers(like, at, service)
        if not tiers and canonical in _NEWER_PRICES:
            tiers = [Tier(0, _NEWER_PRICES[canonical])]
        if not tiers and "input" in own and "output" in own:
            tiers = [Tier(0, Prices(*[own["input"]] * len(Prices._fields)))]
        return [Tier(tier.above_tokens, tier.prices._replace(**own)) for tier in tiers]

    def price_changes(self, name: str) -> list[float]:
        """When the listed prices changed or will change, oldest first, in seconds since the epoch."""
        model = _listing(self._resolve(name)[0])
        if model is None:
            return []
        dated = [*(model.prices if isinstance(model.prices, list) else ()), *(model.price_variants or ())]
        days = {getattr(getattr(each, "constraint", None), "start_date", None) for each in dated}
        return sorted(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp() for day in days if day)

    def lookup(self, name: str) -> Model:
        """Never raises: what is not known about a model is `None`."""
        tiers = self.tiers(name)
        return Model(name, self.window(name), self.tokenizer(name), tiers[0].prices if tiers else None)


_WINDOW_SHARE = 0.75
_LARGEST = 250_000
_UNKNOWN_WINDOW = 128_000
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def budget_for_window(window: int, reply_tokens: int = 0) -> int:
    return max(min(int(_WINDOW_SHARE * window), _LARGEST, max(window - reply_tokens, window // 2)), 1)


def reply_limit(request: Mapping[str, Any]) -> int:
    return next((request[key] for key in _REPLY_LIMITS if isinstance(request.get(key), int)), 0)


def longest_prompt(request: Mapping[str, Any], models: ModelTable) -> int:
    """What the model is sure to take, with a tenth to spare for errors in counting."""
    window = models.window(str(request.get("model") or "")) or _UNKNOWN_WINDOW
    return int(0.9 * max(window - reply_limit(request), window // 2))


def budget_for(request: Mapping[str, Any], models: ModelTable) -> int:
    """The default budget."""
    name = str(request.get("model") or "")
    whole = budget_for_window(models.window(name) or _UNKNOWN_WINDOW, reply_limit(request))
    window = models.default_window(name)
    return min(whole, budget_for_window(min(window, models.compacts_at or window)))
