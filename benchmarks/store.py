"""The archive at scale: how fast it saves, recalls and searches, and whether search finds what is there.

    python benchmarks/store.py CONVERSATIONS ARCHIVE [--gigabytes 5]

CONVERSATIONS is a folder of recorded conversations. ARCHIVE, a file or a postgresql:// URL, is filled with
copies of them until it holds that many gigabytes of originals; an interrupted run goes on where it stopped.
Every copy of a text is distinct, and a quarter of the long names differ from project to project, so the
vocabulary grows too. Beside a file's searches stands the usual way to search FTS5, `ORDER BY rank`, on the
same index.
"""

import argparse
import gzip
import json
import os
import random
import re
import sqlite3
import statistics
import time
import zlib
from contextlib import closing
from pathlib import Path

from elbowroom._base.references import ref_of, to_bytes
from elbowroom.conversation import Call, Result, Text
from elbowroom.formats import read_messages
from elbowroom.recall import tools
from elbowroom.store import Document, Event, index, open_store
from elbowroom.tokens import count

SESSIONS_A_PROJECT = 50
SLOT = "\ue000"
LONG_NAME = re.compile(r"\b[A-Za-z_0-9]{9,40}\b")
QUERY_SHAPES = {
    "name": re.compile(r"\b(?:[a-z]+_[a-z_]{3,}|[a-z]+[A-Z][A-Za-z]{3,})\b"),
    "path": re.compile(r"\b[\w-]+/[\w-]+\.[a-z]{1,4}\b"),
    "phrase": re.compile(r"(?<= )[a-z]+(?: [a-z]+){3}(?= )"),
    "word": re.compile(r"(?<= )[a-z]{4,}(?= )"),
}


def load_templates(folder):
    def with_slot(match):
        return match[0] + SLOT * (zlib.crc32(match[0].encode()) % 4 == 0)

    conversations = []
    for path in sorted(Path(folder).glob("*.json.gz")):
        recorded = json.loads(gzip.decompress(path.read_bytes()))
        request = {"input" if "responses" in recorded["format"] else "messages": recorded["messages"]}
        parts = [part for message in read_messages(request) for part in message.parts]
        texts = dict.fromkeys(p.text for p in parts if isinstance(p, Text | Call | Result) and p.text)
        conversations.append([LONG_NAME.sub(with_slot, text) for text in texts])
    return conversations


def project_of(number):
    return f"project-{number // SESSIONS_A_PROJECT}"


def texts_of(templates, number):
    letters = "".join(chr(97 + byte % 26) for byte in random.Random(project_of(number)).randbytes(4))
    return [f"{text.replace(SLOT, letters)}\n{number}" for text in templates[number % len(templates)]]


def fill(store, templates, wanted_bytes):
    """Returns the number of sessions and the bytes of their originals."""
    done = {session.id for session in store.sessions()}
    sizes = [sum(len(to_bytes(text)) for text in texts_of(templates, n)) for n in range(len(templates))]
    number = total = 0
    while total < wanted_bytes:
        if f"session-{number}" not in done:
            documents = [Document(text, "result") for text in texts_of(templates, number)]
            store.save(session=f"session-{number}", project=project_of(number), documents=documents)
        total += sizes[number % len(templates)]
        number += 1
    return number, total


def timed(action, *arguments, **options):
    """Returns the milliseconds on the clock and of CPU, and the result."""
    start, cpu_start = time.perf_counter(), time.thread_time()
    result = action(*arguments, **options)
    return ((time.perf_counter() - start) * 1000, (time.thread_time() - cpu_start) * 1000), result


def spread(timings):
    clock, cpu = (sorted(column) for column in zip(*timings, strict=True))
    percentiles = {"p50_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}
    places = {name: int(len(clock) * share) for name, share in percentiles.items()}
    return {name: f"{clock[at]:.2f} ({cpu[at]:.2f} of CPU)" for name, at in places.items()}


def sample_queries(templates, sessions, chance, each):
    """Cut from random stored texts. Each is (shape, session, query, the words that a hit must hold)."""

    def cut(shape, how_many=1):
        while True:
            number = chance.randrange(sessions)
            text = chance.choice(texts_of(templates, number))[:6000]
            if len(found := sorted(set(QUERY_SHAPES[shape].findall(text)))) >= how_many:
                return number, chance.sample(found, how_many)

    for _ in range(each):
        for shape in QUERY_SHAPES:
            number, words = cut(shape)
            yield shape, number, words[0], words
        number, words = cut("word", 3)
        yield "three words of one text", number, " ".join(words), words
        # The hardest for an index: common words that may never stand together. Any hit will do.
        yield "three words of different texts", number, " ".join(cut("word")[1][0] for _ in range(3)), []
        yield "absent", number, f"{words[0]}qx{chance.randrange(10**6)}", None


def measure_search(store, queries):
    report = {}
    for scope in ("session", "project", "all"):
        times, right = {}, []
        for shape, number, query, words in queries:
            within = {"session": {"session": f"session-{number}"}, "project": {"project": project_of(number)}}
            elapsed, hits = timed(store.search, query, **within.get(scope, {}))
            times.setdefault(shape, []).append(elapsed)
            first = store.read(hits[0].ref).lower() if hits else ""
            if words != []:
                right.append(all(word.lower() in first for word in words) if words else not hits)
        report[scope] = {
            **spread([elapsed for group in times.values() for elapsed in group]),
            "first_hit_right": round(statistics.mean(right), 4),
            "p95_ms_by_shape": {shape: spread(group)["p95_ms"] for shape, group in times.items()},
        }
    return report


def measure_plain_ranking(path, queries):
    sql = "SELECT rowid FROM words(?) ORDER BY rank LIMIT 10"
    with closing(sqlite3.connect(path)) as connection:
        times = []
        for _, _, query, _ in queries:
            match = " ".join(f'"{index.analyse(word)[0].decode()}"' for word in query.split())
            times.append(timed(lambda match=match: connection.execute(sql, (match,)).fetchall())[0])
    return spread(times)


def measure_recall(store, templates, sessions, chance, samples):
    plain, as_tool = [], []
    count("")  # loads the tokenizer, which a host does once
    for _ in range(samples):
        first, second = (chance.choice(texts_of(templates, chance.randrange(sessions))) for _ in range(2))
        elapsed, recalled = timed(store.read, ref_of(first))
        assert recalled == first
        plain.append(elapsed)
        as_tool.append(timed(tools.call, store, "recall", {"ref": ref_of(second), "grep": "error"})[0])
    return {"whole": spread(plain), "as_a_tool_with_grep": spread(as_tool)}


def measure_saving(store, templates):
    """What `fit` asks for at each turn, and at the first sight of a long history. It is saved as new text."""
    run = time.time_ns()
    texts = [text for n in range(len(templates)) for text in texts_of(templates, run + n)]
    turns = []
    for turn in range(500):
        documents = [Document(text, "result", "Bash: make") for text in texts[3 * turn : 3 * turn + 3]]
        extras = {
            "records": {f"{run}:{turn}": b"x" * 100},
            "events": [Event("fit", time.time(), {"n": turn})],
        }
        turns.append(timed(store.save, session="turns", documents=documents, **extras)[0])
    history, tokens = [], 0
    for text in texts:
        if tokens < 1_000_000:
            history.append(Document(text + "!", "result"))
            tokens += count(text)
    elapsed, _ = timed(store.save, session="first-sight", documents=history)
    return {
        "turn": spread(turns),
        f"first_sight_of_{tokens}_tokens_ms": spread([elapsed])["p50_ms"],
        "forget_one_text_ms": spread([timed(store.forget, ref=ref_of(history[0].text))[0]])["p50_ms"],
        "forget_that_session_ms": spread([timed(store.forget, session="first-sight")[0]])["p50_ms"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conversations")
    parser.add_argument("archive")
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--queries", type=int, default=100, help="of each shape")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    templates, chance = load_templates(args.conversations), random.Random(args.seed)
    with closing(open_store(args.archive)) as store:
        sessions, size = fill(store, templates, args.gigabytes * 1e9)
        queries = list(sample_queries(templates, sessions, chance, args.queries))
        report = {
            "sessions": sessions,
            "originals_gb": round(size / 1e9, 2),
            "recall": measure_recall(store, templates, sessions, chance, 5 * args.queries),
            "search": measure_search(store, queries),
            "save": measure_saving(store, templates),
        }
    if os.path.exists(args.archive):
        report["file_gb"] = round(os.path.getsize(args.archive) / 1e9, 2)
        report["order_by_rank"] = measure_plain_ranking(args.archive, queries[:140])
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
