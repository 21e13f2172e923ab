"""Translate hook events for the rules in `watch`, and feed them to those rules."""

from __future__ import annotations

import json

from elbowroom._base.faults import Guard
from elbowroom._base.home import checksum
from elbowroom.conversation.shell import CHECKS, EDIT, LOOK, RUN, WAIT, checks_in, command_kind
from elbowroom.hosts.claude_code.client import CachedSettings, window_of
from elbowroom.hosts.claude_code.payload import Fields, Payload
from elbowroom.hosts.claude_code.session import Editing, Session, Totals, add_totals
from elbowroom.transcripts.tail import latest_usage
from elbowroom.watch.notices import Notice
from elbowroom.watch.watcher import PLAN, Call, Reading

# As installed in the settings, and as a plug-in.
_OWN_SERVERS = ("mcp__elbowroom", "mcp__plugin_elbowroom_elbowroom")
SHELLS = ("Bash", "PowerShell")

_KINDS = {
    **dict.fromkeys(("Edit", "Write", "MultiEdit", "NotebookEdit"), EDIT),
    **dict.fromkeys(("Read", "Grep", "Glob", "WebFetch", "WebSearch", "LSP", "ToolSearch"), LOOK),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "ExitPlanMode"), PLAN),
    **dict.fromkeys(
        ("TaskOutput", "BashOutput", "TaskList", "ListAgents", "Monitor", "ScheduleWakeup"), WAIT
    ),
}
# These differ between two calls that do and get the same.
_INCIDENTAL = ("description", "timeout", "persistedOutputPath", "durationMs", "durationSeconds")
_LINE_CHARS = 160
_MOST_TODOS = 50


def own_tool(name: str) -> str:
    """`recall`, `search` or `note`, or "" for anyone else's tool."""
    server, _, tool = name.rpartition("__")
    return tool if server in _OWN_SERVERS and tool in ("recall", "search", "note") else ""


def is_passive(tool: str) -> bool:
    """Whether a tool other than a shell leaves the project as it is."""
    return _KINDS.get(tool) in (LOOK, PLAN, WAIT) or bool(own_tool(tool))


def brief(text: str) -> str:
    """One printable line."""
    line = "".join(filter(str.isprintable, " ".join(text[: 4 * _LINE_CHARS].split())))
    return line if len(line) <= _LINE_CHARS else line[: _LINE_CHARS - 1] + "…"


def _essence(value: object) -> object:
    return {k: v for k, v in value.items() if k not in _INCIDENTAL} if isinstance(value, dict) else value


def call_of(payload: Payload) -> Call:
    name, arguments, response = (
        payload.text("tool_name"),
        payload.table("tool_input"),
        payload.table("tool_response"),
    )
    failed = payload.text("hook_event_name") == "PostToolUseFailure"
    command = arguments.text("command") if name in SHELLS else ""
    path = arguments.text("file_path") or arguments.text("notebook_path")
    kind = command_kind(command) if command else _KINDS.get(name, RUN)
    if response.text("backgroundTaskId") or payload.raw.get("is_interrupt") is True:
        kind = WAIT  # its outcome is not known
    elif kind in CHECKS:
        from elbowroom.conversation.runs import judge

        output = payload.text("error") or f"{response.text('stdout')}\n{response.text('stderr')}"
        verdict = judge(command, output.strip(), int(failed), quoting=False)
        kind, failed = RUN if verdict.unknown else kind, verdict.failed
    if kind == EDIT and "/.claude/plans/" in path.replace("\\", "/"):
        kind = LOOK  # writing the plan is still research
    result = payload.raw.get("tool_response", payload.raw.get("error"))
    identity = json.dumps([name, _essence(payload.raw.get("tool_input")), _essence(result)], sort_keys=True)
    checks = [check[:300] for check in checks_in(command, payload.text("cwd"))] if kind in CHECKS else []
    label = brief(f"{name} {command or path}")
    return Call(kind, label, checksum(identity), failed=failed, path=path[-300:], checks=checks)


def follow_todos(session: Session, payload: Payload) -> None:
    """Enough of the to-do list to name the next step, without reading the transcript."""
    name, arguments, todos = payload.text("tool_name"), payload.table("tool_input"), session.todos
    if name == "TodoWrite" and isinstance(items := arguments.raw.get("todos"), list):
        listed = enumerate(map(Fields, items))
        todos = {str(index): [item.text("status"), brief(item.text("content"))] for index, item in listed}
    elif name == "TaskCreate":
        key = payload.table("tool_response").table("task").text("id") or payload.text("tool_use_id")
        todos[key] = ["pending", brief(arguments.text("subject"))]
    elif name == "TaskUpdate" and (todo := todos.get(arguments.text("taskId"))):
        todo[:] = arguments.text("status") or todo[0], brief(arguments.text("subject")) or todo[1]
    still_open = [(key, todo) for key, todo in todos.items() if todo[0] in ("pending", "in_progress")]
    session.todos = dict(still_open[:_MOST_TODOS])


def next_step(session: Session) -> str:
    todos = sorted(session.todos.values(), key=lambda todo: todo[0] != "in_progress")
    if todos:
        return todos[0][1]
    return f'go on from the request "{session.prompt}"' if session.prompt else ""


# A shorter prompt, such as "yes, go on", says nothing about the next step.
_TELLING_PROMPT_CHARS = 20


def locate(session: Session, payload: Payload) -> None:
    """Keep what only some events carry."""
    session.project = session.project or payload.project
    session.transcript = payload.transcript or session.transcript
    session.model = payload.model[:100] or session.model
    session.window_tokens = (
        payload.table("context_window").count("context_window_size") or session.window_tokens
    )


def _reading(session: Session, cached: CachedSettings) -> Reading:
    usage = latest_usage(session.transcript)
    tokens = usage.context_tokens if usage else None
    session.model = session.model or (usage.model[:100] if usage else "")
    dollars: float | None = session.reported_usd
    if not dollars and cached.options.cost_warnings:
        totals = dict(session.subagents)
        add_totals(totals, session.meter.totals)
        dollars = cached.dollars(totals)
    return Reading(window_of(session, tokens, cached), tokens, dollars, session.meter.used_tokens)


def watch(payload: Payload, cached: CachedSettings) -> list[Notice]:
    event, agent = payload.text("hook_event_name"), payload.text("agent_id")
    added: Totals = {}
    with Editing(payload.session, agent) as session:
        locate(session, payload)
        with Guard("transcript"):
            added = session.meter.advance(session.transcript)
        reading, watcher = _reading(session, cached), session.watcher
        if event == "UserPromptSubmit":
            prompt = brief(payload.text("prompt"))
            if prompt.startswith(("/compact", "/clear")):
                return []
            if not prompt.startswith("<") and (len(prompt) >= _TELLING_PROMPT_CHARS or not session.prompt):
                session.prompt = prompt
            watcher.prompted()
        elif event == "PostToolUse":
            follow_todos(session, payload)
        watcher.next_step = next_step(session)
        if event.startswith("PostToolUse"):
            notices = watcher.after_call(call_of(payload), reading, cached.options, subagent=bool(agent))
        else:
            notices = watcher.between_turns(reading, cached.options, model_listens=event != "Stop")
    if agent and added:
        with Editing(payload.session) as parent:
            add_totals(parent.subagents, added)
    return notices
