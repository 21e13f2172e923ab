"""How much of a tool's output compression removes, whether the answer survives, and how fast it is.

    python benchmarks/compress.py OUTPUTS [--blind] [--headroom VENV] [--warm-up OTHER_OUTPUTS]

OUTPUTS holds `cases.jsonl`, as tests/compress/outputs does. A case is kept when every fact in `must_keep` is
still in the text. Speed is by CPU time and includes counting and archiving. VENV holds
`headroom-ai[proxy,code]==0.42.0` and `litellm`.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from elbowroom import Engine
from elbowroom.tokens import count

COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
WARM_UP = {"text": "warm up\n" * 2_000, "question": "", "tool": "Bash", "command": "true"}
OFFLINE = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "HEADROOM_NO_SUBSCRIPTION_TRACKING": "1",
    "HEADROOM_BINARIES_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


def read_cases(folder, blind):
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text(encoding="utf-8").splitlines()]
    for case in cases:
        case["text"] = (folder / case["file"]).read_bytes().decode()
        case["question"] = "" if blind else case["question"]
    return cases


def timed(function, times):
    def call(*arguments, **options):
        began = time.process_time()
        result = function(*arguments, **options)
        times.append(time.process_time() - began)
        return result

    return call


def by_elbowroom(cases, scratch, archiving):
    with Engine(scratch / "store.db", tokenizer="o200k") as engine:
        engine.store.save = timed(engine.store.save, archiving)
        for case in cases:
            began = time.process_time()
            short = engine.compress(case["text"], case["question"], case["tool"], case["command"])
            seconds = time.process_time() - began
            if engine.recall(short.ref) != case["text"]:
                raise SystemExit(f"the original of `{case['command']}` did not come back whole")
            yield short.text, seconds


def by_headroom(cases, scratch, venv):
    [vocabularies] = venv.glob("lib/python*/site-packages/litellm/litellm_core_utils/tokenizers")
    (scratch / "cases.json").write_text(json.dumps(cases))
    environment = OFFLINE | {"HOME": str(scratch), "TIKTOKEN_CACHE_DIR": str(vocabularies)}
    command = [venv / "bin" / "python", "-B", Path(__file__).with_name("compress_headroom.py")]
    subprocess.run([*command, scratch / "cases.json", scratch / "results.json"], env=environment, check=True)
    return json.loads((scratch / "results.json").read_text())


def report(name, cases, results):
    kept, removed = [], []
    for case, (short, _) in zip(cases, results, strict=True):
        plain = COLOUR.sub("", short)
        kept.append(all(fact in short or fact in plain for fact in case["must_keep"]))
        removed.append(1 - count(short) / count(case["text"]))
    speed = sum(len(case["text"].encode()) for case in cases) / sum(seconds for _, seconds in results) / 1e6
    print(
        f"{name}: {len(cases)} cases, {statistics.mean(kept):.1%} of answers kept, "
        f"{statistics.mean(removed):.1%} of tokens removed, {speed:.2f} MB/s"
    )
    return speed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--blind", action="store_true", help="withhold the question")
    parser.add_argument("--headroom", type=Path, metavar="VENV")
    parser.add_argument("--warm-up", type=Path, metavar="OTHER_OUTPUTS", help="run these first, untimed")
    args = parser.parse_args()
    first = read_cases(args.warm_up, args.blind) if args.warm_up else [WARM_UP]
    cases = read_cases(args.outputs, args.blind)
    with tempfile.TemporaryDirectory() as scratch:
        archiving = []
        results = list(by_elbowroom(first + cases, Path(scratch), archiving))[len(first) :]
        speed = report("elbowroom", cases, results)
        share = sum(archiving[len(first) :]) / sum(seconds for _, seconds in results)
        print(f"archiving and indexing take {share:.0%} of its time")
        if args.headroom:
            results = by_headroom(first + cases, Path(scratch), args.headroom.absolute())
            ratio = speed / report("headroom", cases, results[len(first) :])
            print(f"speed ratio: {ratio:.1f}, or {ratio / (1 - share):.1f} without the archive")


if __name__ == "__main__":
    main()
