"""What fills an agent's window before the first prompt."""

from __future__ import annotations

import os
from typing import Any

__all__ = ["audit_json"]


def audit_json(directory: str | os.PathLike[str], client: str = "claude-code") -> dict[str, Any]:
    """What `elbowroom audit --json` prints. Nothing from the project is run."""
    import msgspec

    from elbowroom.audit.auditor import Audit
    from elbowroom.audit.components import configured_options

    report: dict[str, Any] = msgspec.to_builtins(Audit(directory, configured_options(client)).report())
    return report
