"""Write logs in the shapes that pi and OpenCode use."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

START = 1_790_000_000_000


class PiLog:
    def __init__(self, session, project, **header):
        self.path = Path(
            os.environ["HOME"], f".pi/agent/sessions/--p--/2026-09-21T10-00-00-000Z_{session}.jsonl"
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.last, self._count = None, 0
        self.write({"type": "session", "version": 3, "id": session, "cwd": str(project), **header})

    def write(self, row):
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def entry(self, kind, **fields):
        self._count += 1
        link = {"id": f"e{self._count}", "parentId": self.last}
        self.write({"type": kind, **link, "timestamp": f"2026-09-21T10:00:{self._count:02}Z", **fields})
        self.last = link["id"]
        return self.last

    def user(self, text):
        return self.entry("message", message={"role": "user", "content": text})

    def reply(self, text, **more):
        usage = {"input": 100, "output": 10, "cacheRead": 1_000, "cacheWrite": 50}
        content = [{"type": "text", "text": text}]
        message = {"role": "assistant", "content": content, "model": "gpt-5", "usage": usage, **more}
        return self.entry("message", message=message)


class OpenCodeLog:
    def __init__(self, session, project, *, parent=None, title="Work", revert=None):
        self.database = Path(os.environ["HOME"], ".local/share/opencode/opencode.db")
        self.database.parent.mkdir(parents=True, exist_ok=True)
        self.session, self._count = session, 0
        self.run("CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, title, revert, time_updated)")
        self.run("CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data)")
        self.run("CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, data)")
        row = session, parent, str(project), title, revert and json.dumps(revert), START
        self.run("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?)", *row)

    def run(self, sql, *values):
        with closing(sqlite3.connect(self.database)) as database, database:
            database.execute(sql, values)

    def message(self, info, *parts):
        self._count += 1
        name, time = f"{self.session}-{self._count}", START + 1_000 * self._count
        self.run(
            "INSERT INTO message VALUES (?, ?, ?, ?, ?)", name, self.session, time, time, json.dumps(info)
        )
        for at, part in enumerate(parts):
            self.run(
                "INSERT INTO part VALUES (?, ?, ?, ?)", f"{name}-{at}", name, self.session, json.dumps(part)
            )

    def user(self, text):
        self.message({"role": "user"}, {"type": "text", "text": text})

    def reply(self, text, *parts, output=10, **more):
        tokens = {"input": 100, "output": output, "reasoning": 5, "cache": {"read": 1_000, "write": 50}}
        info = {"role": "assistant", "modelID": "gpt-5", "tokens": tokens, **more}
        self.message(info, {"type": "text", "text": text}, *parts)
