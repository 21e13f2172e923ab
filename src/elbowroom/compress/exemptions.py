"""The ways out: the calls whose output is left whole.

The hooks use this at every tool call, so it imports almost nothing.
"""

from __future__ import annotations

from elbowroom._base.patterns import pattern
from elbowroom.conversation import shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, TypeVar

    Key = TypeVar("Key")

SWITCH = "ELBOWROOM_COMPRESS_OUTPUTS"

_OFF = ("off", "false", "no", "0", "disabled")
_ASSIGNMENT = pattern(rf"""(?<!\w){SWITCH} ?= ?\\?["']?(\w+)""")
_BREAKS = str.maketrans(dict.fromkeys(";|&()'\"`", " "))
_LONGEST_MATCHED = 8_000
_LOOKS_REMEMBERED = 8


def _is_off(value: str) -> bool:
    return value.strip().lower() in _OFF


class Exemptions:
    """From the table `[compress]` of the settings, the environment, and the command itself.

    In a pattern, `*` stands for any text. That of a command matches whole words anywhere in it.
    """

    def __init__(self, table: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self._is_off = not table.get("enabled", True) or _is_off(environment.get(SWITCH, ""))
        self._commands: Sequence[str] = table.get("exclude_commands", ())
        self._tools: Sequence[str] = table.get("exclude_tools", ())

    def cover(self, tool: str, command: str) -> bool:
        if self._is_off or (SWITCH in command and any(map(_is_off, _ASSIGNMENT.findall(command)))):
            return True
        if not self._commands and not self._tools:
            return False
        from fnmatch import fnmatchcase

        words = f" {_spaced(command[:_LONGEST_MATCHED])} "
        return any(fnmatchcase(tool.lower(), _literal(name).lower()) for name in self._tools) or any(
            fnmatchcase(words, f"*[ /]{_literal(_spaced(part))} *") for part in self._commands
        )


def _spaced(command: str) -> str:
    return " ".join(command.translate(_BREAKS).split())


def _literal(text: str) -> str:
    return text.strip().replace("[", "[[]").replace("?", "[?]")


def only_looks(command: str) -> bool:
    return bool(shell.own_subcommand(command)) or shell.command_kind(command) in (shell.LOOK, shell.WAIT)


def after_call(recent: Sequence[Key], call: Key, *, looks: bool) -> list[Key]:
    """The calls that the agent would now be making again.

    An agent that repeats a call, and has only looked at things since, wants more than it was shown. After any
    other call, such as an edit, the same command is a new run.
    """
    return [*recent[:1], *[*recent[1:], call][-_LOOKS_REMEMBERED:]] if looks else [call]
