"""What all the agents of one Hermes process share: the engine, and the state of each conversation.

Every request is fitted on its way out, which compresses results and holds the budget without touching
Hermes' history. Folds go through Hermes' own compression step instead, because only there does it consult
memory providers, restate its to-do list and forget which files the model has already read.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, Self

from elbowroom._base.references import is_own_tool
from elbowroom.conversation import Json, Message
from elbowroom.conversation.messages import compact_json
from elbowroom.digest import planner
from elbowroom.engine import AskInText, Engine, Fitted
from elbowroom.formats import codec_for
from elbowroom.formats.readings import Attachment, Reading, ToolCall
from elbowroom.hosts.adapter import budgets_for, configured_budget, passing_faults, within_first
from elbowroom.hosts.translation import Dialect, Revision, Translation

_SIGNED = ("reasoning_details", "anthropic_content_blocks")
_THINKING = ("reasoning", "reasoning_content", "codex_reasoning_items", *_SIGNED)
# Hermes sends these in place of `content` and `tool_calls`, so they go when those change.
_COPIES = ("api_content", "anthropic_content_blocks", "codex_message_items")


def _pieces(content: Any) -> list[str | Attachment]:
    if not isinstance(content, list):
        return [content if isinstance(content, str) else compact_json(content)] if content else []
    return [block["text"] if block.get("type") == "text" else Attachment(block, block) for block in content]


def _written(content: list[Any]) -> str | list[Json]:
    if all(isinstance(piece, str) for piece in content):
        return "\n".join(content)
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in content]


def _with_arguments(call: Json, arguments: dict[str, Any]) -> Json:
    if call["id"] not in arguments:
        return call
    return {**call, "function": {**call["function"], "arguments": compact_json(arguments[call["id"]])}}


class Hermes(Dialect[Json]):
    def read(self, message: Json) -> Reading:
        thinking = next((message[key] for key in _THINKING if message.get(key)), "")
        return Reading(
            message["role"],
            _pieces(message.get("content")),
            [
                ToolCall(call["id"], call["function"]["name"], call["function"].get("arguments") or "{}")
                for call in message.get("tool_calls") or ()
            ],
            thinking=thinking if isinstance(thinking, str) else compact_json(thinking),
            signed=any(message.get(key) for key in _SIGNED),
            call_id=message.get("tool_call_id") or "",
        )

    def revise(self, message: Json, revision: Revision) -> Json:
        dropped = (*_COPIES, *_THINKING) if revision.drop_thinking else _COPIES
        revised = {key: value for key, value in message.items() if key not in dropped}
        if revision.content is not None:
            revised["content"] = _written(revision.content)
        if revision.arguments:
            revised["tool_calls"] = [
                _with_arguments(call, revision.arguments) for call in message["tool_calls"]
            ]
        return revised

    def user(self, content: list[Any]) -> Json:
        return {"role": "user", "content": _written(content)}

    def failure(self, call: ToolCall, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": text}


FORMATS = {"chat_completions": "openai", "anthropic_messages": "anthropic", "codex_responses": "responses"}

_MOST_CONVERSATIONS = 4_096
_SMALLEST_WINDOW = 64_000  # Hermes refuses a model with less
_STATE_KEY = "hermes/1/session/"
# Hermes does not write a message that has this key to its database again.
_PERSISTED = "_db_persisted"


@dataclass
class _Conversation:
    fixed_tokens: int = 0
    fold_due: bool = False
    memory: str = ""


def _can_recall(request: Json) -> bool:
    """Not so where another context engine is chosen, or the toolsets leave out `context_engine`."""
    tools = request.get("tools") or ()
    return any(is_own_tool(tool.get("function", tool).get("name", "")) for tool in tools)


def _fixed_text(request: Json, format: str) -> str:
    codec = codec_for(request, format)
    opening = [raw for raw in codec.history(request)[:1] if raw.get("role") in ("system", "developer")]
    system = [codec.system_text(request), *(codec.decode(raw).text for raw in opening)]
    return "\n".join([*system, compact_json(request["tools"])])


class Conversations:
    """`complete` puts a prompt to Hermes' model."""

    def __init__(self, complete: Callable[[str], str | None] | None = None) -> None:
        self._ask = AskInText(complete) if complete else None
        self.engine = Engine(before_fold=self._memory)
        self.windows: dict[str, int] = {}
        self._budget = configured_budget("hermes")
        self._recent: OrderedDict[str, _Conversation] = OrderedDict()
        self._lock = Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def budgets(self, model: str) -> list[int]:
        return budgets_for(self._budget, self.windows.get(model) or _SMALLEST_WINDOW)

    def session(self, hermes_id: str) -> str:
        """Hermes may start a new session at each compression. The archive keeps the first one's id."""
        with passing_faults(self.engine, "a Hermes session lookup", hermes_id):
            if first := self.engine.store.state(_STATE_KEY + hermes_id):
                return first.decode()
        return hermes_id or "default"

    def follow(self, old_id: str, new_id: str) -> None:
        first = self.session(old_id)
        with passing_faults(self.engine, "a Hermes session change", first):
            self.engine.store.update_state(_STATE_KEY + new_id, lambda _: first.encode(), session=first)

    def is_fold_due(self, session: str) -> bool:
        return self._conversation(session).fold_due

    def fit_request(
        self, request: Json, session_id: str = "", model: str = "", api_mode: str = "", **_: Any
    ) -> Json | None:
        if api_mode not in FORMATS or not _can_recall(request):
            return None
        session = self.session(session_id)

        def fit(budget: int) -> Fitted:
            return self.engine.fit(request, session, budget=budget, format=FORMATS[api_mode])

        with passing_faults(self.engine, "a Hermes request", session):
            fitted = within_first(self.budgets(model), fit, self.engine, session)
            conversation = self._conversation(session)
            fixed = conversation.fixed_tokens = self.engine.count(_fixed_text(request, fitted.format), model)
            # Hermes folds at the earliest moment that the engine might. If one large step got there
            # first, Hermes still has its own part of a fold to do.
            conversation.fold_due = fitted.folded or planner.is_due(
                fitted.tokens_after - fixed, fitted.budget - fixed, new_turn=True, cold_cache=True
            )
            return {"request": fitted.request, "source": "elbowroom"}
        return None

    def fold(self, messages: list[Json], session: str, model: str, memory: str) -> list[Json] | None:
        """The history that Hermes is to keep; `None` if it stays as it is."""
        conversation = self._conversation(session)
        conversation.fold_due, conversation.memory = False, memory

        def fit(budget: int) -> tuple[list[Json], Fitted]:
            translation = Translation(Hermes(), messages, model=model)
            return translation.fit(
                self.engine,
                session,
                budget=budget,
                reserve=conversation.fixed_tokens,
                fold=True,
                ask=self._ask,
            )

        with passing_faults(self.engine, "a Hermes compression", session):
            kept, fitted = within_first(self.budgets(model), fit, self.engine, session)
            if fitted.digest:
                return [{key: value for key, value in one.items() if key != _PERSISTED} for one in kept]
        return None

    def _memory(self, session: str, _: list[Message]) -> str:
        return self._conversation(session).memory

    def _conversation(self, session: str) -> _Conversation:
        with self._lock:
            conversation = self._recent[session] = self._recent.pop(session, _Conversation())
            if len(self._recent) > _MOST_CONVERSATIONS:
                self._recent.popitem(last=False)
            return conversation
