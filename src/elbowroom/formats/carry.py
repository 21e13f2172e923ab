"""State that lives in a history, and has to stay in force when the turns that hold it are folded.

`shapes` says how each kind is carried. Most are simple: the newest listing of a server's tools, an uploaded
file. The rest are *ties*: pieces that share an id and lie in different turns, such as a program and its
calls, or an async call and its result. The folded pieces of a tie are sent again if a kept turn refers to
them, or if the tie is still open, so that a later turn may.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from elbowroom._base.fields import table_at, tables_at, text_at
from elbowroom._base.references import MARK, ref_of
from elbowroom.conversation import Call, Json, Message, Opaque, Result, Role
from elbowroom.conversation.messages import parse_arguments
from elbowroom.formats.codec import Codec, program_of
from elbowroom.formats.replies import without
from elbowroom.formats.shapes import BLOCKS, UNKNOWN, Carried, Paired, Shape

_LONGEST_REPORT_CHARS = 2_000
_AFTER_CALLS = 1 << 20
_SETTING_FIELDS = ("output_config", "reasoning", "text", "tools")


class Piece(NamedTuple):
    position: int  # of its message
    order: int  # within that message
    role: Role
    value: Json


class InForce(NamedTuple):
    first: list[Piece]  # to send before the digest
    attached: list[Json]  # blocks for the digest's message
    settings: list[Piece]  # from messages other than system messages
    needed: list[Piece]  # the request is refused without these
    wanted: list[list[Piece]]  # groups to send where there is room, newest first


@dataclass
class _Tie:
    pieces: list[Piece]  # those that would be sent again
    last: int  # the position of the newest message that refers to it
    is_open: bool = False
    is_lasting: bool = False  # the conversation goes on while it is open
    stays: bool = False  # even once it is closed


def loaded_tools(message: Message) -> Iterator[str]:
    """The names of the deferred tools that a search has loaded."""
    for part in message.parts:
        if isinstance(part, Opaque) and BLOCKS.get(part.kind, UNKNOWN).carried is Carried.LOADED:
            block = parse_arguments(part.text)
            references = tables_at(block.get("content"), "tool_references") if isinstance(block, dict) else []
            yield from filter(None, (text_at(one, "tool_name") for one in (block, *references)))


def with_loaded(tools: object, names: Sequence[str]) -> object:
    """The tools, with these no longer deferred."""
    if not names or not isinstance(tools, list):
        return tools
    return [without(tool, "defer_loading") if text_at(tool, "name") in names else tool for tool in tools]


def still_applying(raws: Sequence[Json], positions: Sequence[int], last_user: int) -> dict[int, Json]:
    """These system messages, without expired reminders and without settings that later ones replace."""
    left: dict[int, Json] = {}
    replaced: set[tuple[str, str]] = set()
    for position in reversed(positions):
        raw = raws[position]
        if raw.get("clear_at") == "next_user_message" and position < last_user:
            blocks = [block for block in tables_at(raw, "content") if block["type"] != "text"]
            if not blocks and not raw.get("output_config"):
                continue
            raw = without(raw, "clear_at") | {"content": blocks}
        settings = {(name, key) for name in _SETTING_FIELDS for key in table_at(raw, name)}
        if raw.get("content") or not settings or not settings <= replaced:
            left[position] = raw
        # Tools that are added or removed build on the earlier changes, unless all are replaced.
        steps = {("tools", "add"), ("tools", "remove")}
        replaced |= settings | steps if ("tools", "replace") in settings else settings - steps
    return dict(reversed(left.items()))


class StateIndex:
    """Where a history's state lies, so that a fold need not read every message."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self.loaded: dict[str, int] = {}  # each tool that a search has loaded, and where
        self._lasting: set[str] = set()  # the calls that may be answered in a later turn

    def see(self, message: Message, position: int) -> None:
        holds_state = False
        for part in message.parts:
            if isinstance(part, Call):
                self._lasting.update([part.id] if part.is_async else ())
                holds_state |= part.is_async or part.by_program
            elif isinstance(part, Result):
                self._lasting.update([part.call_id] if part.running else ())
                holds_state |= part.call_id in self._lasting
            else:
                holds_state |= isinstance(part, Opaque)
        if holds_state:
            self.positions.append(position)
            for name in loaded_tools(message):
                self.loaded.setdefault(name, position)

    def rewind(self, length: int) -> None:
        self.positions = [position for position in self.positions if position < length]
        self.loaded = {name: position for name, position in self.loaded.items() if position < length}


class State:
    """The state of a whole history."""

    def __init__(
        self, codec: Codec, raws: Sequence[Json], messages: Sequence[Message], index: StateIndex
    ) -> None:
        self._codec, self._raws, self._messages = codec, raws, messages
        self._ties: list[_Tie] = []
        self._by_id: dict[str, _Tie] = {}
        self._single: list[tuple[Shape, Piece]] = []
        for position in index.positions:
            for shape, piece in self._pieces_at(position):
                self._read(shape, piece)
        for tie in self._ties:
            if tie.is_open and not tie.is_lasting and self._has_moved_on(tie.last):
                tie.is_open = False

    def _pieces_at(self, position: int) -> Iterator[tuple[Shape, Piece]]:
        for order, (shape, value) in enumerate(self._codec.pieces(self._raws[position])):
            yield shape, Piece(position, order, self._messages[position].role, value)

    def _read(self, shape: Shape, piece: Piece) -> None:
        value = piece.value
        if program := self._by_id.get(program_of(value)):
            program.last = piece.position
        if shape.paired is Paired.NO:
            self._single.append((shape, piece))
            return
        key = text_at(value, shape.key)
        is_async, is_running = value.get("async") is True, value.get("status") == "running"
        if shape.paired is Paired.OPENS or (shape.paired is Paired.CALL and is_async):
            self._open(key, piece, is_lasting=is_async)
        elif shape.paired is Paired.RESULT and is_running:
            self._keep_running(key, piece)
        elif shape.paired is not Paired.CALL and (tie := self._by_id.get(key)):
            tie.last = piece.position
            # An approval leaves its request open until the provider has made the call.
            tie.is_open = value.get("approve") is True
            tie.stays = shape.carried is Carried.WITH_PAIR
            if tie.is_open or tie.stays:
                tie.pieces.append(piece)
            if not tie.is_open:
                del self._by_id[key]

    def _open(self, key: str, piece: Piece, *, is_lasting: bool) -> _Tie:
        thinking = [] if is_lasting else self._thinking_for(piece.position)
        tie = self._by_id[key] = _Tie([*thinking, piece], piece.position, is_open=True, is_lasting=is_lasting)
        self._ties.append(tie)
        return tie

    def _thinking_for(self, position: int) -> list[Piece]:
        """The reasoning without which the item at this position would be refused."""
        start = position
        while (
            start and not self._messages[start].has_thinking and self._messages[start - 1].role == "assistant"
        ):
            start -= 1
        is_tied = position - start in self._codec.tied_to_thinking(self._raws[start : position + 1])
        return [piece for _, piece in self._pieces_at(start)] if is_tied else []

    def _keep_running(self, key: str, result: Piece) -> None:
        """A running call is sent again with its newest result."""
        earlier = (piece for at in reversed(range(result.position)) for _, piece in self._pieces_at(at))
        tie = self._by_id.get(key)
        if not tie and (call := next((one for one in earlier if one.value.get("id") == key), None)):
            tie = self._open(key, call, is_lasting=True)
        if tie:
            tie.pieces.append(result)
            tie.last = result.position

    def _beside(self, call: Piece, result: Piece) -> Piece:
        """A running result, moved up to its call, and without a long text."""
        value = result.value
        for one in self._messages[result.position].results:
            if one.call_id == call.value["id"] and len(one.text) > _LONGEST_REPORT_CHARS:
                value = value | {
                    "content": f"{MARK}: this report is folded; recall ref={ref_of(one.text)} for it.]"
                }
        return Piece(call.position, _AFTER_CALLS + call.order, result.role, value)

    def _has_moved_on(self, position: int) -> bool:
        """Whether the model has since answered a new turn of the user's."""
        is_asked = False
        for at in range(position + 1, len(self._messages)):
            message = self._messages[at]
            if is_asked and message.role == "assistant":
                return True
            is_asked |= message.role == "user" and not message.results
        return False

    @property
    def waits_since(self) -> int | None:
        """Where the provider began something that it is to go on with, such as a program."""
        waiting = (tie.pieces[0].position for tie in self._ties if tie.is_open and not tie.is_lasting)
        return min(waiting, default=None)

    def in_force(self, cut: int) -> InForce:
        """What has to be sent again if the messages before `cut` are not."""
        needed: list[Piece] = []
        wanted: list[list[Piece]] = []
        for tie in self._ties:
            pieces = [piece for piece in tie.pieces if piece.position < cut]
            if tie.is_lasting and len(pieces) > 1:
                pieces = [pieces[0], self._beside(pieces[0], pieces[-1])]
            if pieces and (tie.last >= cut or (tie.is_open and not tie.is_lasting)):
                needed += pieces
            elif pieces and (tie.is_open or tie.stays):
                wanted.append(pieces)

        def folded(way: Carried) -> list[Piece]:
            return [one for shape, one in self._single if shape.carried is way and one.position < cut]

        newest = {
            (piece.value["type"], text_at(piece.value, shape.key)): piece
            for shape, piece in self._single
            if shape.carried is Carried.NEWEST
        }
        wanted += [[piece] for piece in newest.values() if piece.position < cut]
        # A compaction with no content has failed, and stands for nothing.
        compactions = [
            one for shape, one in self._single if shape.carried is Carried.FIRST and one.value.get("content")
        ]
        first = [piece for piece in compactions[-1:] if piece.position < cut]
        return InForce(
            first=first,
            attached=[piece.value for piece in folded(Carried.ATTACHED) if piece.role == "user"],
            settings=[one for one in folded(Carried.SETTING) if one.role != "system"],
            needed=needed,
            wanted=sorted(wanted, key=lambda pieces: -pieces[-1].position),
        )
