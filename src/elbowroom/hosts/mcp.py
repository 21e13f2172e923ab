"""Recall, search and notes over the Model Context Protocol."""

from __future__ import annotations

import time
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from elbowroom import __version__
from elbowroom._base.references import MARK
from elbowroom.errors import ElbowroomError
from elbowroom.hosts.notes import save_note
from elbowroom.recall import tools
from elbowroom.store import Store, open_store


def _tool(name: str, description: str, **kinds: str) -> types.Tool:
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in kinds.items()},
        "required": [next(iter(kinds))],
    }
    hints = types.ToolAnnotations(
        read_only_hint=name != "note", destructive_hint=False, open_world_hint=False
    )
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


# These are in every request, so they are terser than the engine's own definitions.
TOOLS = [
    _tool(
        "recall",
        "Read the original behind an [elbowroom] marker. Narrow it by lines (120-180), grep (regex) or "
        "JSON path (items[3]).",
        ref="string",
        lines="string",
        grep="string",
        path="string",
        page="integer",
    ),
    _tool(
        "search",
        "Search this project's shortened outputs and compacted history.",
        query="string",
        limit="integer",
        all_projects="boolean",
    ),
    _tool("note", "Save a fact or decision that must survive compaction.", text="string"),
]


class Archive:
    """The store is opened at the first call, so that a broken one fails calls and not the client's start."""

    def __init__(self, location: str | None, project: str, session: str) -> None:
        self._location = location
        self._project = project
        self._session = session
        self._store: Store | None = None

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        store = self._store = self._store or open_store(self._location)
        if name == "note":
            text = arguments.get("text")
            ref = save_note(store, text, session=self._session, project=self._project, now=time.time())
            return f"{MARK}: saved as {ref}.]"
        if arguments.pop("all_projects", None) is True:
            return tools.call(store, name, arguments)
        answer = tools.call(store, name, arguments, session=self._session or None, project=self._project)
        if answer.startswith(f"{MARK} search: no hits"):
            answer += f"\n{MARK}: all_projects=true searches the other projects too.]"
        return answer

    def close(self) -> None:
        if self._store:
            self._store.close()


def build_server(archive: Archive) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=TOOLS)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        # A call takes milliseconds, so it needs no thread of its own.
        try:
            answer = archive.call(params.name, dict(params.arguments or {}))
        except ElbowroomError as error:
            answer = f"{MARK}: the call failed: {error}.]"
        failed = answer.startswith(f"{MARK}: ") and not answer.startswith(f"{MARK}: saved")
        return types.CallToolResult(content=[types.TextContent(type="text", text=answer)], is_error=failed)

    return Server("elbowroom", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


def serve(location: str | None, project: str, session: str) -> None:
    archive = Archive(location, project, session)
    server = build_server(archive)

    async def run() -> None:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    try:
        anyio.run(run)
    finally:
        archive.close()
