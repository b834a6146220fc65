"""The motion-as-option network (TMO, section III-B), and the paper's decoder (equation 2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, linear, pad

from movos.errors import MovosError
from movos.models.backbones import create_backbone
from movos.models.hub import Pretrained
from movos.models.network import Network
from movos.parts import Part


class MotionAsOption(Network):
    """Images are (B, 3, H, W) RGB in [0, 1]. Features are lists of maps, finest first."""

    role = "motion"
    appearance_encoder: nn.Module
    motion_encoder: nn.Module
    decoder: nn.Module

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls):  # It would be trained, but the test protocols call the three steps.
            raise MovosError(f"{cls.__name__} overrides forward. Override encode_appearance, encode_motion or decode.")

    def encode_appearance(self, image: Tensor, frozen_features: Tensor | None = None) -> list[Tensor]:
        """`frozen_features` is the cached output of the frozen trunk, for networks that have one."""
        if frozen_features is None:
            return self.appearance_encoder(image)
        return self.appearance_encoder(image, frozen_features)

    def encode_motion(self, image: Tensor) -> list[Tensor]:
        """`image` is colour-coded flow, or the image itself."""
        return self.motion_encoder(image)

    def decode(self, appearance: list[Tensor], motion: list[Tensor]) -> Tensor:
        """The (B, 1, h, w) foreground logit over the whole image. Its sigmoid is equation 3."""
        fused = [still + moving for still, moving in zip(appearance, motion, strict=True)]  # Equation 1.
        return self.decoder(fused)

    def forward(self, image: Tensor, motion: Tensor, frozen_features: Tensor | None = None) -> Tensor:
        return self.decode(self.encode_appearance(image, frozen_features), self.encode_motion(motion))


class PaperNetwork(MotionAsOption):
    """Two copies of a backbone and the attention decoder. `size` is for backbones with a fixed input size."""

    def __init__(self, backbone: str | Part, pretrained: Pretrained, width: int = 256, size: int = 384) -> None:
        super().__init__()
        appearance = create_backbone(backbone, pretrained, size)
        self.appearance_encoder = appearance
        self.motion_encoder = create_backbone(backbone, pretrained, size)
        self.decoder = AttentionDecoder(appearance.channels, width)


def _conv(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.kaiming_uniform_(conv.weight)
    nn.init.zeros_(conv.get_parameter("bias"))
    return conv


class Attention(nn.Module):
    """The paper calls this CBAM, but the released weights have a convolution in front and two-layer gates."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _conv(width, width, 3)
        self.channel_gate = nn.Sequential(_conv(width, width, 1), nn.ReLU(), _conv(width, width, 1))
        self.spatial_gate = nn.Sequential(_conv(2, 16, 3), nn.ReLU(), _conv(16, 1, 3))

    def forward(self, features: Tensor) -> Tensor:
        features = self.conv(features)
        average, peak = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        features = features * (self.channel_gate(average) + self.channel_gate(peak)).sigmoid()
        summary = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], dim=1)
        return features * self.spatial_gate(summary).sigmoid()


class DecodingBlock(nn.Module):
    def __init__(self, channels: int, width: int, coarsest: bool) -> None:
        super().__init__()
        self.project = _conv(channels, width, 1)
        self.blend = _conv(width if coarsest else 2 * width, width, 3)
        self.attention = Attention(width)

    def forward(self, level: Tensor, coarser: Tensor | None) -> Tensor:
        features = self.project(level).relu()
        if coarser is None:
            blended = self.blend(features)
        else:  # The paper enlarges `coarser` and convolves both together, which gives the same more slowly.
            for_level, for_coarser = self.blend.weight.chunk(2, dim=1)
            blended = conv2d(features, for_level, self.blend.bias, padding=1)
            blended = blended + conv_of_upsampled(coarser, for_coarser, level.shape[2:])
        return self.attention(blended.relu())


class AttentionDecoder(nn.Module):
    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            DecodingBlock(count, width, coarsest=index == 0) for index, count in enumerate(reversed(channels))
        )
        self.predictor = _conv(width, 2, 3)

    def class_logits(self, levels: list[Tensor]) -> Tensor:
        """(B, 2, H, W) background and foreground scores, from feature maps that start at stride 4."""
        decoded = None
        for block, level in zip(self.blocks, reversed(levels), strict=True):
            decoded = block(level, decoded)
        return upsampled(self.predictor(decoded), 4).float()

    def forward(self, levels: list[Tensor]) -> Tensor:
        return self.class_logits(levels).diff(dim=1)


def upsampled(planes: Tensor, factor: int) -> Tensor:
    """Equals `interpolate(planes, scale_factor=factor, mode="bicubic")`, as matrix products, which are faster."""
    down, across = (_enlargement(side, factor * side, planes) for side in planes.shape[2:])
    return down @ planes @ across.T


def conv_of_upsampled(coarse: Tensor, kernel: Tensor, size: Sequence[int]) -> Tensor:
    """Equals `conv2d(interpolate(coarse, size, mode="bicubic"), kernel, padding=1)`, in two fifths of the products.

    Both steps are linear. So each of the nine taps mixes the channels at the low resolution, and one matrix for
    each axis then enlarges, shifts and adds them.
    """
    batch, _, height, width = coarse.shape
    down, across = (_shifted_enlargements(*sides, coarse) for sides in zip((height, width), size, strict=True))
    pixels, across = coarse.permute(0, 2, 3, 1), across.permute(1, 2, 0).flatten(1)
    rows = [
        across @ linear(pixels, taps.flatten(0, 1)).reshape(batch * height, 3 * width, -1)
        for taps in kernel.permute(2, 3, 0, 1)
    ]
    enlarged = down.transpose(0, 1).flatten(1) @ torch.cat([row.view(batch, height, -1) for row in rows], dim=1)
    return enlarged.view(batch, size[0], size[1], -1).permute(0, 3, 1, 2)


def _shifted_enlargements(short: int, long: int, like: Tensor) -> Tensor:
    """(3, long, short): bicubic enlarging along one axis, as seen by the taps before, at and after each place."""
    padded = pad(_enlargement(short, long, like), (0, 0, 1, 1))
    return torch.stack([padded[:-2], padded[1:-1], padded[2:]])


def _enlargement(short: int, long: int, like: Tensor) -> Tensor:
    return interpolate(torch.eye(short, device=like.device)[None, None], (long, short), mode="bicubic")[0, 0].to(
        like.dtype
    )
