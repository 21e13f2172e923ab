"""The real pi and OpenCode, each in a scratch home, against the scripted provider."""

import json
from pathlib import Path

from tests.rig.sandbox import DUMMY_KEY, ELBOWROOM

TOOLS = Path(__file__).resolve().parents[3] / ".tools"
WINDOW = 200_000


class Host:
    def __init__(self, box, url, api="chat"):
        assert self.program.exists(), f"run .ci/tools/{self.name}.sh"
        self.box = box
        self.configure(url, api)

    def execute(self, *words):
        done = self.box.execute(words, env=self.variables, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def elbowroom(self, *words):
        return self.execute(ELBOWROOM, *words).stdout


class Pi(Host):
    name = "pi"
    program = TOOLS / "pi/node_modules/.bin/pi"
    variables = {"PATH": f"{TOOLS}/pi/node/bin:/usr/bin:/bin", "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}  # noqa: RUF012
    path_key = "path"

    def configure(self, url, api):
        kind, base = {"chat": ("openai-completions", f"{url}/v1"), "anthropic": ("anthropic-messages", url)}[
            api
        ]
        model = {"id": "m", "contextWindow": WINDOW, "maxTokens": 8_000}
        provider = {"baseUrl": base, "api": kind, "apiKey": DUMMY_KEY, "models": [model]}
        self.box.write(".pi/agent/models.json", {"providers": {"mock": provider}})

    def turn(self, prompt, *, goes_on=False):
        return self.execute(
            self.program, "--model", "mock/m", *(["--continue"] if goes_on else []), "-p", prompt
        )


class OpenCode(Host):
    name = "opencode"
    program = TOOLS / "opencode/node_modules/.bin/opencode"
    path_key = "filePath"

    @property
    def variables(self):
        switches = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        offline = {"npm_config_offline": "true"}  # or it waits for a registry before it loads a plug-in
        return {
            **{f"OPENCODE_DISABLE_{name}": "1" for name in switches},
            **offline,
            "PWD": str(self.box.project),
        }

    def configure(self, url, api):
        package = {"chat": "@ai-sdk/openai-compatible", "anthropic": "@ai-sdk/anthropic"}[api]
        provider = {
            "npm": package,
            "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
            "models": {"m": {"limit": {"context": WINDOW, "output": 8_000}}},
        }
        settings = {"model": "mock/m", "provider": {"mock": provider}, "share": "disabled"}
        self.box.write(".config/opencode/opencode.json", json.dumps(settings))

    def turn(self, prompt, *, goes_on=False):
        return self.execute(self.program, "run", *(["--continue"] if goes_on else []), prompt)
