"""The public `Engine`. It checks arguments and settles defaults; the work is done in the modules beside it.

The modules that `fit` needs are imported when it is first called, so that `compress` starts quickly.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import asdict, replace

from elbowroom import tokens
from elbowroom._base.references import ref_of
from elbowroom.compress import UNCHANGED
from elbowroom.compress.contract import Shrunk
from elbowroom.compress.exemptions import Exemptions
from elbowroom.engine.outputs import keep_output, shrink_output
from elbowroom.engine.results import Ask, AskInText, Compressed, FitOptions, Fitted, NotesDue, Summarizer
from elbowroom.errors import BadInput, InvalidRequest
from elbowroom.settings import compress_table, model_table, notes_enabled, read_settings, refuse_excluded
from elbowroom.store import Hit, Store, open_store
from elbowroom.store.batch import WriteBatch

if TYPE_CHECKING:
    from elbowroom.conversation import Message
    from elbowroom.engine.conversation import ConversationCache
    from elbowroom.models import ModelTable

MAX_MESSAGES = 1_000_000
CACHE_BYTES = 160 << 20
_SMALLEST_DIGEST = 200
_SETTINGS = (
    "_location",
    "budget",
    "tokenizer",
    "_compress",
    "_summarizer",
    "_before_fold",
    "project",
    "_clock",
    "_cache_bytes",
)


def _whole(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise BadInput(f"{name} must be a whole number, at least {least}, but it is {value!r}")
    return value


def _texts(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str):
            raise BadInput(f"{name} must be a string, but it is {type(value).__name__}")


class Engine:
    """Holds conversations inside a token budget. It may be shared between threads, copied and pickled.

    `store` is a path, a `postgresql://` URL or an open store. `summarizer(messages, previous)` writes a
    summary of turns that are being folded; by default the settings decide, and `False` rules one out.
    `before_fold(session, messages)` lets a host save memories; any text that it returns stays in the digest.
    `cache_bytes` bounds the memory in which recent conversations are kept decoded.
    """

    _cache_bytes = CACHE_BYTES  # for an engine that release 0.1.0 pickled

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        budget: int | None = None,
        tokenizer: str = "auto",
        *,
        compress: bool = True,
        summarizer: Summarizer | Literal[False] | None = None,
        before_fold: Callable[[str, list[Message]], str | None] | None = None,
        project: str = "",
        clock: Callable[[], float] = time.time,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        _texts(tokenizer=tokenizer, project=project)
        if not isinstance(store, str | os.PathLike | None) and not hasattr(store, "save"):
            raise BadInput(f"a store is a path, a URL or an open store, not {type(store).__name__}")
        self.budget = None if budget is None else _whole(budget, "budget", 1)
        self.tokenizer = tokenizer if tokenizer == "auto" else tokens.check_tokenizer(tokenizer)
        self.project = project
        self._location = store
        self._compress = compress
        self._summarizer = summarizer
        self._before_fold = before_fold
        self._clock = clock
        self._cache_bytes = _whole(cache_bytes, "cache_bytes", 0)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._opened: Store | None = None
        self._conversations: ConversationCache | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # A copy uses the same store and callbacks, which are not the engine's to duplicate.
        copy = object.__new__(type(self))
        copy.__setstate__(self.__getstate__())
        return copy

    def with_store(self, store: Store) -> Self:
        """An engine like this one for another store, such as a tenant's. The two share their cache."""
        other = self.__deepcopy__({})
        other._location, other._conversations = store, self._cache
        vars(other)["models"] = self.models
        return other

    @property
    def _cache(self) -> ConversationCache:
        from elbowroom.engine.conversation import ConversationCache

        with self._lock:
            self._conversations = self._conversations or ConversationCache(self._cache_bytes)
            return self._conversations

    @property
    def cached_bytes(self) -> int:
        return self._cache.bytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def store(self) -> Store:
        if not isinstance(self._location, str | os.PathLike | None):
            return self._location
        if self._opened is None and self._location is None:
            refuse_excluded(self.project)
        with self._lock:
            self._opened = self._opened or open_store(self._location)
            return self._opened

    def close(self) -> None:
        """Close the store, unless it was given open. The engine opens it again if it is used."""
        with self._lock:
            opened, self._opened, self._conversations = self._opened, None, None
            vars(self).pop("_configured_summarizer", None)
        if opened:
            opened.close()

    @cached_property
    def models(self) -> ModelTable:
        return model_table()

    @cached_property
    def _configured_summarizer(self) -> Summarizer | None:
        if not (settings := read_settings("summaries").summaries):
            return None
        from elbowroom.engine.summaries import ModelSummarizer

        return ModelSummarizer(self.store, clock=self._clock, **asdict(settings))

    @cached_property
    def _wants_notes(self) -> bool:
        return notes_enabled()

    @cached_property
    def _exemptions(self) -> Exemptions:
        return Exemptions(compress_table(), os.environ)

    def _tokenizer_for(self, model: str) -> str:
        if self.tokenizer != "auto":
            return self.tokenizer
        return self.models.tokenizer(model) if model else "o200k"

    def fit(
        self,
        request: Mapping[str, Any],
        session: str = "default",
        *,
        budget: int | None = None,
        fold: bool = False,
        format: str | None = None,
        reserve: int = 0,
        scale: float = 1.0,
        record: bool = True,
        ask: Ask | None = None,
        plain: bool = False,
        compress: bool = True,
        trial: bool = False,
    ) -> Fitted:
        """Fit a request body that holds the whole history. It is never changed.

        `fold` asks for a fold now. `reserve` is room for what the host adds afterwards. `scale` multiplies
        every count, to correct it by reported usage. `record=False` keeps the call out of reports.
        At a fold, `ask(body)` sends that body to the conversation's model and returns the text of its notes.
        With `plain`, a fold quotes the newest exchange in the digest, and keeps no turn as a turn.
        A `trial` saves nothing and asks no model; `keep()` on its result saves it.
        """
        from elbowroom.engine import pipeline
        from elbowroom.formats import codec_for
        from elbowroom.models import budget_for, longest_prompt

        _texts(session=session)
        if isinstance(scale, bool) or not isinstance(scale, int | float) or not 0.01 <= scale <= 100:
            raise BadInput(f"scale must be a number from 0.01 to 100, but it is {scale!r}")
        if not (ask is None or callable(ask) or isinstance(ask, AskInText)):
            raise BadInput(f"ask must be a function, but it is {type(ask).__name__}")
        codec = codec_for(request, format)
        model = request.get("model") or ""
        if not isinstance(model, str):
            raise InvalidRequest(f"model must be a string, but it is {type(model).__name__}")
        if budget is None:
            budget = self.budget or budget_for(request, self.models)
        _whole(budget, "budget", 1)
        if codec.is_held_by_provider(request):
            return Fitted(
                request=dict(request),
                tokens_before=0,
                tokens_after=0,
                folded=False,
                budget=budget,
                format=codec.format,
            )
        raws = codec.history(request)
        if len(raws) > MAX_MESSAGES:
            raise InvalidRequest(f"the request has {len(raws):,} messages; the limit is {MAX_MESSAGES:,}")
        options = FitOptions(
            session=session,
            project=self.project,
            model=model[:200],
            now=self._clock(),
            budget=budget,
            reserve=_whole(reserve, "reserve", 0),
            scale=scale,
            fold=fold,
            record=record,
            compress=self._exemptions if self._compress and compress else None,
            plain=plain,
            trial=trial,
            pinned=codec.repeats_earlier(request),
            thinking=codec.thinks(request),
            summarizer=self._configured_summarizer if self._summarizer is None else self._summarizer or None,
            before_fold=self._before_fold,
            ask=ask if ask and self._wants_notes else None,
            longest_prompt=partial(longest_prompt, request, self.models),
        )

        def run(options: FitOptions) -> Fitted:
            with self._cache.using(
                self.store, session, codec, self._tokenizer_for(model), raws
            ) as conversation:
                return pipeline.fit(conversation, request, options)

        if not trial:
            return run(options)
        # Without callbacks, the same history gives the same view again.
        options = replace(options, summarizer=None, before_fold=None, ask=None)
        return replace(run(options), keep=partial(run, replace(options, trial=False)))

    async def afit(self, request: Mapping[str, Any], session: str = "default", **options: Any) -> Fitted:
        """`fit` in a worker thread, with the same options. `ask` may be a coroutine function."""
        import asyncio

        from elbowroom.engine.fold import from_thread

        if callable(ask := options.get("ask")):
            options["ask"] = from_thread(ask)
        return await asyncio.to_thread(self.fit, request, session, **options)

    def claim_notes(self, due: NotesDue) -> bool:
        """Whether this caller is to ask for notes ahead of the next fold. Only the first one is."""
        from elbowroom.engine.journal import claim_notes

        return self._wants_notes and claim_notes(self.store, due, self.project, self._clock())

    def save_notes(self, due: NotesDue, text: str) -> None:
        """Keep the model's answer for the next fold."""
        from elbowroom.engine.journal import save_notes

        _texts(text=text)
        save_notes(self.store, due, text, self.project)

    def compact(
        self,
        request: Mapping[str, Any],
        session: str = "default",
        *,
        tokens: int,
        notes: str = "",
        with_rules: bool = True,
        with_latest: bool = True,
        focus: str = "",
        typed: Mapping[str, str] | None = None,
    ) -> str:
        """Archive a history and return its digest, of at most `tokens`, for a host that compacts by itself.

        `notes` are the model's. Pass `with_rules=False` if the host sends its rules files and skills again,
        and `with_latest=False` if it keeps the newest turns. `focus` is what the user asked it to keep.
        `typed` gives the user's own words in each text that the host's log shows to be the host's.
        A later call looks through an earlier digest in the history, so nothing is ever summarised twice.
        """
        from elbowroom.engine.conversation import Conversation
        from elbowroom.engine.fold import compact
        from elbowroom.engine.journal import Previous
        from elbowroom.formats import codec_for

        _texts(session=session, notes=notes, focus=focus)
        _whole(tokens, "tokens", _SMALLEST_DIGEST)
        codec = codec_for(request)
        conversation = Conversation(
            self.store, codec, self._tokenizer_for(str(request.get("model") or "")), typed
        )
        with conversation.decoded(request) as history:
            if not history:
                raise InvalidRequest("the request has no messages to compact")
            batch = conversation.unarchived(Previous(None, None), self._clock())
            text = compact(
                conversation,
                batch,
                tokens,
                notes=notes,
                focus=focus,
                with_rules=with_rules,
                with_latest=with_latest,
            )
        batch.commit(self.store, session, self.project)
        return text

    def compress(
        self,
        text: str,
        query: str = "",
        tool: str = "",
        command: str = "",
        *,
        session: str = "default",
        failed: bool = False,
        max_chars: int | None = None,
        host_cap_chars: int | None = None,
    ) -> Compressed:
        """Archive a tool's output and return its short form.

        `max_chars` is a cap that even source code obeys. `host_cap_chars` is where the host would have cut
        the output anyway, so that no saving is claimed beyond it.
        """
        _texts(text=text, query=query, tool=tool, command=command, session=session)
        for name, cap in (("max_chars", max_chars), ("host_cap_chars", host_cap_chars)):
            if cap is not None:
                _whole(cap, name, 1)
        batch = WriteBatch(self._clock())
        shrunk = Shrunk(text, UNCHANGED)
        if len(text) > (max_chars or len(text)) or not self._exemptions.cover(tool, command):
            shrunk = shrink_output(
                text,
                query=query,
                asked=True,
                tool=tool,
                command=command,
                failed=failed,
                max_chars=max_chars,
            )
        before, after = keep_output(
            text, shrunk, batch, self.count, tool=tool, command=command, shown=host_cap_chars
        )
        batch.commit(self.store, session, self.project)
        return Compressed(
            text=shrunk.text, ref=ref_of(text), kind=shrunk.kind, tokens_before=before, tokens_after=after
        )

    def archive(self, request: Mapping[str, Any], session: str = "default") -> str:
        """Archive a history without fitting it. The reference leads to a summary, and on to each message."""
        from elbowroom.recall.archive import archive

        _texts(session=session)
        return archive(request, self.store, session, self.project)

    def recall(
        self, ref: str, *, lines: str | None = None, grep: str | None = None, path: str | None = None
    ) -> str:
        """The exact original, or the part of it that is asked for."""
        from elbowroom.recall.parts import select

        return select(self.store.read(ref), lines=lines, grep=grep, path=path)

    def search(
        self,
        query: str,
        session: str | None = None,
        limit: int = 10,
        *,
        project: str | None = None,
        **filters: Any,
    ) -> list[Hit]:
        """Search one session, one project, or by default the whole archive.

        The filters are `role`, `failed`, `since` and `until`.
        """
        return self.store.search(query, session=session, project=project, limit=limit, **filters)

    def count(self, text: str, model: str = "") -> int:
        _texts(text=text, model=model)
        return tokens.count(text, self._tokenizer_for(model))

    def tools(self, format: str = "anthropic") -> list[dict[str, Any]]:
        """The definitions of the recall and search tools, for `anthropic`, `openai` or `responses`."""
        from elbowroom.recall.definitions import definitions

        return definitions(format)

    def call_tool(
        self, name: str, arguments: Any, *, session: str | None = None, project: str | None = None
    ) -> str:
        """Answer a model's call of one of those tools. A long answer comes in pages."""
        from elbowroom.recall.tools import call

        return call(self.store, name, arguments, session=session, project=project, now=self._clock())

    def tool_content(
        self,
        name: str,
        arguments: Any,
        format: str,
        *,
        session: str | None = None,
        project: str | None = None,
    ) -> str | list[dict[str, Any]]:
        """As `call_tool`, but a recalled image or PDF comes as content blocks of that format."""
        from elbowroom.formats import codec_for
        from elbowroom.recall.tools import answer

        codec = codec_for({}, format)
        found = answer(
            self.store, name, arguments, session=session, project=project, now=self._clock(), with_files=True
        )
        return codec.content(found.text, found.files)
