"""What `exec` and `run` owe to the program that they stand in for: its signals and its exit status."""

import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

_KILLED_BY_SIGNAL = 128

Handler = Callable[[int, object], None]


@contextmanager
def handling_signals(handlers: Mapping[str, Handler]) -> Iterator[None]:
    """Signals go by name, because Windows lacks some."""
    known = {getattr(signal, name): handler for name, handler in handlers.items() if hasattr(signal, name)}
    before = {number: signal.signal(number, handler) for number, handler in known.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def shell_status(returncode: int) -> int:
    return returncode if returncode >= 0 else _KILLED_BY_SIGNAL - returncode
