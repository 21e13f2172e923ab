"""The real command-line agents, in the rig's sandbox."""

import json
import shutil
from pathlib import Path

from tests.provider import Call
from tests.proxy.serving import KEY

PROMPT = "Read every module, then tell me the watchword."
CODEX = Path(__file__).resolve().parents[2] / ".tools/codex/node_modules/.bin/codex"


class Agent:
    def __init__(self, box, files=None):
        self.box = box
        for name, text in (files or {}).items():
            box.write(f"project/{name}", text)

    def run(self, url, *, before=(), arguments=None):
        """`before` is what starts it, such as `elbowroom run --`. Returns what it printed."""
        command = [*before, *self.program, *(arguments or self.arguments)]
        finished = self.box.execute(command, url, env=self.point_at(url), timeout=240)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        self.stderr = finished.stderr
        return finished.stdout


class ClaudeCode(Agent):
    budget = 42_000
    arguments = ("-p", PROMPT, "--allowedTools", "Read")

    @property
    def program(self):
        link = self.box.root / "claude"
        if not link.exists():
            link.symlink_to(self.box.binary)
        return [link]

    def point_at(self, url):
        return {}

    def read(self, path):
        return Call("Read", {"file_path": str(self.box.project / path)})


class Codex(Agent):
    budget = 28_000
    arguments = ("exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", PROMPT)
    provider = 'model_provider = "mock"\n{}[model_providers.mock]\nname = "Mock"\nenv_key = "MOCK_KEY"\n'
    quiet = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[feedback]\nenabled = false\n"

    @property
    def program(self):
        assert CODEX.exists(), "Codex is not installed for the tests: run .ci/tools/codex.sh"
        return [CODEX]

    def point_at(self, url):
        self.box.write(".codex/config.toml", f'{self.provider.format(self.quiet)}base_url = "{url}/v1"\n')
        return self.variables(MOCK_KEY=KEY)

    def variables(self, **extra):
        path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        return {"CODEX_HOME": str(self.box.home / ".codex"), "PATH": path, **extra}

    def read(self, path):
        return Call("exec", f"text((await tools.exec_command({json.dumps({'cmd': f'cat {path}'})})).output)")
