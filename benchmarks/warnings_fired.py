"""How often each warning fires when recorded sessions are played through the rules.

    python benchmarks/warnings_fired.py DATA [--model NAME] [--show KIND]

DATA holds `transcripts/` (clients' own logs) and `conversations/` (requests as .json.gz). A transcript brings
its true context sizes. A conversation has none, so they are counted, and it is compacted when the client
would have. Beside each figure stands what ECC's rules, written again here, give on the same calls.
"""

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path

from elbowroom.conversation import Media
from elbowroom.digest.steps import StepReader, TextStep, ToolStep
from elbowroom.formats import read_messages
from elbowroom.hosts.claude_code.client import compaction_point
from elbowroom.hosts.claude_code.payload import Payload
from elbowroom.hosts.claude_code.watching import call_of
from elbowroom.models import ModelTable
from elbowroom.tokens import count
from elbowroom.transcripts import read_recording
from elbowroom.watch.notices import Window
from elbowroom.watch.options import Options
from elbowroom.watch.watcher import Reading, Watcher

KINDS = ("advice", "context", "handoff", "cost", "scope", "loop")
MODELS = ModelTable()
# The system prompt and tools, which a conversation leaves out, and these with a summary.
FIXED_TOKENS, COMPACTED_TOKENS = 18_000, 25_000
TOOLS = {
    "read": "Read",
    "search": "Grep",
    "web": "WebFetch",
    "edit": "Edit",
    "write": "Write",
    "plan": "TodoWrite",
}


def sessions(data, model):
    for path in sorted(data.glob("transcripts/**/*.jsonl")):
        if not path.name.startswith("agent-"):
            recording = read_recording(path)
            yield "transcripts", recording.id[:8], recording.model, recording.request, recording.prompt_tokens
    for path in sorted(data.glob("conversations/*.json.gz")):
        record = json.loads(gzip.decompress(path.read_bytes()))
        yield "conversations", path.name.removesuffix(".json.gz"), model, record, None


def hook_payload(did):
    """The call as Claude Code would have reported it."""
    action, name = did.action, did.call.name
    arguments = {"arguments": did.call.arguments}
    if action.command:
        name, arguments = "Bash", {"command": action.command}
    elif name == "write_stdin":
        name = "TaskOutput"  # Codex's way to wait for a running command
    elif name[:1].islower() and not name.startswith("mcp__"):
        name = TOOLS.get(action.kind, name)
    if action.paths and not action.command:
        arguments["file_path"] = action.paths[0]
    event = "PostToolUseFailure" if did.result.failed else "PostToolUse"
    response = {"stdout": did.result.text}
    return Payload(
        {"hook_event_name": event, "tool_name": name, "tool_input": arguments, "tool_response": response}
    )


class Peer:
    """ECC 2.0.0's rules with its later size signal. A condition counts once each time that it starts."""

    def __init__(self):
        self.edits, self.bucket, self.recent, self.files, self.active = 0, -1, [], set(), set()

    def after_call(self, did, tokens, dollars, window):
        fired = []
        if did.action.kind in ("edit", "write"):
            self.edits += 1
            self.files.update(did.action.paths)
            bucket = max(-1, (tokens - (250_000 if window.size >= 1_000_000 else 160_000)) // 60_000)
            if (self.edits >= 50 and self.edits % 25 == 0) or bucket > self.bucket:
                fired.append("advice")
            self.bucket = bucket
        self.recent = [
            *self.recent,
            (did.call.name, did.action.command[:160] or did.action.paths or did.call.text),
        ][-5:]
        left = 1 - tokens / window.limit
        active = {("context", level) for level in (0.35, 0.25) if left <= level}
        active |= {("cost", level) for level in (5, 10, 50) if dollars > level}
        active |= {("scope", 20)} if len(self.files) > 20 else set()
        active |= {("loop", call) for call in self.recent if self.recent.count(call) >= 3}
        fired += [kind for kind, _ in active - self.active]
        self.active = active
        return fired


def message_tokens(message, tokenizer):
    return sum(
        part.tokens if isinstance(part, Media) else count(part.text, tokenizer) for part in message.parts
    )


def play(model, request, true_sizes, tally, show):
    size, tokenizer, prices = (
        MODELS.window(model) or 200_000,
        MODELS.tokenizer(model),
        MODELS.lookup(model).prices,
    )
    size = 1_000_000 if max(filter(None, true_sizes or []), default=0) > size else size
    window = Window(size, compaction_point(size, 0, 0, capped=MODELS.window(model) == 1_000_000))
    watcher, peer, reader, options = Watcher(), Peer(), StepReader(), Options({}, {})
    tokens, sent, dollars, tests_fail, previous = FIXED_TOKENS, 0, 0.0, False, ""

    def note(who, kind, text=""):
        tally[who, kind] += 1
        if kind == "advice":
            tally[who, "mid-work"] += tests_fail or previous in ("edit", "write")
        if who == "ours" and kind == show:
            print("   ", text.partition("\n")[0])

    for position, message in enumerate(read_messages(request)):
        added = message_tokens(message, tokenizer)
        if message.role == "assistant":
            if true_sizes:
                tokens = true_sizes[position] or tokens
            elif tokens >= window.limit:
                tally["compactions"] += 1
                tally["compactions advised"] += watcher.filling.advised_tokens > 0
                tally["compactions handed off"] += watcher.filling.handed_off
                tokens = COMPACTED_TOKENS
            cached = sent if sent <= tokens else 0
            dollars += prices.cost(0, added, cached, tokens - cached) if prices else 0
            sent = tokens
        tokens += added
        # A hook sees the usage of the last answer, without the results that followed it.
        seen = tokens if message.role == "assistant" else sent or None
        reading, notices = Reading(window, seen, dollars), []
        for step in reader.read(message, position):
            if isinstance(step, ToolStep):
                call = call_of(hook_payload(step))
                tally["calls"] += 1
                for kind in peer.after_call(step, seen or 0, dollars, window):
                    note("ECC", kind)
                tests_fail = step.outcome.failed if step.outcome.is_check else tests_fail
                previous = step.action.kind
                for notice in watcher.after_call(call, reading, options):
                    note("ours", notice.kind, notice.for_user)
            elif isinstance(step, TextStep) and step.speaker == "user":
                watcher.prompted()
                notices += watcher.between_turns(reading, options, model_listens=True)
        for notice in notices:
            note("ours", notice.kind, notice.for_user)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="claude-opus-4-6", help="for the conversations, which name none")
    parser.add_argument("--show", choices=KINDS, help="print each warning of this kind")
    args = parser.parse_args()
    totals = {}
    print(f"{'ours (ECC)':<36}{'calls':>6}", *(f"{kind:>9}" for kind in KINDS))

    def row(name, tally):
        print(
            f"{name:<36}{tally['calls']:>6}",
            *(f"{tally['ours', k]} ({tally['ECC', k]})".rjust(9) for k in KINDS),
        )

    for source, name, model, request, true_sizes in sessions(args.data, args.model):
        tally = Counter(sessions=1)
        play(model, request, true_sizes, tally, args.show)
        totals.setdefault(source, Counter()).update(tally)
        row(name, tally)
    print()
    for source, tally in totals.items():
        row(f"{tally['sessions']} {source}", tally)
    whole = sum(totals.values(), Counter())
    for who in ("ours", "ECC"):
        rate = 100 * sum(whole[who, kind] for kind in KINDS) / whole["calls"]
        mid_work = f"{whole[who, 'mid-work']} of {whole[who, 'advice']}"
        print(
            f"{who}: {rate:.2f} for 100 calls; advice straight after an edit or a failing check: {mid_work}"
        )
    print(
        f"of {whole['compactions']} compactions in the conversations, {whole['compactions advised']} had "
        f"advice first and {whole['compactions handed off']} a hand-off"
    )


if __name__ == "__main__":
    main()
