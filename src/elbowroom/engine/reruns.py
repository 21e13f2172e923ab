"""Whether an agent is making a call again, to see all of its output."""

from collections.abc import Sequence

from elbowroom.compress.exemptions import after_call, only_looks
from elbowroom.conversation import Call, Message
from elbowroom.conversation.actions import action_of, only_recalls
from elbowroom.conversation.calls import CallLog

_MESSAGES_READ = 24


class Reruns:
    def __init__(self) -> None:
        self._recent: list[tuple[str, object]] = []

    def see(self, call: Call) -> bool:
        """Take in the next call, and say whether it repeats one."""
        action = action_of(call)
        key = (call.name, action.command or call.arguments)
        is_rerun = key in self._recent and key[1] not in ("", None)
        if action.command:
            looks = only_looks(action.command)
        else:
            looks = action.kind in ("read", "search", "plan", "web") or only_recalls(call)
        self._recent = after_call(self._recent, key, looks=looks)
        return is_rerun


def is_rerun(call: Call, messages: Sequence[Message], position: int) -> bool:
    """For the call whose result is at this position."""
    calls, reruns = CallLog(), Reruns()
    for message in messages[max(position - _MESSAGES_READ, 0) : position]:
        calls.see(message)
        for result in message.results:
            reruns.see(calls.call_for(result))
    return reruns.see(call)
