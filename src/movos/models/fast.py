"""A motion-as-option network made for CPUs: frozen DINOv2-S for meaning, thin trained layers for the rest."""

import torch
from torch import Tensor, nn

from movos.errors import MovosError
from movos.models import dinov2
from movos.models.backbones import TinyConvNet
from movos.models.hub import Pretrained
from movos.models.layers import ConvBlock, TransformerBlock, to_map, to_tokens
from movos.models.tmo import MotionAsOption

DETAIL_CHANNELS = (32, 64)


class FrozenAppearance(nn.Module):
    """Maps at strides 4 and 8 from a small trained stem, and at 16 from three depths of the frozen trunk."""

    def __init__(self, backbone: str, pretrained: Pretrained, width: int) -> None:
        super().__init__()
        if backbone != "dinov2_s":
            raise MovosError(f"This network is built on frozen DINOv2-S, not {backbone}. Use backbone=dinov2_s.")
        self.channels = (*DETAIL_CHANNELS, width)
        self.trunk = dinov2.FrozenDinov2((4, 8, 12), pretrained)
        self.stem = TinyConvNet(DETAIL_CHANNELS)
        # A few of DINOv2's channels are far larger than the rest.
        self.standardise = nn.BatchNorm2d(3 * dinov2.WIDTH, affine=False)
        self.project = nn.Conv2d(3 * dinov2.WIDTH, width, 1)

    def forward(self, image: Tensor, frozen_features: Tensor | None = None) -> list[Tensor]:
        if frozen_features is None:
            frozen_features = torch.cat(self.trunk(image), dim=1)
        return [*self.stem(image), self.project(self.standardise(frozen_features))]


class Upsampling(nn.Module):
    """Doubles the resolution and takes in the detail of the finer level."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.spread = nn.Sequential(nn.Conv2d(coarse, 4 * fine, 1), nn.PixelShuffle(2))
        self.blend = nn.Sequential(ConvBlock(fine, fine), ConvBlock(fine, fine))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        features = self.spread(coarse) + fine
        return features + self.blend(features)


class ThinDecoder(nn.Module):
    """Attention at stride 16 decides which object is meant. Convolutions then find its edge, at stride 2."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        # Depthwise convolutions tell attention what is near what, at any image size.
        self.neighbours = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1, groups=width) for _ in range(depth))
        self.blocks = nn.ModuleList(TransformerBlock(width, expansion=2) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.to_stride8 = Upsampling(width, DETAIL_CHANNELS[1])
        self.to_stride4 = Upsampling(DETAIL_CHANNELS[1], DETAIL_CHANNELS[0])
        self.predictor = nn.Sequential(nn.Conv2d(DETAIL_CHANNELS[0], 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, levels: list[Tensor]) -> Tensor:
        stride4, stride8, features = levels
        grid = features.shape[2:]
        for neighbours, block in zip(self.neighbours, self.blocks, strict=True):
            features = to_map(block(to_tokens(features + neighbours(features))), grid)
        features = to_map(self.norm(to_tokens(features)), grid)
        return self.predictor(self.to_stride4(self.to_stride8(features, stride8), stride4)).float()


class FastNetwork(MotionAsOption):
    """Takes images whose sides are multiples of 16."""

    appearance_encoder: FrozenAppearance
    motion_encoder: TinyConvNet
    decoder: ThinDecoder

    def __init__(self, backbone: str, pretrained: Pretrained, width: int = 192, depth: int = 3) -> None:
        super().__init__()
        self.appearance_encoder = FrozenAppearance(backbone, pretrained, width)
        self.motion_encoder = TinyConvNet((*DETAIL_CHANNELS, width))
        self.decoder = ThinDecoder(width, depth)
