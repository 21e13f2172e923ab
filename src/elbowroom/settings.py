"""The user's `settings.toml`, and the schema of its tables."""

import json
import os
import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from elbowroom._base.home import settings_path
from elbowroom.errors import BadInput, Excluded
from elbowroom.models import TOKENIZERS, ModelTable

T = TypeVar("T")
Positive = Annotated[int, Meta(ge=1)]
Price = Annotated[float, Meta(ge=0, le=1_000_000)]  # dollars for a million tokens
_Pattern = Annotated[str, Meta(pattern=r"\S", max_length=1_000)]

_LIMIT_BYTES = 1 << 20
_URL = re.compile(r"https?://[^\s/@?#]+(/\S*)?")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|")


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class SummarySettings(_Table, frozen=True):
    url: str
    model: Annotated[str, Meta(min_length=1)]
    api: Literal["openai", "anthropic"] = "openai"
    api_key_env: str = ""
    window_tokens: Annotated[int, Meta(ge=4000)] = 32_000
    summary_tokens: Annotated[int, Meta(ge=200)] = 2000
    chunks_per_fold: Annotated[int, Meta(ge=1, le=100)] = 4
    timeout_seconds: Annotated[float, Meta(gt=0, le=280)] = 120.0
    tokens_per_day: Positive = 1_000_000
    body: dict[str, Any] = {}

    def __post_init__(self) -> None:
        # Neither message repeats the value, which may be a key in the wrong place.
        if not _URL.fullmatch(self.url):
            raise ValueError("url must start with http:// or https:// and hold no credentials")
        if not _VARIABLE.fullmatch(self.api_key_env):
            raise ValueError("api_key_env must be the name of an environment variable, not the key itself")


class Thresholds(_Table, frozen=True):
    description_words: Positive = 30
    agent_lines: Positive = 200
    skill_lines: Positive = 400
    rule_lines: Positive = 100
    instruction_lines: Positive = 300
    server_tools: Positive = 20
    servers: Positive = 10
    overlap_percent: Positive = 60

    def adjusted(self, values: dict[str, object], where: str) -> "Thresholds":
        return checked(
            {name: getattr(self, name) for name in Thresholds.__struct_fields__} | values, Thresholds, where
        )


class AuditSettings(Thresholds, frozen=True):
    keep: tuple[str, ...] = ()


class ModelSettings(_Table, frozen=True):
    like: str | None = None
    window: Positive | None = None
    tokenizer: str | None = None
    input: Price | None = None
    output: Price | None = None
    cache_read: Price | None = None
    cache_write_5m: Price | None = None
    cache_write_1h: Price | None = None

    def __post_init__(self) -> None:
        if self.tokenizer not in (None, *TOKENIZERS):
            raise ValueError(f"tokenizer must be one of {', '.join(TOKENIZERS)}")


class HostSettings(_Table, frozen=True):
    budget: Positive | None = None


class HandoffSettings(_Table, frozen=True):
    announce: bool = True
    days: Positive = 14


class ArchiveSettings(_Table, frozen=True):
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(os.path.isabs(os.path.expanduser(one)) or one.startswith("*") for one in self.exclude):
            raise ValueError("each entry of exclude must be a whole path, or start with ~ or *")


class NotesSettings(_Table, frozen=True):
    enabled: bool = True


class CompressSettings(_Table, frozen=True):
    enabled: bool = True
    exclude_commands: tuple[_Pattern, ...] = ()
    exclude_tools: tuple[_Pattern, ...] = ()


class Settings(_Table, frozen=True):
    archive: ArchiveSettings = ArchiveSettings()
    audit: AuditSettings = AuditSettings()
    # Each of these keys is also a variable that hooks read without msgspec, so `watch.options` parses them.
    claude_code: dict[str, Any] = {}
    handoff: HandoffSettings = HandoffSettings()
    compress: CompressSettings = CompressSettings()
    hermes: HostSettings = HostSettings()
    models: dict[str, ModelSettings] = {}
    notes: NotesSettings = NotesSettings()
    openclaw: HostSettings = HostSettings()
    opencode: HostSettings = HostSettings()
    pi: HostSettings = HostSettings()
    summaries: SummarySettings | None = None


def checked(values: object, kind: type[T], where: str) -> T:
    """A key may be written with hyphens. The error names the key, and never repeats a text."""
    if isinstance(values, dict):
        values = {key.replace("-", "_"): value for key, value in values.items()}
    try:
        return msgspec.convert(values, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = str(error).replace("`$.", "`").replace("`object`", "a table")
        if "unknown field" in cause:
            cause += f"; use {', '.join(getattr(kind, '__struct_fields__', ()))}"
        raise BadInput(f"{where}: {cause}") from None


def _text() -> str:
    path = settings_path()
    try:
        with open(path, "rb") as file:
            data = file.read(_LIMIT_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if len(data) > _LIMIT_BYTES:
        raise BadInput(f"{path} is larger than the limit of {_LIMIT_BYTES:,} bytes")
    return data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")


def _load() -> dict[str, Any]:
    path, text = settings_path(), _text()
    if not text:
        return {}

    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from error
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply") from None


def _table(name: str, values: object) -> Any:
    path = settings_path()
    if name not in Settings.__struct_fields__:
        raise BadInput(f"{path} has the unknown table [{name}]; use {', '.join(Settings.__struct_fields__)}")
    if not isinstance(values, dict):
        raise BadInput(f"{name} in {path} must be a table")
    if name == "models":
        return {model: _model(model, entry) for model, entry in values.items()}
    kind = SummarySettings if name == "summaries" else Settings.__annotations__[name]
    return values if name == "claude_code" else checked(values, kind, f"[{name}] in {path}")


def _model(name: str, entry: object) -> ModelSettings:
    where = f'[models."{name}"] in {settings_path()}'
    if isinstance(entry, dict) and any(isinstance(value, dict) for value in entry.values()):
        raise BadInput(f"{where} holds a table; quote a name with dots")
    return checked(entry, ModelSettings, where)


def read_settings(name: str) -> Settings:
    """Only the named table is read, so that a mistake in one does not stop what reads another."""
    values = _load().get(name, {})
    return Settings() if values == {} else Settings(**{name: _table(name, values)})


def mistakes() -> list[str]:
    """The first in each table of the file."""
    found = []
    for name, values in _load().items():
        try:
            if values != {} or name not in Settings.__struct_fields__:
                _table(name, values)
        except BadInput as error:
            found.append(str(error))
    return found


def notes_enabled() -> bool:
    """Whether a conversation's own model may be asked for notes. Either switch turns that off."""
    is_off = os.environ.get("ELBOWROOM_NOTES", "").strip().lower() in ("off", "false", "no", "0", "disabled")
    return not is_off and read_settings("notes").notes.enabled


def is_excluded(project: str) -> bool:
    """Whether the user keeps this folder, or one above it, out of the archive."""
    # A file that is broken elsewhere stops nothing. One whose exclusions cannot be read must.
    if "exclude" not in _text():
        return False
    from fnmatch import fnmatch

    entries = [os.path.expanduser(entry) for entry in read_settings("archive").archive.exclude]
    folders = {*map(os.path.normpath, entries), *map(os.path.realpath, filter(os.path.isabs, entries))}
    place = os.path.join(project, "")
    return bool(project) and any(
        place.startswith(os.path.join(folder, "")) or fnmatch(place, os.path.join(folder, "*"))
        for folder in folders
    )


def refuse_excluded(project: str) -> None:
    if project and is_excluded(project):
        raise Excluded(f"{project} is excluded from the archive by [archive] in {settings_path()}")


def compress_table() -> dict[str, Any]:
    """As plain values, which hooks can keep without this module."""
    return msgspec.structs.asdict(read_settings("compress").compress)


def model_table() -> ModelTable:
    """The built-in table under the user's `[models."NAME"]` entries."""
    return ModelTable(msgspec.to_builtins(read_settings("models").models))
