"""A project in the scratch home, audited in this process."""

import json

import pytest

from elbowroom.cli import main
from tests.audit.first_request import write_files
from tests.home import slug


class Project:
    def __init__(self, home, capsys):
        self.home, self.path, self._capsys = home, home / "project", capsys
        self.local = self.path / ".claude" / "settings.local.json"
        self.path.mkdir()

    def write(self, *tables):
        for files in tables:
            write_files(self.home, files)

    def run(self, *arguments):
        """The exit status, standard output and standard error."""
        return main(["audit", str(self.path), *map(str, arguments)]), *self._capsys.readouterr()

    def audit(self, *arguments):
        status, output, errors = self.run("--json", *arguments)
        assert status == 0, errors
        return json.loads(output)

    def components(self, *arguments):
        """By name; one that is shadowed gives way to the one that loads."""
        components = sorted(
            self.audit(*arguments)["components"], key=lambda each: each["state"] != "not loaded"
        )
        return {each["name"]: each for each in components}

    def states(self, *arguments):
        return {name: each["state"] for name, each in self.components(*arguments).items()}

    def findings(self, check, *arguments):
        return [each for each in self.audit(*arguments)["findings"] if each["check"] == check]

    def log_session(self, *rows, name="s", directory=None):
        rows = [
            *rows,
            {
                "type": "assistant",
                "message": {"model": "claude-opus-5-6", "content": [{"type": "tool_use", "name": "Read"}]},
            },
        ]
        path = f".claude/projects/{slug(directory or self.path)}/{name}.jsonl"
        self.write({path: "".join(json.dumps(row) + "\n" for row in rows)})


def call(tool, **arguments):
    return {
        "type": "assistant",
        "message": {"content": [{"type": "tool_use", "name": tool, "input": arguments}]},
    }


def attachment(kind, **fields):
    return {"type": "attachment", "attachment": {"type": kind, **fields}}


def named(finding):
    return sorted(subject["name"] for subject in finding["subjects"])


@pytest.fixture
def project(scratch_home, capsys, monkeypatch):
    return Project(scratch_home.resolve(), capsys)
