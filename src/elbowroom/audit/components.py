"""A set-up as the client sees it: components, and what each puts into the window."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from elbowroom.audit.switching import Switch


class Kind(StrEnum):
    INSTRUCTIONS = "instructions"
    RULE = "rule"
    MEMORY = "memory"
    AGENT = "agent"
    SKILL = "skill"
    COMMAND = "command"
    STYLE = "output-style"
    SERVER = "mcp-server"
    HOOK = "hook"
    SETTING = "setting"


class Scope(StrEnum):
    MANAGED = "managed"
    USER = "user"
    PARENT = "parent"
    PROJECT = "project"
    LOCAL = "local"
    PLUGIN = "plugin"


class State(StrEnum):
    RESIDENT = "resident"
    LISTED = "listed"  # its description is resident, and its body comes on use
    NAME_ONLY = "name only"
    DEFERRED = "deferred"
    ON_DEMAND = "on demand"
    OFF = "off"
    NOT_LOADED = "not loaded"


class Load(NamedTuple):
    """What stands in the request for one component."""

    text: str = ""
    framing: int = 0  # characters of the client's own wording; negative where some of it is displaced
    path: str = ""  # an absolute path that the client prints

    @property
    def chars(self) -> int:
        return len(self.text) + self.framing + len(self.path)


class Tool(NamedTuple):
    name: str
    definition: str  # as the API receives it; empty when unknown
    always_load: bool = False


@dataclass(eq=False, slots=True)
class Component:
    kind: Kind
    name: str
    scope: Scope
    path: str
    state: State
    load: Load = Load()  # noqa: RUF009 (immutable)
    shared: tuple[
        tuple[str, int], ...
    ] = ()  # headings, with sizes, that are sent once for all that have them
    note: str = ""  # why it is in this state
    body: str = ""  # a file's text, whether resident or not
    lines: int = 0
    description: str = ""
    bare_line: str = ""  # its line in the skill list when the description does not fit
    plugin: str = ""
    imported_by: Component | None = None
    preloads: tuple[str, ...] = ()  # skills that an agent starts with
    launch: str = ""  # a server's command line or address; it may hold secrets, so it is never shown
    tools: tuple[Tool, ...] = ()  # a server's
    deferred: tuple[Tool, ...] = ()  # those of them that cost only their names until loaded
    estimated: bool = False
    assumed: bool = False  # an estimate with no observation behind it, on which no saving can be promised
    cut: str = ""  # how much of it the client leaves out
    runs_again: bool = False  # a hook, after compaction
    copies: list[str] = field(default_factory=list)

    @property
    def is_active(self) -> bool:
        return self.state not in (State.OFF, State.NOT_LOADED)


class Issue(NamedTuple):
    """Something that a set-up's reader saw to be wrong."""

    check: str
    path: str
    message: str
    advice: str
    component: Component | None = None  # what mending it would remove
    switch: Switch | None = None


class SkillList(NamedTuple):
    """The rules of Claude Code's list of skills."""

    budget: int
    built_in_width: int  # of the client's own entries that are never shortened
    yielding_widths: tuple[int, ...]  # descriptions of its own that get what room is left
    priority: dict[str, float]


@dataclass(slots=True)
class Setup:
    model: str
    window: int | None
    components: list[Component]
    issues: list[Issue] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    skill_list: SkillList | None = None
    recorded_uses: dict[str, int] = field(default_factory=dict)  # the client's own count for each skill
    plugins_with_behaviour: frozenset[str] = frozenset()  # with hooks or language servers
    idle_tools: dict[str, int] = field(default_factory=dict)  # large built-in tools that can be denied

    def active(self, *kinds: Kind) -> list[Component]:
        return [each for each in self.components if each.kind in kinds and each.is_active]
