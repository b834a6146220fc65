"""Overlapping the stages of a stream. NumPy, OpenCV, FFmpeg and the runtimes all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from movos.errors import BrokenInputError, MovosError

Item = TypeVar("Item")
Result = TypeVar("Result")

# A fork waits for these, or the locks that they hold would stay locked in the child.
_running: set[Future] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: wait(_running.copy()), after_in_child=_running.clear)


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int | None = None
) -> Iterator[Result]:
    """`map` on threads. It reads so many items `ahead`: by default as many as there are workers, and none for one."""
    if workers == 1:
        yield from map(function, _read_ahead(items, ahead or 0))
        return
    pending: deque[Future[Result]] = deque()
    process = os.getpid()
    with ThreadPoolExecutor(workers) as pool:
        try:
            for item in items:
                if os.getpid() != process:
                    raise MovosError("A video that was begun before a fork cannot go on after it. Begin it again.")
                pending.append(job := pool.submit(function, item))
                _running.add(job)
                job.add_done_callback(_running.discard)
                if len(pending) > (ahead or workers):
                    yield pending.popleft().result()
        except BrokenInputError:
            yield from (future.result() for future in pending)
            raise
        while pending:
            yield pending.popleft().result()


def _read_ahead(items: Iterable[Item], count: int) -> Iterator[Item]:
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch
