"""A network namespace with only loopback, so that a real client can reach nothing but the test's mocks.

A namespace belongs to a thread, and the threads and processes that it starts inherit it. So a test can
enter one, start servers and clients as usual, and leave again. This needs Linux and root.
"""

import ctypes
import fcntl
import os
import socket
import struct
from contextlib import contextmanager

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)} (tests of real clients need root)")


@contextmanager
def loopback_only():
    with open("/proc/thread-self/ns/net") as outside:
        _call("unshare", _CLONE_NEWNET)
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            _call("setns", outside.fileno(), _CLONE_NEWNET)


def require_loopback_only():
    interfaces = {name for _, name in socket.if_nameindex()}
    if interfaces != {"lo"}:
        raise RuntimeError(f"start clients inside loopback_only(); found {sorted(interfaces)}")
