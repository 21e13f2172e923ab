"""The user's `settings.toml`. Hooks read it at every tool call, so imports wait until there is a file."""

from __future__ import annotations

import os

from elbowroom._base.home import elbowroom_home
from elbowroom.errors import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from elbowroom.models import ModelTable

_LIMIT_BYTES = 1 << 20


def settings_path() -> str:
    return os.path.join(elbowroom_home(), "settings.toml")


def load_settings() -> dict[str, Any]:
    """Every table in the file, or nothing if there is no file. Each part checks its own table."""
    path = settings_path()
    try:
        with open(path, "rb") as file:
            data = file.read(_LIMIT_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if len(data) > _LIMIT_BYTES:
        raise BadInput(f"{path} is larger than the limit of {_LIMIT_BYTES:,} bytes")

    import json
    import tomllib

    try:
        return tomllib.loads(
            data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n").replace("\r", "\n")
        )
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from error
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply") from None


def model_table() -> ModelTable:
    """The built-in table under the user's `[models."NAME"]` entries."""
    from elbowroom.models import ModelTable

    overrides = load_settings().get("models", {})
    if not isinstance(overrides, dict):
        raise BadInput(f"models in {settings_path()} must be a table")
    try:
        return ModelTable(overrides)
    except BadInput as error:
        raise BadInput(f"{settings_path()}: {error}") from None
