"""Our own refiner for the CRF's higher-order term, which is also the network of the fast tracker.

It is the fast network, with a guide in place of flow, and with each token's matches in a memory of other frames.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy, normalize

from movos.models import dinov2, guide
from movos.models.backbones import TinyConvNet
from movos.models.fast import DETAIL_CHANNELS, FastNetwork, FrozenAppearance, ThinDecoder
from movos.models.hub import Pretrained
from movos.models.layers import ConvBlock, to_map, to_tokens
from movos.models.network import Network, to_batch

# A key is DINOv2's last layer as it is, and two learnt projections. Each of the three is matched by itself.
_HEADS = (dinov2.WIDTH, 64, 64)
_TOKEN_IN_GUIDE = 8
_MATCHING_LOSS_WEIGHT = 0.3


class Remembered(NamedTuple):
    """The (B, M * N, C) keys of M frames, and their (B, M, h, w) soft masks at the guide's size."""

    keys: Tensor
    masks: Tensor


class Matching(nn.Module):
    """Soft nearest neighbours in a memory. `locality` is how much each head starts out preferring nearby tokens."""

    def __init__(self, locality: tuple[float, ...]) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.full((len(_HEADS),), math.log(20)))
        self.log_locality = nn.Parameter(torch.tensor(locality).log())

    def forward(self, keys: Tensor, memory: Remembered) -> tuple[Tensor, Tensor]:
        """For each of the N tokens and each head, the share of object among its matches, and its best cosine."""
        masks = avg_pool2d(memory.masks, _TOKEN_IN_GUIDE)
        rows, columns = (torch.linspace(0, 1, side, device=keys.device) for side in masks.shape[2:])
        places = torch.stack(torch.meshgrid(rows, columns, indexing="ij"), dim=2).flatten(0, 1)
        distances = (places[:, None] - places).square().sum(2).repeat(1, masks.shape[1])

        shares, best = [], []
        heads = zip(keys.split(_HEADS, 2), memory.keys.split(_HEADS, 2), strict=True)
        for head, (own, remembered) in enumerate(heads):
            cosines = own @ remembered.transpose(1, 2)
            scores = self.log_sharpness[head].exp() * cosines - self.log_locality[head].exp() * distances
            shares.append(scores.softmax(2) @ masks.flatten(1)[..., None])
            best.append(cosines.amax(2, keepdim=True))
        return torch.cat(shares, 2).float(), torch.cat(best, 2).float()


class FastRefiner(Network):
    """Takes images whose sides are multiples of 16, and gives logits at half their size."""

    role = "refiner"

    def __init__(self, backbone: str, pretrained: Pretrained, width: int = 192, depth: int = 3) -> None:
        super().__init__()
        self.appearance_encoder = FrozenAppearance(backbone, pretrained, width)
        self.to_keys = nn.Conv2d(3 * dinov2.WIDTH, sum(_HEADS[1:]), 1)
        self.reference_matching, self.recent_matching = Matching((0.3, 0.3, 4)), Matching((4, 4, 40))
        self.from_matches = nn.Sequential(nn.Linear(6 * len(_HEADS), width), nn.GELU(), nn.Linear(width, width))
        self.guide_encoder = TinyConvNet((*DETAIL_CHANNELS, width))
        self.guide_encoder.stem = nn.Sequential(ConvBlock(guide.CHANNELS, 16))
        self.decoder = ThinDecoder(width, depth)

    def start_from(self, other: Network) -> bool:
        if not isinstance(other, FastNetwork) or other.settings != self.settings:
            return False
        self.appearance_encoder, self.decoder = other.appearance_encoder, other.decoder
        self.guide_encoder.stages = other.motion_encoder.stages
        return True

    def encode(self, image: Tensor) -> tuple[Tensor, ...]:
        """The three levels of appearance, and the keys. All objects share them."""
        frozen_features = torch.cat(self.appearance_encoder.trunk(image), dim=1)
        return *self.appearance_encoder(image, frozen_features), self.keys(frozen_features)

    def keys(self, frozen_features: Tensor) -> Tensor:
        """(B, N, C), with unit length in each head."""
        standard = self.appearance_encoder.standardise(frozen_features)
        return _unit_heads(to_tokens(torch.cat([standard[:, -dinov2.WIDTH :], self.to_keys(standard)], dim=1)))

    def forward(
        self, levels: list[Tensor], keys: Tensor, maps: Tensor, references: Remembered, recent: Remembered
    ) -> tuple[Tensor, Tensor]:
        """The logits, from `guide_maps`. Training also needs the share of object among the matches in `references`."""
        from_references, from_recent = self.reference_matching(keys, references), self.recent_matching(keys, recent)
        matches = []
        for shares, best in (from_references, from_recent):
            log_odds = ((shares + 1e-3) / (1 - shares + 1e-2)).log()
            matches += [4 * shares - 2, log_odds / 3, 8 * (best - 0.6)]
        fused = [still + guided for still, guided in zip(levels, self.guide_encoder(maps), strict=True)]
        fused[-1] = fused[-1] + to_map(self.from_matches(torch.cat(matches, dim=2)), fused[-1].shape[2:])
        return self.decoder(fused), from_references[0]

    def decode(self, *inputs: Tensor) -> Tensor:
        """`forward` for one object, on a flat list: what `encode` gave, each memory's keys, and then three images.

        Those are the guide, the references' masks and the recent masks.
        """
        *features, maps, reference_masks, recent_masks = inputs
        levels, keys, memories, count = features[:3], features[3], features[4:], len(reference_masks)
        references = Remembered(torch.cat(memories[:count], dim=1), reference_masks.transpose(0, 1))
        recent = Remembered(torch.cat(memories[count:], dim=1), recent_masks.transpose(0, 1))
        return self(levels, keys, maps, references, recent)[0]

    def training_loss(
        self,
        images: Tensor,
        masks: Tensor,
        rough_mask: Tensor,
        loss: Callable[..., Tensor],
        frozen_features: Tensor | None = None,
    ) -> Tensor:
        """On (B, T, 3, H, W) images and their (B, T, 1, H, W) masks. The first is the reference.

        The object is tracked from the second image's `rough_mask` through the rest, so it meets its own mistakes.
        """
        if frozen_features is None:
            frozen_features = torch.cat(self.appearance_encoder.trunk(images.flatten(0, 1)), dim=1)
        keys = self.keys(frozen_features).unflatten(0, images.shape[:2])
        frozen_features = frozen_features.unflatten(0, images.shape[:2])
        masks = avg_pool2d(masks[:, :, 0], 2)[:, :, None]
        references, previous = Remembered(_aged(keys[:, 0]), masks[:, 0]), avg_pool2d(rough_mask, 2)
        pixels = _to_uint8(images.permute(0, 1, 3, 4, 2))

        losses = []
        for step in range(2, images.shape[1]):
            maps = to_batch(_guides(pixels, step, _to_uint8(masks[:, 0, 0]), _to_uint8(previous[:, 0])), images)
            levels = self.appearance_encoder(images[:, step], frozen_features[:, step])
            logits, shares = self(levels, keys[:, step], maps, references, Remembered(keys[:, step - 1], previous))
            losses.append(loss(logits, masks[:, step]) + _MATCHING_LOSS_WEIGHT * _matching_loss(shares, masks[:, step]))
            previous = logits.detach().sigmoid()
        return torch.stack(losses).mean()


def _unit_heads(keys: Tensor) -> Tensor:
    return torch.cat([normalize(head, dim=2) for head in keys.split(_HEADS, 2)], dim=2)


def _aged(keys: Tensor) -> Tensor:
    """Views of one still match far better than distant frames do, so a third of the references get noise."""
    # Drawn on the CPU, so that a seed gives the same noise on any device.
    strength = (3 * torch.rand(len(keys), 1, 1) - 2).relu()
    return _unit_heads(keys + (strength * _unit_heads(torch.randn(keys.shape))).to(keys))


def _to_uint8(planes: Tensor) -> np.ndarray:
    return (255 * planes.float()).round().to(torch.uint8).contiguous().cpu().numpy()


def _guides(images: np.ndarray, step: int, reference_masks: np.ndarray, previous_masks: np.ndarray) -> np.ndarray:
    guides = []
    for frames, reference_mask, previous_mask in zip(images, reference_masks, previous_masks, strict=True):
        counts = guide.colour_counts(guide.colour_bins(frames[0]), reference_mask)
        alignment = guide.Alignment.between(frames[step], frames[step - 1])
        guides.append(guide.guide_maps(previous_mask, alignment, guide.colour_bins(frames[step]), counts))
    return np.stack(guides)


def _matching_loss(shares: Tensor, masks: Tensor) -> Tensor:
    """Teaches the keys directly. Where the object is absent, its nearest look-alike is no mistake of theirs."""
    tokens = to_tokens(avg_pool2d(masks, _TOKEN_IN_GUIDE)).expand_as(shares)
    is_visible = (tokens.amax(1, keepdim=True) > 0).expand_as(shares)
    with torch.autocast(shares.device.type, enabled=False):
        return binary_cross_entropy(shares.clamp(1e-3, 1 - 1e-3), tokens, is_visible.float())
