"""The networks behind the CRF's unary term. They give each pixel a unit vector."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, interpolate, normalize

from movos.models.backbones import create_backbone
from movos.models.fast import DETAIL_CHANNELS, FrozenAppearance, Upsampling
from movos.models.hub import Pretrained
from movos.models.network import Network
from movos.parts import Part


class Embedding(Network):
    """A subclass needs only `levels`."""

    role = "embedding"

    def forward(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) RGB in [0, 1] to (B, width, h, w) float32 unit vectors."""
        coarse, fine = self.levels(image)
        return normalize((fine + interpolate(coarse, fine.shape[2:], mode="bilinear")).float())

    def levels(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """A coarse map of semantic features, and a fine one for the edges."""
        raise NotImplementedError

    def training_loss(self, images: Tensor, masks: Tensor, guide: Tensor, loss: Callable[..., Tensor]) -> Tensor:
        """On (B, T, 3, H, W) images of one object each, and their (B, T, 1, H, W) masks. It has no use for a guide."""
        embeddings = self(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        is_object = adaptive_avg_pool2d(masks[:, :, 0], embeddings.shape[3:]) > 0.5
        return loss(embeddings, is_object)


class DeepLabEmbedding(Embedding):
    """DeepLab v2's sum of four atrous convolutions, at stride 8. `dilated` keeps a ResNet itself at that stride."""

    def __init__(
        self, backbone: str | Part, pretrained: Pretrained, width: int = 128, dilated: bool = True, size: int = 384
    ) -> None:
        super().__init__()
        self.backbone = create_backbone(
            backbone, pretrained, size, dilated and isinstance(backbone, str) and "resnet" in backbone
        )
        stride8, deepest = self.backbone.channels[:2][-1], self.backbone.channels[-1]
        self.atrous = nn.ModuleList(
            nn.Conv2d(deepest, width, 3, padding=rate, dilation=rate) for rate in (6, 12, 18, 24)
        )
        # Backbones that cannot be dilated would otherwise give edges at stride 32.
        self.skip = nn.Conv2d(stride8, width, 1)

    def levels(self, image: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.backbone(image)
        stride8, deepest = levels[:2][-1], levels[-1]
        return torch.stack([branch(deepest) for branch in self.atrous]).sum(0), self.skip(stride8)


class FastEmbedding(Embedding):
    """The fast network's appearance encoder, at stride 4."""

    def __init__(self, backbone: str, pretrained: Pretrained, width: int = 128) -> None:
        super().__init__()
        self.encoder = FrozenAppearance(backbone, pretrained, width)
        self.to_stride8 = Upsampling(width, DETAIL_CHANNELS[1])
        self.to_stride4 = Upsampling(DETAIL_CHANNELS[1], DETAIL_CHANNELS[0])
        self.detail = nn.Conv2d(DETAIL_CHANNELS[0], width, 1, bias=False)
        # Training then starts from DINOv2's own notion of likeness.
        nn.init.zeros_(self.detail.weight)

    def levels(self, image: Tensor) -> tuple[Tensor, Tensor]:
        stride4, stride8, coarse = self.encoder(image)
        return coarse, self.detail(self.to_stride4(self.to_stride8(coarse, stride8), stride4))
