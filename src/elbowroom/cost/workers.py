"""Spread work over processes, where the system allows them."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import wait
from typing import Any, TypeVar

Result = TypeVar("Result")


def _follow_parent() -> None:
    """An interrupt is the parent's to handle, and a worker must not outlive a parent that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            wait([parent.sentinel])
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def in_processes(
    work: Callable[..., Result], tasks: Mapping[int, tuple[Any, ...]], workers: int
) -> Iterator[tuple[int, Result]]:
    """Results as they come. If processes cannot start or one dies, the rest are left to the caller."""
    # A fork copies the locks of other threads, such as the dashboard's, in whatever state they are.
    context = multiprocessing.get_context("spawn" if threading.active_count() > 1 else None)
    try:
        pool = ProcessPoolExecutor(workers, context, _follow_parent)
    except (OSError, NotImplementedError):
        return
    try:
        numbers = {pool.submit(work, *arguments): number for number, arguments in tasks.items()}
        for future in as_completed(numbers):
            yield numbers.pop(future), future.result()
    except (OSError, BrokenProcessPool):
        return
    finally:
        pool.shutdown(cancel_futures=True)
