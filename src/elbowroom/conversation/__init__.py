"""Typed messages, the same for every wire format, and what the tool calls in them do."""

TYPE_CHECKING = False
if TYPE_CHECKING:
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
else:

    def __getattr__(name: str) -> object:
        """The hooks import `shell` from here, and cannot afford the library that the messages need."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from elbowroom.conversation import messages

        return getattr(messages, name)


__all__ = ["Call", "Json", "Media", "Message", "Opaque", "Part", "Result", "Role", "Text", "Thinking"]
