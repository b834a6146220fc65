"""Going on in a forked process, which inherits the libraries' pools of threads, but none of the threads."""

import os
import sys
from functools import cache

_count = 0


def count() -> int:
    """How many forks lie between this process and the one that first made a runtime."""
    return _count


@cache
def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    global _count
    _count += 1
    # OpenMP would wait for its lost threads. A DataLoader's workers do the same.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
