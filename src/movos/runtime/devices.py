"""torch's devices and their number formats."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from movos.errors import MovosError

log = logging.getLogger(__name__)
# For each of torch's switches that is held at float32: its earlier value, and how many calls hold it.
_held: dict[Any, tuple[str, int]] = {}
_holding = threading.Lock()


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """A GPU comes with its index, since torch's current GPU differs from thread to thread."""
    wanted = (torch.accelerator.current_accelerator(check_available=True) or "cpu") if name == "auto" else name
    refuse_forked_cuda(str(wanted))
    try:
        device = torch.empty(0, device=wanted).device
        if device.type == "cuda" and not _has_kernels(device):
            raise RuntimeError(f"torch {torch.__version__} has no kernels for this card")
    except (RuntimeError, AssertionError) as error:
        problem = f"The device {wanted} cannot be used ({str(error).splitlines()[0]})."
        if name != "auto":
            raise MovosError(f"{problem} Try cpu.") from error
        log.warning("%s The CPU runs instead.", problem)
        return torch.device("cpu")
    return device


def refuse_forked_cuda(device: str) -> None:
    if device.startswith("cuda") and torch.cuda._is_in_bad_fork():
        raise MovosError(
            "CUDA cannot run in a process that was forked after it was used. Start the process with "
            'multiprocessing.get_context("spawn"), or give a DataLoader multiprocessing_context="spawn".'
        )


def _has_kernels(device: torch.device) -> bool:
    """Binary kernels (`sm`) run on later cards of their own generation, and PTX (`compute`) on all later cards."""
    card = torch.cuda.get_device_capability(device)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # ROCm names its builds in another way.
    return not builds or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in builds
    )


def has_fast_bfloat16(device: torch.device) -> bool:
    """Where bfloat16 is emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def choose_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    is_half = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if is_half else torch.float32


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Keeps torch from rounding float32 products to TF32 or bfloat16, as cuDNN does by default.

    The switches belong to the whole process, so the last thread to leave puts them back.
    """
    backends: Any = torch.backends
    on_cuda, on_cpu = (backends.cuda.matmul, backends.cudnn.conv), (backends.mkldnn.matmul, backends.mkldnn.conv)
    with _holding:
        switches = on_cuda if device.type == "cuda" else on_cpu
        switches = tuple(each for each in switches if each in _held or each.fp32_precision in {"tf32", "bf16"})
        for switch in switches:
            earlier, holders = _held.get(switch, (switch.fp32_precision, 0))
            _held[switch], switch.fp32_precision = (earlier, holders + 1), "ieee"
    try:
        yield
    finally:
        with _holding:
            for switch in switches:
                earlier, holders = _held.pop(switch)
                if holders > 1:
                    _held[switch] = earlier, holders - 1
                else:
                    switch.fp32_precision = earlier
