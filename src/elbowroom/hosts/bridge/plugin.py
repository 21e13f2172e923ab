"""The folder that holds a host's plug-in: the host's own JavaScript, the bridge, and `launch.json`."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from elbowroom.recall.definitions import definitions

_HOSTS = Path(__file__).parents[1]
_LAUNCH = "launch.json"


def _shipped(host: str) -> list[Path]:
    return [*(_HOSTS / host / "plugin").iterdir(), Path(__file__).with_name("bridge.js")]


def plugin_files(host: str, folder: Path) -> dict[str, str]:
    """The text of each file, by its path."""
    # A host that runs as a service or from a desktop does not have the shell's variables.
    home = os.environ.get("ELBOWROOM_HOME")
    launch = {
        # -P keeps the agent's working folder off the import path.
        "command": [sys.executable, "-P", "-m", "elbowroom", "bridge", host],
        "env": {"ELBOWROOM_HOME": os.path.abspath(os.path.expanduser(home))} if home else {},
        "needs": [sys.executable, str(_HOSTS.with_name("__main__.py"))],
        "tools": [definition["function"] for definition in definitions("openai")],
    }
    texts = {file.name: file.read_bytes().decode() for file in _shipped(host)}
    texts[_LAUNCH] = json.dumps(launch, indent=2) + "\n"
    return {str(folder / name): text for name, text in texts.items()}


def check_plugin(host: str, folder: Path) -> tuple[bool, str]:
    again = f"run `elbowroom install {host}` again"
    try:
        launch = json.loads((folder / _LAUNCH).read_bytes())
        # The plug-in of release 0.1.0 lists no needs. It has other files, and works as it did.
        if "needs" in launch:
            if not all(map(os.path.exists, launch["needs"])):
                return False, f"the plug-in belongs to an installation that is gone: {again}"
            if any((folder / file.name).read_bytes() != file.read_bytes() for file in _shipped(host)):
                return False, f"the plug-in is from another version: {again}"
        # With no input the process starts, checks its settings and ends.
        probe = subprocess.run(
            launch["command"], input=b"", capture_output=True, env=launch["env"] | os.environ, check=False
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        return False, f"the plug-in is damaged ({error}): {again}"
    if probe.returncode:
        cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return False, f"the plug-in's Python process does not start: {cause}"
    return True, "the plug-in's Python process starts"
