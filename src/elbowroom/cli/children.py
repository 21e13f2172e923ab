"""Run another program for `exec` and `run`, and pass on its output, signals and exit status."""

import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import IO, BinaryIO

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


_CHUNK_BYTES = 1 << 20  # no pipe holds more, so one read empties it
_POLL_SECONDS = 0.05
_RELAY = "import os\nwhile data := os.read(0, 65536):\n    while data: data = data[os.write(1, data):]"


class Stream:
    """One of the command's outputs, held back until it ends or outgrows the limit."""

    def __init__(self, pipe: IO[bytes], sink: BinaryIO, limit_bytes: int) -> None:
        self.pipe = pipe
        self.sink = sink
        self.data = bytearray()
        self.overflowed = False
        self.is_open = True
        self._limit_bytes = limit_bytes

    def receive(self, chunk: bytes) -> None:
        self.is_open = bool(chunk)
        self.data += chunk
        if self.overflowed or len(self.data) > self._limit_bytes:
            self.overflowed = True
            self.sink.write(self.data)
            self.sink.flush()
            self.data.clear()

    def release(self) -> None:
        """A background job may still hold the pipe. It would die at its next write if nothing read on."""
        self.sink.flush()
        if self.is_open:
            relay = [sys.executable, "-I", "-S", "-c", _RELAY]
            subprocess.Popen(relay, stdin=self.pipe, stdout=self.sink, stderr=subprocess.DEVNULL)
        self.pipe.close()


def _forwarding_signals(process: subprocess.Popen[bytes]) -> AbstractContextManager[None]:
    def forward(number: int, _: object) -> None:
        # A terminal sends Ctrl-C to the command as well, and many tools give up at a second one.
        if number != signal.SIGINT or not any(map(os.isatty, (0, 1, 2))):
            process.send_signal(number)

    return handling_signals(dict.fromkeys(("SIGINT", "SIGTERM", "SIGHUP"), forward))


def _collect(process: subprocess.Popen[bytes], streams: Sequence[Stream]) -> None:
    if sys.platform == "win32":  # it cannot wait on pipes
        for stream, data in zip(streams, process.communicate(), strict=False):
            stream.receive(data)
            stream.is_open = False
        return
    with selectors.DefaultSelector() as selector:
        for stream in streams:
            selector.register(stream.pipe, selectors.EVENT_READ, stream)
        reads_after_exit = 2  # one for the rest of the output, one for its end
        while selector.get_map() and reads_after_exit:
            has_ended = process.poll() is not None
            reads_after_exit -= has_ended
            for key, _ in selector.select(0 if has_ended else _POLL_SECONDS):
                key.data.receive(os.read(key.fd, _CHUNK_BYTES))
                if not key.data.is_open:
                    selector.unregister(key.fileobj)


def capture(command: Sequence[str], *, merged: bool, limit_bytes: int) -> tuple[int, list[Stream]]:
    """The exit status as a shell reports it, then standard output and, unless merged, standard error."""
    errors = subprocess.STDOUT if merged else subprocess.PIPE
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, close_fds=False)
    pipes = ((process.stdout, sys.stdout.buffer), (process.stderr, sys.stderr.buffer))
    streams = [Stream(pipe, sink, limit_bytes) for pipe, sink in pipes if pipe]
    with _forwarding_signals(process):
        _collect(process, streams)
        status = process.wait()
    return shell_status(status), streams
