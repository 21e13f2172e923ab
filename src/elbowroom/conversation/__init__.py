"""Typed messages, the same for every wire format."""

from elbowroom.conversation.messages import (
    Call,
    Json,
    Media,
    Message,
    Opaque,
    Part,
    Result,
    Role,
    Text,
    Thinking,
)

__all__ = ["Call", "Json", "Media", "Message", "Opaque", "Part", "Result", "Role", "Text", "Thinking"]
