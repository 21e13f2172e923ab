from pathlib import Path

import pytest

from elbowroom._base.home import settings_path
from elbowroom.cli import main
from elbowroom.errors import BadInput
from elbowroom.settings import Settings, mistakes, model_table, read_settings

TEXT = '# 设置\n\n[models."gpt-5.5"]\nwindow = 1234\n'


def save(data):
    path = Path(settings_path())
    path.parent.mkdir()
    path.write_bytes(data)


def test_no_file_means_no_settings():
    assert read_settings("audit") == Settings() and not mistakes()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_the_file_is_read_however_it_was_saved(encoding, newline):
    save(TEXT.replace("\n", newline).encode(encoding))
    assert model_table().window("gpt-5.5") == 1234


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"window = ", "not valid TOML"),
        (b"models = 3", "must be a table"),
        (b"[models.gpt-5.5]\nwindow = 1", "quote a name with dots"),
        (b"[models]\nm = 3", "Expected a table"),
        (b"[models.m]\nwindow = true", "`int | null`, got `bool` - at `window`"),
        (b"[models.m]\ninput = -1", ">= 0.0 - at `input`"),
        (b"[models.m]\ninput = nan", "at `input`"),
        (b"[models.m]\ntokenizer = 'gpt2'", "one of o200k"),
        (b"[models.m]\nwindo = 1", "unknown field `windo`; use like, window"),
        (b"a = " + b"[" * 10_000, "nested too deeply|not valid TOML"),
        (b"#" * (2 << 20), "larger than the limit"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_the_cause(data, message):
    save(data)
    with pytest.raises(BadInput, match=message) as raised:
        model_table()
    assert settings_path() in str(raised.value)


def test_a_folder_in_its_place_is_an_error():
    Path(settings_path()).mkdir(parents=True)
    with pytest.raises(BadInput, match="cannot read"):
        model_table()


def test_doctor_names_a_mistake_in_every_table_and_one_table_does_not_stop_another(capsys):
    wrong = {"summaries": "urll", "audit": "rule_lines", "hermes": "budget", "claude_code": "scope_files"}
    tables = "".join(f'[{table}]\n{key} = "x"\n' for table, key in wrong.items())
    save(f"{tables}[claude-cod]\n{TEXT}".encode())
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert [name for name in (*wrong.values(), "[claude-cod]") if name not in report] == []
    assert model_table().window("gpt-5.5") == 1234
