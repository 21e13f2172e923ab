"""`elbowroom import` on a gigabyte of logs: its memory and growth, then search and `forget` in the result.

    python benchmarks/importing.py TRANSCRIPTS SCRATCH [--megabytes 1000]

TRANSCRIPTS holds logs of Claude Code and Codex. SCRATCH gets altered copies of them and the archives, about
twice the size asked for. Each copy has prompts, replies, commands and outputs of its own, and a quarter of
the long names differ from project to project, so the archive saves little work by recognising a text. Beside
search stands FTS5's own `ORDER BY rank`.
"""

import argparse
import datetime
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing
from pathlib import Path

from store import LONG_NAME, QUERY_SHAPES, measure_plain_ranking, spread, timed

from elbowroom.store import open_store
from elbowroom.store.database import ref_text

COPIES_A_PROJECT = 8
NAME, COPY = "\ue000", "\ue001"
TEXTS = ("text", "content", "output", "command", "new_string", "thinking")
UUID = re.compile(r"(?<=[0-9a-f]{8}-)[0-9a-f]{4}(?=-[0-9a-f]{4}-[0-9a-f]{4}-)")
DATE = re.compile(r'(?<="timestamp": ")\d{4}-\d\d-\d\d')
SENTENCE = re.compile(r"(?<= )[a-z]+(?: [a-z]+){4,7}(?=[ .,])")
SECRET = "zqxjvplumbago"


def with_slots(value, key=""):
    if isinstance(value, dict):
        return {name: with_slots(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_slots(item, key) for item in value]
    if not isinstance(value, str) or key not in (*TEXTS, "cwd"):
        return value
    if key == "cwd":
        return f"/home/dev/{NAME}"
    return (
        LONG_NAME.sub(lambda name: name[0] + NAME * (zlib.crc32(name[0].encode()) % 4 == 0), value)
        + f"\n{COPY}"
    )


def load_templates(folder):
    templates = {}
    for path in sorted(Path(folder).rglob("*.jsonl")):
        rows = (with_slots(json.loads(line)) for line in path.read_bytes().splitlines() if line.strip())
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        templates[UUID.sub(COPY, str(path.relative_to(folder)))] = UUID.sub(COPY, text)
    return templates


def copy_of(template, number):
    letters = "".join(chr(97 + byte % 26) for byte in random.Random(number // COPIES_A_PROJECT).randbytes(4))
    day = datetime.date(2026, 1, 1) + datetime.timedelta(days=number)
    return DATE.sub(day.isoformat(), template).replace(NAME, letters).replace(COPY, f"{number:04x}")


def write_logs(templates, folder, wanted_bytes):
    """Each copy has a folder of its own. Returns the folders, each with its bytes."""
    copies = []
    while sum(size for _, size in copies) < wanted_bytes:
        number, size = len(copies), 0
        for name, template in templates.items():
            path = folder / str(number) / copy_of(name, number)
            path.parent.mkdir(parents=True, exist_ok=True)
            size += path.write_bytes(copy_of(template, number).encode(errors="replace"))
        copies.append((folder / str(number), size))
    return copies


# A process starts with its parent's peak of memory, so a small one in between does the measuring.
MEASURE = """import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
seconds = time.perf_counter() - start
print(json.dumps([seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6]))"""


def run(home, *arguments):
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "elbowroom", *map(str, arguments)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "ELBOWROOM_HOME": str(home)}
    figures = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    return dict(zip(("seconds", "cpu_seconds", "peak_mb"), (round(one, 2) for one in figures), strict=True))


def measure_import(home, copies):
    shutil.rmtree(home, ignore_errors=True)
    megabytes = sum(size for _, size in copies) / 1e6
    report = {"logs_mb": round(megabytes), **run(home, "import", *(folder for folder, _ in copies))}
    report["cpu_ms_a_mb"] = round(1000 * report["cpu_seconds"] / megabytes)
    return report | {"archive_mb": round((home / "store.db").stat().st_size / 1e6)}


def measure_one_log(templates, scratch, wanted_bytes):
    """A log is read as a whole, so the largest one sets the peak of memory."""
    template = max((text for name, text in templates.items() if "rollout" not in name), key=len)
    shutil.rmtree(scratch / "one", ignore_errors=True)
    (scratch / "one").mkdir()
    with (scratch / "one" / "long.jsonl").open("wb") as file:
        for number in range(wanted_bytes // len(template) + 1):
            file.write(copy_of(template, number).replace('"msg_', f'"msg_{number}').encode(errors="replace"))
        size = file.tell()
    return measure_import(scratch / "one-home", [(scratch / "one", size)])


def sample_queries(path, store, chance, each):
    """Cut from random archived texts: (shape, the text's source, query, the words that a hit must hold)."""
    with closing(sqlite3.connect(path)) as database:
        sql = (
            "SELECT ref FROM links l JOIN documents d ON d.id = l.document WHERE searchable = 1 ORDER BY l.id"
        )
        refs = [ref_text(number) for (number,) in database.execute(sql)]

    def cut(pattern, how_many=1):
        while True:
            ref = chance.choice(refs)
            if len(found := sorted(set(pattern.findall(store.read(ref)[:6000])))) >= how_many:
                return store.source(ref), chance.sample(found, how_many)

    for _ in range(each):
        for shape, pattern in QUERY_SHAPES.items():
            source, words = cut(pattern)
            yield shape, source, f'"{words[0]}"' if shape == "phrase" else words[0], words
        source, words = cut(QUERY_SHAPES["word"], 3)
        yield "three words of one text", source, " ".join(words), words
        yield (
            "three words of different texts",
            source,
            " ".join(cut(QUERY_SHAPES["word"])[1][0] for _ in "123"),
            [],
        )
        source, words = cut(SENTENCE)
        yield "question", source, f"how did we {words[0]}?", []
        yield "absent", source, f"{words[0].split()[0]}qx{chance.randrange(10**6)}", None


def measure_search(store, queries):
    scopes = {
        "session": lambda source: {"session": source.session},
        "project": lambda source: {"project": source.project},
        "all": lambda source: {},
        "all, by speaker and month": lambda source: {
            "role": source.speaker if source.speaker in ("user", "assistant", "tool", "agent") else None,
            "since": source.time - 15 * 86_400,
            "until": source.time + 15 * 86_400,
        },
        "all, the user's words": lambda source: {"role": "user"},
        "all, failures": lambda source: {"failed": True},
    }
    report = {}
    for scope, options in scopes.items():
        times, right = {}, []
        for shape, source, query, words in queries:
            elapsed, hits = timed(store.search, query, **options(source))
            times.setdefault(shape, []).append(elapsed)
            first = store.read(hits[0].ref).lower() if hits else ""
            if words != [] and not scope.endswith(("words", "failures")):  # these need not hold the text
                right.append(all(word.lower() in first for word in words) if words else not hits)
        report[scope] = {
            **spread([elapsed for group in times.values() for elapsed in group]),
            "first_hit_right": round(sum(right) / len(right), 4) if right else None,
            "p95_ms_by_shape": {shape: spread(group)["p95_ms"] for shape, group in times.items()},
        }
    return report


def measure_forget(home, scratch):
    def is_there():
        return any(SECRET[3:].encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())

    row = {"type": "user", "message": {"role": "user", "content": f"The word is {SECRET}."}}
    report = {}
    for option in ("--session", "--text"):
        log = scratch / f"{time.time_ns()}.jsonl"
        log.write_text(json.dumps(row).replace("word", log.stem))
        run(home, "import", log)
        before = is_there()
        figures = run(home, "forget", option, SECRET if option == "--text" else log.stem)
        report[option] = figures | {"in_the_bytes_before": before, "after": is_there()}
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcripts")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--queries", type=int, default=100, help="of each shape")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--search-only", action="store_true", help="in the archive of an earlier run")
    args = parser.parse_args()
    home, report = args.scratch / "home", {}
    if not args.search_only:
        templates = load_templates(args.transcripts)
        copies = write_logs(templates, args.scratch / "logs", args.megabytes * 1e6)
        report["one log"] = measure_one_log(templates, args.scratch, args.megabytes * 100_000)
        report["import"] = [measure_import(home, copies[: len(copies) // part or 1]) for part in (10, 3, 1)]
        report["again"] = run(home, "import", *(folder for folder, _ in copies))
    with closing(open_store(home / "store.db", create=False)) as store:
        queries = list(sample_queries(home / "store.db", store, random.Random(args.seed), args.queries))
        report["search"] = measure_search(store, queries)
    report["order_by_rank"] = measure_plain_ranking(home / "store.db", queries)
    if not args.search_only:
        report["forget"] = measure_forget(home, args.scratch)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
