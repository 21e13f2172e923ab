"""A tree of summaries. Leaves list a few steps with their references; each parent lists its children."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from elbowroom._base.references import MARK, ref_of
from elbowroom.conversation import Media, Message, Opaque
from elbowroom.conversation.actions import one_line
from elbowroom.conversation.messages import fenced
from elbowroom.digest.sizing import Measure, best_prefix
from elbowroom.digest.steps import TextStep, ToolStep

LEAF_ENTRIES = 24
FAN_OUT = 6
_OPENED_NODES = 14


class Gist(Struct, frozen=True):
    """What a span amounts to, in a form that adds up."""

    first_turn: int
    last_turn: int
    asks: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    calls: int = 0
    failures: int = 0
    last_words: str = ""


class Entry(Struct, frozen=True):
    position: int
    line: str
    gist: Gist


class Node(Struct, frozen=True):
    gist: Gist
    ref: str
    children: tuple[Node, ...] = ()


def _file_names(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(one_line(path.replace("\\", "/").rpartition("/")[2], 60) for path in paths)


def _entry(step: TextStep | ToolStep) -> Entry:
    turn = step.turn
    if isinstance(step, TextStep):
        line = f"turn {turn} {step.speaker}: {one_line(step.text, 200)} ref={step.ref}"
        asks = (one_line(step.text, 70),) if step.speaker == "user" else ()
        words = one_line(step.text, 220) if step.speaker == "assistant" else ""
        return Entry(step.position, line, Gist(turn, turn, asks, last_words=words))
    kind, failed = step.action.kind, step.outcome.failed
    line = f"turn {turn} {step.action.label}"
    line += f" (arguments ref={ref_of(step.call.text)})" if step.call.text else ""
    verdict = "FAILED " if failed else "still running " if step.outcome.running else ""
    line += f" -> {verdict}{step.outcome.headline}".rstrip()
    line += (
        f" ({step.result.text.count(chr(10)) + 1} lines, ref={step.ref})"
        if step.result.text
        else " (no text)"
    )
    names = () if failed else _file_names(step.action.paths)
    changed, read = names if kind in ("edit", "write") else (), names if kind == "read" else ()
    return Entry(step.position, line, Gist(turn, turn, (), changed, read, 1, failed))


def _most_common(groups: Iterable[tuple[str, ...]], count: int) -> tuple[str, ...]:
    return tuple(name for name, _ in Counter(name for group in groups for name in group).most_common(count))


def _combined(gists: Sequence[Gist]) -> Gist:
    asks = [ask for gist in gists for ask in gist.asks]
    longest = sorted(asks, key=len, reverse=True)[:2]
    return Gist(
        gists[0].first_turn,
        gists[-1].last_turn,
        tuple(dict.fromkeys(ask for ask in asks if ask in longest)),
        _most_common((gist.changed for gist in gists), 6),
        _most_common((gist.read for gist in gists), 4),
        sum(gist.calls for gist in gists),
        sum(gist.failures for gist in gists),
        # The longest of the last few remarks is more often a conclusion than an announcement.
        max([gist.last_words for gist in gists if gist.last_words][:-5:-1], key=len, default=""),
    )


def _line(node: Node) -> str:
    gist = node.gist
    read = [name for name in gist.read if name not in gist.changed]
    facts = (
        "asked " + ", ".join(f"«{ask}»" for ask in gist.asks) if gist.asks else "",
        f"{gist.calls} calls" + (f", {gist.failures} failed" if gist.failures else "") if gist.calls else "",
        "read " + ", ".join(read) if read and not gist.changed else "",
        "changed " + ", ".join(gist.changed) if gist.changed else "",
        f"said «{gist.last_words}»" if gist.last_words else "",
    )
    return f"- turns {gist.first_turn}-{gist.last_turn}: {'; '.join(filter(None, facts))} ref={node.ref}"


class Told(Struct, frozen=True):
    root: Node
    pages: list[str]  # the text of each node made for this telling, which must be archived


class Story:
    """Node boundaries depend on the steps alone, so a full node is the same at every fold."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._full: dict[tuple[int, int], Node] = {}
        self._unarchived: list[str] = []  # the pages of full nodes

    def mark_archived(self) -> None:
        self._unarchived = []

    def see(self, step: TextStep | ToolStep) -> None:
        self._entries.append(_entry(step))

    def see_rest(self, message: Message, position: int, turn: int, ref: str) -> None:
        """List the parts that are no step. `ref` is that of the whole message."""
        lines = [f"system message ref={ref}"] if message.role == "system" and message.text else []
        for part in message.parts:
            if isinstance(part, Opaque):
                lines.append(f"{part.kind[:40]!r} block ref={ref_of(part.text)}")
            elif isinstance(part, Media):
                lines.append(f"{part.kind} in message ref={ref}")
        self._entries += [Entry(position, f"turn {turn} {line}", Gist(turn, turn)) for line in lines]

    def tell(self, cut: int) -> Told:
        """The tree over every step before the message at `cut`."""
        count = len(self._entries)
        while count and self._entries[count - 1].position >= cut:
            count -= 1
        width = LEAF_ENTRIES
        while width < count:
            width *= FAN_OUT
        pages: list[str] = []
        root = self._node(0, width, count, pages)
        return Told(root, [*self._unarchived, *pages])

    def _node(self, start: int, width: int, count: int, pages: list[str]) -> Node:
        stop = min(start + width, count)
        if known := self._full.get((start, stop)):
            return known
        children: tuple[Node, ...] = ()
        if width == LEAF_ENTRIES:
            entries = self._entries[start:stop]
            lines, gists = [entry.line for entry in entries], [entry.gist for entry in entries]
        else:
            step = width // FAN_OUT
            children = tuple(self._node(first, step, count, pages) for first in range(start, stop, step))
            if len(children) == 1:
                return children[0]
            lines, gists = [_line(child) for child in children], [child.gist for child in children]
        gist = _combined(gists or [Gist(0, 0)])
        header = f"{MARK} summary of turns {gist.first_turn}-{gist.last_turn}. Recall a ref to go deeper.]"
        pages.append("\n".join([header, *lines]))
        node = Node(gist, ref_of(pages[-1]), children)
        if stop == start + width:
            self._full[start, stop] = node
            self._unarchived.append(pages.pop())
        return node


def render_story(root: Node, allowance: int, measure: Measure) -> str:
    """Open the newest closed node again and again, so that detail falls off with age."""
    covers = [[root]]
    while len(covers) < _OPENED_NODES:
        cover = covers[-1]
        newest = next((index for index in reversed(range(len(cover))) if cover[index].children), None)
        if newest is None:
            break
        covers.append([*cover[:newest], *cover[newest].children, *cover[newest + 1 :]])
    texts = [fenced("\n".join(map(_line, cover)), "summaries of calls and replies") for cover in covers]
    growth = [len(text) - len(before) for text, before in zip(texts, ["", *texts], strict=False)]
    return best_prefix([max(size, 1) for size in growth], lambda count: texts[count - 1], allowance, measure)
