import json
import os
import signal
import subprocess
import sys

import pytest

from elbowroom import Engine
from elbowroom._base.references import REFERENCE
from elbowroom.cli import compress, main

LOG = (
    "".join(f"test_café_{n} PASSED\n" for n in range(400)) + "error: 订单 77 is lost\n1 failed, 400 passed\n"
)
PRINT_LOG = f"import sys; sys.stdout.buffer.write({LOG.encode()!r}); sys.stdout.flush()"
EXEC = [sys.executable, "-m", "elbowroom", "exec"]


def execute(program, *options, **arguments):
    arguments = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | arguments
    return subprocess.run([*EXEC, *options, "--", sys.executable, "-c", program], timeout=60, **arguments)


def compressed(path, data, capsysbinary, *options):
    path.write_bytes(data)
    assert main(["compress", str(path), *options]) == 0
    return capsysbinary.readouterr().out.decode()


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n")],
)
def test_files_as_people_save_them_give_the_same_result(tmp_path, capsysbinary, encoding, line_end):
    path = tmp_path / "my run.log"
    clean = compressed(path, LOG.encode(), capsysbinary)
    saved = compressed(path, LOG.replace("\n", line_end).encode(encoding), capsysbinary)
    assert "订单 77" in clean and len(clean) < len(LOG) / 4
    assert REFERENCE.sub("", saved) == REFERENCE.sub("", clean)


def test_invalid_bytes_are_printed_safely_and_archived_exactly(tmp_path, capsysbinary):
    data = LOG.encode() + b"error: caf\xe9 \xff\n"
    result = json.loads(compressed(tmp_path / "run.log", data, capsysbinary, "--json"))
    assert "caf\ufffd \ufffd" in result["text"]
    assert result["tokens_after"] < result["tokens_before"]
    assert main(["recall", result["ref"]]) == 0
    assert capsysbinary.readouterr().out == data


def test_a_source_file_is_printed_as_it_is(tmp_path, capsysbinary):
    assert compressed(tmp_path / "names.py", LOG.encode(), capsysbinary, "-q", "what failed?") == LOG


def test_a_missing_or_oversized_file_is_bad_input(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(compress, "MAX_CHARS", 1_000)
    (tmp_path / "big.log").write_text(LOG, encoding="utf-8")
    for name, cause in (("absent.log", "absent.log"), ("big.log", "limit of 1,000")):
        assert main(["compress", str(tmp_path / name)]) == 2
        assert cause in capsys.readouterr().err


def test_output_that_opens_as_utf16_is_not_garbled():
    data = "Windows\n".encode("utf-16") + LOG.encode()
    assert execute("import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())", input=data).stdout == data


def test_exec_compresses_each_stream_and_keeps_the_status():
    done = execute(f"{PRINT_LOG}; sys.exit(sys.stdin.read())", input=b"from stdin")
    assert (done.returncode, done.stderr.strip()) == (1, b"from stdin")
    assert "FAILED" in (short := done.stdout.decode()) and "订单 77" in short
    with Engine() as engine:
        assert engine.recall(REFERENCE.search(short)[0]) == LOG


def test_exec_keeps_the_order_of_streams_that_share_a_place():
    program = "import os\nfor n in range(6): os.write(1 + n % 2, b'%d' % n)"
    assert execute(program, stderr=subprocess.STDOUT).stdout == b"012345"


def test_exec_passes_binary_output_through():
    assert (
        execute("import sys; sys.stdout.buffer.write(bytes(range(256)) * 40)").stdout
        == bytes(range(256)) * 40
    )


def test_exec_reports_as_json():
    done = execute(f"{PRINT_LOG}; sys.exit(3)", "--json")
    assert json.loads(done.stdout)["exit_status"] == done.returncode == 3


def test_exec_without_a_working_archive_prints_everything(tmp_path):
    (tmp_path / "store.db").write_text("not a database " * 100)
    done = execute(f"{PRINT_LOG}; sys.exit(5)", "--store", str(tmp_path / "store.db"))
    assert (done.returncode, done.stdout.decode()) == (5, LOG)
    assert b"not compressed" in done.stderr


def test_exec_streams_output_that_is_past_the_limit(capfd, monkeypatch):
    monkeypatch.setattr(compress, "MAX_CHARS", 3_000)
    assert main(["exec", "--", sys.executable, "-c", PRINT_LOG]) == 0
    printed = capfd.readouterr()
    assert printed.out == LOG and "over 3,000 bytes" in printed.err


def test_exec_of_a_missing_program_exits_as_a_shell_does(capfd):
    assert main(["exec", "--", "no-such-program-here"]) == 127
    assert "no-such-program-here" in capfd.readouterr().err
    assert main(["exec"]) == 2


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_exec_hands_a_signal_on_and_prints_what_came_before():
    done = execute("import os, time; os.write(1, b'so far'); os.kill(os.getppid(), 15); time.sleep(30)")
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, b"so far")


def test_the_marker_names_a_command_that_brings_the_original_back(tmp_path, capsysbinary):
    for short in (execute(PRINT_LOG).stdout.decode(), compressed(tmp_path / "a", LOG.encode(), capsysbinary)):
        way_back = short.partition("intact: elbowroom ")[2].partition(",")[0]
        assert main(way_back.split()) == 0
        assert capsysbinary.readouterr().out.decode() == LOG


@pytest.mark.skipif(os.name != "posix", reason="closes a descriptor")
@pytest.mark.parametrize("closed", [1, 2])
def test_exec_runs_the_command_though_an_output_is_closed(closed):
    done = execute("print('ran'); raise SystemExit(7)", preexec_fn=lambda: os.close(closed))
    assert (done.returncode, done.stdout, done.stderr) == (7, b"ran\n" if closed == 2 else b"", b"")
