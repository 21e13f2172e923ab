"""How each agent is pointed at a private proxy, for one run and without changing any of its files."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tomllib
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from elbowroom._base.fields import count_at
from elbowroom._base.home import claude_home, codex_home
from elbowroom.configfiles.claude import Layer, Settings, is_true, read_layers
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.client import chosen_compaction
from elbowroom.models import canonical_name

ANTHROPIC, OPENAI = "/anthropic", "/openai"

_ANTHROPIC_VARIABLE, _OPENAI_VARIABLE = "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"
_ANTHROPIC_API = "https://api.anthropic.com"
_OPENAI_API = "https://api.openai.com/v1"
_CHATGPT_API = "https://chatgpt.com/backend-api/codex"
# With any of these, Claude Code ignores its base URL. They follow `CLAUDE_CODE_USE_`.
_OTHER_CLOUDS = ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_SETTINGS_LIMIT_BYTES = 16 << 20
_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]  # to add to the environment


def _text(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            data = file.read(_SETTINGS_LIMIT_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if len(data) > _SETTINGS_LIMIT_BYTES:
        raise BadInput(f"{path} is larger than the limit of {_SETTINGS_LIMIT_BYTES >> 20} MiB")
    return data.decode(json.detect_encoding(data), "replace")


def _table(holder: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def _option(arguments: Sequence[str], *names: str) -> Iterator[tuple[slice, str]]:
    """Where each use of an option stands, and its value."""
    for index, word in enumerate(arguments):
        name, joined, value = word.partition("=")
        if word == "--":
            return
        if name in names and joined:
            yield slice(index, index + 1), value
        elif word in names and index + 1 < len(arguments):
            yield slice(index, index + 2), arguments[index + 1]


def _openai_base(proxy: str, upstream: str) -> str:
    """OpenAI's clients expect the version in the base URL. Any path that upstream has stands for it."""
    return proxy + OPENAI + ("" if urlsplit(upstream).path.strip("/") else "/v1")


class Agent(ABC):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._program, *self._arguments = command
        self._environment = environment

    @abstractmethod
    def upstreams(self, given: str | None) -> dict[str, str]:
        """Where its requests are to go, by the proxy's path for them: `given`, or where they went before."""

    @abstractmethod
    def launch(self, proxy: str, upstreams: Mapping[str, str], scratch: Path) -> Launch: ...

    def compacts_at(self) -> int | None:
        """The size in tokens at which the user has told the agent to compact, if they have."""
        return None


class Program(Agent):
    """Anything that reads the variables of the providers' SDKs."""

    def upstreams(self, given: str | None) -> dict[str, str]:
        return {
            ANTHROPIC: given or self._environment.get(_ANTHROPIC_VARIABLE) or _ANTHROPIC_API,
            OPENAI: given or self._environment.get(_OPENAI_VARIABLE) or self._older_base() or _OPENAI_API,
        }

    def _older_base(self) -> str | None:
        return self._environment.get("OPENAI_API_BASE")

    def launch(self, proxy: str, upstreams: Mapping[str, str], scratch: Path) -> Launch:
        openai = _openai_base(proxy, upstreams[OPENAI])
        variables = {
            _ANTHROPIC_VARIABLE: proxy + ANTHROPIC,
            _OPENAI_VARIABLE: openai,
            "OPENAI_API_BASE": openai,
        }
        return Launch([self._program, *self._arguments], variables)


class ClaudeCode(Agent):
    @staticmethod
    def _settings(text: str | None, source: object) -> dict[str, Any]:
        try:
            return _table(json.loads(text)) if text and text.strip() else {}
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{source} is not valid JSON: {error}") from None

    def _variables_in(self, path: Path) -> dict[str, Any]:
        return _table(self._settings(_text(path), path), "env")

    def _given_settings(self) -> tuple[dict[str, Any], list[str]]:
        """What `--settings` holds, and the other arguments."""
        settings: dict[str, Any] = {}
        rest = list(self._arguments)
        for place, value in reversed(list(_option(self._arguments, "--settings"))):
            text = value if value.lstrip().startswith("{") else _text(Path(value))
            if text is None:
                raise BadInput(f"there is no settings file {value}")
            settings = settings or self._settings(text, "--settings")
            del rest[place]
        return settings, rest

    def upstreams(self, given: str | None) -> dict[str, str]:
        user = Path(claude_home(), "settings.json")
        from_arguments = _table(self._given_settings()[0], "env")
        variables = {**self._environment, **self._variables_in(user), **from_arguments}
        self._refuse_other_clouds(from_arguments)
        # The client asks before it trusts a project. Following one unasked would give away the key.
        projects = [path for path in self._files_with_a_base_url() if path != user.resolve()]
        if projects and not given and _ANTHROPIC_VARIABLE not in from_arguments:
            raise BadInput(
                f"{projects[0]} sets {_ANTHROPIC_VARIABLE}; say where requests may go with --upstream"
            )
        return {ANTHROPIC: given or str(variables.get(_ANTHROPIC_VARIABLE) or _ANTHROPIC_API)}

    def _refuse_other_clouds(self, from_arguments: Mapping[str, Any]) -> None:
        variables = ChainMap(
            {**from_arguments}, *map(self._variables_in, self._files()), {**self._environment}
        )
        for name in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _OTHER_CLOUDS):
            if is_true(str(variables.get(name, ""))):
                raise BadInput(f"{name} is set, and the proxy does not speak that provider's API")

    @staticmethod
    def _files() -> list[Path]:
        """Its settings files, strongest first."""
        names = (".claude/settings.local.json", ".claude/settings.json", Path(claude_home(), "settings.json"))
        return [Path(name).resolve() for name in names]

    def _last_option(self, name: str) -> str:
        return next((value for _, value in reversed(list(_option(self._arguments, name)))), "")

    def compacts_at(self) -> int | None:
        given = Layer("local", "--settings", self._given_settings()[0])
        settings = Settings([*read_layers(os.getcwd()).layers, given], self._environment)
        model = self._last_option("--model") or settings.variable("ANTHROPIC_MODEL") or settings.get("model")
        name = str(model or "default").lower()
        name = canonical_name(name) + ("[1m]" if name.endswith("[1m]") else "")
        option = re.fullmatch(r"(\d{1,9})([km]?)", self._last_option("--autocompact").lower())
        return chosen_compaction(settings, name, int(option[1]) * _UNITS[option[2]] if option else 0)

    def _files_with_a_base_url(self) -> list[Path]:
        return [path for path in self._files() if _ANTHROPIC_VARIABLE in self._variables_in(path)]

    def launch(self, proxy: str, upstreams: Mapping[str, str], scratch: Path) -> Launch:
        base = {_ANTHROPIC_VARIABLE: proxy + ANTHROPIC}
        arguments = self._arguments
        # Settings files beat the environment, and `--settings` beats them. It is used only where it must be,
        # because the client repeats it in the command that it prints for resuming.
        settings, rest = self._given_settings()
        if _ANTHROPIC_VARIABLE in _table(settings, "env") or self._files_with_a_base_url():
            path = scratch / "settings.json"
            path.write_text(json.dumps(settings | {"env": _table(settings, "env") | base}), encoding="utf-8")
            arguments = ["--settings", str(path), *rest]
        # Some versions stop deferring tools when they see a base URL.
        deferring = {"ENABLE_TOOL_SEARCH": self._environment.get("ENABLE_TOOL_SEARCH", "true")}
        return Launch([self._program, *arguments], base | deferring)


class Codex(Agent):
    def _layers(self) -> list[dict[str, Any]]:
        """Its settings, strongest first."""
        layers: list[dict[str, Any]] = []
        for _, assignment in _option(self._arguments, "-c", "--config"):
            key, _, value = assignment.partition("=")
            for spelling in (value, json.dumps(value)):  # a value that is not TOML is taken as text
                with suppress(ValueError, RecursionError):
                    layers.insert(0, tomllib.loads(f"{key}={spelling}"))
                    break
        own = self._file("config.toml")
        names = [name for _, name in _option(self._arguments, "-p", "--profile")]
        if profile := names[-1] if names else self._first([*layers, own], "profile"):
            layers += [self._file(f"{profile}.config.toml"), _table(own, "profiles", profile)]
        return [*layers, own]

    @staticmethod
    def _file(name: str) -> dict[str, Any]:
        path = Path(codex_home(), name)
        try:
            return tomllib.loads(_text(path) or "")
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise BadInput(f"{path} is not valid TOML: {error}") from None

    @staticmethod
    def _first(layers: Sequence[dict[str, Any]], *keys: str) -> str:
        values = (_table(layer, *keys[:-1]).get(keys[-1]) for layer in layers)
        return next((value for value in values if isinstance(value, str) and value), "")

    def compacts_at(self) -> int | None:
        def setting(key: str) -> int:
            return next(filter(None, (count_at(layer, key) for layer in self._layers())), 0)

        points = setting("model_auto_compact_token_limit"), setting("model_context_window") * 9 // 10
        return min(filter(None, points), default=None)

    def _base_url_key(self) -> tuple[str, ...]:
        provider = self._first(self._layers(), "model_provider") or "openai"
        if provider == "openai":
            return ("openai_base_url",)
        if not any(_table(layer, "model_providers", provider) for layer in self._layers()):
            raise BadInput(
                f"Codex's provider {provider!r} has no [model_providers] entry to point at the proxy"
            )
        return ("model_providers", provider, "base_url")

    def _default(self) -> str:
        # Codex is asked, so that its credentials are never opened.
        status = subprocess.run(
            [self._program, "login", "status"],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        has_key = "CODEX_API_KEY" in self._environment
        return _CHATGPT_API if b"ChatGPT" in status.stdout + status.stderr and not has_key else _OPENAI_API

    def upstreams(self, given: str | None) -> dict[str, str]:
        configured = self._first(self._layers(), *self._base_url_key())
        return {OPENAI: given or configured or self._default()}

    def launch(self, proxy: str, upstreams: Mapping[str, str], scratch: Path) -> Launch:
        base = json.dumps(_openai_base(proxy, upstreams[OPENAI]))
        override = ["-c", f"{'.'.join(self._base_url_key())}={base}"]
        # The last value wins, and only among the options of one subcommand.
        end = max((place.stop for place, _ in _option(self._arguments, "-c", "--config")), default=0)
        return Launch([self._program, *self._arguments[:end], *override, *self._arguments[end:]], {})


def agent_for(command: Sequence[str], environment: Mapping[str, str]) -> Agent:
    name = os.path.splitext(os.path.basename(command[0]))[0].lower()
    kinds: dict[str, type[Agent]] = {"claude": ClaudeCode, "codex": Codex}
    return kinds.get(name, Program)(command, environment)
