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
from movos.parts import Part, accepted_by, build, locate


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
        # At their pretrained size, the features saturate the gates of a new decoder, which then hardly learns.
        for parameter in self.norm.parameters() if pretrained else ():
            parameter.data *= 0.05

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = zip(super().forward(image), (4, 2, 1, 0.5), strict=True)
        return [interpolate(level, scale_factor=factor, mode="bilinear") for level, factor in levels]


def _tiny(pretrained: Pretrained) -> nn.Module:
    if pretrained:
        raise MovosError("The tiny backbone has no pretrained weights. Set backbone.pretrained=false.")
    return TinyConvNet()


# The backbones that a weights file may ask for by name, beside timm's. Each is imported only when it is built.
_BY_NAME = {
    "tiny": f"{__name__}._tiny",
    "dinov2_s": f"{__name__}.Dinov2Pyramid",
    "mit_b1": "movos.models.timm_backbones.MitB1",
}
_TIMM = "movos.models.timm_backbones.TimmBackbone"


def create_backbone(
    name: str | Part, pretrained: Pretrained | None = None, size: int | None = None, dilated: bool = False
) -> Any:
    """One of ours or of timm's by name, or the user's own from its config. `size` and `dilated` are for timm's."""
    if isinstance(name, dict):
        return _create_own(name, pretrained)
    target = _BY_NAME.get(name, _TIMM)
    try:
        return locate(target)(**accepted_by(target, name=name, pretrained=pretrained, size=size, dilated=dilated))
    except DownloadError as error:
        # Weight files hold these backbones whole, so only a new training run downloads one.
        raise MovosError(
            f"{error} Or give a local copy with backbone.pretrained=PATH, "
            "or start from random weights with backbone.pretrained=false."
        ) from error


def _create_own(part: Part, pretrained: Pretrained | None) -> nn.Module:
    offered = {} if pretrained is None else accepted_by(part["_target_"], pretrained=pretrained)
    # The part may come from a weights file, so nothing inside it is built.
    backbone = build(part | {"_recursive_": False}, **offered)
    if not isinstance(backbone, nn.Module) or not hasattr(backbone, "channels"):
        raise MovosError(f"{part['_target_']} is no backbone. Make it an nn.Module with `channels`, one for each map.")
    return backbone
