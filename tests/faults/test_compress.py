import os
import subprocess
import sys
import time

import pytest

from elbowroom import Engine
from tests.compress.promises import shown_lines, with_paths


@pytest.fixture
def engine(tmp_path):
    with Engine(tmp_path / "store.db", tokenizer="o200k") as engine:
        yield engine


def test_altered_code(engine):
    block = "{0}:11:def check_{1}(ok):\n{0}-12-    if not ok:\n"
    block += "{0}-13-\t\treturn  {{'a':1}}  \n{0}-14-    x = y[1:2:3]\n--\n"
    names = [f"src/shop/v-{n}-old/a.py" for n in range(150)]
    text = "".join(block.format(name, n) for n, name in enumerate(names))

    asked = engine.compress(text, "What does check_70 do?", "Bash", "grep -rn -A3 check src").text
    assert f"{names[70]}-12-    if not ok:" in shown_lines(with_paths(asked), text)

    restored, name = [], ""
    for row in engine.compress(text, "", "Bash", "grep -rn -A3 check src").text.split("\n")[1:]:
        if row[:-1] in names:
            name = row[:-1]
        else:
            restored.append(row if row == "--" else name + row[2] + row)
    assert restored == text.splitlines()


def test_harm_to_small_inputs(engine):
    text = "total 72\n" + "".join(
        f"-rw-r--r--  1 dev dev  {n}96 Mar  1 10:0{n} file{n}.py\n" for n in range(9)
    )
    for query in ("", "Which file is the largest?"):
        assert engine.compress(text, query, "Bash", "ls -la").text == text


@pytest.mark.parametrize("query", ["", "What is KEY_1234?"])
def test_silent_omission(engine, query):
    text = "".join(f"KEY_{n}=value-{n * 7919:x}-of-the-shop-service\n" for n in range(3_000))
    short = engine.compress(text, query, "Bash", "env")
    shown = shown_lines(short.text, text)
    assert f"{len(shown):,} of 3,000 lines shown. The original is intact" in short.text
    assert engine.recall(short.ref) == text


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
@pytest.mark.parametrize(
    "script",
    [
        "seq 5000 > f",
        "seq 5000 | wc -l",
        "mkdir x && cd x && touch made; exit 7",
        "echo one; echo two > /dev/stderr; echo three > /dev/stdout",
        "(sleep 0.5; echo late; touch made) & echo early",
    ],
)
def test_changed_command(tmp_path, script):
    def effects(name, *prefix):
        (folder := tmp_path / name).mkdir()
        done = subprocess.run([*prefix, "sh", "-c", script], cwd=folder, capture_output=True, timeout=60)
        files = {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
        return done.returncode, done.stdout, done.stderr, files

    assert effects("with", sys.executable, "-m", "elbowroom", "exec", "--") == effects("without")


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
def test_changed_command_does_not_wait_for_a_background_job(tmp_path):
    script = "(for n in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo late) &"
    with (tmp_path / "out").open("wb") as out:
        command = [sys.executable, "-m", "elbowroom", "exec", "--", "sh", "-c", script]
        assert subprocess.run(command, cwd=tmp_path, stdout=out, stderr=out, timeout=50).returncode == 0
    assert (tmp_path / "out").read_text() == ""
    (tmp_path / "go").touch()
    deadline = time.monotonic() + 30
    while not (tmp_path / "out").read_text() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (tmp_path / "out").read_text() == "late\n"
