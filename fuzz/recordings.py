"""Fuzz the reader of recordings, and replay what it accepts: python fuzz/recordings.py -max_total_time=180"""

import copy
import gzip
import json
import sys
from contextlib import closing, suppress

import atheris

with atheris.instrument_imports(include=["elbowroom.replay", "elbowroom.dashboard"]):
    from elbowroom.dashboard.export import replay_page
    from elbowroom.dashboard.sessions import ReplayView
    from elbowroom.errors import BadInput, BudgetError
    from elbowroom.models import ModelTable
    from elbowroom.replay import recordings
    from elbowroom.replay.playback import Options, replay
    from elbowroom.replay.scores import report_of
    from elbowroom.store import open_store

LONG = "\n".join(f"retry_limit_{n} = compute_value({n})" for n in range(60))
USER, SAID = (
    {"role": "user", "content": "Please fix the retry limit."},
    {"role": "assistant", "content": "Ok"},
)
EDIT = {"file_path": "a.py", "old_string": "retry_limit_3 = compute_value(3)", "new_string": ""}
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "s"}
FUNCTION = {"name": "Edit", "arguments": json.dumps(EDIT)}
PIECES = {
    "anthropic": [
        {
            "role": "assistant",
            "content": [THINKING, {"type": "tool_use", "id": "a", "name": "Edit", "input": EDIT}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": LONG}]},
        {"role": "user", "content": f"<output>{LONG}"},
    ],
    "openai": [
        {"role": "assistant", "tool_calls": [{"id": "a", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "a", "content": LONG},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "a", **FUNCTION},
        {"type": "function_call_output", "call_id": "a", "output": LONG},
    ],
}
ODD = [None, True, -1, 1e99, "", "\ud800\0", [], {}, [[]], [{}], "user", "system"]


def damaged(value, source):
    """The value with one of its parts, at any depth, replaced."""
    if not value or not isinstance(value, dict | list) or not source.ConsumeIntInRange(0, 5):
        return copy.deepcopy(source.PickValueInList(ODD))
    key = source.PickValueInList(list(value) if isinstance(value, dict) else list(range(len(value))))
    changed = copy.copy(value)
    changed[key] = damaged(value[key], source)
    return changed


def file_from(source):
    format = source.PickValueInList([*PIECES, "bytes"])
    if format == "bytes":
        return source.ConsumeBytes(source.remaining_bytes())
    pieces = [USER, SAID, {"role": "system", "content": "Note"}, *PIECES[format] * 2]
    history = [source.PickValueInList(pieces) for _ in range(source.ConsumeIntInRange(0, 12))]
    value = {"id": "x", "format": format, "model": "m", "system": "Be brief.", "tools": [{"name": "Edit"}]}
    value["times"] = [400 * position for position in range(len(history))]
    value["input" if format == "responses" else "messages"] = history
    for _ in range(source.ConsumeIntInRange(0, 2)):
        value = damaged(value, source)
    data = json.dumps(value).encode(source.PickValueInList(["utf-8", "utf-8-sig", "utf-16"]))
    return gzip.compress(data) if source.ConsumeBool() else data


def check(data):
    with suppress(BadInput, BudgetError), closing(open_store(":memory:")) as store:
        recording = recordings.parse(file_from(atheris.FuzzedDataProvider(data)), "file")
        replayed = replay(recording, Options(budget=1_500), store, ModelTable())
        ours = replayed.summary.scores[0]
        assert not ours.over_budget and not ours.invalid, recording.request
        view = ReplayView()
        view.add(replayed, store)
        replay_page(view.answer(report_of([replayed.summary], 1_500))).encode()


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
