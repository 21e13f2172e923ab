"""A user's home with Elbowroom installed in a host, saved without any path of the machine that made it."""

import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

_CLAUDE = {
    ".claude/settings.json": """{
\t"model": "opus",
\t"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]},
\t"statusLine": {"type": "command", "command": "echo mine"},
\t"env": {}
}""",
    ".claude/.claude.json": '{"numStartups": 3, "mcpServers": {}}\n',
    "project/.mcp.json": '{\r\n  "mcpServers": {"other": {"command": "other"}}\r\n}\r\n',
}
_OPENCLAW = """// Ändern auf eigene Gefahr
{
  plugins: { slots: { contextEngine: "lossless-claw" }, allow: ["lossless-claw"], },
  tools: { profile: "coding" }, /* mine */
}
"""
_HERMES = "# Mine\nmodel:\n  stream: off\ncontext:\n  engine: lcm  # for now\nplugins:\n  enabled:\n  - lcm\n"

# The arguments of `install`, and the files that the user had before.
INSTALLS = {
    "claude-code": (["claude-code"], _CLAUDE),
    "claude-code, project": (["claude-code", "--scope", "project"], _CLAUDE),
    "claude-code, local": (["claude-code", "--scope", "local"], _CLAUDE),
    "claude-code, empty home": (["claude-code"], {}),
    "codex": (["codex"], {".codex/config.toml": '# Mine\nmodel = "gpt-5"\n\n[tui]\nanimations = false'}),
    "codex, project": (
        ["codex", "--scope", "project"],
        {"project/.codex/config.toml": 'model = "gpt-5"\r\n'},
    ),
    "codex, empty home": (["codex"], {}),
    "openclaw": (["openclaw"], {".openclaw/openclaw.json": _OPENCLAW}),
    "openclaw, empty home": (["openclaw"], {}),
    "hermes": (["hermes"], {".hermes/config.yaml": _HERMES}),
    "hermes, empty home": (["hermes"], {}),
}


class Home:
    def __init__(self, root):
        self.root = Path(root).resolve()
        self.project = self.root / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self._places = {
            "@HOME@": str(self.root),
            "@PYTHON@": sys.executable,
            "@BIN@": os.path.dirname(sys.executable),
            "@PROJECT_KEY@": f"{zlib.crc32(str(self.project).encode()):08x}",  # in the names of receipts
        }

    def run(self, command, given="", **options):
        """Run a program, or a line of shell, in the project. Returns its output."""
        variables = {
            "PATH": "/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": str(self.root),
            "CLAUDE_CONFIG_DIR": str(self.root / ".claude"),
            "ELBOWROOM_HOME": str(self.root / ".elbowroom"),
        }
        options = {"stdout": subprocess.PIPE, "check": True, **options}
        shell = isinstance(command, str)
        done = subprocess.run(
            command,
            input=given,
            env=variables,
            cwd=self.project,
            shell=shell,
            text=True,
            timeout=120,
            **options,
        )
        return done.stdout

    def elbowroom(self, *arguments, given=""):
        return self.run([sys.executable, "-m", "elbowroom", *arguments], given)

    def hook_input(self, event, **fields):
        transcript = str(self.root / "session.jsonl")
        common = {
            "session_id": "0b7c1c1e-5d0a-4f5e-9f57-1f0e3a6b2c11",
            "transcript_path": transcript,
            "cwd": "/srv/importer",
        }
        return json.dumps({**common, "hook_event_name": event, **fields})

    def repeated_call(self):
        response = {"stdout": "legacy_api.py", "stderr": "", "interrupted": False}
        return self.hook_input(
            "PostToolUse", tool_name="Bash", tool_input={"command": "ls src"}, tool_response=response
        )

    def write(self, files):
        """`files` maps a path to a text, or to a text and its mode."""
        for name, content in files.items():
            text, mode = (content, 0o644) if isinstance(content, str) else content
            for placeholder, place in self._places.items():
                name, text = name.replace(placeholder, place), text.replace(placeholder, place)
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
            path.chmod(mode)

    def files(self):
        """Every file but the archive, in the form that `write` takes."""
        found = {}
        for path in sorted(self.root.rglob("*")):
            if path.is_file() and not path.name.startswith("store.db"):
                name, text = path.relative_to(self.root).as_posix(), path.read_bytes().decode()
                for placeholder, place in self._places.items():
                    name, text = name.replace(place, placeholder), text.replace(place, placeholder)
                found[name] = [text, path.stat().st_mode & 0o777]
        return found
