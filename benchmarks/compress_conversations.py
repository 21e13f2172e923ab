"""What compression saves in whole conversations, and how much a cut must save to be worth a possible recall.

    python benchmarks/compress_conversations.py FOLDER

FOLDER holds recorded conversations as `*.json.gz`, each with its `messages`. Prices are in uncached input
tokens. A recall is taken to bring the whole original back, and to cost one more request.
"""

import argparse
import gzip
import json
import statistics
from pathlib import Path

from elbowroom import Engine
from elbowroom.compress import SMALL_CHARS
from elbowroom.formats import codec_for
from elbowroom.tokens import count

CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 5
RECALL_CALL_TOKENS = 100
COMPACTS_AT = 167_000


def sizes(request):
    """For each message: whether it is a reply, its tokens, and whether it holds a long result."""
    codec = codec_for(request)
    for message in map(codec.decode, codec.history(request)):
        tokens = sum(count(getattr(part, "text", "")) for part in message.parts)
        is_long = any(len(result.text) >= SMALL_CHARS for result in message.results)
        yield message.role == "assistant", tokens, is_long


def break_evens(request):
    """For each long result, the saving that pays for a recall which is as likely as not."""
    windows, context = [[]], 0
    for is_reply, tokens, is_long in sizes(request):
        if (context := context + tokens) > COMPACTS_AT:
            windows.append([])
            context = tokens
        windows[-1].append((is_reply, context, is_long))
    for window in windows:
        requests_left = sum(is_reply for is_reply, _, _ in window)
        for is_reply, context, is_long in window:
            requests_left -= is_reply
            if is_long:
                one_request = CACHE_READ * context + OUTPUT * RECALL_CALL_TOKENS
                yield one_request / (CACHE_WRITE + CACHE_READ * requests_left)


def saving(request):
    with Engine(":memory:", budget=100_000_000, tokenizer="o200k") as engine:
        codec = codec_for(request)
        # Thinking binds what stands before it, so a history that has any is not compressed afterwards.
        messages = [codec.without_thinking(raw) for raw in codec.history(request)]
        fitted = engine.fit(request | {"messages": list(filter(None, messages))})
        events = engine.store.events(kinds=["compress"])
    saved = sum(event.data["tokens_before"] - event.data["tokens_after"] for event in events)
    return saved, fitted.tokens_before, len(events)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.json.gz"))
    requests = [{"messages": json.loads(gzip.decompress(path.read_bytes()))["messages"]} for path in paths]
    points = [point for request in requests for point in break_evens(request)]
    low, median, high = statistics.quantiles(points)
    print(
        f"{len(points):,} long results; a cut breaks even at {median:,.0f} tokens ({low:,.0f} to {high:,.0f})"
    )
    saved, total, cuts = zip(*map(saving, requests), strict=True)
    shares = sorted(part / whole for part, whole in zip(saved, total, strict=True))
    print(f"{len(requests)} conversations, {sum(cuts):,} results compressed")
    print(f"{sum(saved) / sum(total):.1%} of all tokens saved")
    print(f"in one conversation: median {statistics.median(shares):.1%}, most {shares[-1]:.1%}")


if __name__ == "__main__":
    main()
