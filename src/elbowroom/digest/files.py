"""What the conversation has shown of each file, kept current as edits are made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from msgspec import Struct, field

from elbowroom.conversation.actions import Change, within

NEVER = -1_000_000
_FILES_KEPT = 150
_LINES_KEPT = 8_000
TELLING_CHARS = 12  # a shorter line, such as a closing bracket, could stand anywhere
_FEW_LINES = 8
_MOST_STARS = 6
_OPENING_CHARS = 12
_OVERLAPS_TRIED = 200
_TEMPORARY = ("/tmp/", "/private/tmp/", "/var/tmp/", "/var/folders/", "/private/var/folders/", "$TMPDIR/")


class Line(Struct, gc=False):
    text: str
    position: int  # of the last message that showed it
    seen: int  # the turn of that message
    edited: int = NEVER


class Region(Struct):
    first: int | None  # the first line's number, if known
    lines: list[Line]
    stale: bool = False  # something that could not be followed may have changed it

    @property
    def end(self) -> int:
        return (self.first or 0) + len(self.lines)


class File(Struct):
    path: str
    is_output: bool = False  # the output of a command that printed several things, under the command's name
    sources: tuple[str, ...] = ()  # the files that such a command named
    regions: list[Region] = field(default_factory=list)
    read_ref: str = ""  # of the last read
    read_position: int = 0
    is_reformatted: bool = False
    has_shifted: bool = False  # by an edit whose place is not known, which explains lines that have moved
    touched_turn: int = NEVER
    visits: int = 0
    edits: int = 0

    @property
    def standing(self) -> int:
        """A file that was read or edited outranks one that a search merely passed over."""
        return self.touched_turn + (200 if self.visits else 0)

    def show(self, first: int | None, lines: list[Line]) -> None:
        """Take in a fresh look at some lines, which replaces what was known of them."""
        lines = lines[:_LINES_KEPT]
        new = Region(first, lines)
        edited = {
            line.text: line.edited for region in self.regions for line in region.lines if line.edited != NEVER
        }
        for line in lines:
            if len(line.text) > TELLING_CHARS:
                line.edited = edited.get(line.text, NEVER)
        shown = {line.text.strip() for line in lines}
        if any(_contradicts(new, region) for region in self.regions):
            self.mark_stale()
        self.regions = [
            piece for region in self.regions for piece in _outside(region, new, shown, self.has_shifted)
        ]
        self.regions.append(new)
        while sum(len(region.lines) for region in self.regions) > _LINES_KEPT:
            del self.regions[0]

    def apply(self, change: Change, position: int, turn: int) -> None:
        def written(texts: list[str]) -> list[Line]:
            return [Line(text, position, turn, turn) for text in texts]

        if change.old is None:
            texts = (change.new or "").removesuffix("\n").split("\n")[:_LINES_KEPT]
            self.regions = [] if change.new is None else [Region(1, written(texts))]
            return
        counts = []
        for region in self.regions:
            before = len(region.lines)
            counts.append(_replace(region, change, written))
            if added := len(region.lines) - before:
                self._shift_after(region, added)
        if not any(counts):
            self._apply_blind(change.old, written((change.new or "").split("\n")))
            return
        # A region with no numbers may be a second look at the same place, or at part of it.
        numbered = sum(count for region, count in zip(self.regions, counts, strict=True) if region.first)
        for region, count in zip(self.regions, counts, strict=True):
            if count:
                region.stale |= not change.everywhere and max(count, numbered) > 1
            elif not (numbered and region.first):
                _trim(region, change.old)
        self.regions = [region for region in self.regions if region.lines]

    def _shift_after(self, changed: Region, lines_added: int) -> None:
        for region in self.regions:
            if changed.first and region.first and region.first > changed.first:
                region.first += lines_added

    def _apply_blind(self, old: str, lines: list[Line]) -> None:
        """The edit spans more than any one known region. Drop what it overlaps, so that no old text stays."""
        replaced = {text.strip() for text in old.split("\n")}
        kept = []
        for region in self.regions:
            start, stop = _longest_run(region, replaced)
            at_an_edge = stop > start and (start == 0 or stop == len(region.lines))
            if at_an_edge or stop - start > len(replaced) / 2:
                kept += _without(region, start, stop)
            else:
                kept.append(region)
        for region in kept:
            _trim(region, old)
        self.regions = [*(region for region in kept if region.lines), Region(None, lines)]
        self.has_shifted = True

    def mark_stale(self) -> None:
        for region in self.regions:
            region.stale = True


def _without(region: Region, start: int, stop: int) -> list[Region]:
    before = Region(region.first, region.lines[: max(start, 0)], region.stale)
    after = Region(region.first and region.first + stop, region.lines[stop:], region.stale)
    return [piece for piece in (before, after) if piece.lines]


def _longest_run(region: Region, texts: set[str]) -> tuple[int, int]:
    """The longest stretch of a region that is made of these lines, and not of brackets and blanks alone."""
    best, start, telling = (0, 0), 0, False
    for stop, line in enumerate(region.lines, 1):
        text = line.text.strip()
        if text not in texts:
            start, telling = stop, False
        elif (telling := telling or len(text) > TELLING_CHARS) and stop - start > best[1] - best[0]:
            best = start, stop
    return best


def _runs_into(one: str, other: str) -> bool:
    """Whether `other` may start inside `one` and agree with it from there on, white space aside."""
    one, other = "".join(one.split()), "".join(other.split())
    starts, at = list(range(max(len(one) - _OPENING_CHARS, 0), len(one))), -1
    while len(starts) < _OVERLAPS_TRIED and (at := one.find(other[:_OPENING_CHARS], at + 1)) >= 0:
        starts.append(at)
    return bool(other) and any(other.startswith(one[at : at + len(other)]) for at in starts)


def _trim(region: Region, old: str) -> None:
    """An edit that a region does not hold word for word may still reach into one of its ends."""
    text, reach = "\n".join(line.text for line in region.lines), old.count("\n") + 1
    filled = [at for at, line in enumerate(region.lines) if line.text.strip()]
    if _runs_into(text, old):
        del region.lines[filled[-reach] if reach < len(filled) else 0 :]
    if _runs_into(old, text):
        start = filled[reach] if reach < len(filled) else len(region.lines)
        region.first = region.first and region.first + start
        del region.lines[:start]


def _overlap(one: Region, other: Region) -> range:
    """The line numbers that both have."""
    return (
        range(max(one.first, other.first), min(one.end, other.end)) if one.first and other.first else range(0)
    )


def _contradicts(new: Region, old: Region) -> bool:
    """Whether the file has changed unseen: lines differ, and not because they have moved."""
    pairs = (
        (new.lines[at - (new.first or 0)].text.strip(), old.lines[at - (old.first or 0)].text.strip())
        for at in _overlap(new, old)
    )
    agreements = {one == other for one, other in pairs if one and other}
    # A few lines that all differ may only show that the old numbers were off.
    is_telling = True in agreements or len(new.lines) >= _FEW_LINES
    return not old.stale and False in agreements and is_telling and not _drift(old, new)


def _ending_as(region: Region, text: str) -> str:
    """Edit tools match text whatever its line endings, and keep those of the file."""
    text = text.replace("\r\n", "\n")
    return text.replace("\n", "\r\n") if region.lines[0].text.endswith("\r") else text


def _replace(region: Region, change: Change, written: Callable[[list[str]], list[Line]]) -> int:
    """Make the change in a region, and return the number of places that it could have meant."""
    text = "\n".join(line.text for line in region.lines)
    old, new = (_ending_as(region, one or "") for one in (change.old, change.new))
    ending = _ending_as(region, "\n")
    haystack, needle = (
        (f"\n{text.rstrip(chr(13))}{ending}", f"\n{old}{ending}") if change.whole_lines else (text, old)
    )
    at = haystack.find(needle) if old else -1
    if at < 0:
        return 0
    if change.everywhere:
        known = {line.text: line for line in region.lines}
        lines = written(text.replace(old, new).split("\n")[:_LINES_KEPT])
        region.lines = [known.get(line.text, line) for line in lines]
    else:
        start, stop = text.rfind("\n", 0, at) + 1, (text + "\n").index("\n", at + len(old))
        index, count = text.count("\n", 0, start), text.count("\n", start, stop) + 1
        region.lines[index : index + count] = written(
            (text[start:at] + new + text[at + len(old) : stop]).split("\n")
        )
    return haystack.count(needle)


def _drift(region: Region, new: Region) -> int | None:
    """How far a region's lines have moved, going by those that a new look shares with it."""
    numbers = {line.text: number for number, line in enumerate(new.lines, new.first or 0)}
    moves = Counter(
        numbers[line.text] - number
        for number, line in enumerate(region.lines, region.first or 0)
        if len(line.text.strip()) > TELLING_CHARS and line.text in numbers
    )
    return 0 if moves[0] else max(moves, key=lambda move: (moves[move], -abs(move)), default=None)


def _outside(region: Region, new: Region, shown: set[str], has_shifted: bool) -> list[Region]:
    """What a new look leaves of an older one."""
    if region.first is None or new.first is None:
        return [] if all(line.text.strip() in shown for line in region.lines) else [region]
    if not _overlap(region, new):
        return [region]
    is_covered = new.first <= region.first and region.end <= new.end
    drift = 0 if is_covered else _drift(region, new)
    if drift is None and len(new.lines) < _FEW_LINES:
        # The numbers disagree, but so few lines do not say what became of the old ones.
        agrees = any(
            region.first <= at < region.end and region.lines[at - region.first].text == line.text
            for at, line in enumerate(new.lines, new.first)
        )
        if not agrees:
            return [Region(None, region.lines, stale=True)]
    first = max(region.first + (drift or 0), 1)
    moved = Region(first, region.lines, region.stale or (bool(drift) and not has_shifted))
    return _without(moved, new.first - first, max(new.end - first, 0))


class Files:
    """Files by path, the latest touched last. A relative path finds the absolute one that ends in it."""

    def __init__(self) -> None:
        self.by_path: dict[str, File] = {}
        self._home = ""

    def start_in(self, workdir: str) -> None:
        """Where an agent states its folder, files in it go by the short paths that it writes."""
        if not self.by_path and _is_absolute(folder := _plain(workdir)):
            self._home = folder.rstrip("/") + "/"

    def _key(self, path: str) -> str:
        return _plain(path).removeprefix(self._home)

    def worth_showing(self) -> list[File]:
        """From new to old, without scratch files."""
        opened = [within(self._home, file.path) for file in self.by_path.values() if file.visits]
        return [file for file in reversed(self.by_path.values()) if not is_scratch(file.path, opened)]

    def find(self, path: str) -> File | None:
        path = self._key(path)
        if path in self.by_path or self._home:
            return self.by_path.get(path)
        for known in reversed(self.by_path.values()):
            longer, shorter = (path, known.path) if len(path) > len(known.path) else (known.path, path)
            if (
                longer.endswith("/" + shorter)
                and _is_absolute(longer)
                and "/" in shorter
                and not known.is_output
            ):
                return known
        return None

    def named(self, word: str) -> list[File]:
        """Every file, and every output of one, that a path, a pattern or a folder may stand for."""
        word = self._key(word).rstrip("/").rpartition("../")[2]
        is_pattern = ("*" in word or "?" in word) and word.count("*") <= _MOST_STARS

        def matches(path: str) -> bool:
            if is_pattern:
                return fnmatchcase(f"/{path}", f"*/{word.lstrip('/').replace('**/', '')}")
            return f"/{word.lstrip('/')}/" in f"/{path}/" or word.endswith(f"/{path}")

        return [
            file for file in self.by_path.values() if word and any(map(matches, file.sources or [file.path]))
        ]

    def move(self, old: str, new: str) -> bool:
        """Follow the move of a file or a folder. Returns whether anything known was moved."""
        moved = self._under(old)
        self.delete(new)
        for file, rest in moved:
            self.by_path.pop(file.path, None)
            # An absolute path stays absolute when the command names only its end.
            start = file.path.removesuffix(self._key(old) + rest)
            is_ending = start != file.path and not _is_absolute(new)
            file.path = (start if is_ending else "") + self._key(new).rstrip("/") + rest
            self.by_path[file.path] = file
        return bool(moved)

    def delete(self, path: str) -> None:
        for file, _ in self._under(path):
            del self.by_path[file.path]

    def _under(self, path: str) -> list[tuple[File, str]]:
        """The file at a path, or those in the folder there, each with the rest of its own path."""
        if file := self.find(path):
            return [(file, "")]
        folder = self._key(path).rstrip("/")
        files = [file for file in self.named(path) if not file.is_output]
        if "*" in folder:
            return []
        found = [(file, f"/{file.path}".partition(f"/{folder.lstrip('/')}")[2]) for file in files]
        # Several files of one name may be known, and then the path does not say which is meant.
        return found if len(found) == 1 or all(rest for _, rest in found) else []

    def touch(self, path: str, turn: int, *, is_output: bool = False) -> File:
        file = self.find(path) or File(self._key(path), is_output)
        self.by_path.pop(file.path, None)
        self.by_path[file.path] = file
        file.touched_turn = turn
        if len(self.by_path) > _FILES_KEPT:
            del self.by_path[min(self.by_path.values(), key=lambda file: file.standing).path]
        return file


def is_scratch(path: str, worked_on: Iterable[str]) -> bool:
    """A project in a temporary folder is no scratch. A relative path does not say where the project is."""
    return path.startswith(_TEMPORARY) and (
        path.count("/") == 2 or any(_is_absolute(one) and not one.startswith(_TEMPORARY) for one in worked_on)
    )


def shared_folder(paths: Iterable[str]) -> str:
    """The folder that saves the most when it is named once."""
    folders = Counter(path[: at + 1] for path in paths for at, mark in enumerate(path[:300]) if mark == "/")
    best = max(folders, key=lambda folder: (folders[folder] - 2) * (len(folder) - 8), default="")
    return best if folders[best] > 2 and len(best) > 8 and best.isprintable() and "`" not in best else ""


def _plain(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:3] == ":/"
