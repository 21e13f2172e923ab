import json
import os
import subprocess
import sys

import pytest

from elbowroom.cli import main
from tests.dashboard.serving import KEY, write_project
from tests.replay import samples

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and pipes")


def data_of(page):
    return json.loads(page.read_text().partition('id="data">')[2].partition("</script>")[0])["answers"]


@pytest.fixture
def recording(tmp_path):
    messages = samples.conversation(
        samples.exchange("a", "DB_PASSWORD=plumtree-harbour\nPASSWORD=elbowroom", command="cat .env"),
        samples.exchange(
            "b", f"{samples.passing_tests()}\nERROR bad key {KEY}", command=f"KEY={KEY} pytest -v"
        ),
        samples.exchange("c", "Welcome", command="login admin plumtree-harbour"),
        samples.reads(14),
    )
    path = tmp_path / "recording.json"
    path.write_text(json.dumps({"messages": messages}))
    return str(path)


def test_a_replays_page_hides_secrets_wherever_they_are_quoted(recording, tmp_path):
    page = tmp_path / "page.html"
    assert main(["replay", recording, "--budget", "4k", "--html", str(page)]) == 0
    assert KEY[-20:] not in page.read_text() and "plumtree" not in page.read_text()
    answer = data_of(page)["replay"]
    assert "login admin [secret]" in [text["label"].removeprefix("$ ") for text in answer["texts"].values()]
    assert "elbowroom" in [score["policy"] for score in answer["report"]["scores"]]


def test_an_audits_page_hides_secrets(tmp_path):
    write_project(tmp_path)
    (tmp_path / "CLAUDE.md").write_text(
        f"# Use {KEY}\n" + f"Always send the key {KEY} with each request.\n" * 9
    )
    main(["audit", str(tmp_path), "--html", str(tmp_path / "page.html")])
    text = json.dumps(data_of(tmp_path / "page.html"))
    assert "[secret]" in text and KEY[-20:] not in text


@posix_only
@pytest.mark.parametrize("command", ["replay", "audit"])
@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_can_read_a_page(recording, tmp_path, command, exists):
    page = tmp_path / "page.html"
    if exists:
        page.write_text("older")
        page.chmod(0o644)
    main([command, recording if command == "replay" else str(tmp_path), "--html", str(page)])
    assert page.stat().st_mode & 0o777 == 0o600 and command in data_of(page)


@posix_only
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_page_is_written_even_if_nobody_reads_the_output(recording, tmp_path, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-m",
        "elbowroom",
        "replay",
        recording,
        "--html",
        tmp_path / "page.html",
        *options,
    ]
    subprocess.run(command, stdout=writer, stderr=writer)
    os.close(writer)
    assert data_of(tmp_path / "page.html")["replay"]["report"]
