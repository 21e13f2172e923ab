"""Three replicas on PostgreSQL under load, while one is killed and the database is frozen and thawed.

    python -m benchmarks.replicas [--conversations 200] [--affinity]

Run it from the repository's root, after `.ci/tools/postgres.sh`. It reads /proc, and so needs Linux. The
conversations are generated: an agent that reads source files and long logs, and a model that recalls now and
then. When one ends the next begins, so memory would grow without end if finished ones stayed in it. It exits
with 1 if a request fails, an original is lost, memory does not level off, or a prefix is rewritten that the
replica could have known.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web

from elbowroom import UnknownReference
from elbowroom._base.references import REFERENCE, ref_of
from elbowroom.store import open_store
from tests.proxy.errand import source
from tests.proxy.serving import ProxyProcess, metric
from tests.store.postgres import running_server

BUDGET = 8_000
TOOLS = [{"name": "Bash", "input_schema": {"type": "object"}}]
KILL_AT, FREEZE_AT = 0.15, 0.3  # as shares of all requests
CALM = ("before", "after")
MOST_GROWTH = 0.1  # of a replica's memory, over the last quarter of the run


@dataclass
class Plan:
    conversations: int = 200  # at once
    waves: int = 3  # conversations that each client has, one after the other
    turns: int = 8
    thinking: float = 8.0  # the model's mean seconds for a reply
    freeze: float = 20.0
    cache_mb: int = 16
    affinity: bool = False


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)
    rewritten: Counter = field(default_factory=Counter)  # by the phases of the earlier and the later request
    lost: list = field(default_factory=list)
    megabytes: list = field(default_factory=list)  # of each surviving replica, at every eighth of the run
    seconds: dict = field(default_factory=lambda: {"usual": [], "outage": []})

    @property
    def growth(self):
        return max(last / earlier - 1 for earlier, last in zip(*self.megabytes[-3::2], strict=True))

    def wrongly_rewritten(self, affinity):
        """Without the database, a process cannot know what another one has sent."""
        return sum(
            count
            for (sent, then, by), count in self.rewritten.items()
            if sent == then in CALM or (affinity and by == "the same")
        )


def output_of(number, turn):
    if turn % 4 != 1:
        return f"cat module_{turn}.py", f"# conversation {number}\n{source(number * 100 + turn, 30)}"
    lines = (
        f"2026-01-01 00:00:{n % 60:02} INFO worker {number} took job {turn * 1000 + n}\n" for n in range(200)
    )
    return f"./job {turn}", "".join(lines)


def digest_in(messages):
    opening = json.dumps(messages[0])
    return opening if REFERENCE.search(opening) else None


class Run:
    def __init__(self, plan):
        self.plan, self.outcome, self.random = plan, Outcome(), random.Random(0)
        self.total = plan.conversations * plan.waves * plan.turns
        self.originals, self.cited, self.last_sent, self.waited = set(), set(), {}, Counter()
        self.phase = "before"  # then "frozen", "catching up" and "after"
        self.has_killed = False

    async def model(self, request):
        """The provider. It notes every reference that it is shown, and every rewritten prefix."""
        number, text = int(request.headers["x-conversation"]), await request.text()
        messages, counts = json.loads(text)["messages"], self.outcome.counts
        self.cited.update(refs := REFERENCE.findall(json.dumps(messages)))
        # What a killed replica had sent is no part of the conversation, so the client drops this note then.
        before, phase, sender = self.last_sent.get(number, ([], "", None))
        process = request.headers["x-process"]
        if digest_in(messages) != ((before and digest_in(before)) or None):
            counts["folds"] += 1
        elif messages[: len(before)] != before:
            self.outcome.rewritten[phase, self.phase, "the same" if process == sender else "another"] += 1
        self.last_sent[number] = messages, self.phase, process

        newest = json.dumps(messages[-1])
        if is_answer := '"tool_use_id": "recall' in newest:
            counts[f"recalls {'answered' if '[elbowroom recall' in newest else 'failed'}, {self.phase}"] += 1
        call = {"id": f"call_{number}_{request.headers['x-turn']}", "name": "Bash"}
        call["input"] = {"command": output_of(number, int(request.headers["x-turn"]))[0]}
        if refs and not is_answer and self.random.random() < 0.1:
            asked = {"ref": self.random.choice(refs), "lines": "1"}
            call = {"id": f"recall_{self.random.getrandbits(48)}", "name": "elbowroom_recall", "input": asked}
        pause = self.random.uniform(0, 2 * self.plan.thinking)
        self.waited[number] += pause
        await asyncio.sleep(pause)
        reply = {"id": f"msg_{call['id']}", "type": "message", "role": "assistant", "stop_reason": "tool_use"}
        usage = {"input_tokens": 10, "output_tokens": 10}
        return web.json_response(reply | {"content": [{"type": "tool_use", **call}], "usage": usage})

    async def ask(self, number, turn, messages):
        """As a load balancer does, it moves on from a replica that takes no connection."""
        body = {"model": "claude-opus-4-6", "max_tokens": 1000, "tools": TOOLS, "messages": messages}
        headers = {"x-conversation": str(number), "x-turn": str(turn), "x-api-key": "dummy"}
        first = number if self.plan.affinity else self.random.randrange(3)
        for place in range(first, first + 6):
            replica, began, phase = self.replicas[place % 3], time.monotonic(), self.phase
            process, self.waited[number] = replica.process, 0
            headers["x-process"] = str(process.pid)
            try:
                async with self.http.post(f"{replica.url}/v1/messages", json=body, headers=headers) as answer:
                    if answer.status != 200:
                        self.outcome.failures.append(f"{answer.status}: {await answer.text()}")
                        continue
                    content = (await answer.json())["content"]
            except aiohttp.ClientConnectorError:
                continue
            except (aiohttp.ClientError, TimeoutError) as error:
                if process is self.victim and self.has_killed:
                    self.outcome.counts["in flight on the killed replica"] += 1
                    self.last_sent.pop(number, None)
                else:
                    self.outcome.failures.append(repr(error))
                continue
            kind = "usual" if phase == self.phase and phase in CALM else "outage"
            self.outcome.seconds[kind].append(time.monotonic() - began - self.waited[number])
            return content
        raise RuntimeError(f"no replica answers: {self.outcome.failures[-3:]}")

    async def converse(self, number):
        said = f"This is conversation {number}. Run the jobs and read the modules."
        messages = [{"role": "user", "content": said}]
        for turn in range(self.plan.turns):
            content = await self.ask(number, turn, messages)
            self.originals.add(ref_of(said))
            self.outcome.counts["answered"] += 1
            said = output_of(number, turn)[1]
            result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": said}
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
        del self.last_sent[number]

    async def client(self, slot):
        await asyncio.sleep(self.random.uniform(0, 2 * self.plan.thinking))
        for wave in range(self.plan.waves):
            await self.converse(wave * self.plan.conversations + slot)

    async def reached(self, share):
        while self.outcome.counts["answered"] < share * self.total:
            await asyncio.sleep(0.02)

    async def cause_trouble(self, postgres):
        await self.reached(KILL_AT)
        self.has_killed = True
        await asyncio.to_thread(self.replicas[0].kill_and_restart)
        await self.reached(FREEZE_AT)
        with postgres.frozen():
            self.phase = "frozen"
            self.outcome.counts["conversations open at the freeze"] = len(self.last_sent)
            await asyncio.sleep(self.plan.freeze)
        self.phase, thawed_at = "catching up", time.monotonic()
        await self.caught_up()
        self.phase = "after"
        self.outcome.counts["seconds to catch up"] = round(time.monotonic() - thawed_at)

    async def caught_up(self):
        for replica in self.replicas:
            while not await asyncio.to_thread(metric, replica.url, "store_up"):
                await asyncio.sleep(0.1)

    async def watch_memory(self):
        for eighth in range(1, 9):
            await self.reached(eighth / 8)
            sizes = (
                Path(f"/proc/{one.process.pid}/statm").read_text().split()[1] for one in self.replicas[1:]
            )
            self.outcome.megabytes.append([int(pages) * os.sysconf("SC_PAGESIZE") >> 20 for pages in sizes])

    async def drive(self, postgres, store, home):
        application = web.Application(client_max_size=1 << 26)
        application.router.add_post("/v1/messages", self.model)
        await (runner := web.AppRunner(application, shutdown_timeout=0)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        upstream = f"http://127.0.0.1:{runner.addresses[0][1]}"
        options = ("--quiet", "--store", store, "--budget", BUDGET, "--cache-mb", self.plan.cache_mb)
        environment = os.environ | {"HOME": home, "ELBOWROOM_HOME": home}
        with ExitStack() as stack:
            self.replicas = [
                stack.enter_context(ProxyProcess(upstream, *options, env=environment)) for _ in range(3)
            ]
            self.victim = self.replicas[0].process
            connector = aiohttp.TCPConnector(limit=0, force_close=True)
            async with aiohttp.ClientSession(connector=connector) as self.http:
                clients = map(self.client, range(self.plan.conversations))
                await asyncio.gather(*clients, self.cause_trouble(postgres), self.watch_memory())
            await self.caught_up()
            self.outcome.counts["faults"] = int(sum(metric(one.url, "faults_total") for one in self.replicas))
        await runner.cleanup()

    def look_for_losses(self, location):
        """`read` checks each text against its reference, which is its hash."""
        with closing(open_store(location)) as store:
            for ref in self.originals | self.cited:
                try:
                    store.read(ref)
                except UnknownReference:
                    self.outcome.lost.append(ref)
            self.outcome.lost += store.check()
        self.outcome.counts["originals and references read back"] = len(self.originals | self.cited)


def measure(plan):
    run = Run(plan)
    with running_server() as postgres, tempfile.TemporaryDirectory() as home:
        store = postgres.new_database()
        asyncio.run(run.drive(postgres, store, home))
        run.look_for_losses(store)
    return run.outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in vars(Plan()).items():
        kind = {"action": "store_true"} if default is False else {"type": type(default), "default": default}
        parser.add_argument("--" + name.replace("_", "-"), **kind)
    plan, began = Plan(**vars(parser.parse_args())), time.monotonic()
    outcome = measure(plan)
    for name, count in sorted(outcome.counts.items()):
        print(f"{name}: {count:,}")
    for (sent, then, by), count in outcome.rewritten.items():
        print(f"sent {sent} and rewritten {then} by {by} process: {count}")
    for kind, seconds in outcome.seconds.items():
        seconds.sort()
        middle, high = (seconds[int(share * len(seconds))] for share in (0.5, 0.99))
        spread = f"median {middle:.2f}, p99 {high:.2f}, most {seconds[-1]:.2f}"
        print(f"added seconds, {kind}: {spread} (n={len(seconds)})")
    print(f"MB at each eighth: {outcome.megabytes}; growth in the last quarter {outcome.growth:.1%}")
    print(f"{len(outcome.failures)} failed, {len(outcome.lost)} lost, in {time.monotonic() - began:.0f} s")
    print(*itertools.islice([*outcome.failures, *outcome.lost], 5), sep="\n")
    is_level = outcome.growth <= MOST_GROWTH
    return int(
        bool(outcome.failures or outcome.lost or outcome.wrongly_rewritten(plan.affinity) or not is_level)
    )


if __name__ == "__main__":
    sys.exit(main())
