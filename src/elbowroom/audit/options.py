"""What to audit, and the thresholds of the findings."""

from __future__ import annotations

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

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
