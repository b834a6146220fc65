"""Taking one measurement."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    milliseconds: float
    megabytes: float


def milliseconds_each(work: Callable[[], int], runs: int = 3, warm_up: Callable[[], object] | None = None) -> float:
    """`work` returns how many items it did. The median of `runs`, after one that is not counted or after `warm_up`."""
    (warm_up or work)()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        count = work()
        times.append(1000 * (time.perf_counter() - start) / count)
    return median(times)


def measure(task: Callable[..., float], *arguments: Any) -> Measurement:
    """Runs in a fresh process, so that the peak memory is the task's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, task, *arguments).result()


def _with_peak(task: Callable[..., float], *arguments: Any) -> Measurement:
    import resource  # Windows has none, and only this command needs it.

    milliseconds = task(*arguments)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Measurement(milliseconds, peak / (1e6 if sys.platform == "darwin" else 1e3))
