"""How often a real model's summaries are accepted, and whether the fold holds when they are not.

    python benchmarks/summaries.py CONVERSATIONS --url http://127.0.0.1:8080 --model NAME

The start of each recorded conversation is folded once, with a fresh store.
"""

import argparse
import gzip
import json
import time
from pathlib import Path

from elbowroom import Engine
from elbowroom.engine.summaries import ModelSummarizer
from elbowroom.store import open_store


def fold_once(path, args):
    recorded = json.loads(gzip.decompress(path.read_bytes()))
    field = "input" if "responses" in recorded["format"] else "messages"
    store = open_store(":memory:")
    settings = {"url": args.url, "model": args.model, "api": args.api, "api_key_env": args.api_key_env}
    limits = {
        "window_tokens": args.window,
        "summary_tokens": args.summary_tokens,
        "chunks_per_fold": 1,
        "timeout_seconds": 280,
    }
    engine = Engine(store, args.budget, summarizer=ModelSummarizer(store, **settings, **limits))
    started = time.perf_counter()
    fitted = engine.fit({field: recorded["messages"][: args.messages]}, fold=True)
    return {
        "conversation": recorded["id"],
        "calls": len(store.events(kinds=["usage"])),
        "accepted": "\n## Summary\n" in (fitted.digest or ""),
        "faults": [event.data["error"] for event in store.events(kinds=["fault"])],
        "within_budget": fitted.tokens_after <= args.budget,
        "seconds": round(time.perf_counter() - started, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api", default="openai")
    parser.add_argument("--api-key-env", default="")
    parser.add_argument("--window", type=int, default=4000)
    parser.add_argument("--summary-tokens", type=int, default=200)
    parser.add_argument("--budget", type=int, default=12_000)
    parser.add_argument("--messages", type=int, default=15)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth conversation")
    args = parser.parse_args()
    for path in sorted(args.conversations.glob("*.json.gz"))[:: args.every]:
        print(json.dumps(fold_once(path, args)), flush=True)


if __name__ == "__main__":
    main()
