"""What a Claude Code session had in its window from the start, and which of it was ever used."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from msgspec import Struct, field

from elbowroom._base.fields import table_at, tables_at, text_at, texts_at
from elbowroom.transcripts.rows import Lines, Path, open_log, parse_row, seconds

Json = dict[str, Any]

_WORTH_PARSING = (b'"tool_use"', b'"attachment"', b"<command-name>", b'"api-request-shape"')
_TYPED_COMMAND = re.compile(r"<command-name>/?([^<\s]{1,200})</command-name>")


class Inventory(Struct):
    # Uses. The client lists skills and commands together, so `skills` holds both, called or typed.
    skills: Counter[str] = field(default_factory=Counter)
    agents: Counter[str] = field(default_factory=Counter)
    tools: Counter[str] = field(default_factory=Counter)  # by full name, such as `mcp__server__tool`
    last_active: float | None = None
    model: str = ""

    # What was resident, as last logged. Older clients log little of it.
    instructions: dict[str, str] = {}  # by path
    skill_listing: str = ""
    agent_lines: dict[str, str] = {}
    deferred_tools: list[str] = []
    mcp_instructions: dict[str, str] = {}  # by server
    tool_definitions: list[Json] = []  # inline ones
    loaded_tools: list[Json] = []  # deferred ones that were loaded later
    system: list[str] = []


def _note_call(inventory: Inventory, call: Json) -> None:
    name, arguments = text_at(call, "name"), call.get("input")
    inventory.tools[name] += 1
    if name in ("Skill", "SlashCommand"):
        for word in (text_at(arguments, "skill") or text_at(arguments, "command")).split()[:1]:
            inventory.skills[word.removeprefix("/")] += 1
    elif name in ("Agent", "Task"):
        inventory.agents[text_at(arguments, "subagent_type") or "general-purpose"] += 1


def _apply_delta(listing: dict[str, str], attachment: Json, noun: str, texts: str) -> None:
    names = texts_at(attachment, f"added{noun}")
    listing.update(zip(names, texts_at(attachment, texts) or names, strict=False))
    for name in texts_at(attachment, f"removed{noun}"):
        listing.pop(name, None)


def _note_attachment(inventory: Inventory, deferred: dict[str, str], attachment: Json) -> None:
    kind = attachment.get("type")
    if kind == "instructions":
        for file in tables_at(attachment, "files"):
            inventory.instructions[text_at(file, "path")] = text_at(file, "content")
    elif kind == "skill_listing":
        earlier = "" if attachment.get("isInitial") else inventory.skill_listing
        inventory.skill_listing = f"{earlier}\n{text_at(attachment, 'content')}".lstrip("\n")
    elif kind == "agent_listing_delta":
        _apply_delta(inventory.agent_lines, attachment, "Types", "addedLines")
    elif kind == "mcp_instructions_delta":
        _apply_delta(inventory.mcp_instructions, attachment, "Names", "addedBlocks")
    elif kind == "deferred_tools_delta":
        _apply_delta(deferred, attachment, "Names", "addedNames")


def _note_shape(inventory: Inventory, shape: Json) -> None:
    # A request for a title has no tools, and says nothing about the conversation's window.
    if tools := tables_at(shape, "tools"):
        inventory.tool_definitions = [tool for tool in tools if not tool.get("defer_loading")]
        inventory.loaded_tools = [tool for tool in tools if tool.get("defer_loading")]
        inventory.system = [text_at(block, "text") for block in tables_at(shape, "system")]


def read_inventory(path: Path) -> Inventory:
    """Never raises: damaged rows are passed over, and an unreadable file gives an empty inventory."""
    inventory = Inventory()
    deferred: dict[str, str] = {}
    seen: set[str] = set()
    try:
        with open_log(path) as file:
            for line in Lines(file):
                if not any(mark in line for mark in _WORTH_PARSING) or not (row := parse_row(line)):
                    continue
                if uuid := text_at(row, "uuid"):
                    if uuid in seen:
                        continue
                    seen.add(uuid)
                kind, message = row.get("type"), table_at(row, "message")
                inventory.last_active = seconds(row.get("timestamp")) or inventory.last_active
                if kind == "assistant":
                    inventory.model = text_at(message, "model") or inventory.model
                    for block in tables_at(message, "content"):
                        if block.get("type") == "tool_use":
                            _note_call(inventory, block)
                elif kind == "user":
                    blocks = tables_at(message, "content")
                    for text in (text_at(message, "content"), *(text_at(block, "text") for block in blocks)):
                        if text.lstrip().startswith("<command-"):
                            inventory.skills.update(_TYPED_COMMAND.findall(text))
                elif kind == "attachment":
                    _note_attachment(inventory, deferred, table_at(row, "attachment"))
                elif kind == "api-request-shape":
                    _note_shape(inventory, table_at(row, "shape"))
    except OSError:
        return Inventory()
    inventory.deferred_tools = list(deferred)
    return inventory
