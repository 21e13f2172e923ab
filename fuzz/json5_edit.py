"""Fuzz the editor of OpenClaw's settings: python fuzz/json5_edit.py -max_total_time=180"""

import json
import sys

import atheris

with atheris.instrument_imports(include=["elbowroom.configfiles"]):
    from elbowroom.configfiles.syntax import JSON5

GAPS = [
    "",
    "",
    "",
    " ",
    "\n",
    "\n  ",
    "\r",
    "\t",
    "\ufeff",
    "\xa0",
    "\u2028",
    "/*,}*/",
    "//'\n",
    "/**/",
    "//\r",
]
KEYS = ["a", "'a'", '"b"', "c", "$é", "\\u0061", '"}"', "''"]
LEAVES = ["1", "-.5", "0x1F", "NaN", "null", "true", "'x\\\n'", '"//"', "'\"'", '"\\ud800"', '"\\\\"']


def spelled(source, depth):
    def gap():
        return source.PickValueInList(GAPS)

    kind = source.ConsumeIntInRange(0, 3) if depth else 3
    if kind < 2 or depth > 3:
        return source.PickValueInList(LEAVES)
    items = [
        f"{gap()}{source.PickValueInList(KEYS) + gap() + ':' if kind == 3 else ''}"
        f"{gap()}{spelled(source, depth + 1)}{gap()}"
        for _ in range(source.ConsumeIntInRange(0, 3))
    ]
    body = ",".join(items) + ("," if items and source.ConsumeBool() else "") + gap()
    return f"{{{body}}}" if kind == 3 else f"[{body}]"


def check(data):
    source = atheris.FuzzedDataProvider(data)
    text = source.PickValueInList(GAPS) + spelled(source, 0) + source.PickValueInList(GAPS)
    try:
        JSON5.parse(text)
        new = JSON5.parse(spelled(source, 0))
    except ValueError:
        return
    edited = JSON5.rewrite(text, new).encode().decode()
    assert json.dumps(JSON5.parse(edited), sort_keys=True) == json.dumps(new, sort_keys=True), (
        text,
        new,
    )


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
