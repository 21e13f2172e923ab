"""Recall, search and notes over the Model Context Protocol."""

from __future__ import annotations

import time
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from elbowroom import __version__
from elbowroom._base.references import MARK, handoff_asked
from elbowroom.errors import ElbowroomError
from elbowroom.formats.media import File
from elbowroom.recall import tools
from elbowroom.recall.notes import save_note
from elbowroom.settings import refuse_excluded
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
        "Read the original of an [elbowroom] ref. lines: 1-9; grep: regex; path: a[3].",
        ref="string",
        lines="string",
        grep="string",
        path="string",
        page="integer",
        around="integer",
    ),
    _tool(
        "search",
        "Search this project's history.",
        query="string",
        limit="integer",
        all_projects="boolean",
        role="string",
        failed="boolean",
        since="string",
        until="string",
    ),
    _tool("note", "Save a fact that must survive compaction.", text="string"),
]


class Archive:
    """The store is opened at the first call, so that a broken one fails calls and not the client's start."""

    def __init__(self, location: str | None, project: str, session: str) -> None:
        self._location = location
        self._project = project
        self._session = session
        self._store: Store | None = None

    def call(self, name: str, arguments: dict[str, Any]) -> tools.Answer:
        if ref := handoff_asked(arguments):
            from elbowroom.handoff.waiting import load

            return tools.Answer(load(ref, self._project), True)
        refuse_excluded(self._project)  # even a search would leave its query behind
        store = self._store = self._store or open_store(self._location)
        if name == "note":
            text = arguments.get("text")
            ref = save_note(store, text, session=self._session, project=self._project, now=time.time())
            return tools.Answer(f"{MARK}: saved as {ref}.]", True)
        if arguments.pop("all_projects", None) is True:
            return tools.answer(store, name, arguments, with_files=True)
        found = tools.answer(
            store, name, arguments, session=self._session or None, project=self._project, with_files=True
        )
        if found.text.startswith((f"{MARK} search: no hits", f"{MARK} search: only")):
            return found._replace(
                text=f"{found.text}\n{MARK}: all_projects=true searches the other projects too.]"
            )
        return found

    def close(self) -> None:
        if self._store:
            self._store.close()


def _file_content(file: File) -> types.ContentBlock:
    if file.is_image:
        return types.ImageContent(type="image", data=file.data, mime_type=file.media_type)
    blob = types.BlobResourceContents(uri="elbowroom:recalled.pdf", blob=file.data, mime_type=file.media_type)
    return types.EmbeddedResource(type="resource", resource=blob)


def build_server(archive: Archive) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=TOOLS)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        # A call takes milliseconds, so it needs no thread of its own.
        try:
            answer = archive.call(params.name, dict(params.arguments or {}))
        except ElbowroomError as error:
            answer = tools.Answer(f"{MARK}: the call failed: {error}.]", False)
        content = [types.TextContent(type="text", text=answer.text), *map(_file_content, answer.files)]
        return types.CallToolResult(
            content=content, is_error=not answer.hit and answer.text.startswith(f"{MARK}: ")
        )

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
