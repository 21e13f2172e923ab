"""Find the call that each result answers while reading a conversation from its start."""

from __future__ import annotations

from elbowroom.conversation.messages import Call, Message, Result
from elbowroom.conversation.plaintext import command_call, may_be_command


class CallLog:
    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._said = ""
        self._has_tools = False

    def see(self, message: Message) -> None:
        if message.role == "assistant":
            self._said = message.text
            self._calls.pop("", None)
            self._calls.update((call.id, call) for call in message.calls)
            self._has_tools = self._has_tools or any(call.id for call in message.calls)

    def call_for(self, result: Result) -> Call:
        if not result.call_id and "" not in self._calls:
            self._calls[""] = command_call(self._said)
        return self._calls.get(result.call_id) or Call(result.call_id, "unknown tool", {}, "")

    def is_typed(self, result: Result, message: Message) -> bool:
        """A person too may open with "Exit code:" or "Observation:", where no command can have been run."""
        if result.call_id or message.role != "user" or not result.text.lstrip()[:1].isalpha():
            return False
        return self._has_tools or not may_be_command(self._said)
