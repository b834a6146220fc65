"""Choosing where, and in what precision, a network runs."""

import copy
from typing import TypeVar

import torch
from torch import nn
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
