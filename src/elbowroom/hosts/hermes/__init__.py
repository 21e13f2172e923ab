"""The Hermes Agent plug-in. Hermes finds this module through its entry point and calls `register`."""

from __future__ import annotations

from typing import Any

NAME = "elbowroom"


def register(ctx: Any) -> None:
    # Imported here because `setup` must work where Hermes is not installed.
    from elbowroom.hosts.hermes.context_engine import ElbowroomEngine
    from elbowroom.hosts.hermes.conversations import Conversations

    def complete(prompt: str) -> str:
        return str(
            ctx.llm.complete([{"role": "user", "content": prompt}], purpose="notes before a fold").text
        )

    conversations = Conversations(complete if hasattr(ctx, "llm") else None)
    ctx.register_context_engine(ElbowroomEngine(conversations))
    ctx.register_middleware("llm_request", conversations.fit_request)
