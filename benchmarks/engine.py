"""Time `Engine.fit` beside LangChain's `trim_messages`, which counts with the same tokenizer.

    python benchmarks/engine.py replay FOLDER    each request of the recordings (*.json.gz)
    python benchmarks/engine.py first FOLDER     a first sight of 100k and of 1M tokens, in a new process each
    python benchmarks/engine.py scale FOLDER     one conversation of 10,000 turns and 10M tokens

Times are CPU times, which other work on the machine changes least.
The long conversations are the recordings joined end to end, with names changed so that no text repeats.
"""

import argparse
import gzip
import itertools
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import lru_cache
from pathlib import Path

from elbowroom import Engine
from elbowroom._base.references import REFERENCE, ref_of
from elbowroom.formats import read_messages
from elbowroom.tokens import count

BUDGET = 64_000
FIELDS = {
    "anthropic": {"model": "claude-opus-5-5", "thinking": {"type": "adaptive"}},
    "openai": {"model": "gpt-5.4"},
}


def recordings(folder):
    paths = sorted(folder.glob("*.json.gz"))
    if not paths:
        sys.exit(f"no recordings (*.json.gz) in {folder}")
    return [json.loads(gzip.decompress(path.read_bytes())) for path in paths]


def request_ends(history):
    roles = [message["role"] for message in history]
    return [at for at in range(1, len(roles)) if roles[at] == "assistant" != roles[at - 1]]


def timed(work, *arguments, **options):
    started = time.process_time()
    result = work(*arguments, **options)
    return 1_000 * (time.process_time() - started), result


def spread(millis):
    cuts = statistics.quantiles(millis, n=100)
    return {"p50_ms": round(cuts[49], 2), "p95_ms": round(cuts[94], 2), "p99_ms": round(cuts[98], 2)}


def peer_messages(history):
    from langchain_core.messages import AIMessage, HumanMessage

    return [
        (AIMessage if message.role == "assistant" else HumanMessage)(
            "\n".join(getattr(part, "text", "") for part in message.parts)
        )
        for message in read_messages({"messages": history})
    ]


def peer_trim(messages, cached_count):
    from langchain_core.messages import trim_messages

    def tokens_in(some):
        return sum(cached_count(message.content) + 4 for message in some)

    return trim_messages(messages, max_tokens=BUDGET, token_counter=tokens_in, strategy="last")


def replay(folder, scratch):
    ours, peer = [], []
    for number, recording in enumerate(recordings(folder)):
        history, cached_count = recording["messages"], lru_cache(None)(count)
        converted = peer_messages(history)
        with Engine(scratch / f"{number}.db", BUDGET, "o200k", summarizer=False) as engine:
            for end in request_ends(history):
                ours.append(timed(engine.fit, {**FIELDS[recording["format"]], "messages": history[:end]})[0])
                peer.append(timed(peer_trim, converted[:end], cached_count)[0])
    ratio = round(statistics.median(ours) / statistics.median(peer), 2)
    return {
        "requests": len(ours),
        "elbowroom": spread(ours),
        "trim_messages": spread(peer),
        "p50_ratio": ratio,
    }


def long_history(folder, turns, tokens_a_turn=0):
    """Outputs are padded with numbered copies of themselves while the history is behind its size."""
    sources = [one["messages"] for one in recordings(folder) if one["format"] == "anthropic"]
    history, tokens, replies = [], 0, 0
    for round_ in itertools.count():
        for source in sources:
            text = json.dumps(source[: request_ends(source)[-1]])
            text = re.sub(r"(toolu_|\b[a-z]{2,}[A-Z][a-z]+)", rf"\g<1>{round_}", text)
            for message in json.loads(text):
                if message["role"] == "assistant" and (replies := replies + 1) > turns:
                    return history
                for block in message["content"] if isinstance(message["content"], list) else ():
                    if isinstance(block.get("content"), str) and tokens < replies * tokens_a_turn:
                        block["content"] += "\n" + block["content"][:20_000].replace(
                            "e", f"e{replies % 7}", 99
                        )
                tokens += sum(
                    count(getattr(part, "text", ""))
                    for part in read_messages({"system": "s", "messages": [message]})[0].parts
                )
                history.append(message)
    return history


def first_sight(path, who, scratch):
    history = json.loads(path.read_text())
    if who == "peer":
        converted = peer_messages(history)
        peer_trim(converted[:1], count)  # its imports take seconds, and are not its work
        millis, tokens = timed(peer_trim, converted, lru_cache(None)(count))[0], None
    else:
        with Engine(scratch / "first.db", BUDGET, "o200k", summarizer=False) as engine:
            millis, fitted = timed(engine.fit, {**FIELDS["anthropic"], "messages": history})
        tokens = fitted.tokens_before
    # Linux's own figure, because `getrusage` inherits the parent's peak there.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    megabytes = int(peak[1]) / 1e3 if peak else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"tokens": tokens, "seconds": round(millis / 1_000, 2), "peak_mb": round(megabytes)}


def first(folder, scratch):
    report = {}
    for turns in (100, 1_000):
        path = scratch / "history.json"
        path.write_text(json.dumps(long_history(folder, turns, 1_050)))
        runs = {
            who: json.loads(subprocess.check_output([sys.executable, __file__, f"once-{who}", path]))
            for who in ("elbowroom", "peer")
        }
        report[f"{turns} turns"] = {
            **runs,
            "ratio": round(runs["elbowroom"]["seconds"] / runs["peer"]["seconds"], 1),
        }
    return report


def scale(folder, scratch):
    history = long_history(folder, 10_000, 1_050)
    millis, sizes, digests = [], [], []
    with Engine(scratch / "scale.db", BUDGET, "o200k", summarizer=False) as engine:
        for end in request_ends(history):
            spent, fitted = timed(engine.fit, {**FIELDS["anthropic"], "messages": history[:end]})
            millis.append(spent)
            sizes.append(fitted.tokens_after)
            digests += [count(fitted.digest.partition("\n\n## Latest turns")[0])] if fitted.folded else []
        outputs = [r.text for message in read_messages({"messages": history[:end]}) for r in message.results]
        chosen = random.Random(0).sample([text for text in outputs if len(text) > 200], 300)
        recalls = [timed(engine.recall, ref_of(text)) for text in chosen]
        words = [max(re.findall(r"\w{1,40}", text[:2_000]), key=len, default="the") for text in chosen]
        searches = [timed(engine.search, word, "default")[0] for word in words]
        depth, ref = 0, REFERENCE.search(fitted.digest)[0]
        while (page := engine.recall(ref)).startswith("[elbowroom summary"):
            depth, ref = depth + 1, REFERENCE.search(page)[0]
    with Engine(scratch / "scale.db", BUDGET, "o200k", summarizer=False) as engine:
        restart, again = timed(engine.fit, {**FIELDS["anthropic"], "messages": history[:end]})
    tenth = len(millis) // 10
    return {
        "requests": len(millis),
        "tokens": fitted.tokens_before,
        "largest_request": max(sizes),
        "folds": len(digests),
        "largest_digest": {
            "first_half": max(digests[: len(digests) // 2]),
            "second_half": max(digests[len(digests) // 2 :]),
        },
        "tree_depth": depth,
        "fit_first_tenth": spread(millis[:tenth]),
        "fit_last_tenth": spread(millis[-tenth:]),
        "recall": {
            **spread([spent for spent, _ in recalls]),
            "exact": [text for _, text in recalls] == chosen,
        },
        "search": spread(searches),
        "restart": {"seconds": round(restart / 1_000, 1), "same_request": again.request == fitted.request},
        "store_mb": round(sum(path.stat().st_size for path in scratch.glob("scale.db*")) / 1e6),
    }


def main():
    jobs = {"replay": replay, "first": first, "scale": scale}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=[*jobs, "once-elbowroom", "once-peer"], metavar="JOB")
    parser.add_argument("path", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.job in jobs:
            print(json.dumps(jobs[args.job](args.path, Path(scratch)), indent=2))
        else:
            print(json.dumps(first_sight(args.path, args.job.removeprefix("once-"), Path(scratch))))


if __name__ == "__main__":
    main()
