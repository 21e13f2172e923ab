"""What OpenCode's plug-in may ask of Python, and the way back from a fitted request to OpenCode's messages.

The engine wants a call's result as a message of its own. So a history is taken apart into *pieces*: each of
OpenCode's messages with its `index`, and behind a reply one piece `{"result": part}` for each of its calls.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from elbowroom.budgets import LEAST_BUDGETS
from elbowroom.conversation import Json
from elbowroom.digest.planner import FOLDED_SHARE
from elbowroom.formats.readings import Reading, ToolCall
from elbowroom.hosts.bridge.fitting import FittingService, last_reply
from elbowroom.hosts.translation import Dialect, Revision, Translation, with_text
from elbowroom.transcripts import opencode
from elbowroom.transcripts.opencode import is_reminder, is_summary, parts_of


def _parts(content: Sequence[Any]) -> list[Json]:
    return [{"type": "text", "text": one} if isinstance(one, str) else one for one in content]


def _without_item_id(part: Json) -> Json:
    """OpenAI refuses an item that has its id but not the reasoning that came with it."""
    metadata = {
        provider: {key: value for key, value in data.items() if key != "itemId"}
        if isinstance(data, dict)
        else data
        for provider, data in (part.get("metadata") or {}).items()
    }
    return {**part, "metadata": metadata} if metadata else part


class _OpenCode(Dialect[Json]):
    def read(self, piece: Json) -> Reading:
        return opencode.read_result(piece["result"]) if "result" in piece else opencode.read_message(piece)

    def revise(self, piece: Json, revision: Revision) -> Json:
        if "result" in piece:
            state = piece["result"]["state"]
            if state["status"] == "completed":
                files = [one for one in revision.content or () if not isinstance(one, str)]
                state = {**state, "output": revision.text, "attachments": files}
            else:
                state = {**state, "status": "error", "error": revision.text, "metadata": {}}
            return {"result": {**piece["result"], "state": state}}
        if piece["info"]["role"] == "user" or is_summary(piece):
            return {**piece, "parts": [*_parts(revision.content or ()), *filter(is_reminder, piece["parts"])]}
        parts = piece["parts"]
        if revision.drop_thinking:
            parts = [_without_item_id(part) for part in parts if part["type"] != "reasoning"]
        return {**piece, "parts": parts if revision.content is None else with_text(parts, revision.text)}

    def user(self, content: list[Any]) -> Json:
        return {"info": {"role": "user"}, "parts": _parts(content)}

    def failure(self, call: ToolCall, text: str) -> Json:
        raise AssertionError("every call is read together with its result")


def _pieces(messages: Sequence[Json]) -> Iterator[Json]:
    for index, message in enumerate(messages):
        if opencode.is_conversation(message):
            yield {**message, "index": index}
            yield from ({"result": part} for part in parts_of(message, "tool"))


def _prompt_tokens(piece: Json) -> int:
    return 0 if "result" in piece or is_summary(piece) else opencode.prompt_tokens(piece)


def _with_result(message: Json, result: Json) -> Json:
    """OpenCode may have marked an old output as cleared. It stays, as clearing it would void the cache."""
    state = result["state"]
    if (time := state.get("time", {})).get("compacted"):
        state = {**state, "time": {**time, "compacted": None}}
    elif any(part is result for part in message["parts"]):
        return message
    parts = [
        {**one, "state": state} if one.get("callID") == result["callID"] else one for one in message["parts"]
    ]
    return {**message, "parts": parts}


def _view(kept: Sequence[Json], messages: Sequence[Json]) -> list[Json | int]:
    """The pieces joined again. A message that did not change is answered with its index."""
    joined: list[Json] = []
    for piece in kept:
        if "result" in piece:
            joined[-1] = _with_result(joined[-1], piece["result"])
        elif is_summary(piece):
            # A digest is not in the model's own voice, and a request must open with a user's message.
            joined.append(_OpenCode().user(list(opencode.read_message(piece).content)))
        else:
            joined.append(piece)
    # A reminder stays in force when its message is folded.
    newest = max((at for at, one in enumerate(messages) if one["info"]["role"] == "user"), default=None)
    if joined and newest is not None and all(one.get("index", -1) != newest for one in joined):
        reminders = filter(is_reminder, messages[newest]["parts"])
        joined[0] = {**joined[0], "parts": [*joined[0]["parts"], *reminders]}
    return [
        one["index"] if "index" in one and one["parts"] is messages[one["index"]]["parts"] else one
        for one in joined
    ]


class Service(FittingService):
    HOST = "opencode"
    LEAST_BUDGET = LEAST_BUDGETS["opencode"]
    UNSEEN_TOKENS = 10_000  # its system prompt and tools
    METHODS = ("fit", "compact", "tool", "waiting")

    def fit(
        self,
        session: str,
        messages: list[Json],
        *,
        model: str,
        window: int,
        record: bool = True,
        ask: Callable[[list[Json | int]], str] | None = None,
    ) -> list[Json | int]:
        pieces = list(_pieces(messages))

        def ask_for_notes(kept: list[Json]) -> str:
            assert ask
            return ask(_view(kept, messages))

        kept, _ = self._fit(
            Translation(_OpenCode(), pieces, model=model),
            session,
            window=window,
            last_reply=last_reply(pieces, _prompt_tokens),
            record=record,
            send=ask and ask_for_notes,
        )
        return _view(kept, messages)

    def compact(self, session: str, messages: list[Json], *, model: str, window: int, summary: str) -> str:
        """The digest that takes the place of OpenCode's own summary, which becomes its notes."""
        request = Translation(_OpenCode(), list(_pieces(messages)), model=model).request
        room = self._budgets(window)[0] - self.UNSEEN_TOKENS
        return self.engine.compact(request, session, tokens=int(FOLDED_SHARE * room), notes=summary)
