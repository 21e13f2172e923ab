"""Fuzz every reader of transcripts, and the cost report behind them.

    python fuzz/transcripts.py -max_total_time=300

Random bytes are seldom JSON, so the input steers changes to well-formed logs: values and rows are replaced,
moved and dropped, and then bytes are damaged.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

with atheris.instrument_imports(include=["elbowroom"]):
    from elbowroom.cli.cost import as_csv, as_text
    from elbowroom.cost import cost_report
    from elbowroom.errors import BadInput
    from elbowroom.transcripts import inventory, reading, tail
    from elbowroom.transcripts.locations import project_of

from tests.transcripts.logs import OPUS, ClaudeLog, CodexLog, usage

ODD_VALUES = (
    *(None, True, 0, -1, 1.5, 10**9, 10**15, 10**30, float("nan"), [], {}, [None], [{}], [[]], {"type": []}),
    *("", "\ud800", "\0", "=1", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+14:00", "1970-01-01T00:00:00Z"),
)


def sound_logs():
    read = ("Read", {"file_path": "/a.py"}, "line\n" * 60)
    claude = ClaudeLog().prompt("<command-name>/go</command-name>").tool(*read, write=9000)
    claude.raw({"type": "api-request-shape", "shape": {"tools": [{"name": "a"}], "system": [{"text": "b"}]}})
    claude.row("attachment", attachment={"type": "deferred_tools_delta", "addedNames": ["a"]})
    claude.tool(*read, write_1h=9000, iterations=[usage(input=5, type="compaction")])
    claude.row("progress", data={"message": claude.rows[1]}).tool(
        "Bash", {"command": "cat /a.py"}, read[2], input=1
    )
    claude.compact(postTokens=5).answer(read=9000, output=1).running_total(**{OPUS: (99, 99)}).prompt("on")
    codex = CodexLog().say("user", "go").command("sed -n 1,99p a.py", read[2]).count(9000, 10, 1, "resp_1")
    codex.command("cat a.py", read[2]).say("assistant", "ok").count(9500).row("compacted", message="so far")
    return claude, codex.row("event_msg", type="thread_rolled_back", num_turns=1).count(10)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def changed(rows, source):
    rows = json.loads(json.dumps(rows))
    spots = list(places(rows))
    for _ in range(source.ConsumeIntInRange(0, 12)):
        (holder, key), (other, other_key) = source.PickValueInList(spots), source.PickValueInList(spots)
        if isinstance(other, dict) and other_key not in other:
            continue
        action = source.ConsumeIntInRange(0, 4)
        if action == 0 and isinstance(holder, dict):
            holder.pop(key, None)
        elif action == 1:
            holder[key] = source.ConsumeUnicode(12)
        else:
            value = source.PickValueInList(list(ODD_VALUES)) if action == 2 else other[other_key]
            holder[other_key if action == 3 and isinstance(holder, dict) else key] = json.loads(
                json.dumps(value)
            )
    data = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    start = source.ConsumeIntInRange(0, len(data))
    return data[:start] + source.ConsumeBytes(8) + data[start + source.ConsumeIntInRange(0, 40) :]


def check(data):
    source = atheris.FuzzedDataProvider(data)
    log = source.PickValueInList(LOGS)
    log.path.write_bytes(changed(log.rows, source))
    try:
        recording = reading.read_recording(log.path)
    except BadInput:
        pass
    else:
        items = recording.request.get("messages", recording.request.get("input"))
        assert len(items) == len(recording.times) == len(recording.prompt_tokens)
    inventory.read_inventory(log.path)
    tail.latest_usage(log.path)
    project_of(log.path)
    report = cost_report("session", timezone=source.PickValueInList(["UTC", "America/Adak", "Pacific/Apia"]))
    assert not any("index" in warning for warning in report["warnings"]), report["warnings"]
    assert report["totals"]["output"] == sum(row["output"] for row in report["rows"])
    assert all(value is None or value >= 0 for value in report["grand_total"].values())
    json.dumps(report, allow_nan=False)
    as_text(report, in_full=True).encode()
    as_csv(report).encode()


with tempfile.TemporaryDirectory() as scratch:
    for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "ELBOWROOM_HOME"):
        os.environ[name] = os.path.join(scratch, name)
    os.environ.pop("ELBOWROOM_STORE", None)
    LOGS = [log.save() for log in sound_logs()]
    atheris.Setup([sys.argv[0], "-len_control=0", "-max_len=256", *sys.argv[1:]], check)
    atheris.Fuzz()
