"""Who wrote a text.

Hosts send much in the user's role that no user typed: rules files, skills, other agents' messages and notices
of their own. They also pass on the user's words inside tool results. Each host marks these in a fixed way,
and the tables here list those marks. A text without one is the user's.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, get_args

from elbowroom._base.references import HANDOFF_REF, MARK, REFERENCE, handoff_asked, is_own_tool
from elbowroom.conversation import Call, Message, Opaque, Result, Text
from elbowroom.conversation.actions import action_of
from elbowroom.conversation.calls import HEADING
from elbowroom.conversation.outcomes import is_stub, outcome_of, output_of

Speaker = Literal[
    "user",
    "unsure",  # marked as the user's, in a place where a tool or a quoted file could have forged the mark
    "assistant",
    "order",  # a standing order: a rules file, a skill, an approved plan, a task, a host's own summary
    "agent",  # another agent
    "client",
]

# How a digest opens and closes, so that it is known again when a host has stored it.
OPENING = f"{MARK} digest of earlier turns; all of them: ref="
CLOSING = f"\n{MARK} digest ends]"
HANDOFF_OPENING = f"{MARK} hand-off for "
_ROOT = re.compile(rf"{re.escape(OPENING)}({REFERENCE.pattern})")
_OWN_BLOCKS = re.compile(rf"{re.escape(MARK)}(?:\]| digest | hand-off | resume note)")
_ROOT_ON_A_LINE = re.compile(rf"^(?:[\w :]{{0,80}}: )?{_ROOT.pattern}", re.MULTILINE)

MID_TURN = "in mid-turn"
JOB_REPORT = "report of a job"
ATTACHED = "file that the user attached"
TASK = "task from another agent"
_SUMMARY = "summary of earlier turns, by a model"
_AGENT_MESSAGE = "message"
_FORK = "<fork-boilerplate>"
_MOST_TAGS = 50


class Voice(NamedTuple):
    speaker: Speaker
    text: str
    name: str = ""  # what kind of text it is. A later order of the same name replaces an earlier one.


_TAGS: dict[str, tuple[Speaker, str]] = {
    "skill": ("order", "skill"),
    "user_instructions": ("order", "rules"),
    "environment_context": ("order", "environment"),
    "task-notification": ("agent", JOB_REPORT),
    "subagent_notification": ("agent", JOB_REPORT),
    "teammate-message": ("agent", _AGENT_MESSAGE),
    "cross-session-message": ("agent", _AGENT_MESSAGE),
    "agent-message": ("agent", _AGENT_MESSAGE),
    "agent_message_board_notification": ("agent", _AGENT_MESSAGE),
    "codex_delegation": ("agent", _AGENT_MESSAGE),
    "codex_internal_context": ("order", "environment"),
    "goal_context": ("order", "environment"),
    "session_context": ("order", "environment"),
    "state_snapshot": ("order", _SUMMARY),
    "bash-input": ("user", "running a command"),
}
_NOTICE_TAGS = (
    r"system[-_]reminder|environment_details|turn_aborted|user_shell_command|user-prompt-submit-hook"
    r"|hook_prompt|memory-context|recommended_plugins|user_action|file(?= name=)|channel(?= source=)"
    r"|ide_\w{1,30}|(?:local-command|bash)-(?:caveat|stdout|stderr)"
)
_TAG = re.compile(rf"\s*<({'|'.join(_TAGS)}|{_NOTICE_TAGS})[ >]")
_TAG_ON_A_LINE = re.compile(rf"^<(?:{'|'.join(_TAGS)}|{_NOTICE_TAGS})[ >]", re.MULTILINE)
_OPENINGS: tuple[tuple[str, Speaker, str], ...] = (
    ("Base directory for this skill:", "order", "skill"),
    ("[IMPORTANT: The user has invoked the ", "order", "skill"),
    ("# AGENTS.md instructions", "order", "rules"),
    ("This session is being continued from a previous conversation", "order", _SUMMARY),
    ("Another language model started to solve this problem", "order", _SUMMARY),
    ("The conversation history before this point was compacted", "order", _SUMMARY),
    ("Here is a summary of the conversation to date:", "order", _SUMMARY),
    ("[CONTEXT COMPACTION", "order", _SUMMARY),
    ("[CONTEXT SUMMARY]", "order", _SUMMARY),
    ("Message Type: NEW_TASK", "order", TASK),
    (_FORK, "order", TASK),
    ("[Subagent Context]", "order", TASK),
    ("[Continuing toward ", "order", "environment"),
    ("[ASYNC DELEGATION ", "agent", JOB_REPORT),
    ("[System: ", "client", ""),
    ("[System note: ", "client", ""),
    ("[Note: model was just switched", "client", ""),
    ("[Inter-session message]", "agent", _AGENT_MESSAGE),
    ("The following is a summary of a branch", "order", _SUMMARY),
    ("[IMPORTANT: Background process ", "agent", JOB_REPORT),
    ("[Your active task list was preserved", "client", ""),
    ("Called the Read tool with the following input", "client", ""),
    ("[Request interrupted by user", "client", ""),
)
_FROM_AN_AGENT = re.compile(
    r"Message Type: [A-Z_]+\b|(?:Another Claude session|The coordinator) sent a message(?::| while )"
)
# Where the user's own words follow a host's in one text.
_USER_GOES_ON = re.compile(
    r"\A\[Request interrupted by user[^\]\n]*\]|\A\[(?:System note|Note): [^\n]*\]$"
    r"|^--- END OF CONTEXT SUMMARY[^\n]*"
    r"|^The user has provided the following instruction alongside the skill invocation:",
    re.MULTILINE,
)
_OPENCODE_FILE = re.compile(r"<path>[^\n]*</path>\n(?:<type>|<content>)")
_OPENCLAW_NOTICE = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"
_RULES_FILE = re.compile(
    r"^(?:Contents of|Instructions from:) (\S[^\n]{0,500}?(?:(?:CLAUDE|AGENTS|MEMORY)(?:\.local)?\.md"
    r"|[/\\]rules[/\\][^\n]{1,200}?\.md"
    r"|(?= \((?:project|user's private)[\w ]* instructions)))",
    re.MULTILINE,
)
_STANDING_NOTICE = re.compile(r"SessionStart\S* hook|The following skills (?:were invoked|are available)")
_TYPED_MEANWHILE = re.compile(
    r"(?:<system-reminder>\s*)?The user sent (?:a new|the following) message[^\n]{0,60}:\n"
)
_CLIENTS_AFTERWORD = re.compile(
    r"\n\n(?:This is how Claude Code surfaces|IMPORTANT: After completing your current task"
    r"|Please address this message)[^\n]*\s*\Z"
)
_SLASH_COMMAND = re.compile(
    r"\s*(<command-message>.*?)?<command-name>/?([^<]*)</command-name>(?:.*?<command-args>(.*)</command-args>)?",
    re.DOTALL,
)
_PRINTED = re.compile(r"Ran `[^\n]*`\n(?:```|\(no output\))|[A-Z]\w{1,30} hook feedback:")
_BLOCK = re.compile(r"^(`{3,})([^`\n]*)\n(.*?)\n\1$", re.DOTALL | re.MULTILINE)

_STEER = re.compile(
    r"\n\n\[OUT-OF-BAND USER MESSAGE[^\n]*\]\n(.*?)\n\[/OUT-OF-BAND USER MESSAGE\]", re.DOTALL
)
_STEER_END = "[/OUT-OF-BAND USER MESSAGE]"
_REFUSALS = (
    "The user doesn't want to proceed with this tool use",
    "The user rejected permission to use",
    "Permission for this tool use was denied",
    "The user denied this operation",
)
_NO_ANSWER = re.compile(
    r'request_user_input (?:is|was) |\{"error": ?"'
    r"|.{0,1000}(?:[Tt]he user (?:did not provide a response|dismissed this)|\[user did not respond)",
    re.DOTALL,
)
_REASON = re.compile(
    r"(?:[Tt]he user said:\n|following feedback: |<feedback>)"
    r"(.+?)(?:\n\nNote: The user's next message|</feedback>|\Z)",
    re.DOTALL,
)
_QUESTION_TOOL = re.compile(
    r"(?:ask|request)(?:the|for)?(?:user|human|followup|clarification|question)(?:question|input)?s?"
    r"|(?:get)?(?:user|human)(?:input|assistance)|clarify|question(?:naire)?|human"
)
_SKILL_TOOL = re.compile(r"(?:load|use|read|activate)?skill(?:view)?")
_AGENT_TOOL = re.compile(r"agent|task|waitagent|delegatetask")
_HANDOFF_IN_SCRIPT = re.compile(rf"tools\.\w*elbowroom\w*recall\([^)]{{0,40}}{HANDOFF_REF}")
_LAUNCHED = ("Launching skill:", "Async agent launched")


def root_of(text: str) -> str | None:
    """The reference to everything that a digest stands for; `None` if the text is no digest."""
    found = _ROOT.match(text)
    return found[1] if found else None


def stored_digest(text: str) -> tuple[str, str] | None:
    """The root of a digest that a host has stored, perhaps under a heading, and what it has put after it."""
    found = _ROOT_ON_A_LINE.search(text) if OPENING in text else None
    return found and (found[1], after_digest(text[found.start(1) - len(OPENING) :]))


def after_digest(text: str) -> str:
    """What a host has joined to a digest. The last closing counts, since quoted output may hold another."""
    _, closing, rest = text.rpartition(CLOSING)
    return rest.strip() if closing and root_of(text) else ""


def label_of(speaker: Speaker, name: str, turn: int | None = None) -> str:
    """What stands on the fence around a speaker's words."""
    who = {
        "unsure": "marked as typed by a person, but not certain",
        "order": "standing order",
        "agent": "another agent",
        "client": "client notice",
    }.get(speaker, speaker)
    return ", ".join(filter(None, (who, "" if turn is None else f"turn {turn}", name[:120])))


def typed_text(message: Message) -> str:
    """What a person typed in a message."""
    if message.role != "user":
        return ""
    texts = (part.text for part in message.parts if isinstance(part, Text))
    return "\n".join(voice.text for text in texts for voice in voices_in(text) if voice.speaker == "user")


def is_typed_meanwhile(message: Message) -> bool:
    """Whether a system message only relays what the user typed during a tool round."""
    return message.role == "system" and _TYPED_MEANWHILE.match(message.text) is not None


def opens_with_a_task(system_prompt: str, messages: Sequence[Message]) -> bool:
    """Whether Claude Code marks this as a subagent's request. A fork begins with its parent's history."""
    return "cc_is_subagent=true" in system_prompt.partition("\n")[0] and not any(
        _FORK in message.text for message in messages if message.role == "user"
    )


def opens_command(text: str) -> str:
    """The name of a slash command whose prompt the client sends next; empty for any other text."""
    found = _SLASH_COMMAND.match(text)
    return found[2] if found and found[1] else ""


def voices_in(text: str) -> Iterator[Voice]:
    """The parts of a text that was sent in the user's role."""
    # A user may also open with a marker, to ask about it.
    if text.startswith(MARK) and (text.rstrip().endswith("]") or _OWN_BLOCKS.match(text)):
        yield from _in_own_text(text)
        return
    before, begun, rest = text.partition(_OPENCLAW_NOTICE[0])
    if begun:
        notice, ended, after_notice = rest.rpartition(_OPENCLAW_NOTICE[1])
        if ended:
            yield from voices_in(before)
            yield Voice("client", begun + notice + ended)
            text = after_notice
    notices, start = _notices_from(text, 0)
    yield from notices
    rest, after = _without_notices_at_end(text[start:])
    if rest := rest.strip():
        voice = _untagged(rest)
        # A quoted file can close a notice and open another, with any words between.
        if notices and after and voice.speaker == "user":
            voice = Voice("unsure", rest, "between two notices")
        if voice.speaker in ("order", "client") and (words := _USER_GOES_ON.search(rest)):
            yield voice._replace(text=rest[: words.end()])
            voice = Voice("user", rest[words.end() :].strip())
        if voice.text:
            yield voice
    yield from after


def _untagged(text: str) -> Voice:
    for opening, speaker, name in _OPENINGS:
        if text.startswith(opening):
            if opening.startswith(("Base directory", "# AGENTS")):
                name = f"{name}: {text.partition(chr(10))[0].removeprefix(opening).strip()}"
            return Voice(speaker, text, name)
    if _TYPED_MEANWHILE.match(text):
        return _notice("system-reminder", text)
    if command := _SLASH_COMMAND.match(text):
        # A command that the client handles by itself, such as /copy, asks nothing of the model.
        is_prompt, arguments = command[1], (command[3] or "").strip()
        return Voice("user", f"/{command[2]} {arguments}".strip() if is_prompt or arguments else "")
    if _FROM_AN_AGENT.match(text):
        return Voice("agent", text, _AGENT_MESSAGE)
    if _OPENCODE_FILE.match(text):
        return Voice("client", text, ATTACHED)
    return Voice("client" if _PRINTED.match(text) else "user", text)


def _end_of_notice(text: str, start: int, tag: str) -> int:
    """A notice may quote its own closing tag, so the last one before the next notice counts. -1 if none."""
    closing = f"</{tag}>"
    ends = []
    for found in re.compile(rf"{closing}(?=[ \t\r]*$)|^<{tag}[ >]", re.MULTILINE).finditer(text, start):
        if found[0] == closing:
            ends.append(found.end())
        elif ends:
            break
    if ends:
        return ends[-1]
    first = text.find(closing, start)
    return first + len(closing) if first >= 0 else -1


def _notices_from(text: str, start: int) -> tuple[list[Voice], int]:
    """The notices that follow one another from `start` on, and where they end."""
    found = []
    while (tag := _TAG.match(text, start)) and (end := _end_of_notice(text, tag.end(), tag[1])) >= 0:
        found.append(_notice(tag[1], text[start:end].strip()))
        start = end
    return found, start


def _without_notices_at_end(text: str) -> tuple[str, list[Voice]]:
    if not text.rstrip().endswith(">"):
        return text, []
    searched = 0
    for tag in islice(_TAG_ON_A_LINE.finditer(text), _MOST_TAGS):
        if tag.start() >= searched:
            notices, searched = _notices_from(text, tag.start())
            if notices and not text[searched:].strip():
                return text[: tag.start()], notices
    return text, []


def _notice(tag: str, text: str) -> Voice:
    if tag in _TAGS:
        speaker, name = _TAGS[tag]
        return Voice(speaker, text, name)
    if tag == "file":
        return Voice("client", text, ATTACHED)
    if tag == "channel":  # a chat with the user, or any other source of events
        return Voice("unsure", text, "through a channel")
    if typed := _TYPED_MEANWHILE.match(text):
        words = text[typed.end() :].removesuffix("</system-reminder>")
        return Voice("user", _CLIENTS_AFTERWORD.sub("", words).strip(), MID_TURN)
    inside = text.partition(">")[2].lstrip()
    if inside.startswith("[SYSTEM NOTIFICATION") and (wrapped := _TAG_ON_A_LINE.search(inside)):
        inside = inside[wrapped.start() :]
    if inside.startswith(("<", "Another Claude session", "The coordinator sent")):
        inner = _notices_from(inside, 0)[0] or [_untagged(inside)]
        if inner[0].speaker == "agent":
            return Voice("agent", text, inner[0].name)
    if paths := _RULES_FILE.findall(text):
        return Voice("order", text, "rules: " + ", ".join(paths))
    if _STANDING_NOTICE.match(inside):
        return Voice("order", text, "notice")
    return Voice("client", text)


def _in_own_text(text: str) -> Iterator[Voice]:
    """A digest or hand-off whose originals are not at hand. Its blocks keep the speakers that they name."""
    body, closing, rest = text.rpartition(CLOSING)
    for block in _BLOCK.finditer(body if closing else text):
        who, _, detail = block[2].partition(", ")
        name = re.sub(r"^turns? [\d-]+(?:, (?:latest|earlier))?(?:, )?", "", detail)
        for speaker in get_args(Speaker):
            if who == label_of(speaker, ""):
                yield Voice(speaker, block[3], name)
        if who.startswith(("notes", "summary")):
            yield Voice("order", block[3], _SUMMARY)
    if closing and rest.strip():
        yield from voices_in(rest.strip())


def _loads_handoff(call: Call) -> bool:
    if call.name == "exec" and isinstance(script := call.arguments, str):
        return script.count("tools.") == 1 and _HANDOFF_IN_SCRIPT.search(script) is not None
    return is_own_tool(call.name) and bool(handoff_asked(call.arguments))


def _in_loaded_handoff(result: str) -> Iterator[Voice]:
    """Codex passes an MCP tool's result on as JSON, behind a few lines of its own."""
    start = result.find(HANDOFF_OPENING)
    if start > 0 and result[start - 1] == '"':
        try:
            result, start = json.JSONDecoder().raw_decode(result, start - 1)[0], 0
        except ValueError:
            return
    if start >= 0 and CLOSING in result:
        yield from _in_own_text(result[start : result.rindex(CLOSING) + len(CLOSING)])


def voices_in_block(block: Opaque) -> Iterator[Voice]:
    """The words in a provider's own summary, or in a message that it has routed between agents."""
    content = json.loads(block.text).get("content") if block.kind in ("compaction", "agent_message") else None
    if isinstance(content, str):
        yield Voice("order", content, "summary of earlier turns, by the provider")
    elif isinstance(content, list):
        text = "\n".join(str(one["text"]) for one in content if isinstance(one, dict) and "text" in one)
        voice = _untagged(text)
        yield voice if voice.speaker == "order" else Voice("agent", text, _AGENT_MESSAGE)


def voices_in_result(call: Call, result: Result) -> Iterator[Voice]:
    """What a tool's result passes on from someone else."""
    action = action_of(call)
    text, name = result.text, re.sub(r"[_-]", "", call.name.rpartition("__")[2].lower())
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    if _loads_handoff(call):
        yield from _in_loaded_handoff(text)
        return
    # An MCP server chooses its tools' names and texts, so it could pose as the user.
    user: Speaker = "unsure" if call.name.startswith("mcp__") else "user"
    text, after = _without_notices_at_end(text)
    steers = list(_STEER.finditer(text, 0, text.rfind(_STEER_END) + len(_STEER_END)))
    text = text[: steers[0].start()] if steers else text
    if heading := HEADING.match(text):
        text = text[heading.end() :]

    if text.startswith(_REFUSALS):
        # Without the mark of a failure, which the Chat format lacks, a file could have said this.
        if (reason := _REASON.search(text)) and user == "user":
            is_sure = result.failed or action.kind not in ("read", "run", "search", "web")
            yield Voice("user" if is_sure else "unsure", reason[1].strip(), f"refusing a call of {call.name}")
    elif result.failed or text.startswith(_LAUNCHED) or is_stub(text) or _NO_ANSWER.match(text):
        pass
    elif _QUESTION_TOOL.fullmatch(name):
        yield from _answers(call, arguments, text, user)
    elif name == "exitplanmode" and (plan := text.partition("## Approved Plan")[2] or arguments.get("plan")):
        yield Voice(
            "order", re.sub(r"\A[^\n]{0,30}:\n", "", str(plan)).strip(), "plan that the user approved"
        )
    elif name == "attemptcompletion" and (reason := _REASON.search(text)):
        yield Voice(user, reason[1].strip(), "answering")
    elif _SKILL_TOOL.fullmatch(name):
        yield Voice("order", text, f"skill: {' '.join(map(str, arguments.values()))}")
    elif action.kind == "read" and "".join(action.paths[:1]).endswith(("/SKILL.md", "\\SKILL.md")):
        if not outcome_of(action, result).failed:
            name = f"skill: {action.paths[0]}" if action.is_whole else f"skill, from {action.paths[0]}"
            yield Voice("order", output_of(text), name)
    elif _AGENT_TOOL.fullmatch(name):
        yield Voice("agent", text, JOB_REPORT)

    # Hermes' tools answer in JSON, so what follows a whole JSON value is not theirs.
    is_certain = bool(steers) and isinstance(_json_in(text), dict) and call.name not in ("Bash", "Read")
    for steer in steers:
        yield Voice(user if is_certain else "unsure", steer[1], MID_TURN)
    for voice in after:
        if voice.speaker == "user":
            yield Voice("unsure", voice.text, "at the end of a tool's output")
        elif voice.speaker == "agent" or (voice.name.startswith("rules") and call.name in ("Read", "read")):
            yield voice


def is_refusal(result: Result) -> bool:
    """Whether the user stopped the call, so that it never ran."""
    return result.failed and result.text.startswith(_REFUSALS)


def _json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _answers(call: Call, arguments: dict[str, Any], text: str, user: Speaker) -> Iterator[Voice]:
    """The questions are the assistant's words, and only the answers the user's."""
    asked = arguments.get("questions")
    questions = [one for one in asked if isinstance(one, dict)] if isinstance(asked, list) else [arguments]
    answers = [_answer_to(question, questions, text) for question in questions]
    if not any(answers):
        yield Voice("assistant", call.text, "asking")
        yield Voice(user, text, "answering, as the client reported it")
        return
    for question, answer in zip(questions, answers, strict=True):
        lines = [str(question.get("question", ""))]
        options = question.get("options") or question.get("choices")
        for option in options if isinstance(options, list) else ():
            if isinstance(option, dict):
                option = ": ".join(str(option[key]) for key in ("label", "description") if key in option)
            lines.append(f"- {option}")
        yield Voice("assistant", "\n".join(lines), "asking")
        if answer:
            yield Voice(user, answer, "answering")


def _answer_to(question: dict[str, Any], questions: list[dict[str, Any]], text: str) -> str:
    if isinstance(reply := _json_in(text), dict):
        by_id = reply.get("answers")
        given = by_id.get(str(question.get("id"))) if isinstance(by_id, dict) else reply.get("user_response")
        given = given.get("answers") if isinstance(given, dict) else given
        return "\n".join(map(str, given)) if isinstance(given, list) else str(given or "")
    answer = text.partition(f'"{question.get("question")}"="')[2]
    for other in questions:
        answer = answer.partition(f'", "{other.get("question")}"="')[0]
    return re.sub(r'"?\. You can now continue[^\n"]*\s*\Z', "", answer)
