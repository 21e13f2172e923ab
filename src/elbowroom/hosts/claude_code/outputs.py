"""Replace a long result of Bash, an MCP tool or a web tool with a short one of the same shape."""

from __future__ import annotations

import os
import sys
import time
from functools import partial

from elbowroom._base.faults import Guard, record_fault
from elbowroom.compress import SMALL_CHARS
from elbowroom.conversation import shell
from elbowroom.hosts.claude_code.client import CachedSettings
from elbowroom.hosts.claude_code.payload import Fields, Payload
from elbowroom.hosts.claude_code.session import Editing, read_session
from elbowroom.hosts.claude_code.watching import SHELLS, own_tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_FILE_BYTES = 32 << 20

# What the client would have shown is the most that can count as saved.
_SHELL_CAP_CHARS = 30_000
_OTHER_CAP_CHARS = 50_000
_PREVIEW_CHARS = 2_200
_SPILL_NOTICE = "Output has been saved to "


def compress(
    text: str,
    *,
    session: str,
    project: str,
    tool: str,
    command: str,
    failed: bool,
    cap: int | None,
    shown: int | None,
) -> str | None:
    """None if the text stays as it is. It has to fit `cap`, and the client would have shown `shown` of it.

    This is `Engine.compress` without what a hook cannot wait for: the engine, and exact counts of tokens.
    """
    if len(text) < SMALL_CHARS or shell.own_subcommand(command):
        return None
    if not failed and len(text) <= (cap or len(text)) and _prints_source(command):
        return None
    from elbowroom.engine.outputs import keep_output, shrink_output

    shrunk = shrink_output(
        text, query="", asked=True, tool=tool, command=command, failed=failed, max_chars=cap
    )
    if shrunk.text == text:  # it stays in the transcript, which is archived before a compaction
        if shrunk.fault:
            record_fault("compress", shrunk.fault)
        return None
    _load_msgspec()
    from contextlib import closing

    from elbowroom._base.references import well_formed
    from elbowroom.store import open_store
    from elbowroom.store.batch import WriteBatch
    from elbowroom.tokens import count

    cached = CachedSettings()
    if cached.has_file:
        from elbowroom.settings import refuse_excluded

        refuse_excluded(project)
    batch = WriteBatch(time.time())
    keep_output(text, shrunk, batch, partial(count, roughly=True), tool=tool, command=command, shown=shown)
    with closing(open_store()) as store:
        batch.commit(store, session, project)
    tokenizer = cached.tokenizer(read_session(session).model)
    before, after = (count(part, tokenizer, roughly=True) for part in (text[:shown], shrunk.text))
    _credit(session, before - after)
    return well_formed(shrunk.text)


def _load_msgspec() -> None:
    """The store needs it. It loads in half the time without `typing_extensions`, which it can do without."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import msgspec  # noqa: F401
        finally:
            del sys.modules["typing_extensions"]


def _prints_source(command: str) -> bool:
    """Source stays exact, and reading it is so common that nothing more should be loaded to say so."""
    reads = map(shell.file_read, shell.pipelines(command))
    return any(read and "." in read.path and shell.is_code_file(read.path) for read in reads)


def _credit(session: str, tokens: int) -> None:
    with Guard("state"), Editing(session) as state:
        state.saved_tokens += tokens


def _spilled(payload: Payload, path: str) -> str | None:
    """A tool can name any path, so only the client's own folder for this session is read."""

    path, folder = os.path.realpath(path), os.path.realpath(payload.session_folder)
    if not path.startswith(os.path.join(folder, "")) or not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    return data.decode("utf-8", "surrogateescape") if len(data) <= MAX_FILE_BYTES else None


def _shorter(payload: Payload, text: str, cap: int, *, spilled: bool = False) -> str | None:
    arguments, tool = payload.table("tool_input"), payload.text("tool_name")
    return compress(
        text,
        session=payload.session,
        project=payload.project,
        tool=tool,
        command=arguments.text("command")
        if tool in SHELLS
        else arguments.text("url") or arguments.text("path"),
        failed=False,
        # What the client would have replaced by a preview must not come back many times as long.
        cap=cap // 3 if spilled or len(text) > cap else cap,
        shown=_PREVIEW_CHARS if spilled or len(text) > cap else cap,
    )


def _shell_recall() -> str:
    """A subagent may have been given Bash and no MCP tools."""
    import shlex

    from elbowroom.hosts.program import program

    return f"\n[elbowroom: with no recall tool, run {shlex.join(program())} recall REF --lines A-B]"


def _shell(payload: Payload, response: Fields) -> object:
    if response.raw.get("isImage") or response.text("backgroundTaskId"):
        return None
    path, text = response.text("persistedOutputPath"), response.text("stdout")
    whole = _spilled(payload, path) if path else text
    # Without the whole output, the client's own preview at least says where that is.
    if whole is None or not (short := _shorter(payload, whole, _SHELL_CAP_CHARS, spilled=bool(path))):
        return None
    if payload.text("agent_id"):
        short += _shell_recall()
    kept = {key: value for key, value in response.raw.items() if not key.startswith("persistedOutput")}
    return {"stderr": "", "interrupted": False, **kept, "stdout": short}


def _text(payload: Payload, text: str) -> str:
    if text.startswith("Error: result (") and _SPILL_NOTICE in text[:400]:
        path = text.partition(_SPILL_NOTICE)[2].partition("\n")[0].removesuffix(".")
        whole = _spilled(payload, path)
        return (whole and _shorter(payload, whole, _OTHER_CAP_CHARS, spilled=True)) or text
    return _shorter(payload, text, _OTHER_CAP_CHARS) or text


def _content(payload: Payload, value: Any) -> Any:
    """Text is shortened wherever it stands. Images, links and unknown blocks stay."""
    if isinstance(value, str):
        return _text(payload, value)
    if isinstance(value, list):
        return [_content(payload, item) for item in value]
    if not isinstance(value, dict):
        return value
    keys = (
        ("text",)
        if value.get("type") == "text"
        else ()
        if "type" in value
        else ("content", "result", "results")
    )
    return {key: _content(payload, item) if key in keys else item for key, item in value.items()}


def _charge_recall(payload: Payload) -> None:
    from elbowroom.settings import model_table
    from elbowroom.tokens import count

    response = payload.raw.get("tool_response")
    blocks = (
        response if isinstance(response, list) else [{"text": Fields(response).text("stdout") or response}]
    )
    text = "\n".join(Fields(block).text("text") for block in blocks)
    _credit(payload.session, -count(text, model_table().tokenizer(payload.model)))


def replacement_for(payload: Payload, *, is_exempt: bool) -> dict[str, Any]:
    """The fields of a PostToolUse answer; none if the result stays."""
    tool, response = payload.text("tool_name"), payload.raw.get("tool_response")
    replaced = None
    command = payload.table("tool_input").text("command") if tool in SHELLS else ""
    if own := own_tool(tool) or shell.own_subcommand(command):
        if own in ("recall", "search"):
            _charge_recall(payload)
    elif is_exempt:
        return {}
    elif tool in SHELLS:
        replaced = _shell(payload, Fields(response))
    elif tool.startswith("mcp__") or tool in ("WebFetch", "WebSearch"):
        replaced = _content(payload, response)
    return {} if replaced is None or replaced == response else {"updatedToolOutput": replaced}
