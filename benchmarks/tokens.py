"""Token counts against those that Anthropic's API reported, and the time to count runs of one character.

    python benchmarks/tokens.py token-counts.jsonl.gz [--refit]

Each line of the file has `text`, `model` and `true_tokens`. `--refit` needs NumPy. It fits the weights again,
and gives the error on each model when that model's texts are kept out of the fit.
"""

import argparse
import gzip
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

from elbowroom.models import ModelTable
from elbowroom.tokens import count, traits

SHORTEST_TEXT = 1000
# What the API adds around a tool result, and includes in `true_tokens`.
FRAMING_TOKENS = 10
RUN_LENGTHS = (50_000, 500_000, 5_000_000)
RUNS = (" ", "\n", "a", "=", "0", "\0", "中", "😀", "\u0301", "\ud800")

tokenizer_of = ModelTable().tokenizer

ESTIMATES = {
    "elbowroom": lambda sample: count(sample["text"], tokenizer_of(sample["model"])),
    "o200k": lambda sample: count(sample["text"]),
    "chars / 4": lambda sample: len(sample["text"]) / 4,
    "words x 1.3": lambda sample: len(sample["text"].split()) * 1.3,
}


def errors(samples, estimate):
    return [abs(estimate(sample) / sample["true_tokens"] - 1) for sample in samples]


def report_accuracy(samples):
    groups = defaultdict(list, {"all": samples})
    for sample in sorted(samples, key=lambda sample: sample["model"]):
        groups[sample["model"]].append(sample)
    print(f"{'median error':28}{'texts':>6}", *(f"{name:>12}" for name in ESTIMATES))
    for name, group in groups.items():
        medians = (statistics.median(errors(group, estimate)) for estimate in ESTIMATES.values())
        print(f"{name:28}{len(group):6}", *(f"{median:12.1%}" for median in medians))
    ours = errors(samples, ESTIMATES["elbowroom"])
    print(f"90th percentile: {statistics.quantiles(ours, n=10)[-1]:.1%}")
    return statistics.median(ours)


def fit(samples):
    """Weights with the least absolute relative error, by reweighted least squares."""
    import numpy

    true = numpy.array([sample["true_tokens"] for sample in samples])
    rows = numpy.array([traits(sample["text"]) for sample in samples]) / true[:, None]
    targets, emphasis = 1 - FRAMING_TOKENS / true, numpy.ones(len(samples))
    for _ in range(20):
        weights = numpy.linalg.lstsq(rows * emphasis[:, None], targets * emphasis, rcond=None)[0]
        emphasis = (abs(rows @ weights - targets) + 0.01) ** -0.5
    return weights


def report_refit(samples):
    held_out = []
    for tokenizer in sorted({tokenizer_of(sample["model"]) for sample in samples}):
        group = [sample for sample in samples if tokenizer_of(sample["model"]) == tokenizer]
        print(tokenizer, "weights:", fit(group).round(3))
        for model in sorted({sample["model"] for sample in group}):
            weights = fit([sample for sample in group if sample["model"] != model])
            own = [sample for sample in group if sample["model"] == model]
            found = errors(own, lambda sample, weights=weights: weights @ traits(sample["text"]))
            print(f"  {model:28}{statistics.median(found):7.1%} when held out")
            held_out += found
    print(f"all, each model held out: {statistics.median(held_out):.1%}")


def cpu_seconds(char, length):
    times = []
    # Each try has a length of its own, because the tokenizer remembers what it has seen.
    for extra in range(3):
        text = char * (length + extra)
        start = time.process_time()
        count(text, "claude-2")
        times.append(time.process_time() - start)
    return min(times)


def report_growth():
    growth = []
    print("CPU seconds for a run of", ", ".join(f"{length:,}" for length in RUN_LENGTHS), "characters")
    for char in RUNS:
        times = [cpu_seconds(char, length) for length in RUN_LENGTHS]
        print(f"  {char!a:14}", *(f"{seconds:7.3f}" for seconds in times))
        growth.append(times[-1] / times[0])
    return max(growth)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", type=Path)
    parser.add_argument("--refit", action="store_true")
    args = parser.parse_args()
    with gzip.open(args.counts, "rt", encoding="utf-8") as file:
        samples = [sample for sample in map(json.loads, file) if len(sample["text"]) >= SHORTEST_TEXT]
    checks = {"median error at most 7%": report_accuracy(samples) <= 0.07}
    if args.refit:
        report_refit(samples)
    checks["a run 100 times as long takes at most 300 times the time"] = report_growth() <= 300
    for name, passed in checks.items():
        print("pass" if passed else "FAIL", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
