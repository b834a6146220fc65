"""What all networks have in common."""

import operator
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from movos.models.dinov2 import FrozenDinov2
from movos.models.layers import ConvBlock


class Network(nn.Module):
    """`role` is that of `Model`. `settings` are the constructor's arguments but `pretrained`, which weights store."""

    role: ClassVar[str]
    settings: dict[str, Any]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        # Recorded here, so that a subclass with arguments of its own need do nothing.
        network = super().__new__(cls)
        bound = signature(cls.__init__).bind_partial(network, *arguments, **options)
        bound.apply_defaults()
        network.settings = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = bound.signature.parameters[name].kind
            if kind is Parameter.VAR_KEYWORD:
                network.settings |= value
            elif kind is not Parameter.VAR_POSITIONAL:
                network.settings[name] = value
        network.settings.pop("pretrained", None)
        return network

    def start_from(self, other: "Network") -> bool:
        """Takes over the trained parts that it has in common with another kind of network, if there are any."""
        return False

    def frozen_trunk(self) -> FrozenDinov2 | None:
        return next((module for module in self.modules() if isinstance(module, FrozenDinov2)), None)

    def borrowed_state(self) -> dict[str, Tensor]:
        """The weights that come from the hub on every load, and so are not stored."""
        for name, module in self.named_modules():
            if isinstance(module, FrozenDinov2) and module.from_hub:
                return module.state_dict(prefix=f"{name}.")
        return {}

    def freeze_batch_norm(self) -> None:
        """Stops the running statistics from following the batches, until the next call of `train`."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()


def to_batch(images: np.ndarray | Tensor, like: Tensor) -> Tensor:
    """(B, H, W, 3) or (B, H, W) in [0, 255] to (B, C, H, W) in [0, 1], with the device and dtype of `like`."""
    batch = (images if isinstance(images, Tensor) else torch.from_numpy(images)).to(like.device)
    return (batch[:, None] if batch.ndim == 3 else batch.permute(0, 3, 1, 2)).to(like.dtype) / 255


class OnImages(nn.Module):
    """A network made ready for inference, in place, as `call(network, *inputs)` with a tuple of outputs.

    Inputs of shape (B, H, W, C) or (B, H, W) are in [0, 255]. The first `features` inputs are passed as they are.
    """

    def __init__(self, network: nn.Module, call: Callable[..., Any] = operator.call, features: int = 0) -> None:
        super().__init__()
        self.network, self.call, self.features = network.eval().requires_grad_(False), call, features
        for block in [module for module in network.modules() if isinstance(module, ConvBlock)]:
            block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var, arg-type]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        images = [to_batch(each, next(self.parameters())) for each in inputs[self.features :]]
        outputs = self.call(self.network, *inputs[: self.features], *images)
        return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)
