"""Make the conversation that `elbowroom replay --example` shows.

No model is called. `example_story.py` scripts what the user and the agent say and which tools they use;
every tool really runs, on a scratch copy of markdown-it-py (MIT), and its real output is recorded.

    python scripts/make_example.py        # needs pip, git, bash and grep
"""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from example_story import tell

TARGET = Path(__file__).parent.parent / "src" / "elbowroom" / "replay"
PROJECT = "markdown-it-py==4.4.0"
TEST_TOOLS = ["pytest==9.2.0", "mdurl==0.1.2"]
SHOWN_ROOT = "/home/dev/markdown-it-py"
SHOWN_VENV = "/home/dev/.venv"
SHOWN_PYTHON = "/usr"
START_SECONDS = 1_780_304_400
STEP_SECONDS, TYPING_SECONDS = 12, 90

SYSTEM = f"You are a coding agent working in {SHOWN_ROOT}. Read a file before you edit it, and run the tests."
NOTE = (
    "This conversation is scripted, not a real agent's run. Its tools really ran, "
    "on a copy of markdown-it-py (MIT licence)."
)
CREDIT = """\
example.json.gz is a scripted conversation. It holds output of git, grep and pytest, and one traceback that
quotes six lines of Python's json package (Copyright (c) 2001 Python Software Foundation, PSF License
Version 2). It also quotes and edits the source of markdown-it-py 4.4.0, a port of markdown-it, under the
licences below."""
TOOLS = {
    "Read": ("Read a file, with line numbers.", ["file_path"]),
    "Edit": ("Replace one exact string in a file.", ["file_path", "old_string", "new_string"]),
    "Write": ("Write a whole file.", ["file_path", "content"]),
    "Bash": ("Run a shell command.", ["command"]),
}


class Recorder:
    """Runs each tool in the scratch project, and keeps the exchange as Anthropic messages."""

    def __init__(self, root: Path, venv: Path) -> None:
        self.root = root
        self.messages: list[dict] = []
        self.times: list[int] = []
        self._renames = {str(root): SHOWN_ROOT, str(venv): SHOWN_VENV, sys.base_prefix: SHOWN_PYTHON}
        self._words = ""
        self._environment = {
            "PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}",
            "HOME": str(venv),
            "LC_ALL": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_ADDOPTS": "-p no:cacheprovider",
        }
        for role in ("AUTHOR", "COMMITTER"):
            self._environment[f"GIT_{role}_NAME"] = "dev"
            self._environment[f"GIT_{role}_EMAIL"] = "dev@example.com"
            self._environment[f"GIT_{role}_DATE"] = f"{START_SECONDS} +0000"

    def user(self, text: str) -> None:
        self._add("user", text, TYPING_SECONDS)

    def say(self, text: str) -> None:
        """Words that go with the next call."""
        self._words = text

    def answer(self, text: str) -> None:
        self._add("assistant", [{"type": "text", "text": text}], STEP_SECONDS)

    def read(self, *paths: str) -> None:
        for path in paths:
            lines = (self.root / path).read_text().splitlines()
            numbered = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, 1))
            self._call("Read", {"file_path": f"{SHOWN_ROOT}/{path}"}, numbered)

    def write(self, path: str, content: str) -> None:
        (self.root / path).write_text(content)
        arguments = {"file_path": f"{SHOWN_ROOT}/{path}", "content": content}
        self._call("Write", arguments, f"Wrote {SHOWN_ROOT}/{path}")

    def edit(self, path: str, old: str, new: str) -> None:
        text = (self.root / path).read_text()
        if text.count(old) != 1:
            raise SystemExit(f"{path} holds {old!r} {text.count(old)} times, not once")
        (self.root / path).write_text(text.replace(old, new))
        arguments = {"file_path": f"{SHOWN_ROOT}/{path}", "old_string": old, "new_string": new}
        self._call("Edit", arguments, f"The file {SHOWN_ROOT}/{path} has been updated.")

    def bash(self, command: str, *, fails: bool = False) -> None:
        self._call("Bash", {"command": command}, self.run(command, fails=fails), failed=fails)

    def run(self, command: str, *, fails: bool = False) -> str:
        """The story's words must match what happens, so an unexpected exit status stops it."""
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.root,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if bool(done.returncode) != fails:
            raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stdout[-3000:]}")
        return f"Exit code {done.returncode}\n{done.stdout}" if fails else done.stdout or "(no output)"

    def _call(self, tool: str, arguments: dict, output: str, *, failed: bool = False) -> None:
        for real, shown in self._renames.items():
            output = output.replace(real, shown)
        call_id = f"toolu_{len(self.messages):04}"
        words = [{"type": "text", "text": self._words}] if self._words else []
        self._words = ""
        call = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
        self._add("assistant", [*words, call], STEP_SECONDS)
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        self._add("user", [{**result, "is_error": True} if failed else result], 1)

    def _add(self, role: str, content: object, seconds: int) -> None:
        self.messages.append({"role": role, "content": content})
        self.times.append((self.times[-1] if self.times else START_SECONDS) + seconds)


def definitions() -> list[dict]:
    return [
        {
            "name": name,
            "description": description,
            "input_schema": {
                "type": "object",
                "properties": {field: {"type": "string"} for field in fields},
                "required": fields,
            },
        }
        for name, (description, fields) in TOOLS.items()
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, venv = Path(scratch).resolve() / "project", Path(scratch).resolve() / "venv"
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = [venv / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, *TEST_TOOLS], check=True)
        subprocess.run([*install, "--no-deps", "--target", root, PROJECT], check=True)
        licences = [path.read_text() for path in sorted(root.glob("*.dist-info/licenses/*"))]
        # This one file has authors of its own, and a search in the story lists its functions.
        notice = (root / "markdown_it" / "_punycode.py").read_text().partition("\n\n")[0]
        licences.append("markdown_it/_punycode.py:\n\n" + re.sub(r"(?m)^# ?", "", notice))
        recorder = Recorder(root, venv)
        recorder.run("rm -r bin ./*.dist-info && mkdir tests && git init -q -b main")
        recorder.run("git add -A && git commit -q -m 'Import markdown-it-py'")
        tell(recorder)
    example = {
        "id": "scripted-example",
        "note": NOTE,
        "format": "anthropic",
        "model": "claude-opus-5-6",
        "system": SYSTEM,
        "tools": definitions(),
        "times": recorder.times,
        "messages": recorder.messages,
    }
    text = json.dumps(example)
    if leaked := [path for path in (scratch, sys.prefix, f"{Path.home()}{os.sep}") if path in text]:
        raise SystemExit(f"the example holds a path of this machine: {leaked}")
    (TARGET / "example.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    (TARGET / "example.LICENSE").write_text("\n\n".join([CREDIT, *map(str.strip, licences)]) + "\n")
    print(f"{len(recorder.messages)} messages")


if __name__ == "__main__":
    main()
