"""The RGMP refiner (Oh et al., 2018), as the CRF paper's Figure 3 draws it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.errors import MovosError
from movos.models.backbones import create_backbone
from movos.models.hub import Pretrained
from movos.models.network import Network


def _upsampled(features: Tensor, factor: int = 2) -> Tensor:
    return interpolate(features, scale_factor=factor, mode="bilinear", align_corners=True)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features.relu()).relu())


class GlobalConvolution(nn.Module):
    """A 7x7 field of view, from two separable paths."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        tall, wide = (7, 1), (1, 7)
        self.left, self.right = (
            nn.Sequential(nn.Conv2d(inputs, width, one, padding="same"), nn.Conv2d(width, width, two, padding="same"))
            for one, two in ((tall, wide), (wide, tall))
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.left(features) + self.right(features)


class Refinement(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, width, 3, padding=1)
        self.skip, self.merged = Residual(width), Residual(width)

    def forward(self, level: Tensor, coarser: Tensor) -> Tensor:
        return self.merged(self.skip(self.project(level)) + _upsampled(coarser))


class Rgmp(Network):
    """Images are (B, 3, H, W) RGB and masks (B, 1, H, W), all in [0, 1], with sides that are multiples of 32.

    The paper's is `resnet50` with a width of 256.
    """

    role = "refiner"

    def __init__(self, backbone: str, pretrained: Pretrained, width: int = 256) -> None:
        super().__init__()
        if not str(backbone).startswith("resnet"):
            raise MovosError(f"The refiner is built on a ResNet, not {backbone}. Use backbone=resnet50 or resnet18.")
        self.encoder = create_backbone(backbone, pretrained)
        # The fourth channel of the first convolution.
        self.mask_stem = nn.Conv2d(1, 64, 7, 2, 3)
        *skips, deepest = self.encoder.channels
        self.global_convolution = GlobalConvolution(2 * deepest, width)
        self.matched = Residual(width)
        self.refinements = nn.ModuleList(Refinement(channels, width) for channels in reversed(skips))
        self.predictor = nn.Conv2d(width, 2, 3, padding=1)

    def encode_reference(self, image: Tensor, mask: Tensor) -> Tensor:
        return self._encode(image, mask)[-1]

    def forward(self, reference: Tensor, image: Tensor, guide: Tensor) -> Tensor:
        """The (B, 1, H, W) foreground logit of `image`, given a rough mask of it."""
        *skips, deepest = self._encode(image, guide)
        features = self.matched(self.global_convolution(torch.cat([deepest, reference], dim=1)))
        for refinement, level in zip(self.refinements, reversed(skips), strict=True):
            features = refinement(level, features)
        return _upsampled(self.predictor(features.relu()).float().diff(dim=1), factor=4)

    def training_loss(self, images: Tensor, masks: Tensor, guide: Tensor, loss: Callable[..., Tensor]) -> Tensor:
        """On (B, T, 3, H, W) images, of which the first is the reference. Each step's output guides the next."""
        reference, losses = self.encode_reference(images[:, 0], masks[:, 0]), []
        for step in range(1, images.shape[1]):
            logits = self(reference, images[:, step], guide)
            losses.append(loss(logits, masks[:, step]))
            guide = logits.sigmoid()
        return torch.stack(losses).mean()

    def _encode(self, image: Tensor, mask: Tensor) -> list[Tensor]:
        resnet = self.encoder.features
        stem = resnet.conv1(self.encoder.normalise(image)) + self.mask_stem(mask)
        features = resnet.maxpool(resnet.bn1(stem).relu())
        return [features := resnet[f"layer{stage}"](features) for stage in (1, 2, 3, 4)]
