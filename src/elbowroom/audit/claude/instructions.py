"""The CLAUDE.md chain with its imports, rules, AGENTS.md as the fallback, and auto-memory.

`claudeMdExcludes` and denied reads keep a file out; both are globs over absolute paths. Of auto-memory,
the start of MEMORY.md is resident, and the topic files wait to be read.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator

from elbowroom._base.fields import texts_at
from elbowroom.audit import markdown
from elbowroom.audit.claude.place import Place
from elbowroom.audit.components import Component, Issue, Kind, Load, Scope, State
from elbowroom.audit.files import is_inside
from elbowroom.audit.markdown import Document
from elbowroom.configfiles.claude import is_true

_GLOB_SIGNS = re.compile(r"[*?\[\]{}()|]")
_SECONDS_FOR_A_MATCH = 0.05
_LIMIT_PATTERN_CHARS = 2000


def pattern_for(path: str) -> str:
    """A pattern for just this file. Backslashes do not escape here, so special signs become `?`."""
    return _GLOB_SIGNS.sub("?", path.replace("\\", "/"))


def denied_reads(place: Place) -> Iterator[str]:
    """`Read(...)` rules, which follow .gitignore's syntax with a few more anchors."""
    for layer in place.settings.layers:
        anchors = {
            "//": "",
            "~/": os.path.expanduser("~"),
            "/": place.config if layer.scope == Scope.USER else place.directory,
            "./": place.directory,
        }
        for rule in texts_at(layer.values.get("permissions"), "deny"):
            if not (read := re.fullmatch(r"Read\((.+?)/?\)", rule)):
                continue
            anchor = next((each for each in anchors if read[1].startswith(each)), "")
            root, rest = pattern_for(anchors.get(anchor, place.directory)), read[1].removeprefix(anchor)
            at_any_depth = anchor in ("", "./") and "/" not in rest
            pattern = f"{root}/**/{rest}" if at_any_depth else f"{root}/{rest}"
            yield from (pattern, f"{pattern}/**")


def _compile(pattern: str) -> Callable[..., object]:
    import regex
    from wcmatch import glob

    if len(pattern) > _LIMIT_PATTERN_CHARS:
        raise ValueError("too long")
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.EXTGLOB | glob.FORCEUNIX
    return regex.compile("|".join(glob.translate(pattern, flags=flags)[0]) or "(?!)").match


class Exclusions:
    def __init__(self, patterns: Iterable[str], give_up: Callable[[str], None]) -> None:
        """`give_up` hears of each pattern that is too involved to follow."""
        self._give_up = give_up
        self._paths: set[str] = set()
        self._globs: dict[str, Callable[..., object]] = {}
        for pattern in (each.replace("\\", "/") for each in patterns):
            if _GLOB_SIGNS.search(pattern):
                try:
                    self._globs[pattern] = _compile(pattern)
                except Exception:  # neither library has a public base for its errors
                    give_up(pattern)
            else:
                self._paths.add(pattern)

    def __contains__(self, path: str) -> bool:
        path = path.replace(os.sep, "/")
        if path in self._paths:
            return True
        for pattern, match in list(self._globs.items()):
            try:
                if match(path, timeout=_SECONDS_FOR_A_MATCH):
                    return True
            except TimeoutError:
                del self._globs[pattern]
                self._give_up(pattern)
        return False


LIMIT_BYTES = 4 << 20

_HOPS = 4
_BLOCK = (("instructions", 230),)
# The line above each file, without its path.
_HEADER_CHARS = {Scope.USER: 72, Scope.LOCAL: 71, Scope.MANAGED: 60, Scope.PARENT: 67, Scope.PROJECT: 67}
_IMPORTABLE = re.compile(
    r"|\.(md|txt|text|json|ya?ml|toml|xml|csv|html?|s?css|sass|less|[mc]?[jt]s|[jt]sx|py[iw]?|rb|erb|rake|go|rs"
    r"|java|kts?|scala|[ch]|cc|[ch]pp|[ch]xx|cs|swift|(ba|z|fi)?sh|ps1|bat|cmd|env|ini|cfg|conf|config|properties"
    r"|sql|graphql|gql|proto|vue|svelte|astro|ejs|hbs|pug|jade|php|p[lm]|lua|r|dart|exs?|[eh]rl|clj[sc]?|edn"
    r"|l?hs|elm|mli?|f|f9[05]|for|cmake|make|makefile|gradle|sbt|rst|adoc|asciidoc|org|tex|latex|lock|log|diff"
    r"|patch)",
    re.IGNORECASE,
)


def waits_for_paths(document: Document) -> bool:
    """`paths:` holds a file back until a match is read, unless every pattern matches everything."""
    patterns = (part.strip() for text in document.texts("paths") for part in text.split(","))
    return any(pattern.removesuffix("/**") not in ("", "**") for pattern in patterns)


class _Chain:
    def __init__(self, place: Place) -> None:
        self.place, self.files = place, place.files
        self.components: list[Component] = []
        self._seen: set[str] = set()
        self._outside_allowed = place.project_state.get("hasClaudeMdExternalIncludesApproved") is True
        self._excluded = Exclusions(place.settings.items("claudeMdExcludes"), self._give_up)
        self._unreadable = Exclusions(denied_reads(place), self._give_up)

    def _give_up(self, pattern: str) -> None:
        layer = self.place.settings.source("claudeMdExcludes") or self.place.settings.layers[-1]
        self.files.warn(layer.path, f"the pattern {pattern[:80]!r} is too involved to follow")

    def _is_barred(self, real: str, scope: Scope) -> bool:
        if scope is Scope.USER or self._outside_allowed:
            return False
        return not is_inside(real, self.place.directory)

    def record(self, path: str, kind: Kind, scope: Scope, state: State, note: str = "") -> Component:
        self.components.append(Component(kind, self.place.shown(path), scope, path, state, note=note))
        return self.components[-1]

    def add(self, path: str, kind: Kind, scope: Scope, importers: tuple[Component, ...] = ()) -> bool:
        """Whether the file had anything to say."""
        real = self.files.real(path)
        if real in self._seen or not os.path.lexists(path):
            return False
        for barrier, note in (
            (self._excluded, "in claudeMdExcludes"),
            (self._unreadable, "reading is denied"),
        ):
            if path in barrier or (real != path and real in barrier):
                self.record(path, kind, scope, State.OFF, note)
                return False
        leads_elsewhere = importers or (kind is Kind.RULE and real != path)
        if leads_elsewhere and os.path.exists(real) and self._is_barred(real, scope):
            self.record(path, kind, scope, State.NOT_LOADED, "outside the project, and not approved")
            return False
        self._seen.add(real)
        document = self.files.document(path, LIMIT_BYTES)
        if document is None:
            return False
        waits = kind is Kind.RULE and waits_for_paths(document)
        if not (text := (document.body if waits else self.files.without_comments(document.body)).strip()):
            return False

        component = self.record(path, kind, scope, State.RESIDENT)
        component.body, component.lines = text, document.lines
        component.imported_by = importers[-1] if importers else None
        if waits:
            component.state, component.note = State.ON_DEMAND, "waits until a file in its `paths` is read"
        else:
            component.load = Load(text, _HEADER_CHARS[scope], real if kind is Kind.RULE else path)
            component.shared = _BLOCK
        if kind is Kind.RULE and not importers and component.state is State.RESIDENT:
            self._check_scoping(path, document)
        self._follow_imports(text, real, (*importers, component))
        return True

    def _check_scoping(self, path: str, document: Document) -> None:
        for key in ("globs", "applyTo", "path"):
            if document.texts(key):
                message = f"`{key}:` does not scope a rule, so the rule is in every request."
                issue = Issue(
                    "ineffective-setting", path, message, f"Rename `{key}:` to `paths:`.", self.components[-1]
                )
                self.place.issues.append(issue)

    def _follow_imports(self, text: str, real: str, importers: tuple[Component, ...]) -> None:
        def resolve(target: str) -> str:
            target = os.path.expanduser("~") + target[1:] if target.startswith("~/") else target
            return os.path.normpath(os.path.join(os.path.dirname(real), target))

        if "@" not in text or not any(
            os.path.isfile(resolve(each)) for each in markdown.possible_imports(text)
        ):
            return
        importer = importers[-1]
        for target in self.files.imports(text):
            if not os.path.isfile(path := resolve(target)):
                continue
            if not re.match(r"[A-Za-z0-9._~/-]", target):
                self.files.warn(importer.path, f"the client does not follow @{target}; write @./{target}")
            elif any(self.files.real(path) == self.files.real(each.path) for each in importers):
                self.files.warn(importer.path, f"imports {path}, which makes a cycle; each file loads once")
            elif not _IMPORTABLE.fullmatch(os.path.splitext(path)[1]):
                self.files.warn(
                    path, f"is imported by {importer.name}, but the client skips this type of file"
                )
            elif len(importers) > _HOPS:
                self.files.warn(path, f"is imported by {importer.name}, past the client's {_HOPS} hops")
            else:
                self.add(path, importer.kind, importer.scope, importers)

    def add_rules(self, folder: str, scope: Scope) -> None:
        for path in self.files.walk(folder):
            self.add(path, Kind.RULE, scope)

    def add_unloaded(self, path: str, scope: Scope, state: State, note: str) -> None:
        real = self.files.real(path)
        if real in self._seen or path in self._excluded or (real != path and self._is_barred(real, scope)):
            return
        if document := self.files.document(path, LIMIT_BYTES):
            component = self.record(path, Kind.INSTRUCTIONS, scope, state, note)
            component.body, component.lines = document.body.strip(), document.lines


def read_instructions(place: Place, nested: Iterable[str]) -> list[Component]:
    """`nested` are the CLAUDE.md files of the project's subfolders."""
    if is_true(place.settings.variable("CLAUDE_CODE_DISABLE_CLAUDE_MDS")):
        return []
    chain, join, kind = _Chain(place), os.path.join, Kind.INSTRUCTIONS
    if place.personal:
        chain.add(join(place.managed, "CLAUDE.md"), kind, Scope.MANAGED)
        chain.add_rules(join(place.managed, ".claude", "rules"), Scope.MANAGED)
        chain.add(join(place.config, "CLAUDE.md"), kind, Scope.USER)
        chain.add_rules(join(place.config, "rules"), Scope.USER)
    has_own = False
    checked_in = [folder for folder in place.chain() if not place.is_in_outer_checkout(folder)]
    for folder in place.chain():
        scope = place.scope_of(folder)
        if folder in checked_in:
            has_own |= chain.add(join(folder, "CLAUDE.md"), kind, scope)
            has_own |= chain.add(join(folder, ".claude", "CLAUDE.md"), kind, scope)
            chain.add_rules(join(folder, ".claude", "rules"), scope)
        has_own |= place.personal and chain.add(join(folder, "CLAUDE.local.md"), kind, Scope.LOCAL)
    for folder in checked_in:
        for path in (join(folder, "AGENTS.md"), join(folder, ".claude", "AGENTS.md")):
            if has_own:
                chain.add_unloaded(
                    path, place.scope_of(folder), State.NOT_LOADED, "a CLAUDE.md takes its place"
                )
            else:
                chain.add(path, kind, place.scope_of(folder))
    for path in nested:
        chain.add_unloaded(path, Scope.PROJECT, State.ON_DEMAND, "arrives with the first read in its folder")
    return chain.components


_MEMORY_LINES = 200
_MEMORY_CHARS = 25_000
_MEMORY_FRAMING_CHARS = 210
_CUT_NOTICE_CHARS = 230
_QUOTED_IN_NOTICE = 80


def memory_is_off(place: Place) -> bool:
    variable = place.settings.variable("CLAUDE_CODE_DISABLE_AUTO_MEMORY")
    return is_true(variable) or (not variable and place.settings.get("autoMemoryEnabled") is False)


def _load_index(component: Component) -> None:
    lines = component.body.split("\n")
    text = "\n".join(lines[:_MEMORY_LINES])
    if len(text) > _MEMORY_CHARS:
        end = text.rfind("\n", 0, _MEMORY_CHARS + 1)
        text = text[: end if end > 0 else _MEMORY_CHARS]
    kept = text.count("\n") + 1
    framing = _MEMORY_FRAMING_CHARS + len("> ") * kept
    if text != component.body:
        limit = f"at most {_MEMORY_LINES}, or {_MEMORY_CHARS:,} characters"
        component.cut = f"only {kept:,} of its {len(lines):,} lines load ({limit})"
        framing += _CUT_NOTICE_CHARS + len("".join(lines[kept : kept + 1])[:_QUOTED_IN_NOTICE])
    component.state, component.load = State.RESIDENT, Load(text, framing, component.path)


def read_memory(place: Place) -> list[Component]:
    if not place.personal:
        return []
    folder, components = place.memory_folder(), []
    for path in place.files.walk(folder):
        document = place.files.document(path, LIMIT_BYTES)
        if document is None or not (text := place.files.without_comments(document.body).strip()):
            continue
        name = os.path.relpath(path, folder)
        component = Component(
            Kind.MEMORY, name, Scope.LOCAL, path, State.ON_DEMAND, body=text, lines=document.lines
        )
        if memory_is_off(place):
            component.state, component.note = State.OFF, "auto-memory is switched off"
        elif name == "MEMORY.md":
            _load_index(component)
        components.append(component)
    return components
