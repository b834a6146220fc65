"""Choosing where, and in what precision, a network runs."""

import copy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from movos.errors import MovosError
from movos.models.layers import ConvBlock

Module = TypeVar("Module", bound=nn.Module)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise MovosError(f"The device {name} cannot be used ({str(error).splitlines()[0]}). Try cpu.") from error


def has_fast_bfloat16(device: torch.device) -> bool:
    """Where bfloat16 is emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def inference_copy(network: Module, device: torch.device, precision: str = "auto") -> Module:
    """A copy that is quick to run and cannot be trained. `precision` is auto, float32 or bfloat16."""
    if precision == "auto":
        precision = "bfloat16" if has_fast_bfloat16(device) else "float32"
    if precision not in {"float32", "bfloat16"}:
        raise MovosError(f"Unknown precision {precision!r}. Choose auto, float32 or bfloat16.")
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for block in [module for module in network.modules() if isinstance(module, ConvBlock)]:
        block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var, arg-type]
    return network.to(device, getattr(torch, precision), memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_batch(pictures: np.ndarray | Tensor, like: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 to (B, 3, H, W) in [0, 1], with the device and dtype of `like`."""
    return torch.as_tensor(pictures, device=like.device).permute(0, 3, 1, 2).to(like.dtype) / 255


def fitted_shape(frame: tuple[int, ...], size: int, multiple: int = 16) -> tuple[int, int]:
    """The (height, width) with about `size` squared pixels that is nearest to the frame's shape."""
    stretch = np.clip(frame[1] / frame[0], 1 / 4, 4) ** 0.5
    height, width = (multiple * max(2, round(side / multiple)) for side in (size / stretch, size * stretch))
    return height, width
