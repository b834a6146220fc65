"""What all our networks have in common."""

from typing import Any, ClassVar

from torch import nn

from movos.models.dinov2 import FrozenDinov2


class Network(nn.Module):
    """`kind` and the plain `settings` are all that a weights file needs to build the network again."""

    kind: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def frozen_trunk(self) -> FrozenDinov2 | None:
        return next((module for module in self.modules() if isinstance(module, FrozenDinov2)), None)

    def freeze_batch_norm(self) -> None:
        """Stops the running statistics from following the batches, until the next call of `train`."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
