"""An agent's to-do list, whether it rewrites the list whole or changes one item at a time."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct

from elbowroom.conversation.actions import one_line
from elbowroom.digest.steps import ToolStep

_LIST_KEYS = ("todos", "plan", "tasks", "items")
_TEXT_KEYS = ("content", "step", "subject", "title", "text", "description")
_NEW_ID = re.compile(r"#(\w+)|\"id\": ?\"?([\w-]+)")
_TEXT_CHARS = 200


class Todo(Struct, frozen=True):
    text: str
    status: str  # as the agent wrote it: pending, in_progress, completed, ...

    @property
    def done(self) -> bool:
        return self.status in ("completed", "done", "cancelled")


def _todo(item: dict[str, Any], before: Todo | None) -> Todo | None:
    said = next(
        (item[key] for key in _TEXT_KEYS[: 3 if before else None] if isinstance(item.get(key), str)), ""
    )
    text = one_line(said, _TEXT_CHARS) or (before.text if before else "")
    status = str(item.get("status") or (before.status if before else "pending"))
    return Todo(text, one_line(status, 20)) if text and status != "deleted" else None


class TodoList:
    def __init__(self) -> None:
        self.items: dict[str, Todo] = {}

    def apply(self, did: ToolStep) -> None:
        arguments = did.call.arguments
        if did.outcome.failed or not isinstance(arguments, dict):
            return
        whole = next((arguments[key] for key in _LIST_KEYS if isinstance(arguments.get(key), list)), None)
        if whole is not None:
            if not arguments.get("merge"):
                self.items = {}
            for index, item in enumerate(whole):
                fields = item if isinstance(item, dict) else {"text": item}
                self._set(str(fields.get("id", f"item {index}")), fields)
        elif "taskId" in arguments:
            self._set(str(arguments["taskId"]), arguments)
        elif "subject" in arguments:
            found = _NEW_ID.search(did.result.text)
            self._set((found[1] or found[2]) if found else did.call.id, arguments)

    def _set(self, key: str, fields: dict[str, Any]) -> None:
        if todo := _todo(fields, self.items.get(key)):
            self.items[key] = todo
        else:
            self.items.pop(key, None)
