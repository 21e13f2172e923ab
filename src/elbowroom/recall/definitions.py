"""What a model is told of the recall and search tools.

Tool definitions open a provider's cached prefix, so a conversation keeps the version that it began with until
its next fold. A released version therefore never changes, and every version's calls stay valid.
"""

from __future__ import annotations

from typing import Any

from elbowroom._base.references import RECALL_TOOL, SEARCH_TOOL
from elbowroom.formats import codec_for

MOST_HITS = 20
MOST_AROUND = 10

_DESCRIPTIONS = {
    RECALL_TOOL: "Read the exact original of something that was shortened or folded out of view. "
    "Markers give its ref. Ask for just the part you need; a long answer comes in pages.",
    SEARCH_TOOL: "Search everything said, run and read earlier, including what is no longer in view. "
    "Finds identifiers, paths, error text and phrases. Each hit has a ref and a line to recall.",
}
# What each version adds to the one before.
_ADDED = (
    {
        RECALL_TOOL: {
            "ref": ("string", "er_ and 16 hexadecimal digits"),
            "lines": ("string", "Line ranges, such as 120-180"),
            "grep": ("string", "Text or a regular expression; gives the matching lines with their numbers"),
            "path": ("string", "A path into JSON, such as items[3].name or items[10:20]"),
            "page": ("integer", "Which page of a long answer, from 1"),
        },
        SEARCH_TOOL: {
            "query": ("string", 'A few distinctive words, or a "phrase in quotes"'),
            "limit": ("integer", "How many hits, up to 20"),
        },
    },
    {
        RECALL_TOOL: {"around": ("integer", "Show this many messages on each side, with a call's result")},
        SEARCH_TOOL: {
            "role": ("string", "Only from: user, assistant, tool, agent or system"),
            "failed": ("boolean", "Only the results of calls that failed"),
            "since": ("string", "A date, a time, or an age such as 2h or 3d"),
            "until": ("string", "As for since"),
        },
    },
)
NEWEST = len(_ADDED)


def parameters_of(name: str, version: int = NEWEST) -> dict[str, tuple[str, str]]:
    """The first is required."""
    return {key: meaning for added in _ADDED[:version] for key, meaning in added[name].items()}


def schema_of(name: str, version: int = NEWEST) -> dict[str, Any]:
    parameters = parameters_of(name, version).items()
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in parameters}
    return {"type": "object", "properties": properties, "required": [next(iter(properties))]}


def definitions(format: str, version: int = NEWEST) -> list[dict[str, Any]]:
    codec = codec_for({}, "openai" if format == "chat" else format)
    return [
        codec.tool_definition(name, text, schema_of(name, version)) for name, text in _DESCRIPTIONS.items()
    ]


def at_version(value: Any, version: int) -> Any:
    """A list of tools, or any JSON that holds one, with these tools' schemas as that version has them."""
    if version == NEWEST or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [at_version(item, version) for item in value]
    if (name := value.get("name")) in (RECALL_TOOL, SEARCH_TOOL):
        return {
            key: schema_of(name, version) if item == schema_of(name) else item for key, item in value.items()
        }
    return {key: at_version(item, version) for key, item in value.items()}
