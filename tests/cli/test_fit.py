import json

import pytest

from elbowroom._base.references import REFERENCE
from elbowroom.cli import main
from tests.engine.agent import Agent, check_pairing


@pytest.fixture
def request_():
    *_, request = Agent().user("修复账本。").work(30)
    return request


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_fit_prints_the_fitted_request_however_the_file_was_saved(tmp_path, capsys, request_, encoding):
    path = tmp_path / "my request.json"
    path.write_bytes(
        json.dumps(request_, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    )
    assert main(["fit", str(path), "--budget", "4k"]) == 0
    out, err = capsys.readouterr()
    messages = json.loads(out)["messages"]
    check_pairing(messages)
    assert "修复账本。" in messages[0]["content"][0]["text"] and "of 4,000, folded" in err
    assert main(["recall", REFERENCE.search(out)[0]]) == 0


def test_json_has_the_counts(tmp_path, capsys, request_):
    (tmp_path / "r.json").write_text(json.dumps(request_))
    assert main(["fit", str(tmp_path / "r.json"), "--budget", "4000", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (
        report["folded"] and report["tokens_after"] <= 4_000 < report["tokens_before"] and report["request"]
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b'{"messages": [', "not JSON"),
        (b"[]", "must be an object"),
        (b"[" * 10_000, "nested too deeply"),
        (b'{"n": ' + b"9" * 9_000 + b"}", "not JSON"),
        (b'{"messages": "caf\xe9"}', "not UTF-8"),
        (
            b'{"system": "' + b"word " * 900 + b'", "messages": [{"role": "user", "content": "hi"}]}',
            "fixed part",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_exits_with_2_and_its_cause(tmp_path, capsys, data, cause):
    (tmp_path / "r.json").write_bytes(data)
    assert main(["fit", str(tmp_path / "r.json"), "--budget", "500"]) == 2
    assert cause in capsys.readouterr().err


def test_a_closed_standard_input_is_named(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert main(["fit"]) == 2
    assert "standard input is closed" in capsys.readouterr().err
