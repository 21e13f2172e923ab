"""Run Claude Code in a scratch home, with an empty environment, against a mock."""

import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from tests.rig.network import require_loopback_only

CLIENT = Path(__file__).resolve().parents[2] / ".tools/claude-code/node_modules/.bin/claude"
ELBOWROOM = Path(sys.executable).with_name("elbowroom")
DUMMY_KEY = "dummy-key-for-the-loopback-mock"


def find_client():
    if not CLIENT.exists():
        raise FileNotFoundError("Claude Code is not installed for the tests: run .ci/tools/claude-code.sh")
    return CLIENT.resolve()


@dataclass(frozen=True)
class Sandbox:
    """A scratch home directory with one project in it."""

    binary: Path
    root: Path

    @property
    def home(self):
        return self.root / "home" / "dev"

    @property
    def project(self):
        return self.home / "project"

    @property
    def config(self):
        """`CLAUDE_CONFIG_DIR`. With that variable set, the client keeps `.claude.json` in here too."""
        return self.home / ".claude"

    def write(self, relative, content):
        """Write a file below the home directory; a dict is written as JSON."""
        path = self.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def environment(self, api=None, extra=None):
        """The whole environment: nothing is inherited. `api` is a mock or a URL; None in `extra` unsets."""
        require_loopback_only()
        scratch = self.root / "tmp"
        for directory in (scratch, self.project):
            directory.mkdir(parents=True, exist_ok=True)
        variables = {
            "PATH": "/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "CLAUDE_CONFIG_DIR": str(self.config),
            "ELBOWROOM_HOME": str(self.home / ".elbowroom"),
            "ANTHROPIC_BASE_URL": getattr(api, "url", api),
            **(extra or {}),
            "HOME": str(self.home),
            "TMPDIR": str(scratch),
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        }
        return {name: value for name, value in variables.items() if value is not None}

    def execute(self, command, api=None, *, env=None, timeout=120):
        """Run any program in the project, with the sandbox's environment."""
        return subprocess.run(
            [str(word) for word in command],
            env=self.environment(api, env),
            cwd=self.project,
            input="",
            text=True,
            capture_output=True,
            timeout=timeout,
        )

    def run(self, api, *args, **options):
        """Run the client, as in `box.run(api, "-p", "hello", "--allowedTools", "Bash")`."""
        return self.execute([self.binary, *args], api, **options)

    def converse(self, api, prompts, *args, env=None, meanwhile=None):
        """Send each prompt to one running client once it has finished the last, as a user would.

        `meanwhile` is typed as soon as the model has first answered, while the client is still at work.
        """
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [self.binary, "-p", *streams, *args]
        with subprocess.Popen(command, env=self.environment(api, env), cwd=self.project, **pipes) as client:
            deadline = threading.Timer(180, client.kill)
            deadline.start()

            def send(prompt):
                message = {"type": "user", "message": {"role": "user", "content": prompt}}
                print(json.dumps(message), file=client.stdin, flush=True)

            try:
                for prompt in prompts:
                    send(prompt)
                    for event in map(json.loads, client.stdout):
                        if event["type"] == "assistant" and meanwhile:
                            send(meanwhile)
                            meanwhile = None
                        if event["type"] == "result":
                            break
                client.communicate()
            finally:
                deadline.cancel()

    def elbowroom(self, *args, **options):
        return self.execute([ELBOWROOM, *args], **options)
