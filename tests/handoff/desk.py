"""A real git repository, and sessions of Claude Code that worked in it at chosen times."""

import json
import os
import subprocess
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from elbowroom.handoff.work import Work
from elbowroom.hosts.claude_code.session import Editing
from tests.home import slug

NOW = int(time.time())
HOUR = 3_600


class Tree:
    def __init__(self, folder):
        self.folder, self.time = Path(folder), NOW - 30 * HOUR

    @classmethod
    def new(cls, folder):
        tree = cls(folder)
        for name in ("cart.py", "tax.py", "old.py"):
            tree.write(name, "RATE = 1\n")
        tree.git("init", "-q", "-b", "main")
        tree.commit("Begin")
        return tree

    def git(self, *words, check=True):
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{self.time} +0000")
        command = ["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com", *words]
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | dates, capture_output=True, text=True, check=check
        )
        return done.stdout

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (self.time, self.time))

    def commit(self, subject):
        self.git("add", "-A")
        return self.git("commit", "-m", subject)


class Session:
    def __init__(self, tree, prompt, *, hours_ago=20):
        self.tree, self.id = tree, str(uuid.uuid4())
        self.path = Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", slug(tree.folder), f"{self.id}.jsonl")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        tree.time = NOW - hours_ago * HOUR
        self.row("user", prompt)

    def row(self, role, content, **fields):
        moment = datetime.fromtimestamp(self.tree.time, UTC).isoformat()
        row = {
            "type": role,
            "sessionId": self.id,
            "cwd": str(self.tree.folder),
            "timestamp": moment,
            **fields,
        }
        message = {"role": role, "content": content, "id": uuid.uuid4().hex}
        with self.path.open("a") as file:
            print(json.dumps({**row, "uuid": str(uuid.uuid4()), "message": message}), file=file)
        os.utime(self.path, (self.tree.time, self.tree.time))
        self.tree.time += 10
        return self

    def call(self, tool, arguments, result="ok", *, failed=False):
        call = uuid.uuid4().hex
        self.row("assistant", [{"type": "tool_use", "id": call, "name": tool, "input": arguments}])
        return self.row(
            "user", [{"type": "tool_result", "tool_use_id": call, "content": result, "is_error": failed}]
        )

    def write(self, name, text):
        self.tree.write(name, text)
        return self.call("Write", {"file_path": str(self.tree.folder / name), "content": text})

    def commit(self, subject):
        return self.call("Bash", {"command": f'git commit -am "{subject}"'}, self.tree.commit(subject))

    def say(self, text="Done."):
        return self.row("assistant", text)

    def enter_worktree(self, name):
        """As the client does it: the log moves, and gets a row that says where to."""
        self.tree.git("worktree", "add", f"trees/{name}")
        side = Tree(self.tree.folder / "trees" / name)
        side.time, self.tree = self.tree.time, side
        path = self.path.parent.with_name(slug(side.folder)) / self.path.name
        path.parent.mkdir()
        self.path = self.path.rename(path)
        row = {"type": "relocated", "relocatedCwd": str(side.folder)}
        with path.open("a") as file:
            print(json.dumps(row, separators=(",", ":")), file=file)
        return side

    def after_clearing(self, earlier):
        with Editing(self.id) as state:
            state.earlier = [str(earlier.path)]
        return self.row("user", Work([str(earlier.path)], str(self.tree.folder)).handoff(), isMeta=True)
