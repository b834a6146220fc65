"""What this machine and this process have, found without importing torch, which takes longer than a short clip."""

import os
import platform
import shutil
import sys
from functools import cache
from pathlib import Path

import cv2

_CV_CPU_AVX_512VNNI = 23  # OpenCV's Python module does not name its feature numbers.


def cores() -> int:
    """The cores that this process may use. As for torch, OMP_NUM_THREADS lowers the count."""
    available = cv2.getNumberOfCPUs()
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    # OpenMP too ignores anything but a positive number.
    return min(int(limit), available) if limit.isdecimal() and int(limit) > 0 else available


def is_x86() -> bool:
    return platform.machine() in {"x86_64", "AMD64"} and platform.system() != "Darwin"


def has_int8_products() -> bool:
    """Without VNNI, sums of 8-bit products overflow, and are hardly faster."""
    return cv2.checkHardwareSupport(_CV_CPU_AVX_512VNNI)


def may_have_gpu() -> bool:
    """Whether a GPU's driver is there, so that it is worth asking torch."""
    devices = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
    return (
        platform.system() == "Darwin"
        or any(Path(path).exists() for path in devices)
        or bool(shutil.which("nvidia-smi"))
    )


_forks = 0


def fork_count() -> int:
    """How many forks lie between this process and the one that first made a runtime."""
    return _forks


@cache
def watch_forks() -> None:
    """A forked process inherits the libraries' pools of threads, but none of the threads."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    global _forks
    _forks += 1
    # OpenMP would wait for its lost threads. A DataLoader's workers do the same.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
