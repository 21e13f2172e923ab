"""Real use, and what was resident last time, from the user's Claude Code transcripts."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from elbowroom._base.fields import items_at, table_at, text_at
from elbowroom.audit.components import Catalogue, Server, Tool, assumed_catalogue, define_tool, tool_prefix
from elbowroom.transcripts import Inventory, find_transcripts, read_inventory
from elbowroom.transcripts.rows import Lines, open_log, parse_row

LIMIT_TRANSCRIPTS = 400
LIMIT_BYTES = 256 << 20

_OPENING_ROWS = 100
_RESOURCE_TOOL = "ListMcpResourcesTool"


@dataclass
class PastSessions:
    sessions: int = 0
    skills: Counter[str] = field(default_factory=Counter)
    agents: Counter[str] = field(default_factory=Counter)
    tools: Counter[str] = field(default_factory=Counter)
    inventories: list[Inventory] = field(default_factory=list)  # this project's first, newest first
    hook_output: dict[str, str] | None = None  # by event, as this project's last session began

    def calls_to(self, server: str) -> int:
        prefix = tool_prefix(server)
        return sum(count for tool, count in self.tools.items() if tool.startswith(prefix))

    def catalogue(self, server: Server) -> Catalogue:
        seen = (_logged_catalogue(inventory, server) for inventory in self.inventories)
        return next(filter(None, seen), None) or assumed_catalogue(server)


def _logged_catalogue(inventory: Inventory, server: Server) -> Catalogue | None:
    prefix = tool_prefix(server.name)
    tools = {name: Tool(name, "") for name in inventory.deferred_tools if name.startswith(prefix)}
    for logged, inline in ((inventory.loaded_tools, False), (inventory.tool_definitions, True)):
        for tool in logged:
            if (name := text_at(tool, "name")).startswith(prefix):
                # Inline beside deferred ones, a tool has asked to be loaded always.
                always = inline and bool(inventory.deferred_tools) and not server.config.get("alwaysLoad")
                tools[name] = define_tool(
                    name, text_at(tool, "description"), table_at(tool, "input_schema"), always
                )
    instructions = inventory.mcp_instructions.get(server.name, "").removeprefix(f"## {server.name}\n")
    if not tools and not instructions:
        return None
    names = [*inventory.deferred_tools, *(tool.get("name") for tool in inventory.tool_definitions)]
    source = "as a transcript last showed it"
    return Catalogue(source, tuple(tools.values()), instructions, _RESOURCE_TOOL in names, estimated=True)


def _hook_output(path: str) -> dict[str, str]:
    output: dict[str, str] = {}
    try:
        with open_log(path) as file:
            for row in map(parse_row, islice(Lines(file), _OPENING_ROWS)):
                if text_at(row, "type") == "assistant":
                    break
                if event := text_at(table_at(row, "attachment"), "hookEvent"):
                    for block in items_at(row, "rendered"):
                        text = text_at(block, "content").removeprefix("<system-reminder>")
                        output[event] = output.get(event, "") + text.removesuffix("</system-reminder>")
    except OSError:
        return {}
    return output


def read_past_sessions(directory: str) -> PastSessions:
    """This project's sessions first, then the newest of all the others, up to the limits."""
    own = find_transcripts("claude-code", project=directory)
    past, room = PastSessions(), LIMIT_BYTES
    for transcript in islice(dict.fromkeys([*own, *find_transcripts("claude-code")]), LIMIT_TRANSCRIPTS):
        if transcript.size > room:
            continue
        room -= transcript.size
        inventory = read_inventory(transcript.path)
        past.skills.update(inventory.skills)
        past.agents.update(inventory.agents)
        past.tools.update(inventory.tools)
        if not transcript.is_subagent:
            past.sessions += bool(inventory.tools)  # one without a single call says nothing about use
            past.inventories.append(inventory)
    if latest := next((each for each in own if not each.is_subagent), None):
        past.hook_output = _hook_output(latest.path)
    return past
