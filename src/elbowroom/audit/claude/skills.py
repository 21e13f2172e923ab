"""Skills and commands, which share one list with one budget."""

from __future__ import annotations

import os
import re
import time
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from elbowroom._base.fields import table_at, text_at
from elbowroom.audit.claude.instructions import waits_for_paths
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import Plugin
from elbowroom.audit.components import Component, Kind, Load, Scope, SkillList, State
from elbowroom.audit.files import Json
from elbowroom.audit.markdown import Document, parse_document
from elbowroom.models import ModelTable

_LIMIT_BYTES = 1_000_000
_DESCRIPTION_CHARS = 1536
_FIRST_LINE_CHARS = 100
_HIDDEN = ("off", "user-invocable-only")
# The length of each built-in entry.
_BUILT_IN_CHARS = {
    "dataviz": 1447,
    "update-config": 707,
    "keybindings-help": 248,
    "code-review": 1075,
    "simplify": 188,
    "fewer-permission-prompts": 191,
    "loop": 344,
    "claude-api": 1186,
    "workflow-authoring": 252,
    "run": 368,
    "plugin-authoring": 275,
    "init": 67,
    "security-review": 90,
}
_YIELDING = ("init", "security-review")
_UNCOUNTED_LINE_ENDS = {"claude-api": 2}
# With one of these skills, the Bash tool's description tells the model to run it before each commit.
_COMMIT_HINT_CHARS = {"simplify": 87, "verify": 85}
_SIGNS_IN_ORDER = {ord(sign): rank for rank, sign in enumerate(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$", 1)}
_CONTROL = re.compile(r"[\0-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060\ufe0e\ufe0f\ufeff]")
_WORKFLOW = re.compile(r"""\b(name|description)["']?\s{0,9}:\s{0,9}(["'`])(.{0,2000}?)(?<!\\)\2""")


class _Source(NamedTuple):
    kind: Kind
    name: str
    scope: Scope
    path: str
    plugin: Plugin | None = None
    declaration: Json | None = None  # of a command that its plugin's manifest spells out


def _alphabetical(source: _Source) -> tuple[str, str]:
    """Close to JavaScript's `localeCompare`. The order decides who keeps a description."""
    letters = unicodedata.normalize("NFD", source.name).lower().translate(_SIGNS_IN_ORDER)
    return re.sub("[\u0300-\u036f]", "", letters), source.name.swapcase()


def _skill_files(place: Place, folder: str) -> Iterator[tuple[str, str]]:
    for path, is_folder in place.files.children(folder):
        if is_folder and os.path.lexists(file := os.path.join(path, "SKILL.md")):
            yield os.path.basename(path), file


def _commands(found: list[tuple[str, list[str]]]) -> Iterator[tuple[str, str]]:
    """A folder with a SKILL.md is one command, and its other files are that skill's material."""
    skill_folders = {os.path.dirname(path) for path, parts in found if parts[-1].lower() == "skill"}
    for path, parts in found:
        if parts[-1].lower() == "skill":
            yield ":".join(parts[:-1]) or os.path.basename(os.path.dirname(path)), path
        elif os.path.dirname(path) not in skill_folders:
            yield ":".join(parts), path


def _plugin_skills(place: Place, plugin: Plugin) -> Iterator[tuple[str, str]]:
    declared, default = plugin.paths("skills"), os.path.join(plugin.root, "skills")
    folders = declared if declared and plugin.shares_root else [default, *declared]
    for folder in folders if declared or os.path.isdir(default) else [plugin.root]:
        if os.path.isfile(path := os.path.join(folder, "SKILL.md")):
            document = place.files.document(path, _LIMIT_BYTES)
            yield (document and document.text("name")) or os.path.basename(folder), path
        elif folder != plugin.root or declared:
            yield from _skill_files(place, folder)


def _sources(place: Place, plugins: list[Plugin]) -> Iterator[_Source]:
    """In the order of the list."""
    for scope, folder in place.roots("skills"):
        skills = (_Source(Kind.SKILL, name, scope, path) for name, path in _skill_files(place, folder))
        yield from sorted(skills, key=_alphabetical)
    commands = []
    for scope, folder in place.roots("commands"):
        found = [
            (path, path[len(folder) + 1 : -len(".md")].split(os.sep)) for path in place.files.walk(folder)
        ]
        commands += [_Source(Kind.COMMAND, name, scope, path) for name, path in _commands(found)]
    yield from sorted(commands, key=_alphabetical)
    for scope, folder in place.roots("workflows"):
        for path, _ in place.files.children(folder):
            if path.endswith(".js"):
                yield _Source(Kind.COMMAND, os.path.basename(path).removesuffix(".js"), scope, path)
    for plugin in plugins:
        for name, path in _commands(list(plugin.markdown(place.files, "commands", "commands"))):
            yield _Source(Kind.COMMAND, f"{plugin.name}:{name}", Scope.PLUGIN, path, plugin)
        for name, path, declaration in plugin.spelled_out_commands():
            yield _Source(Kind.COMMAND, f"{plugin.name}:{name}", Scope.PLUGIN, path, plugin, declaration)
    for plugin in plugins:
        for name, path in _plugin_skills(place, plugin):
            name = re.sub(r"[^A-Za-z0-9_-]", "-", name)
            yield _Source(Kind.SKILL, f"{plugin.name}:{name}", Scope.PLUGIN, path, plugin)


def _first_line(body: str) -> str:
    line = re.sub(r"^#+\s+(?=\S)", "", body.lstrip().partition("\n")[0].strip())
    return line if len(line) <= _FIRST_LINE_CHARS else f"{line[: _FIRST_LINE_CHARS - 3]}..."


def _description(source: _Source, document: Document, longest: int) -> str:
    fallback = "Skill" if source.kind is Kind.SKILL else "Custom command"
    text = document.text("description").strip() or _first_line(document.body) or fallback
    if when := ",".join(document.texts("when_to_use")):
        text = f"{text} - {when}"
    text = _CONTROL.sub(" ", text).replace("<", "&lt;").replace(">", "&gt;")
    units = text.encode("utf-16-le", "replace")  # as JavaScript counts
    return text if len(units) <= 2 * longest else f"{units[: 2 * longest - 2].decode('utf-16-le', 'ignore')}…"


def _label(source: _Source, document: Document, taken: set[str]) -> str:
    """A name of its own is shown too, if it can be typed and is free."""
    own = document.text("name")
    if not own or (source.kind is Kind.COMMAND and not source.plugin) or re.search(r"[\s/]", own):
        return source.name
    if source.plugin and not own.startswith(f"{source.plugin.name}:"):
        own = f"{source.name.rpartition(':')[0]}:{own}"
    return source.name if own in taken else f"{source.name} ({own})"


def _held_back(source: _Source, document: Document, override: str) -> tuple[State, str] | None:
    if override == "off":
        return State.OFF, "switched off in skillOverrides"
    if override in _HIDDEN or document.flag("disable-model-invocation"):
        return State.ON_DEMAND, "only the user can call it"
    if source.plugin:
        described = document.text("description").strip() or document.texts("when_to_use")
        return None if described else (State.ON_DEMAND, "without a description, only the user can call it")
    if source.kind is Kind.SKILL and waits_for_paths(document):
        return State.ON_DEMAND, "waits until a file in its `paths` is read"
    return None


def _rules(place: Place, built_in: dict[str, int]) -> SkillList:
    settings = place.settings
    chars_per_token = 4 if ModelTable().tokenizer(place.model) == "claude-1" else 3
    budget = int(
        place.assumed_window * chars_per_token * (settings.get("skillListingBudgetFraction") or 0.01)
    )
    if re.fullmatch(r"[1-9]\d{0,11}", chosen := settings.variable("SLASH_COMMAND_TOOL_CHAR_BUDGET")):
        budget = int(chosen)
    yielding = tuple(built_in[name] - len(f"- {name}") for name in _YIELDING if name in built_in)
    width = sum(chars + 1 - _UNCOUNTED_LINE_ENDS.get(name, 0) for name, chars in built_in.items()) - 1
    priority = {}
    for name, (count, last_used) in recorded_uses(place).items():
        weeks = max(0, time.time() - last_used) / (7 * 86_400)
        priority[name] = count * max(0.5**weeks, 0.1)
    return SkillList(budget, width - sum(yielding), yielding, priority)


def recorded_uses(place: Place) -> dict[str, tuple[int, float]]:
    """How often and when last each skill was used, by the client's own record."""
    uses = {}
    for name in (records := table_at(place.state, "skillUsage")):
        count, last = table_at(records, name).get("usageCount"), table_at(records, name).get("lastUsedAt")
        if type(count) is int and isinstance(last, int | float) and max(abs(count), abs(last)) < 1e18:
            uses[name] = count, last / 1000
    return uses


def _longest_description(place: Place) -> int:
    return int(place.settings.get("skillListingMaxDescChars") or _DESCRIPTION_CHARS)


def _built_in(place: Place) -> dict[str, int]:
    """The built-in entries that the settings leave in the list."""
    if place.settings.get("disableBundledSkills"):
        return {}
    overrides = place.settings.table("skillOverrides")
    if place.settings.get("disableWorkflows") is True:
        overrides["workflow-authoring"] = "off"
    entries = {}
    for name, chars in _BUILT_IN_CHARS.items():
        if overrides.get(name) not in _HIDDEN:
            description = 0 if overrides.get(name) == "name-only" else len(": ") + _longest_description(place)
            entries[name] = min(chars, len(f"- {name}") + description)
    return entries


def hidden_built_in_chars(place: Place) -> int:
    left = _built_in(place)
    return sum(chars - left.get(name, -1) for name, chars in _BUILT_IN_CHARS.items())


def _read(place: Place, source: _Source) -> tuple[_Source, Document | None]:
    content = text_at(source.declaration, "content")
    document = parse_document(content) if content else place.files.document(source.path, _LIMIT_BYTES)
    if document and source.declaration:
        return source, document._replace(fields=document.fields | source.declaration)
    if document and source.path.endswith(".js"):
        # A saved workflow opens with an object that names and describes it.
        fields = {key: value for key, _, value in reversed(_WORKFLOW.findall(document.body[:10_000]))}
        if len(fields) < 2:
            return source, None
        return source._replace(name=fields["name"]), document._replace(fields=fields, body="")
    return source, document


def read_skills(place: Place, plugins: list[Plugin]) -> tuple[list[Component], SkillList]:
    sources = list(_sources(place, plugins))
    taken = {source.name for source in sources} | set(_BUILT_IN_CHARS)
    overrides, built_in = place.settings.table("skillOverrides"), _built_in(place)
    longest = _longest_description(place)
    components: list[Component] = []
    by_file: dict[str, Component] = {}
    by_name: dict[str, Component] = {}
    for source, document in (_read(place, each) for each in sources):
        if document is None:
            continue
        skill = Component(source.kind, source.name, source.scope, source.path, State.LISTED)
        skill.plugin = source.plugin.id if source.plugin else ""
        file = skill.plugin + (source.name if source.declaration else place.files.real(source.path))
        if (first := by_file.setdefault(file, skill)) is not skill:
            if source.path != first.path:
                first.copies.append(source.path)
            continue
        skill.body, skill.lines = document.body, document.lines
        skill.description = _description(source, document, longest)
        components.append(skill)
        override = "" if source.plugin else overrides.get(source.name, "")
        if reason := _held_back(source, document, override):
            skill.state, skill.note = reason
        elif (winner := by_name.setdefault(source.name, skill)) is not skill:
            skill.state, skill.note = State.NOT_LOADED, f"{winner.path} has the same name"
        else:
            framing = 1 + _COMMIT_HINT_CHARS.get(source.name, 0)
            if source.name in built_in:  # it takes the place of the client's own line
                framing -= built_in.pop(source.name) + 1
            if override == "name-only":
                skill.state, skill.note = State.NAME_ONLY, "name-only in skillOverrides"
                skill.bare_line = line = f"- {source.name}"
            else:
                skill.bare_line = f"- {_label(source, document, taken)}"
                line = f"{skill.bare_line}: {skill.description}"
            skill.load = Load(line, framing)
    return components, _rules(place, built_in)


def note_copies(place: Place, components: list[Component]) -> None:
    """Kits ship the same skills for other clients. Claude Code does not read those, so they count once."""
    by_text = {(each.name, each.body): each for each in reversed(components) if each.kind is Kind.SKILL}
    folders = [place.directory, os.path.expanduser("~")] if place.personal else [place.directory]
    for folder in dict.fromkeys(folders):
        for name, path in _skill_files(place, os.path.join(folder, ".agents", "skills")):
            document = place.files.document(path, _LIMIT_BYTES)
            if document and (original := by_text.get((name, document.body))):
                original.copies.append(path)
