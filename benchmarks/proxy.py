"""The proxy beside Headroom's: start-up, memory, added latency, concurrency, and streams during a fold.

    python benchmarks/proxy.py CONVERSATIONS [--headroom PROGRAM]

CONVERSATIONS is a folder of `.json.gz` requests; those in Anthropic's format are used. Both proxies get a
scratch home and a stand-in upstream on loopback. Run it where only loopback exists, with Headroom's telemetry
off. It reads /proc, and so needs Linux.
"""

import argparse
import gzip
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import accumulate
from pathlib import Path

from elbowroom.tokens import count

MODEL = "claude-opus-4-8"
HEADERS = {"content-type": "application/json", "x-api-key": "dummy", "anthropic-version": "2023-06-01"}
TOOLS = [{"name": "Bash", "description": "Run a command.", "input_schema": {"type": "object"}}]
CONVERSATIONS_AT_ONCE = 50
# Above every history whose latency is measured, so that the proxy forwards all of it, as Headroom does.
BUDGET = 250_000


def load(folder):
    """Each history, with the o200k tokens of its text up to and with each message."""
    for path in sorted(Path(folder).glob("*.json.gz")):
        recording = json.loads(gzip.decompress(path.read_bytes()))
        if recording.get("format") == "anthropic":
            totals = accumulate(count("\n".join(texts(message))) for message in recording["messages"])
            yield recording["messages"], list(totals)


def texts(value):
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("signature", "source", "type", "role")]
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    return [value] if isinstance(value, str) else []


def request_ends(messages, totals, tokens, turns):
    """The lengths of the `turns` requests around the one that reaches this many tokens."""
    ends = [
        n
        for n in range(1, len(messages))
        if (messages[n - 1]["role"], messages[n]["role"]) == ("user", "assistant")
    ]
    middle = next((at for at, end in enumerate(ends) if totals[end - 1] >= tokens), None)
    return [] if middle is None else ends[max(middle - turns // 2, 0) :][:turns]


def body_of(messages, **fields):
    request = {"model": MODEL, "max_tokens": 1_000, "stream": True, "tools": TOOLS, "messages": messages}
    return json.dumps(request | fields).encode()


def opening(label):
    """It makes a history one that no cache has seen."""
    return [{"role": "user", "content": f"This is {label}."}, {"role": "assistant", "content": "Go on."}]


class Endpoint:
    def __init__(self, name, port, process):
        self.name, self.port, self.process = name, port, process

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def ask(self, body):
        """Seconds until the whole reply has come. Raises unless it is complete."""
        with closing(self.connect()) as connection:
            started = time.perf_counter()
            connection.request("POST", "/v1/messages", body, HEADERS)
            response = connection.getresponse()
            reply = response.read()
            if response.status != 200 or b"message_stop" not in reply:
                raise RuntimeError(f"{self.name} answered {response.status}: {reply[:200]}")
            return time.perf_counter() - started

    def megabytes(self):
        return (
            int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
            * os.sysconf("SC_PAGESIZE")
            / 1e6
        )

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def started(name, command):
    """Ready means that a first conversation has been answered. `command` takes the port last."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "ELBOWROOM_HOME": home, "CLAUDE_CONFIG_DIR": home}
        environment.pop("ELBOWROOM_STORE", None)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        began = time.perf_counter()
        with subprocess.Popen([*command, str(port)], env=environment, cwd=home, **quiet) as process:
            try:
                endpoint = Endpoint(name, port, process)
                while process.poll() is None:
                    with suppress(ConnectionRefusedError):
                        endpoint.ask(body_of(opening("the first")[:1]))
                        break
                    time.sleep(0.01)
                else:
                    raise SystemExit(f"{name} did not start: {' '.join(command)}")
                endpoint.ready_seconds = time.perf_counter() - began
                yield endpoint
            finally:
                process.kill()


def start_up(proxies):
    time.sleep(2)
    for proxy in proxies:
        seconds = f"ready in {proxy.ready_seconds:.2f} s ({proxy.cpu_seconds():.2f} s of CPU)"
        print(f"{proxy.name}: {seconds}, {proxy.megabytes():.0f} MB idle")


def percentile(values, share):
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


def latency(upstream, proxies, histories, tokens):
    """Each turn goes to upstream and then to each proxy, so that load falls on all alike."""
    unseen, following = ({proxy: [] for proxy in proxies} for _ in range(2))
    cpu = dict.fromkeys(proxies, 0.0)
    for number, (messages, totals) in enumerate(histories):
        for turn, end in enumerate(request_ends(messages, totals, tokens, 16)):
            body = body_of([*opening(f"history {number} at {tokens}"), *messages[:end]])
            direct = upstream.ask(body)
            for proxy in proxies:
                before = proxy.cpu_seconds()
                (following if turn else unseen)[proxy].append(proxy.ask(body) - direct)
                time.sleep(0.05)  # for the work that a proxy does after its reply
                cpu[proxy] += (proxy.cpu_seconds() - before) * bool(turn)
    for proxy in proxies:
        added = following[proxy]
        print(
            f"{proxy.name} at {tokens:,} tokens: next turn +{statistics.median(added) * 1e3:.1f} ms"
            f" (p95 {percentile(added, 0.95) * 1e3:.1f}, mean CPU {cpu[proxy] / len(added) * 1e3:.1f},"
            f" n={len(added)}); unseen history +{statistics.median(unseen[proxy]) * 1e3:.0f} ms"
        )
    if len(proxies) > 1:
        ours, theirs = (statistics.median(following[proxy]) for proxy in proxies)
        print(f"  ratio of next turns: {ours / theirs:.3f}")


def concurrency(proxy, histories):
    def converse(number):
        messages, totals = histories[number % len(histories)]
        errors = 0
        for end in request_ends(messages, totals, 30_000, 10):
            try:
                seconds.append(proxy.ask(body_of([*opening(f"conversation {number}"), *messages[:end]])))
            except (RuntimeError, OSError, http.client.HTTPException):
                errors += 1
        return errors

    seconds, began = [], time.perf_counter()
    with ThreadPoolExecutor(CONVERSATIONS_AT_ONCE) as pool:
        errors = sum(pool.map(converse, range(CONVERSATIONS_AT_ONCE)))
    rate = len(seconds) / (time.perf_counter() - began)
    print(
        f"{proxy.name}, {CONVERSATIONS_AT_ONCE} conversations at 30,000 tokens: {len(seconds)} answered,"
        f" {errors} errors, {rate:.0f} a second, {proxy.megabytes():.0f} MB"
    )


def streams_during_a_fold(proxy, histories, tokens):
    """Upstream stamps each token with the time, so its delay is known on arrival."""
    large, total = [], 0
    for messages, totals in histories:
        for end in (
            request_ends(messages, totals, min(tokens - total, 0.9 * totals[-1]), 1) if total < tokens else ()
        ):
            large += [*messages[:end], {"role": "assistant", "content": "Done."}]
            total += totals[end - 1]
    large[:0] = opening(f"a long history of {tokens}")
    body = body_of(large[:-1])
    delays, flowing, done = [], threading.Barrier(CONVERSATIONS_AT_ONCE), threading.Event()

    def listen(number):
        with closing(proxy.connect()) as connection:
            connection.request("POST", "/v1/messages", body_of(opening(f"endless {number}")[:1]), HEADERS)
            response = connection.getresponse()
            flowing.wait(120)
            while not done.is_set() and (line := response.readline()):
                if stamp := re.search(rb"at (\d+\.\d+)", line):
                    delays.append((float(stamp[1]), time.monotonic() - float(stamp[1])))

    with ThreadPoolExecutor(CONVERSATIONS_AT_ONCE) as pool:
        listeners = pool.map(listen, range(CONVERSATIONS_AT_ONCE - 1))
        try:
            flowing.wait(120)
            time.sleep(3)
            began = time.monotonic()
            seconds = proxy.ask(body)
            time.sleep(1)
        finally:
            done.set()
        list(listeners)
    print(
        f"{proxy.name}: {total:,} unseen tokens took {seconds:.1f} s. The other streams' tokens were late by"
    )
    for label, start, stop in (("before", began - 2, began), ("meanwhile", began, began + seconds)):
        late = [delay * 1e3 for sent, delay in delays if start <= sent < stop]
        print(
            f"  {label}: median {statistics.median(late):.1f} ms, p99 {percentile(late, 0.99):.0f},"
            f" most {max(late):.0f}"
        )
    before, turns = proxy.cpu_seconds(), 3
    for turn in range(turns):
        large += opening(f"turn {turn}")
        proxy.ask(body_of(large[:-1]))
    print(f"  a next turn of that history: {(proxy.cpu_seconds() - before) / turns * 1e3:.0f} ms of CPU")


def check_that_it_fitted(proxy):
    """A proxy that failed and passed requests through would look fast."""
    with closing(proxy.connect()) as connection:
        connection.request("GET", "/metrics")
        metrics = connection.getresponse().read().decode()
    counts = {
        name: int(float(value))
        for name, value in re.findall(r"(?m)^elbowroom_(folds|faults)_total (.+)", metrics)
    }
    print(f"{proxy.name}: {counts['folds']} folds, {counts['faults']} faults")
    if counts["faults"]:
        raise SystemExit("the figures are void")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("conversations")
    parser.add_argument("--headroom", metavar="PROGRAM", help="Headroom's `headroom` command")
    parts = ("latency", "concurrency", "streams")
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    histories = list(load(args.conversations))
    with ExitStack() as stack:
        stand_in = [sys.executable, str(Path(__file__).resolve().with_name("proxy_upstream.py"))]
        upstream = stack.enter_context(started("upstream", stand_in))
        url = f"http://127.0.0.1:{upstream.port}"
        ours = [
            sys.executable,
            "-m",
            "elbowroom",
            "proxy",
            "--upstream",
            url,
            "--budget",
            str(BUDGET),
            "--port",
        ]
        proxies = [stack.enter_context(started("Elbowroom", ours))]
        if args.headroom:
            apis = ("anthropic", "openai", "gemini", "cloudcode", "vertex")
            options = ["--no-telemetry", "--no-rate-limit", *(f"--{api}-api-url={url}" for api in apis)]
            proxies.append(
                stack.enter_context(started("Headroom", [args.headroom, "proxy", *options, "--port"]))
            )
        start_up(proxies)
        if args.only in (None, "latency"):
            for tokens in (10_000, 100_000):
                latency(upstream, proxies, histories, tokens)
        for proxy in proxies:
            if args.only in (None, "concurrency"):
                concurrency(proxy, histories)
            if args.only in (None, "streams"):
                streams_during_a_fold(proxy, histories, 1_000_000)
        check_that_it_fitted(proxies[0])


if __name__ == "__main__":
    main()
