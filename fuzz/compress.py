"""Fuzz the compressors: python fuzz/compress.py -max_total_time=300"""

import sys

import atheris

with atheris.instrument_imports(include=["elbowroom.compress"]):
    import elbowroom.compress.pipeline  # noqa: F401
    from tests.compress.promises import PIECES, check_promises

OPENINGS = ["", "<html>", "--- a\n+++ b\n@@ -1,9 +1,9 @@\n", "Exit code 1\n", "a,b,c\n", "[", '{"a":']
COMMANDS = ["", "pytest", "grep -rn x", "cat a.py", "cat a.md", "cat a.log", "git diff", "ls"]


def text_from(source, most):
    return "".join(
        source.PickValueInList(PIECES) if source.ConsumeIntInRange(0, 3) else source.ConsumeUnicode(3)
        for _ in range(source.ConsumeIntInRange(0, most))
    )


def json_from(source, depth):
    choice = source.ConsumeIntInRange(0, 4 if depth else 1)
    if choice < 2:
        return source.PickValueInList(
            ["0", "1.50", "null", '""', '"a"', '"a,b\\n"', '"error: no"', "[]", "{}"]
        )
    items = [json_from(source, depth - 1) for _ in range(source.ConsumeIntInRange(0, 4))]
    if choice == 2:
        return f"[{','.join(items * source.ConsumeIntInRange(1, 4))}]"
    keys = ["a", "", "a.b", "id", "level", "time"][source.ConsumeIntInRange(0, 2) :]
    return "{" + ",".join(f'"{key}":{item}' for key, item in zip(keys, items, strict=False)) + "}"


def check(data):
    source = atheris.FuzzedDataProvider(data)
    options = {
        "query": text_from(source, 4),
        "asked": source.ConsumeBool(),
        "failed": source.ConsumeBool(),
        "command": source.PickValueInList(COMMANDS),
        "max_chars": source.PickValueInList([None, None, 30, 500, 1_500]),
    }
    if source.ConsumeIntInRange(0, 3):
        opening, block = source.PickValueInList(OPENINGS), text_from(source, 30) + "\n"
        repeats = range(3_000 // len(block) + 2)
        text = opening + "".join(block.replace("7", str(n)) for n in repeats) + text_from(source, 30)
    else:
        value = json_from(source, 3)
        text = f"[{','.join([value] * (2_500 // len(value) + 1))},{json_from(source, 2)}]"
    check_promises(text, **options)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
