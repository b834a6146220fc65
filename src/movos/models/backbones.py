"""Backbones take (B, 3, H, W) RGB in [0, 1] and give feature maps, finest first, as wide as their `channels`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.errors import MovosError
from movos.models import dinov2
from movos.models.hub import DownloadError, Pretrained
from movos.models.layers import ConvBlock, Normalise


class TinyConvNet(nn.Module):
    """Two convolutions for each of `channels`, from stride 4 on. It has no pretrained weights."""

    def __init__(self, channels: Sequence[int] = (24, 32, 48, 64)) -> None:
        super().__init__()
        self.channels = tuple(channels)
        self.stem = nn.Sequential(Normalise(), ConvBlock(3, 16, stride=2))
        self.stages = nn.ModuleList(
            nn.Sequential(ConvBlock(inputs, outputs, stride=2), ConvBlock(outputs, outputs))
            for inputs, outputs in pairwise((16, *channels))
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        features = self.stem(image)
        return [features := stage(features) for stage in self.stages]


class Dinov2Pyramid(dinov2.Dinov2):
    """Four depths of DINOv2-S, resampled to strides 4, 8, 16 and 32."""

    channels = (dinov2.WIDTH,) * 4

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__((3, 6, 9, 12), pretrained)

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = zip(super().forward(image), (4, 2, 1, 0.5), strict=True)
        return [interpolate(level, scale_factor=factor, mode="bilinear") for level, factor in levels]


def create_backbone(name: str, pretrained: Pretrained, size: int | None = None, dilated: bool = False) -> Any:
    """A backbone with four levels. `size` and `dilated` are for timm's models."""
    try:
        return _create(name, pretrained, size, dilated)
    except DownloadError as error:
        # Weight files hold these backbones whole, so only a new training run downloads one.
        raise MovosError(
            f"{error} Or give a local copy with backbone.pretrained=PATH, "
            "or start from random weights with backbone.pretrained=false."
        ) from error


def _create(name: str, pretrained: Pretrained, size: int | None, dilated: bool) -> Any:
    if name == "tiny":
        if pretrained:
            raise MovosError("The tiny backbone has no pretrained weights. Set backbone.pretrained=false.")
        return TinyConvNet()
    if name == "dinov2_s":
        return Dinov2Pyramid(pretrained)
    # These two import timm, which the default preset does without.
    if name == "mit_b1":
        from movos.models.mit import MitB1

        return MitB1(pretrained)
    from movos.models.timm_backbone import TimmBackbone

    return TimmBackbone(name, pretrained, size, dilated)
