"""MCP servers: how one is declared, and what is known of its tools."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from elbowroom._base.fields import text_at, texts_at
from elbowroom.audit.components import Scope, Tool
from elbowroom.audit.files import Json

ASSUMED_TOOL_COUNT = 10

_LONGEST_TEXT = 4096


class Server(NamedTuple):
    name: str
    scope: Scope
    path: str
    config: Json
    plugin: str = ""
    variables: dict[str, str] = {}  # noqa: RUF012 (never changed) for `${NAME}`, beyond the environment

    @property
    def launch(self) -> str:
        command = [text_at(self.config, "command"), *texts_at(self.config, "args")]
        return text_at(self.config, "url") or " ".join(command).strip()


class Catalogue(NamedTuple):
    source: str  # in words, for the report
    tools: tuple[Tool, ...] = ()
    instructions: str = ""
    has_resources: bool = False
    estimated: bool = False
    assumed: bool = False
    failure: str = ""


# Given the servers that the client would start, what each one offers, in the same order.
CatalogueSource = Callable[[list[Server]], list[Catalogue]]


def safe_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def tool_prefix(server: str) -> str:
    return f"mcp__{safe_name(server)}__"


def clipped(text: str) -> str:
    """Claude Code cuts a tool's description and a server's instructions alike."""
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}… [truncated]"


def define_tool(name: str, description: str, schema: object, always_load: bool = False) -> Tool:
    definition = {"name": name, "description": description, "input_schema": schema}
    return Tool(name, json.dumps(definition, ensure_ascii=False, separators=(",", ":")), always_load)


def assumed_catalogue(server: Server) -> Catalogue:
    names = (f"{tool_prefix(server.name)}unknown_tool_{n}" for n in range(1, ASSUMED_TOOL_COUNT + 1))
    source = f"never seen running, so {ASSUMED_TOOL_COUNT} tools are assumed; --probe counts them"
    return Catalogue(source, tuple(Tool(name, "") for name in names), estimated=True, assumed=True)


def assume_all(servers: list[Server]) -> list[Catalogue]:
    return [assumed_catalogue(server) for server in servers]
