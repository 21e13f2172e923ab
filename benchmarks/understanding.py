"""Measure what a reader can answer from the view that a fold leaves.

    python benchmarks/understanding.py STEP CONVERSATIONS WORK [--view NAME] [--notes]

CONVERSATIONS holds recordings (*.json.gz). Each step writes requests into the folder WORK, and a model that
has seen nothing else writes the reply beside each. The steps, in order:

    questions  each history up to its last fold, to write questions about: questions/NAME.txt -> .json
    notes      the next call for notes of each conversation: notes/NAME.N.ask -> .txt; repeat until done
    read       the view at that fold, and the questions: read/VIEW/NAME.txt -> .json
    grade      every view's answers, shuffled and unnamed, with the key: grade/NAME.txt -> .json
    score      print the share of answers that are fully right, for each view

`read` uses only the public interface, so `PYTHONPATH=OLD_CHECKOUT/src` shows an earlier release's view.
"""

import argparse
import gzip
import json
import random
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import elbowroom
from elbowroom import Engine

BUDGET = 64_000
FIELDS = {
    "anthropic": {"model": "claude-opus-5-5", "max_tokens": 8192, "thinking": {"type": "adaptive"}},
    "openai": {"model": "gpt-5.4"},
}
OUTPUT_CHARS = 1_200  # of each call and result, for the writer of questions
LINE_CHARS = 1_500

QUESTIONS = """Below is a coding agent's conversation up to a point. Write 16 questions that a colleague who
takes over at that point must be able to answer, to avoid a mistake or repeated work. Spread them over the
whole conversation, with at most two about its last tenth, and over these kinds: constraint (what the user
asked for or ruled out), decision (with its reason), dead_end (what was tried or rejected, and why), finding
(a cause, or how the code behaves), state (what is done, unchecked or open). Make them hard: each needs a
specific fact or reason that cannot be guessed from the question, from general knowledge or from a one-line
summary. Ask no trivia, such as a line number, a hash or a duration. Each answer must still be true
at the end.

Reply with JSON: [{"kind": ..., "question": ..., "answer": one or two sentences with only what the question
asks for, "evidence": [[short phrases, copied exactly, that together give the answer], [another such set]]}].
List a set of evidence for every place that gives the answer."""
READ = """Below is all that an agent can see of its conversation, and then some questions. Answer each from
that text alone, with the specifics and reasons that it gives. Say "unknown" where it does not tell.
Reply with JSON: {"1": answer, "2": answer, ...}."""
GRADE = """Grade each answer below against its key. "right": it gives all that the question asks for, in any
words, and contradicts nothing in the key. "partial": it gives some of that. "wrong": it gives none, or says
that it does not know. Reply with JSON: {"1a": grade, "1b": grade, ...}."""


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def pieces(message):
    content = message.get("content") or []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "text":
            yield "result" if message["role"] == "tool" else message["role"], block["text"]
        elif block["type"] == "tool_use":
            yield f"call of {block['name']}", "\n".join(strings(block["input"]))
        elif block["type"] == "tool_result":
            yield "result", "\n".join(text for _, text in pieces({"role": "tool", **block}))
    for call in message.get("tool_calls") or []:
        function = call["function"]
        yield f"call of {function['name']}", "\n".join(strings(json.loads(function["arguments"])))


def as_text(messages, output_chars=None):
    blocks = []
    for source, text in (piece for message in messages for piece in pieces(message)):
        if output_chars and source not in ("user", "assistant") and len(text) > output_chars:
            text = f"{text[: output_chars * 2 // 3]}\n[...]\n{text[-output_chars // 3 :]}"
        blocks.append(f"=== {source}\n{text}")
    return "\n".join(blocks)


def write(path, *parts):
    lines = "\n\n".join(parts).replace("\0", "").split("\n")
    wrapped = (line[at : at + LINE_CHARS] for line in lines for at in range(0, len(line) or 1, LINE_CHARS))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(wrapped) + "\n", errors="replace")


def fits(recording, cut=None, **options):
    """The length of each request's history, and how it is fitted. The last one, at `cut`, always folds."""
    history, fields = recording["messages"], FIELDS[recording["format"]]
    replies = [at for at in range(1, len(history)) if history[at]["role"] == "assistant"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Engine(Path(scratch, "store.db"), BUDGET, "o200k", clock=lambda: 0.0) as engine,
    ):
        for length in (at for at in replies if history[at - 1]["role"] != "assistant" and at <= (cut or at)):
            yield length, engine.fit({**fields, "messages": history[:length]}, fold=length == cut, **options)


def last_notes(name, recording, cut, work):
    """Notes are written at every fold, each from the view that the one before left. None until all are in."""
    numbers, answers = count(1), []

    def ask(body):
        answer = work / "notes" / f"{name}.{next(numbers)}.txt"
        if not answer.exists():
            write(answer.with_suffix(".ask"), as_text(body["messages"]))
            print(f"waiting for {answer}")
        answers.append(answer.read_text() if answer.exists() else None)
        return answers[-1]

    return None if any(None in answers for _ in fits(recording, cut, ask=ask)) else answers[-1]


def view_at(recording, cut, notes):
    """A digest depends on the messages alone, so this is the fold of any run that fills up at the cut."""
    request = {**FIELDS[recording["format"]], "messages": recording["messages"][:cut]}
    with Engine(":memory:", BUDGET, "o200k") as engine:
        return engine.fit(request, **({"ask": elbowroom.AskInText(lambda _: notes)} if notes else {}))


def cut_of(work, name):
    return json.loads((work / "cuts.json").read_text())[name]


def questions_of(work, name):
    return json.loads((work / "questions" / f"{name}.json").read_text())


def shuffled_views(work, name, number):
    views = sorted(path.parent.name for path in work.glob(f"read/*/{name}.json"))
    random.Random(f"{name} {number}").shuffle(views)
    return dict(zip("abcdefgh", views, strict=False))


def write_questions(recordings, work, _):
    cuts = {}
    for name, recording in recordings.items():
        folds = [length for length, fitted in fits(recording) if fitted.folded]
        print(name, "folds at", folds, "of", len(recording["messages"]))
        if folds:
            cuts[name] = folds[-1]
            history = as_text(recording["messages"][: folds[-1]], OUTPUT_CHARS)
            write(work / "questions" / f"{name}.txt", QUESTIONS, history)
    (work / "cuts.json").write_text(json.dumps(cuts))


def adopt_questions(folder, work):
    cuts = {}
    for path in sorted(folder.glob("*.json")):
        given = json.loads(path.read_text())
        cuts[name := f"{given['conversation']}@{given['cut']}"] = given["cut"]
        (work / "questions").mkdir(parents=True, exist_ok=True)
        (work / "questions" / f"{name}.json").write_text(json.dumps(given["probes"]))
    (work / "cuts.json").write_text(json.dumps(cuts))


def write_notes(recordings, work, _):
    for name, recording in recordings.items():
        last_notes(name, recording, cut_of(work, name), work)


def write_view(work, view, name, text):
    asked = "\n".join(f"{n}. {one['question']}" for n, one in enumerate(questions_of(work, name), 1))
    write(work / "read" / view / f"{name}.txt", READ, text, f"=== QUESTIONS\n{asked}")


def write_views(recordings, work, args):
    sizes = []
    for name, recording in recordings.items():
        cut = cut_of(work, name)
        notes = last_notes(name, recording, cut, work) if args.notes else ""
        if notes is None:
            raise SystemExit("some notes are not written yet")
        fitted = view_at(recording, cut, notes)
        write_view(work, args.view, name, as_text(fitted.request["messages"]))
        sizes.append(fitted.tokens_after)
    print(f"{args.view}: {sum(sizes) // len(sizes):,} tokens on average; {sizes}")


def write_answers(recordings, work, _):
    for name in recordings:
        blocks = []
        for number, one in enumerate(questions_of(work, name), 1):
            blocks.append(f"Question {number}: {one['question']}\nKey: {one['answer']}")
            for letter, view in shuffled_views(work, name, number).items():
                answers = json.loads((work / "read" / view / f"{name}.json").read_text())
                blocks.append(f"{number}{letter}: {answers[str(number)]}")
        write(work / "grade" / f"{name}.txt", GRADE, *blocks)


def score(recordings, work, _):
    tallies = {}
    for name in recordings:
        for key, grade in json.loads((work / "grade" / f"{name}.json").read_text()).items():
            view = shuffled_views(work, name, int(key[:-1]))[key[-1]]
            tallies.setdefault(view, Counter())[grade] += 1
    for view, tally in sorted(tallies.items()):
        print(f"{view}: {tally['right'] / tally.total():.1%} fully right; {dict(tally)}")


STEPS = {
    "questions": write_questions,
    "notes": write_notes,
    "read": write_views,
    "grade": write_answers,
    "score": score,
}


def read_recordings(folder, work=None):
    """All of them or, with `work`, one for each cut there."""
    names = sorted(path.name.removesuffix(".json.gz") for path in folder.glob("*.json.gz"))
    return {
        name: json.loads(gzip.decompress((folder / f"{name.partition('@')[0]}.json.gz").read_bytes()))
        for name in (json.loads((work / "cuts.json").read_text()) if work else names)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--view", default="digest", help="what to call this view")
    parser.add_argument("--notes", action="store_true", help="fold with the model's notes")
    parser.add_argument(
        "--given", type=Path, help="for `questions`: take the cuts and questions in this folder"
    )
    args = parser.parse_args()
    if args.given:
        adopt_questions(args.given, args.work)
        return
    recordings = read_recordings(args.conversations, None if args.step == "questions" else args.work)
    STEPS[args.step](recordings, args.work, args)


if __name__ == "__main__":
    main()
