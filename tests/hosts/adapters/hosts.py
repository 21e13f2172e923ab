"""The real OpenClaw and Hermes, each in a scratch home with an empty environment."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

from tests.home import stored_events
from tests.rig.network import require_loopback_only

ROOT = Path(__file__).parents[3]
# Each test has a network of its own, so the port is free.
GATEWAY = {
    "mode": "local",
    "bind": "loopback",
    "port": 18789,
    "auth": {"mode": "token", "token": "dummy-token"},
    "controlUi": {"enabled": False},
    "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
}


class Host:
    name = ""
    programs = ()

    def __init__(self, home, budget):
        require_loopback_only()
        if not (ROOT / ".tools" / self.name / "version").exists():
            raise FileNotFoundError(
                f"{self.name} is not installed for the tests: run .ci/tools/{self.name}.sh"
            )
        self.home = home
        self.work = home / "my work"
        self.work.mkdir(parents=True)
        self.write(".elbowroom/settings.toml", f"[{self.name}]\nbudget = {budget}\n")
        folders = [*(ROOT / ".tools" / self.name / one for one in self.programs), Path(sys.executable).parent]
        self.environment = {
            "PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"]),
            "HOME": str(home),
            "TMPDIR": str(home),
            "LANG": "C.UTF-8",
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ELBOWROOM_HOME": str(home / ".elbowroom"),
            "DO_NOT_TRACK": "1",
            "OPENCLAW_NO_AUTO_UPDATE": "1",
            "OPENCLAW_DISABLE_BONJOUR": "1",
        }

    def write(self, relative, content):
        path = self.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def run(self, *command):
        done = subprocess.run(
            command,
            env=self.environment,
            cwd=self.work,
            input="",
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def example(self, *prompts):
        return self.run("bash", str(ROOT / "examples" / f"{self.name}.sh"), *prompts)

    def events(self, kind):
        return stored_events(self.home / ".elbowroom" / "store.db", kinds=[kind])


class OpenClaw(Host):
    name = "openclaw"
    programs = ("node/bin", "node_modules/.bin")

    def configure(self, url, **more):
        model = {"id": "m", "name": "m", "contextWindow": 128_000, "maxTokens": 4_096}
        small = model | {"id": "small", "name": "small", "contextWindow": 48_000}
        provider = {
            "baseUrl": f"{url}/v1",
            "apiKey": "dummy",
            "api": "openai-completions",
            "models": [model, small],
        }
        defaults = {"model": {"primary": "mock/m"}, "workspace": str(self.work), "skipBootstrap": True}
        defaults["compaction"] = {"midTurnPrecheck": {"enabled": True}, "memoryFlush": {"enabled": False}}
        config = {"models": {"providers": {"mock": provider}}, "agents": {"defaults": defaults}}
        quiet = {"update": {"checkOnStart": False}, "telemetry": {"enabled": False}}
        return self.write(".openclaw/openclaw.json", config | quiet | {"gateway": GATEWAY} | more)

    @contextmanager
    def gateway(self):
        """The long-lived OpenClaw, as people run it. Its log is `gateway.log` in the home."""
        with (self.home / "gateway.log").open("w") as log:
            process = subprocess.Popen(
                ["openclaw", "gateway", "run"],
                env=self.environment,
                cwd=self.work,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            deadline = time.monotonic() + 300
            while not self._is_ready():
                assert process.poll() is None and time.monotonic() < deadline, self.log
                time.sleep(0.5)
            self._group = process.pid
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def pythons(self):
        """The ids of the plug-in's processes in this gateway's own process group."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_ours = os.getpgid(int(entry.name)) == self._group
                if is_ours and b"bridge\0openclaw" in (entry / "cmdline").read_bytes():
                    found.append(int(entry.name))
        return found

    @property
    def log(self):
        return (self.home / "gateway.log").read_text()

    def turn(self, session, prompt, model="m"):
        body = {"model": "openclaw", "messages": [{"role": "user", "content": prompt}]}
        headers = {"x-openclaw-session-key": f"agent:main:{session}", "x-openclaw-model": f"mock/{model}"}
        answer = self._http("/v1/chat/completions", body, headers)
        return json.loads(answer)["choices"][0]["message"]["content"]

    def _is_ready(self):
        with suppress(OSError):
            return self._http("/readyz")

    def _http(self, path, body=None, headers=()):
        headers = {"authorization": "Bearer dummy-token", "content-type": "application/json", **dict(headers)}
        request = Request(
            f"http://127.0.0.1:{GATEWAY['port']}{path}", body and json.dumps(body).encode(), headers
        )
        with urlopen(request, timeout=600) as response:
            return response.read()


class Hermes(Host):
    name = "hermes"
    programs = ("bin",)

    def configure(self, url, model=(), **more):
        chosen = {"provider": "custom", "default": "m", "base_url": f"{url}/v1", "api_key": "dummy"}
        chosen |= {"context_length": 128_000, **dict(model)}
        offline = {"tirith_enabled": False, "allow_lazy_installs": False}
        # After a long turn, a background review would race for the scripted model's replies.
        no_review = {"creation_nudge_interval": 0}
        config = {"model": chosen, "security": offline, "skills": no_review}
        return self.write(".hermes/config.yaml", config | more)  # JSON is YAML too
