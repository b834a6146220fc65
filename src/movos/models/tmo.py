"""The motion-as-option network (TMO, section III-B), and the paper's decoder (equation 2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate

from movos.models.backbones import create_backbone
from movos.models.hub import Pretrained
from movos.models.network import Network, folded, to_batch
from movos.models.protocols import InferenceProtocol
from movos.models.upsampling import conv_of_upsampled, upsampled
from movos.parts import Part


class MotionAsOption(Network):
    """Images are (B, 3, H, W) RGB in [0, 1]. Features are lists of maps, finest first."""

    role = "motion"
    appearance_encoder: nn.Module
    motion_encoder: nn.Module
    decoder: nn.Module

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


class UnderProtocol(nn.Module):
    """A network made ready for inference, from (B, H, W, 3) images in [0, 255] to the protocol's outputs."""

    def __init__(self, network: MotionAsOption, protocol: InferenceProtocol) -> None:
        super().__init__()
        self.network, self.protocol = folded(network), protocol

    def forward(self, image: Tensor, flow: Tensor) -> tuple[Tensor, ...]:
        like = next(self.parameters())
        outputs = self.protocol(self.network, to_batch(image, like), to_batch(flow, like))
        return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)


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
    # False gives the same result the paper's way, which is slower.
    blends_at_low_resolution = True

    def __init__(self, channels: int, width: int, coarsest: bool) -> None:
        super().__init__()
        self.project = _conv(channels, width, 1)
        self.blend = _conv(width if coarsest else 2 * width, width, 3)
        self.attention = Attention(width)

    def forward(self, level: Tensor, coarser: Tensor | None) -> Tensor:
        features = self.project(level).relu()
        if coarser is None:
            blended = self.blend(features)
        elif self.blends_at_low_resolution:
            for_level, for_coarser = self.blend.weight.chunk(2, dim=1)
            blended = conv2d(features, for_level, self.blend.bias, padding=1)
            blended = blended + conv_of_upsampled(coarser, for_coarser, level.shape[2:])
        else:
            blended = self.blend(torch.cat([features, interpolate(coarser, level.shape[2:], mode="bicubic")], dim=1))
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
