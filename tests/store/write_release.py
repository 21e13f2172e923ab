"""Write the store that later versions must open: python -m tests.store.write_release

Run it once for each release that changes a stored format. The files of earlier releases stay as they are.
"""

import gzip
import json
import tempfile
from pathlib import Path

from elbowroom import Engine, __version__
from elbowroom._base.references import REFERENCE

FOLDER = Path(__file__).parent / "released"
ODD_TEXT = "getUserName snake_case Straße ＡＢＣ 数据库连接超时 ไฟล์ \0 \ud800\r\n"


def _history():
    messages = [{"role": "user", "content": "Make the importer pass its tests. Never touch legacy_api.py."}]
    for n in range(14):
        source = "".join(f"def step_{n}_{k}(row):\n    return row[{k}] * {n}\n" for k in range(30))
        log = "".join(f"tests/test_import.py::test_row_{k} PASSED\n" for k in range(150))
        name, given, output = (
            ("Bash", {"command": "pytest -v"}, f"{log}=== 150 passed in 0.{n}s ===")
            if n % 3 == 1
            else ("Read", {"file_path": f"src/part_{n}.py"}, source)
        )
        messages += [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": f"c{n}", "name": name, "input": given}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{n}", "content": output}]},
        ]
    return messages


def _fill(path):
    request = {"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": _history()}
    with Engine(path, 5000, project="importer", clock=lambda: 1_800_000_000.0) as engine:
        turns = [
            engine.fit({**request, "messages": request["messages"][:length]}, "run")
            for length in range(1, len(request["messages"]) + 1, 2)
        ]
        assert any(turn.folded for turn in turns[:-1])
        sent = turns[-1].request
        refs = [*REFERENCE.findall(json.dumps(sent)), engine.compress(ODD_TEXT * 300, session="hook").ref]
        return {"request": request, "sent": sent, "originals": {ref: engine.recall(ref) for ref in refs}}


def write():
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "store.db"
        expected = _fill(path)
        FOLDER.mkdir(exist_ok=True)
        for suffix, data in (("db", path.read_bytes()), ("json", json.dumps(expected).encode())):
            (FOLDER / f"{__version__}.{suffix}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    write()
