"""A wheel and a git URL each give a working install, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.engine.agent import Agent, check_pairing
from tests.hosts.claude_code.test_mod import DIGEST, findings, forgetful
from tests.provider import plain_provider
from tests.rig.network import loopback_only
from tests.rig.sandbox import Sandbox, find_client

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
# pip and git need the user's own index and certificates. The product runs without them.
INSTALLING = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
CORE_LIMIT_BYTES = 100_000_000


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_main_job_and_holds_every_file(way, repository, tmp_path, scratch_home):
    shipped = [
        path.relative_to(repository / "src") for path in (repository / "src").rglob("*") if path.is_file()
    ]
    target = f"git+{repository.as_uri()}"
    if way == "wheel":
        run(
            sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist", cwd=repository
        )
        [target] = (tmp_path / "dist").iterdir()
    venv, work = tmp_path / "my env", tmp_path / "my work"
    run(sys.executable, "-m", "venv", venv)
    empty = size_of(venv)
    programs = venv / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--quiet", target, env=INSTALLING)
    shutil.rmtree(repository, ignore_errors=True)
    work.mkdir()

    assert size_of(venv) - empty < CORE_LIMIT_BYTES
    site = Path(
        run(programs / "python", "-c", "import elbowroom; print(elbowroom.__file__)", cwd=work)
    ).parents[1]
    assert site.is_relative_to(venv) and [path for path in shipped if not (site / path).exists()] == []

    def elbowroom(*arguments, **options):
        return run(programs / "elbowroom", *arguments, cwd=work, **options)

    *_, request = Agent().user("Go.").work(30)
    fitted = json.loads(elbowroom("fit", "--budget", "4k", "--json", input=json.dumps(request)))
    check_pairing(fitted["request"]["messages"])
    assert fitted["folded"] and "module_3.py" in elbowroom("search", "module_3.py")
    elbowroom("replay", "--example", "--html", "page.html")
    assert "<script" in (work / "page.html").read_text(encoding="utf-8")
    assert "resident_tokens" in json.loads(elbowroom("audit", "--json"))
    elbowroom("install", "claude-code")
    assert "elbowroom" in (scratch_home / ".claude" / "settings.json").read_text(encoding="utf-8")
    elbowroom("uninstall", "claude-code")


def test_after_pipx_the_readmes_commands_work_in_the_real_client(repository, tmp_path):
    places = {"PIPX_HOME": str(tmp_path / "pipx"), "PIPX_BIN_DIR": str(tmp_path / "bin")}
    places |= {"PIPX_MAN_DIR": str(tmp_path / "man"), "PIPX_DEFAULT_BACKEND": "pip"}
    run(sys.executable, "-m", "pipx", "install", ".[proxy]", cwd=repository, env=INSTALLING | places)
    shutil.rmtree(repository)
    program = tmp_path / "bin" / "elbowroom"

    with loopback_only():
        box = Sandbox(find_client(), tmp_path)
        assert box.execute([program, "install", "claude-code"]).returncode == 0
        with plain_provider(forgetful(*findings(0, 3), ["Done."], ["Ready."])) as api:
            box.converse(api, ["Check the leases.", "/compact", "Go on."], "--allowedTools", "Bash")
        assert DIGEST in api.turns[-1].text and "Finding 1:" in api.turns[-1].text
        assert box.execute([program, "doctor"]).returncode == 0
        assert "$" in box.execute([program, "cost"]).stdout
        command = [program, "dashboard", "--json"]
        with subprocess.Popen(command, env=box.environment(), stdout=subprocess.PIPE) as dashboard:
            try:
                url = json.loads(dashboard.stdout.readline())["url"]
                assert "<script" in httpx2.get(url, follow_redirects=True, trust_env=False).text
            finally:
                dashboard.terminate()
