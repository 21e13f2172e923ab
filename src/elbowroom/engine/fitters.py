"""The conversations that a process has fitted lately."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Sequence

from elbowroom.conversation import Json
from elbowroom.engine.fitting import Fitter
from elbowroom.formats import Codec, decode_at

_MOST_CONVERSATIONS = 256
_MOST_TOKENS = 20_000_000


def _opening(codec: Codec, raws: Sequence[Json]) -> int:
    """A session may hold many conversations, such as subagents. Their first messages tell them apart."""
    for position, raw in enumerate(raws):
        message = decode_at(codec, raw, position)[1]
        if message.role != "system":
            return hash(message.text)
    return 0


class Fitters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: OrderedDict[tuple[str, str, str, int], Fitter] = OrderedDict()

    def find(self, session: str, codec: Codec, tokenizer: str, raws: Sequence[Json]) -> Fitter:
        key = session, codec.format, tokenizer, _opening(codec, raws)
        with self._lock:
            fitter = self._recent.pop(key, None) or Fitter(codec, tokenizer)
            held = sum(other.history.tokens for other in self._recent.values())
            while len(self._recent) >= _MOST_CONVERSATIONS or (self._recent and held > _MOST_TOKENS):
                held -= self._recent.popitem(last=False)[1].history.tokens
            self._recent[key] = fitter
            return fitter
