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


def choose_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    if precision not in {"auto", "float32", "bfloat16"}:
        raise MovosError(f"Unknown precision {precision!r}. Choose auto, float32 or bfloat16.")
    is_half = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if is_half else torch.float32


def inference_copy(network: Module, device: torch.device, precision: str = "auto") -> Module:
    """A copy that is quick to run and cannot be trained."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for block in [module for module in network.modules() if isinstance(module, ConvBlock)]:
        block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var, arg-type]
    return network.to(device, choose_dtype(device, precision), memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_batch(pictures: np.ndarray | Tensor, like: Tensor) -> Tensor:
    """(B, H, W, 3) or (B, H, W) in [0, 255] to (B, C, H, W) in [0, 1], with the device and dtype of `like`."""
    batch = torch.as_tensor(pictures, device=like.device)
    return (batch[:, None] if batch.ndim == 3 else batch.permute(0, 3, 1, 2)).to(like.dtype) / 255


def mean_of_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    """The logit of the mean probability."""
    return logits[0] if len(logits) == 1 else torch.from_numpy(np.stack(logits)).sigmoid().mean(0).logit(1e-6).numpy()


def fitted_shape(frame: tuple[int, ...], size: int, multiple: int = 16) -> tuple[int, int]:
    """The (height, width) with about `size` squared pixels that is nearest to the frame's shape."""
    stretch = np.clip(frame[1] / frame[0], 1 / 4, 4) ** 0.5
    height, width = (multiple * max(2, round(side / multiple)) for side in (size / stretch, size * stretch))
    return height, width
