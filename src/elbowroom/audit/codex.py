"""A model of what Codex puts into its first request, measured on version 0.177.3."""

from __future__ import annotations

import os
from collections.abc import Iterator

from elbowroom._base.fields import items_at, table_at, text_at, texts_at
from elbowroom._base.home import codex_home
from elbowroom.audit.components import (
    CatalogueSource,
    Component,
    Kind,
    Load,
    Options,
    Scope,
    Server,
    Setup,
    State,
    safe_name,
)
from elbowroom.audit.files import Files, Json, ancestry, repository_root
from elbowroom.audit.markdown import load_yaml

_LIMIT_BYTES = 4 << 20
_DEFAULT_MODEL = "gpt-6.3-astra"
_PROJECT_DOC_BYTES = 32_768
_NAMES = ("AGENTS.override.md", "AGENTS.md")
_BLOCK_CHARS = 58
_AFTER_GLOBAL_CHARS = 21
_SKILL_ROOT_CHARS = 12


class _Reader:
    def __init__(self, directory: str, files: Files, options: Options) -> None:
        self.directory, self.files, self.personal = directory, files, not options.project_only
        self.home = os.path.abspath(codex_home())
        above = ancestry(directory)
        root = (self.personal and repository_root(directory)) or directory
        self.chain = above[above.index(root) :: -1]
        self.layers = list(self._layers(root))

    def _scope(self, folder: str) -> Scope:
        return Scope.PROJECT if folder == self.directory else Scope.PARENT

    def _layers(self, root: str) -> Iterator[tuple[Scope, str, Json]]:
        own = os.path.join(self.home, "config.toml")
        user = (self.personal and self.files.toml(own)) or {}
        yield Scope.USER, own, user
        projects = table_at(user, "projects")
        trusted = any(
            text_at(projects.get(each), "trust_level") == "trusted" for each in (root, self.directory)
        )
        for folder in self.chain:
            path = os.path.join(folder, ".codex", "config.toml")
            if path != own and (values := self.files.toml(path)):
                if trusted or not self.personal:
                    yield self._scope(folder), path, values
                else:
                    self.files.warn(path, "is ignored until the project is trusted in Codex")

    def setting(self, key: str) -> tuple[Scope, str, Json]:
        return next((layer for layer in reversed(self.layers) if key in layer[2]), self.layers[0])

    def _instructions_in(self, folder: str, scope: Scope, names: list[str]) -> Component | None:
        for path in (os.path.join(folder, name) for name in names):
            if (text := self.files.text(path, _LIMIT_BYTES)) and text.strip():
                name = path if scope is Scope.USER else os.path.relpath(path, self.chain[0])
                lines = len(text.splitlines())
                return Component(Kind.INSTRUCTIONS, name, scope, path, State.RESIDENT, body=text, lines=lines)
        return None

    def instructions(self) -> Iterator[Component]:
        if self.personal and (own := self._instructions_in(self.home, Scope.USER, list(_NAMES))):
            own.load, own.shared = Load(own.body.strip()), (("instructions", _BLOCK_CHARS),)
            yield own
        else:
            own = None
        limit = self.setting("project_doc_max_bytes")[2].get("project_doc_max_bytes")
        room = limit = limit if type(limit) is int else _PROJECT_DOC_BYTES
        key = "project_doc_fallback_filenames"
        names = [*_NAMES, *map(os.path.basename, texts_at(self.setting(key)[2], key))]
        for folder in self.chain:
            if not (component := self._instructions_in(folder, self._scope(folder), names)):
                continue
            data = component.body.encode()
            if len(data) > room:
                component.cut = (
                    f"only {max(room, 0):,} of its {len(data):,} bytes load (the chain ends at {limit:,})"
                )
            if room <= 0:
                component.state, component.note = State.NOT_LOADED, "past project_doc_max_bytes"
            else:
                # The first file's heading names the directory.
                path = self.directory if room == limit else ""
                component.load = Load(data[:room].decode(errors="replace"), framing=2, path=path)
                component.shared = (("instructions", _BLOCK_CHARS),)
                if own:
                    component.shared += (("divider", _AFTER_GLOBAL_CHARS),)
            room -= len(data)
            yield component
        scope, path, values = self.setting(key := "developer_instructions")
        if text := text_at(values, key):
            lines = len(text.splitlines())
            yield Component(
                Kind.INSTRUCTIONS, key, scope, path, State.RESIDENT, Load(text), body=text, lines=lines
            )

    def _is_explicit_only(self, folder: str) -> bool:
        path = os.path.join(folder, "agents", "openai.yaml")
        try:
            policy = table_at(load_yaml(self.files.text(path, _LIMIT_BYTES) or ""), "policy")
        except ValueError as error:
            self.files.warn(path, f"is ignored: {error}")
            return False
        return policy.get("allow_implicit_invocation") is False

    def skills(self) -> Iterator[Component]:
        roots = {
            os.path.join(folder, hidden, "skills"): self._scope(folder)
            for folder in self.chain
            for hidden in (".codex", ".agents")
        }
        if self.personal:
            for folder in (self.home, os.path.join(os.path.expanduser("~"), ".agents")):
                roots[os.path.join(folder, "skills")] = Scope.USER
        entries = (
            entry for _, _, values in self.layers for entry in items_at(values.get("skills"), "config")
        )
        off = {
            text_at(entry, "path")
            for entry in entries
            if isinstance(entry, dict) and entry.get("enabled") is False
        }
        for root, scope in roots.items():
            for path in self.files.walk(root, os.sep + "SKILL.md"):
                relative, folder = path[len(root) :], os.path.dirname(path)
                if os.sep + "." in relative or not (document := self.files.document(path, _LIMIT_BYTES)):
                    continue
                name = document.text("name") or os.path.basename(folder)
                skill = Component(Kind.SKILL, name, scope, path, State.NAME_ONLY, body=document.body)
                skill.lines = document.lines
                if not document.text("description"):
                    skill.state, skill.note = State.NOT_LOADED, "its front matter has no `description`"
                elif path in off:
                    skill.state, skill.note = State.OFF, "switched off in config.toml"
                elif self._is_explicit_only(folder):
                    skill.state, skill.note = State.ON_DEMAND, "only the user can call it"
                else:
                    skill.load = Load(f"- {name}: (file: r0{relative})\n")
                    skill.shared = ((root, _SKILL_ROOT_CHARS + (len(root) if self.personal else 0)),)
                yield skill

    def servers(self, source: CatalogueSource) -> Iterator[Component]:
        declared: dict[str, Server] = {}
        for scope, path, values in self.layers:
            for name in (servers := table_at(values, "mcp_servers")):
                earlier = declared[name].config if name in declared else {}
                declared[name] = Server(name, scope, path, earlier | table_at(servers, name))
        running = [
            each for each in declared.values() if each.launch and each.config.get("enabled") is not False
        ]
        catalogues = dict(zip((each.name for each in running), source(running), strict=True))
        for name, server in declared.items():
            component = Component(
                Kind.SERVER, name, server.scope, server.path, State.OFF, launch=server.launch
            )
            if catalogue := catalogues.get(name):
                component.note, component.estimated = catalogue.source, catalogue.estimated
                if catalogue.failure:
                    component.state = State.NOT_LOADED
                    self.files.warn(server.path, f"the server {name!r} did not start: {catalogue.failure}")
                else:
                    wanted = texts_at(server.config, "enabled_tools")
                    barred = texts_at(server.config, "disabled_tools")
                    short = ((tool, tool.name.split("__", 2)[-1]) for tool in catalogue.tools)
                    tools = tuple(
                        tool for tool, own in short if own not in barred and own in (wanted or [own])
                    )
                    summary = catalogue.instructions.strip().partition("\n")[0][:250]
                    component.state, component.tools, component.deferred = State.DEFERRED, tools, tools
                    line = f"- mcp__{safe_name(name)}"
                    component.load = Load(f"{line}: {summary}\n" if summary else f"{line}\n")
            yield component


def read_setup(directory: str, files: Files, options: Options, catalogues: CatalogueSource) -> Setup:
    reader = _Reader(directory, files, options)
    model = options.model or text_at(reader.setting("model")[2], "model") or _DEFAULT_MODEL
    components = [*reader.instructions(), *reader.skills(), *reader.servers(catalogues)]
    return Setup(model, options.models.window(model), components)
