"""Feed one hook event to the rules."""

from __future__ import annotations

from elbowroom.hosts.claude_code.client import window_of
from elbowroom.hosts.claude_code.facts import Facts
from elbowroom.hosts.claude_code.faults import Guard
from elbowroom.hosts.claude_code.meter import Totals, add_totals
from elbowroom.hosts.claude_code.payload import Payload
from elbowroom.hosts.claude_code.session import Editing, Session
from elbowroom.hosts.claude_code.tools import brief, call_of, follow_todos, next_step
from elbowroom.transcripts.tail import latest_usage
from elbowroom.watch.notices import Notice
from elbowroom.watch.watcher import Reading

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


def _reading(session: Session, facts: Facts) -> Reading:
    usage = latest_usage(session.transcript)
    tokens = usage.context_tokens if usage else None
    session.model = session.model or (usage.model[:100] if usage else "")
    dollars: float | None = session.reported_usd
    if not dollars and facts.options.cost_warnings:
        totals = dict(session.subagents)
        add_totals(totals, session.meter.totals)
        dollars = facts.dollars(totals)
    return Reading(window_of(session, tokens, facts), tokens, dollars, session.meter.used_tokens)


def watch(payload: Payload, facts: Facts) -> list[Notice]:
    event, agent = payload.text("hook_event_name"), payload.text("agent_id")
    added: Totals = {}
    with Editing(payload.session, agent) as session:
        locate(session, payload)
        with Guard("transcript"):
            added = session.meter.advance(session.transcript)
        reading, watcher = _reading(session, facts), session.watcher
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
            notices = watcher.after_call(call_of(payload), reading, facts.options, subagent=bool(agent))
        else:
            notices = watcher.between_turns(reading, facts.options, model_listens=event != "Stop")
    if agent and added:
        with Editing(payload.session) as parent:
            add_totals(parent.subagents, added)
    return notices
