"""What the audit works with: its options, a set-up's components and servers, and the weight of each."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from rich.cells import cell_len

from elbowroom._base.fields import text_at, texts_at
from elbowroom.audit.files import Json
from elbowroom.models import ModelTable
from elbowroom.settings import Thresholds, model_table, read_settings

CLIENTS = ("claude-code", "codex")


@dataclass(frozen=True)
class Options:
    client: str = "claude-code"
    model: str = ""  # empty: the one that the settings choose
    project_only: bool = False
    plugin_dirs: tuple[str, ...] = ()
    probe: bool = False
    probe_seconds: float = 30
    keep: tuple[str, ...] = ()  # patterns of names that always count as needed
    thresholds: Thresholds = field(default_factory=Thresholds)
    models: ModelTable = ModelTable()  # noqa: RUF009 (never changed)

    def keeps(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.keep)


def configured_options(client: str) -> Options:
    """The defaults under the `[audit]` table of the user's settings."""
    settings = read_settings("audit").audit
    return Options(client, models=model_table(), keep=settings.keep, thresholds=settings)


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
    shared: tuple[tuple[str, int], ...] = ()  # headings and their sizes, sent once for all that have them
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

    @property
    def key(self) -> tuple[Kind, str, str]:
        """The same in every reading of a set-up."""
        return self.kind, self.name, self.path


class Switch(NamedTuple):
    """A change to the settings: a value to set, or an item to add to a list."""

    keys: tuple[str, ...]
    value: object
    appends: bool = False
    subjects: tuple[Component, ...] = ()  # what it is meant to take out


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


TOKENS_KEPT_OF_A_SKILL = 5_000
TOKENS_KEPT_OF_ALL_SKILLS = 25_000
_CHARS_PER_TOKEN = 4  # the client's own reckoning, in any script

RELOADED = "reloaded"
_UNTIL_READ = "dropped until a file is read"


def after_compaction(component: Component, client: str) -> str:
    if not component.is_active or (component.kind is Kind.STYLE and component.state is not State.RESIDENT):
        return ""
    if component.kind in (Kind.SKILL, Kind.COMMAND):
        if client != "claude-code":
            return _UNTIL_READ
        return "truncated" if len(component.body) > TOKENS_KEPT_OF_A_SKILL * _CHARS_PER_TOKEN else RELOADED
    if component.kind is Kind.HOOK:
        return RELOADED if component.runs_again else "dropped"
    return _UNTIL_READ if component.state is State.ON_DEMAND else RELOADED


Changes = Mapping[Component, Load | None]  # None takes the component out

TOKENS_FOR_AN_UNKNOWN_TOOL = 500
# The client's own wording is English prose.
CHARS_PER_FRAMING_TOKEN = 3.2
# A flat figure keeps the token count the same wherever the project is checked out.
_TOKENS_FOR_A_PATH = 16
_SAMPLE_CHARS = 1500


class Size(NamedTuple):
    chars: int = 0
    tokens: int = 0


class Weights(NamedTuple):
    loads: dict[Component, Load]
    undescribed: list[Component]  # skills that lose their description to the list's budget


def _width(line: str) -> int:
    """The list's budget is in terminal columns, so a Chinese character or an emoji counts twice."""
    return len(line) if line.isascii() else cell_len(line)


def _shorten_list(loads: dict[Component, Load], rules: SkillList) -> list[Component]:
    """Descriptions are kept whole or dropped: used skills first, then whatever still fits."""
    listed = [component for component in loads if component.bare_line]
    room = rules.budget - rules.built_in_width - sum(_width(each.bare_line) + 1 for each in listed)
    undescribed = []
    for component in sorted(listed, key=lambda each: -rules.priority.get(each.name, 0)):
        extra = _width(loads[component].text) - _width(component.bare_line)
        if extra <= max(room, 0):
            room -= extra
        else:
            undescribed.append(component)
            loads[component] = loads[component]._replace(text=component.bare_line)
    for width in rules.yielding_widths:
        if width <= room:
            room -= width
        elif listed:
            # The client's own entry gives way. That goes to the account of the largest one that stays.
            largest = max(listed, key=lambda each: loads[each].chars)
            loads[largest] = loads[largest]._replace(framing=loads[largest].framing - width)
    return undescribed


def weigh(setup: Setup, changes: Changes | None = None) -> Weights:
    loads: dict[Component, Load] = {}
    headings: set[str] = set()
    for component in setup.components:
        load = (changes or {}).get(component, component.load)
        if load is None or (component.imported_by and component.imported_by not in loads):
            continue
        for heading, chars in component.shared:
            if heading not in headings:
                headings.add(heading)
                load = load._replace(framing=load.framing + chars)
        loads[component] = load
    return Weights(loads, _shorten_list(loads, setup.skill_list) if setup.skill_list else [])


class Scales:
    """Turns loads into tokens. Each text is counted once."""

    def __init__(self, count: Callable[[str], int]) -> None:
        self._count = count
        self._known = {"": 0}

    def tokens(self, text: str) -> int:
        if text not in self._known:
            # Line ends depend on the checkout, and a count should not.
            self._known[text] = self._count(text.replace("\r\n", "\n"))
        return self._known[text]

    def sampled(self, text: str) -> int:
        """For what is not resident: a long text is counted from evenly spaced lines."""
        text = text.replace("\r\n", "\n")
        if (step := len(text) // _SAMPLE_CHARS) < 2:
            return self.tokens(text)
        # An odd step does not fall into the rhythm of text and blank lines.
        sample = "\n".join(text.split("\n")[:: step | 1])
        if len(sample) < _SAMPLE_CHARS / 2:
            return self.tokens(text)
        return round(self.tokens(sample) * len(text) / len(sample))

    def size(self, load: Load) -> Size:
        own = round(load.framing / CHARS_PER_FRAMING_TOKEN) + (_TOKENS_FOR_A_PATH if load.path else 0)
        return Size(load.chars, self.tokens(load.text) + own)

    def total(self, loads: Iterable[Load]) -> Size:
        sizes = [self.size(load) for load in loads]
        return Size(sum(size.chars for size in sizes), sum(size.tokens for size in sizes))

    def resident(self, setup: Setup, changes: Changes | None = None) -> Size:
        return self.total(weigh(setup, changes).loads.values())

    def definition(self, definition: str) -> int:
        return self.tokens(definition) if definition else TOKENS_FOR_AN_UNKNOWN_TOOL

    def on_use(self, component: Component) -> int:
        if component.state is State.RESIDENT or not component.is_active:
            return 0
        return self.sampled(component.body) + sum(
            self.definition(tool.definition) for tool in component.deferred
        )


def saving(before: Size, after: Size) -> Size:
    return Size(before.chars - after.chars, before.tokens - after.tokens)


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
