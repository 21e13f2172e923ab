"""References: the short names under which originals are archived."""

import hashlib
import re

REFERENCE = re.compile(r"\ber_[0-9a-f]{16}\b")

# Every text that Elbowroom writes into a conversation starts with this, so that it is never compressed again.
MARK = "[elbowroom"
FORGOTTEN = "[forgotten]"  # stands where a text was

RECALL_TOOL = "elbowroom_recall"
SEARCH_TOOL = "elbowroom_search"

# With the end of a session's id, this is the ref by which the recall tool loads that session's hand-off.
HANDOFF_REF = "handoff:"
_ID_CHARS = 8  # from its end, because some hosts begin an id with the time


def handoff_ref(session: str) -> str:
    return HANDOFF_REF + session[-_ID_CHARS:]


def citations(text: str) -> list[str]:
    """The references in a text, and those of hand-offs: a notice of unfinished work quotes their prompts."""
    handoffs = re.findall(rf"(?<=ref=){HANDOFF_REF}[\w-]+", text) if HANDOFF_REF in text else []
    return REFERENCE.findall(text) + handoffs


def to_bytes(text: str) -> bytes:
    """UTF-8 that lets lone surrogates through, so that any Python string has exact bytes."""
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def well_formed(text: str) -> str:
    """Bytes that were not UTF-8 are archived as lone surrogates, which no terminal or API accepts."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def ref_of(text: str) -> str:
    """The reference depends on the text alone, so it is known before the text is stored."""
    return "er_" + hashlib.sha256(to_bytes(text)).hexdigest()[:16]


def is_own_tool(name: str) -> bool:
    """Whether a tool is recall or search under any host's naming, such as `mcp__elbowroom__recall`."""
    return "elbowroom" in name and name.endswith(("recall", "search"))


def handoff_asked(arguments: object) -> str:
    """The ref, if these arguments of the recall tool ask for a hand-off."""
    ref = arguments.get("ref") if isinstance(arguments, dict) else None
    return ref.strip() if isinstance(ref, str) and ref.strip().startswith(HANDOFF_REF) else ""
