"""One start of Claude Code: its folders, its settings and its model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from elbowroom._base.fields import items_at, table_at, text_at
from elbowroom._base.home import claude_home, claude_state_path
from elbowroom.audit.components import Issue, Options, Scope
from elbowroom.audit.files import Files, Json, ancestry, is_inside, repository_root
from elbowroom.configfiles import claude
from elbowroom.configfiles.claude import Layer, Settings, is_true, settings_paths
from elbowroom.models import ModelTable, canonical_name

_SMALL_WINDOW = 200_000
# Older models get a much longer system prompt, so the switches that cut it weigh more.
_LONG_PROMPT = re.compile(r"claude-(3|(opus|sonnet|haiku)-4(-[0-7])?$|sonnet-5$)")


class _Permissions(TypedDict, total=False):
    allow: list[Any]
    deny: list[Any]
    ask: list[Any]
    defaultMode: Literal["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"]


class _Checked(TypedDict, total=False):
    """One wrong value among these makes the client pass over the whole file."""

    alwaysThinkingEnabled: bool
    autoMemoryEnabled: bool
    claudeMdExcludes: list[str]
    cleanupPeriodDays: int
    disableBundledSkills: bool
    enabledPlugins: dict[str, bool | list[str]]
    env: dict[str, Any]
    includeCoAuthoredBy: bool
    includeGitInstructions: bool
    language: str
    model: str
    outputStyle: str
    permissions: _Permissions
    skillListingBudgetFraction: Annotated[float, msgspec.Meta(gt=0, le=1)]
    skillListingMaxDescChars: Annotated[int, msgspec.Meta(gt=0)]
    skillOverrides: dict[str, Literal["on", "name-only", "user-invocable-only", "off"]]
    statusLine: dict[str, Any]


def fatal_flaw(values: Json) -> str:
    """Why the client would ignore this file, or nothing."""
    try:
        msgspec.convert(values, _Checked)
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    for group in items_at(table_at(values, "hooks"), "PreToolUse"):
        if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
            return "an entry of `hooks.PreToolUse` has no `hooks` list"
    return ""


def _main_checkout(root: str, files: Files) -> str:
    """The checkout that a linked worktree was made from. The two share memory and local settings."""
    marker = os.path.join(root, ".git")
    text = os.fsdecode(files.read(marker, 4096) or b"") if os.path.isfile(marker) else ""
    linked = re.match(r"gitdir: (.+)[/\\]\.git[/\\]worktrees[/\\]", text)
    return os.path.normpath(os.path.join(root, linked[1])) if linked else root


class Place:
    def __init__(self, directory: str, files: Files, options: Options, local: Json | None = None) -> None:
        """`local` stands in for the project's local settings, to see what a change to them would do."""
        self.directory, self.files, self.options = directory, files, options
        self.personal = not options.project_only
        self.config, self.managed = os.path.abspath(claude_home()), claude.MANAGED_FOLDER
        self.repository = repository_root(directory)
        self.checkout = _main_checkout(self.repository, files) if self.repository else directory
        self.issues: list[Issue] = []
        self.settings = Settings(self._layers(local), os.environ if self.personal else {})

        self.state_path = claude_state_path()
        self.state = (self.personal and files.json(self.state_path)) or {}
        projects = table_at(self.state, "projects")
        keys = (
            spelling for each in (self.checkout, directory) for spelling in (each, each.replace("\\", "/"))
        )
        self.project_state = next((table_at(projects, key) for key in keys if key in projects), {})

        chosen = options.model or self.settings.variable("ANTHROPIC_MODEL") or self.settings.get("model")
        self.model: str = chosen or "default"
        self.has_long_prompt = bool(_LONG_PROMPT.match(canonical_name(self.model)))
        capped = is_true(self.settings.variable("CLAUDE_CODE_DISABLE_1M_CONTEXT"))
        # The client sizes its lists by the window that it believes in. It never sees a declared one.
        self.assumed_window = ModelTable().window(self.model) or _SMALL_WINDOW
        self.window = options.models.window(self.model) or _SMALL_WINDOW
        if capped:
            self.assumed_window, self.window = _SMALL_WINDOW, min(self.window, _SMALL_WINDOW)

    def _layers(self, local: Json | None) -> Iterator[Layer]:
        paths, seen = settings_paths(self.directory), set()
        # The main checkout's local settings hold in its subfolders and worktrees too, and win there.
        shared = ("local", settings_paths(self.checkout)["local"])
        *weaker, managed = paths.items()
        for scope, path in (*weaker, shared, managed):
            if (scope != Scope.PROJECT and not self.personal) or path in seen:
                continue
            seen.add(path)
            values = local if path == paths["local"] and local is not None else self.files.json(path)
            flaw = fatal_flaw(values) if values else ""
            if flaw:
                self.files.warn(path, f"is ignored as a whole: {flaw}")
            if flaw or (values is None and os.path.isfile(path)):
                message = f"The client ignores this whole settings file: {flaw or 'it is not valid JSON'}."
                self.issues.append(Issue("ineffective-setting", path, message, "Mend the file."))
            elif values:
                yield Layer(scope, path, values)

    def scope_of(self, folder: str) -> Scope:
        return Scope.PROJECT if folder == self.directory else Scope.PARENT

    def chain(self) -> list[str]:
        """The folders whose instructions and servers count, outermost first."""
        return (ancestry(self.directory)[-2::-1] if self.personal else []) or [self.directory]

    def is_in_outer_checkout(self, folder: str) -> bool:
        """Above a worktree that is nested in its main checkout, the client skips checked-in instructions."""
        worktree = self.repository or self.checkout
        is_nested = worktree != self.checkout and is_inside(worktree, self.checkout)
        return is_nested and is_inside(folder, self.checkout) and not is_inside(folder, worktree)

    def roots(self, name: str) -> list[tuple[Scope, str]]:
        """Where `agents`, `skills` and the like are kept. Above the project, a repository or home ends it."""
        found = []
        if self.personal:
            found += [(Scope.MANAGED, os.path.join(self.managed, ".claude")), (Scope.USER, self.config)]
        home = self.files.real(os.path.expanduser("~"))
        for folder in reversed(self.chain()):
            if folder == home and self.personal:
                break
            found.append((self.scope_of(folder), os.path.join(folder, ".claude")))
            if folder == self.repository:
                # A worktree that lacks such a folder uses the main checkout's.
                is_borrowed = folder != self.checkout and not os.path.exists(os.path.join(found[-1][1], name))
                if is_borrowed and self.personal:
                    found.append((Scope.PARENT, os.path.join(self.checkout, ".claude")))
                break
        return [(scope, os.path.join(folder, name)) for scope, folder in found]

    def shown(self, path: str) -> str:
        """A short name for a file."""
        for folder, sign in ((self.directory, ""), (os.path.expanduser("~"), "~/")):
            if path.startswith(prefix := os.path.join(folder, "")):
                return sign + path.removeprefix(prefix).replace(os.sep, "/")
        return path

    def memory_folder(self) -> str:
        for layer in reversed(self.settings.layers):
            if layer.scope != Scope.PROJECT and (chosen := text_at(layer.values, "autoMemoryDirectory")):
                return os.path.expanduser(chosen)
        return os.path.join(self.config, "projects", _slug(self.checkout), "memory")


def _slug(path: str) -> str:
    """The client works on UTF-16 units, and ends a long name with a hash in base 36."""
    units = memoryview(path.encode("utf-16", "surrogatepass")).cast("H")[1:]
    slug = re.sub(r"[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(slug) <= 200:
        return slug
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{slug[:200]}-{digits}"
