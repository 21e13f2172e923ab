"""Find the call that each result answers.

Some agents have no tool calls: the model writes a command in its text, and the output comes back as a user
message. Such a command is read as a call with an empty id.
"""

from __future__ import annotations

import re

from elbowroom.conversation.messages import Call, Message, Result

# Cline and its forks head each output so. With the tools that speak to the user, the answer is the user's.
_HEADING = (
    r"\[(?!attempt_completion|ask_followup_question|\w+_mode_respond)\w{1,40}(?: for [^\n]{1,300})?\] Result:"
)
HEADING = re.compile(_HEADING + r"\n?")
_OBSERVATION = re.compile(
    r"\s{0,8}(?:<(?:returncode|exit_?code|output|stdout|observation|tool_(?:response|result|output)"
    r"|function_results?|execution_result|bash-stdout)[ >]"
    r"|(?:observation|execution result(?: of \[[^\]\n]{1,80}\])?|(?:command|tool) (?:output|result)"
    r"|exit ?(?:code|status))[ \t]*:"
    rf"|{_HEADING})",
    re.IGNORECASE,
)
_COMMAND = re.compile(
    r"^```(?:\w*(?:bash|shell|command)\w*|sh|zsh|console)?[ \t]*\r?\n(?P<fenced>.{1,100000}?)\r?\n```"
    r"|<(?P<tag>execute\w*|bash|command|tool_call)>(?P<tagged>(?:(?!<(?P=tag)>).){1,100000}?)</(?P=tag)>"
    r"|^Action(?: Input)?:[ \t]*(?P<line>[^\n]+)",
    re.DOTALL | re.MULTILINE,
)
_FILE_TOOL = re.compile(r"^<(\w{1,40})>\s{0,20}<path>([^<\n]{1,500})</path>", re.MULTILINE)
_FUNCTION = re.compile(r"<function=(\w{1,60})>")
_SEARCHED_CHARS = 120_000


def is_observation(text: str) -> bool:
    return _OBSERVATION.match(text) is not None


def _tagged_call(said: str) -> Call | None:
    if tool := _FILE_TOOL.search(said):
        arguments = {"path": tool[2].strip()}
        content, closing, _ = said[tool.end() :].partition("<content>")[2].rpartition("</content>")
        return Call(
            "", tool[1], {**arguments, "content": content.removeprefix("\n")} if closing else arguments, ""
        )
    if function := _FUNCTION.search(said):
        fields = (field.partition(">") for field in said[function.end() :].split("<parameter=")[1:])
        return Call(
            "",
            function[1],
            {key: rest.partition("</parameter>")[0].strip("\n") for key, _, rest in fields},
            "",
        )
    return None


def command_call(said: str) -> Call:
    """The command in an assistant's text. It has no text of its own, since `said` holds it."""
    if call := _tagged_call(said):
        return call
    command = ""
    for found in _COMMAND.finditer(said[-_SEARCHED_CHARS:]):
        command = found["fenced"] or found["tagged"] or found["line"]
    return Call("", "shell", {"command": command.strip()}, "")


def may_be_command(said: str) -> bool:
    return any(sign in said for sign in ("```", "</", "{", "Action"))


class CallLog:
    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._said = ""
        self._has_tools = False

    def see(self, message: Message) -> None:
        if message.role == "assistant":
            self._said = message.text
            self._calls.pop("", None)
            self._calls.update((call.id, call) for call in message.calls)
            self._has_tools = self._has_tools or any(call.id for call in message.calls)

    def call_for(self, result: Result) -> Call:
        if not result.call_id and "" not in self._calls:
            self._calls[""] = command_call(self._said)
        return self._calls.get(result.call_id) or Call(result.call_id, "unknown tool", {}, "")

    def is_typed(self, result: Result, message: Message) -> bool:
        """A person too may open with "Exit code:" or "Observation:", where no command can have been run."""
        if result.call_id or message.role != "user" or not result.text.lstrip()[:1].isalpha():
            return False
        return self._has_tools or not may_be_command(self._said)
