import json
import sys
from pathlib import Path

import json5
import pytest
import yaml

from elbowroom import BadInput
from elbowroom._base.home import settings_path
from elbowroom.hosts.adapter import configured_budget
from elbowroom.hosts.hermes import setup as hermes
from elbowroom.hosts.openclaw import setup as openclaw
from tests.home import write_settings

OPENCLAW = """\
// Ändern auf eigene Gefahr
{
  models: { key: 'sk-secret', }, /* mine */
  plugins: {
    // lossless for now
    slots: { contextEngine: "lossless-claw", memory: "none" },
    allow: ["lossless-claw"],
  },
  tools: { profile: "coding" },
}
"""
HERMES = """\
# Ändern auf eigene Gefahr
model:
  api_key: 'sk-secret'  # mine
  stream: off
context:
  engine: lcm
plugins:
  enabled:
  - lcm
"""
SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
}


class Case:
    def __init__(self, setup, relative, sample, load, slot, displaced):
        self.setup, self.relative, self.sample = setup, relative, sample
        self._load, self._slot, self.displaced = load, slot, displaced

    @property
    def path(self):
        path = Path.home() / self.relative
        path.parent.mkdir(exist_ok=True)
        return path

    @property
    def config(self):
        return self._load(self.path.read_text("utf-8"))

    @property
    def engine(self):
        return self._slot(self.config)


CASES = {
    "openclaw": Case(
        openclaw,
        ".openclaw/openclaw.json",
        OPENCLAW,
        json5.loads,
        lambda config: config["plugins"]["slots"]["contextEngine"],
        "lossless-claw",
    ),
    "hermes": Case(
        hermes,
        ".hermes/config.yaml",
        HERMES,
        yaml.safe_load,
        lambda config: config["context"]["engine"],
        "lcm",
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_install_keeps_the_users_text_and_uninstall_restores_its_bytes(case, saved_as):
    original = SAVED_AS[saved_as](case.sample)
    case.path.write_bytes(original)

    lines = case.setup.install()

    assert f'It displaces "{case.displaced}"' in lines[1]
    assert case.engine == "elbowroom"
    text = case.path.read_text("utf-8")
    assert all(kept in text for kept in ("Ändern auf eigene Gefahr", "'sk-secret'", "mine"))
    assert (b"\r\n" in case.path.read_bytes()) == (saved_as == "crlf")

    case.setup.uninstall()

    assert case.path.read_bytes() == original
    assert list(case.path.parent.iterdir()) == [case.path]


def test_a_second_install_changes_nothing_and_still_remembers_what_was_displaced(case):
    case.path.write_text(case.sample, "utf-8")
    case.setup.install()
    installed = case.path.read_bytes()

    assert not any("displaces" in line for line in case.setup.install())
    assert case.path.read_bytes() == installed
    case.setup.uninstall()
    assert case.engine == case.displaced


def test_uninstall_keeps_later_edits(case):
    case.path.write_text(case.sample, "utf-8")
    expected = case.config
    case.setup.install()
    case.path.write_text(case.path.read_text("utf-8").replace("mine", "edited since"), "utf-8")

    case.setup.uninstall()

    assert case.config == expected
    assert "edited since" in case.path.read_text("utf-8")


def test_with_no_file_before_there_is_none_after(case):
    assert case.setup.check() == []
    assert "is not in" in case.setup.uninstall()[0]

    case.setup.install()
    assert case.setup.check()[0][0]
    assert case.path.stat().st_mode & 0o077 == 0

    case.setup.uninstall()
    assert list(case.path.parent.iterdir()) == []


def test_a_linked_file_stays_linked_and_keeps_its_mode(case, tmp_path):
    target = tmp_path / "my dotfiles"
    target.write_text(case.sample, "utf-8")
    target.chmod(0o640)
    case.path.symlink_to(target)

    case.setup.install()

    assert case.path.is_symlink() and case.engine == "elbowroom"
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"key": "sk-secret", "plugins": ', "is not valid"),
        (b"[1]", "must hold a .* object"),
        (b'{"plugins": 3}', "plugins in .* must be an object"),
        (b'{"a": "\xff"}', "utf-8"),
        (b"[" * 400, "nested too deeply"),
        (b" " * (2 << 20), "larger than the limit"),
    ],
    ids=["cut off", "a list", "wrong type", "not text", "deep", "huge"],
)
def test_a_bad_file_is_named_and_left_alone(case, content, cause):
    case.path.write_bytes(content)

    with pytest.raises(BadInput, match=cause) as raised:
        case.setup.install()

    assert str(case.path) in str(raised.value) and "sk-secret" not in str(raised.value)
    assert case.path.read_bytes() == content
    assert list(case.path.parent.iterdir()) == [case.path]


def test_a_read_only_file_is_named_and_left_alone(case):
    case.path.write_text(case.sample, "utf-8")
    case.path.chmod(0o444)
    with pytest.raises(BadInput, match=f"{case.path.name} is read-only"):
        case.setup.install()
    assert case.path.read_text("utf-8") == case.sample and list(case.path.parent.iterdir()) == [case.path]


def test_a_hard_link_stays_one_file_and_no_key_is_copied(case, tmp_path):
    (target := tmp_path / "dotfile").write_text(case.sample, "utf-8")
    case.path.hardlink_to(target)
    case.setup.install()
    assert case.path.samefile(target) and case.engine == "elbowroom"
    files = [path for path in Path.home().rglob("*") if path.is_file()]
    assert [path for path in files if b"sk-secret" in path.read_bytes()] == [case.path]


def test_there_is_no_project_scope(case):
    with pytest.raises(BadInput, match="no project scope"):
        case.setup.install("project")


@pytest.mark.parametrize("edited", [False, True])
def test_the_latest_budget_holds_until_uninstall_gives_the_users_own_back(case, edited):
    host = case.relative[1:].partition("/")[0]
    write_settings(mine := f"[{host}]\nbudget = 50_000  # mine\n")
    for budget in (60_000, 70_000, None):
        case.setup.install(budget=budget)
    assert configured_budget(host) == 70_000
    path = Path(settings_path())
    if edited:
        path.write_text(path.read_text() + "# later\n")
    case.setup.uninstall()
    assert path.read_text() == (mine.replace("50_000", "50000") + "# later\n" if edited else mine)


def test_check_names_a_bad_budget(case):
    case.setup.install()
    host = case.relative[1:].partition("/")[0]
    write_settings(f"[{host}]\nbudget = '64k'\n")

    assert any(
        not passed and f"[{host}]" in text and "`budget`" in text for passed, text in case.setup.check()
    )


def test_openclaw_allows_the_recall_tools_and_notices_a_stale_plug_in():
    case = CASES["openclaw"]
    case.path.write_text(OPENCLAW, "utf-8")
    openclaw.install()
    config = case.config

    assert config["plugins"]["allow"] == ["lossless-claw", "elbowroom"]
    assert config["tools"] == {"profile": "coding", "alsoAllow": ["elbowroom"]}
    [folder] = map(Path, config["plugins"]["load"]["paths"])
    launch = json.loads((folder / "launch.json").read_text())
    manifest = json.loads((folder / "openclaw.plugin.json").read_text())
    assert launch["command"][0] == sys.executable
    assert [tool["name"] for tool in launch["tools"]] == manifest["contracts"]["tools"]
    assert all(passed for passed, _ in openclaw.check())

    (folder / "engine.js").write_text("// older")
    assert "another version" in openclaw.check()[1][1]


def test_openclaw_refuses_to_shadow_an_included_file():
    CASES["openclaw"].path.write_text('{plugins: {$include: "./plugins.json5"}}')
    with pytest.raises(BadInput, match=r"\$include"):
        openclaw.install()


@pytest.mark.parametrize(
    ("setup", "variable", "value", "written"),
    [
        (openclaw, "OPENCLAW_PROFILE", "work", ".openclaw-work/openclaw.json"),
        (openclaw, "OPENCLAW_HOME", "~/svc", "svc/.openclaw/openclaw.json"),
        (openclaw, "OPENCLAW_STATE_DIR", "~/my state", "my state/openclaw.json"),
        (openclaw, "OPENCLAW_CONFIG_PATH", "~/claw.json5", "claw.json5"),
        (hermes, "HERMES_HOME", "~/my hermes", "my hermes/config.yaml"),
    ],
)
def test_the_hosts_variables_are_honoured(setup, variable, value, written, monkeypatch):
    monkeypatch.setenv(variable, value)
    setup.install()
    assert "elbowroom" in (Path.home() / written).read_text()


def test_hermes_active_profile_is_honoured():
    CASES["hermes"].path.with_name("active_profile").write_text("coder\r\n")
    hermes.install()
    assert (Path.home() / ".hermes/profiles/coder/config.yaml").exists()


def test_hermes_changes_only_two_lines():
    path = CASES["hermes"].path
    path.write_text(HERMES, "utf-8")
    hermes.install()
    assert path.read_text("utf-8") == HERMES.replace("engine: lcm", "engine: elbowroom") + "  - elbowroom\n"
