"""Start MCP servers and ask what they offer. This is the only part of the audit that runs anything."""

from __future__ import annotations

import asyncio
import logging
import os
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from elbowroom._base.fields import table_at, text_at, texts_at
from elbowroom.audit.components import Catalogue, Server, Tool, clipped, define_tool, safe_name, tool_prefix

LIMIT_TOOLS = 10_000

_AT_ONCE = 6
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


async def _transport(server: Server, directory: str, stack: AsyncExitStack) -> Any:
    variables = {**os.environ, "CLAUDE_PROJECT_DIR": directory, **server.variables}

    def expand(text: object) -> str:
        return _VARIABLE.sub(lambda m: variables.get(m[1], m[0] if m[2] is None else m[2]), str(text))

    def expand_all(values: Mapping[str, object]) -> dict[str, str]:
        return {key: expand(value) for key, value in values.items()}

    config = server.config
    if url := expand(text_at(config, "url")):
        headers = expand_all(table_at(config, "headers") | table_at(config, "http_headers"))
        if token := variables.get(text_at(config, "bearer_token_env_var")):
            headers["Authorization"] = f"Bearer {token}"
        if config.get("type") == "sse":
            return sse_client(url, headers)
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None))
        return streamable_http_client(url, http_client=http)
    parameters = StdioServerParameters(
        command=expand(text_at(config, "command")),
        args=[expand(word) for word in texts_at(config, "args")],
        env=variables | expand_all(table_at(config, "env")),
        cwd=os.path.join(directory, expand(text_at(config, "cwd"))),
    )
    return stdio_client(parameters, stack.enter_context(open(os.devnull, "w")))


async def _list_tools(client: Client, server: Server) -> tuple[Tool, ...]:
    tools: list[Tool] = []
    cursor = None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            name = tool_prefix(server.name) + safe_name(tool.name)
            always = (tool.meta or {}).get("anthropic/alwaysLoad") is True
            tools.append(define_tool(name, clipped(tool.description or ""), tool.input_schema, always))
        if len(tools) > LIMIT_TOOLS:
            raise ValueError(f"it offers more than the limit of {LIMIT_TOOLS:,} tools")
        if not (cursor := page.next_cursor):
            break
    return tuple(tools)


async def _ask(server: Server, directory: str, mode: str) -> Catalogue:
    # Some servers offer more tools to a client that has roots and can ask its user, as Claude Code does.
    async def roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": Path(directory).as_uri()}]})

    async def decline(context: object, params: object) -> types.ElicitResult:
        return types.ElicitResult(action="decline")

    async with AsyncExitStack() as stack:
        transport = await _transport(server, directory, stack)
        client = Client(
            transport, mode=mode, cache=None, list_roots_callback=roots, elicitation_callback=decline
        )
        await stack.enter_async_context(client)
        tools = await _list_tools(client, server)
        has_resources = client.server_capabilities.resources is not None
        return Catalogue("measured by starting it", tools, clipped(client.instructions or ""), has_resources)


def _reason(error: BaseException, server: Server) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    # An HTTP error quotes the address, which can hold a key.
    return re.sub(r"\w+://\S+", server.name, str(error).split("\n")[0])[:200] or type(error).__name__


async def _probe(server: Server, directory: str, seconds: float, turns: asyncio.Semaphore) -> Catalogue:
    failure = ""
    async with turns:
        # Old servers can hang on the newer protocol's first message, so the old handshake goes first.
        for mode in ("legacy", "auto"):
            try:
                async with asyncio.timeout(seconds):
                    return await _ask(server, directory, mode)
            except TimeoutError:
                failure = f"no answer within {seconds:g} s"
                break
            except Exception as error:  # someone else's program can fail in any way
                failure = failure or _reason(error, server)
    return Catalogue(f"did not start: {failure}", failure=failure)


def probe_all(servers: list[Server], directory: str, seconds: float) -> list[Catalogue]:
    async def run() -> list[Catalogue]:
        turns = asyncio.Semaphore(_AT_ONCE)
        return await asyncio.gather(*(_probe(server, directory, seconds, turns) for server in servers))

    # Failures are reported as warnings; without a handler, the SDK would print tracebacks as well.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    return asyncio.run(run())
