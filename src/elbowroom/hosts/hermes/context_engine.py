"""Hermes' `ContextEngine`. Hermes makes a deep copy of it for each agent."""

from __future__ import annotations

import json
from typing import Any

from agent.context_engine import ContextEngine  # type: ignore[import-not-found]

from elbowroom.conversation import Json
from elbowroom.digest.notes import focus_note
from elbowroom.digest.planner import COLD_CACHE_SHARE
from elbowroom.hosts.adapter import answer_tool
from elbowroom.hosts.hermes import NAME
from elbowroom.hosts.hermes.conversations import FORMATS, Conversations


class ElbowroomEngine(ContextEngine):  # type: ignore[misc]
    threshold_percent = COLD_CACHE_SHARE

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._hermes_id = self._model = self._api_mode = ""
        self._offers_recall = False

    @property
    def name(self) -> str:
        return NAME

    def update_model(
        self,
        model: str,
        context_length: int,
        base_url: str = "",
        api_key: str = "",
        provider: str = "",
        api_mode: str = "",
    ) -> None:
        self._model, self._api_mode = model, api_mode or self._api_mode
        self.context_length = self._conversations.windows[model] = context_length
        self.threshold_tokens = int(self.threshold_percent * self._conversations.budgets(model)[0])

    def update_from_response(self, usage: Json) -> None:
        self.last_prompt_tokens = usage.get("prompt_tokens") or 0
        self.last_completion_tokens = usage.get("completion_tokens") or 0
        self.last_total_tokens = usage.get("total_tokens") or 0

    def should_compress(self, prompt_tokens: int | None = None) -> bool:
        if self._offers_recall and self._api_mode in FORMATS:
            # Hermes' own estimate is of its history, in which no result is compressed.
            return self._conversations.is_fold_due(self._session)
        return 0 < self.threshold_tokens <= (prompt_tokens or self.last_prompt_tokens)

    def compress(
        self,
        messages: list[Json],
        current_tokens: int | None = None,
        focus_topic: str | None = None,
        force: bool = False,
        memory_context: str = "",
    ) -> list[Json]:
        memory = "\n\n".join(filter(None, (memory_context, focus_note(focus_topic))))
        folded = self._conversations.fold(messages, self._session, self._model, memory)
        if folded is None:
            return messages
        self.compression_count += 1
        return folded

    def on_session_start(self, session_id: str, **details: Any) -> None:
        old_id = details.get("old_session_id")
        if details.get("boundary_reason") == "compression" and old_id and old_id != session_id:
            self._conversations.follow(old_id, session_id)
        self._hermes_id = session_id

    def bind_session_state(self, session_db: object = None, session_id: str = "") -> None:
        """How Hermes tells of `/new`, `/resume` and `/branch`."""
        self._hermes_id = session_id

    def get_tool_schemas(self) -> list[Json]:
        self._offers_recall = True
        return [definition["function"] for definition in self._conversations.engine.tools("openai")]

    def handle_tool_call(self, name: str, args: Json, **_: Any) -> str:
        answer = answer_tool(self._conversations.engine, name, args, self._session)
        return json.dumps({"result": answer.text}, ensure_ascii=False)

    @property
    def _session(self) -> str:
        return self._conversations.session(self._hermes_id)
