"""A small network that turns a mask's edge into alpha.

It runs on cells of a few pixels, and gives each a linear map from colour to alpha, as a guided filter does. So its cost
hardly grows with the frame, while the matte has the detail of the source.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.models.layers import ConvBlock
from movos.models.network import Network

_FEATURES = 16


class MattingNetwork(Network):
    role = "matting"

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        widths = [width, 3 * width // 2, 2 * width, 3 * width]
        self.stem = nn.Sequential(nn.Conv2d(_FEATURES, width, 1), nn.ReLU())
        self.down = nn.ModuleList(ConvBlock(fine, coarse, stride=2) for fine, coarse in pairwise(widths))
        self.middle = ConvBlock(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(ConvBlock(fine, fine) for fine in widths[:-1])
        self.head = nn.Conv2d(2 * width, 6, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.get_parameter("bias"))

    def forward(self, distance: Tensor, image: Tensor, side_colours: Tensor) -> Tensor:
        """(B, 4, h, w): alpha is the first three times a pixel's RGB in [0, 1], plus the fourth, cut to [0, 1].

        `distance` is (B, 1, h, w). It and `side_colours` are those of `matting_guide`.
        """
        near, far = (_Mixture(image, *each.chunk(2, dim=1)) for each in _doubled(side_colours).chunk(2, dim=1))
        edge = (distance / 2).clamp(-1, 1)
        features = [distance / 8, edge, 3 * (image - near.front), 3 * (image - near.back), *near.cues, *far.cues]
        levels = [self.stem(torch.cat(features, dim=1))]
        for block in self.down:
            levels.append(block(levels[-1]))
        decoded = self.middle(levels.pop())
        for narrow, block, level in reversed(list(zip(self.narrow, self.up, levels, strict=True))):
            decoded = block(level + _doubled(narrow(decoded)))
        shift, by_near, by_far, own_slope = self.head(torch.cat([decoded, levels[0]], dim=1)).split([1, 1, 1, 3], dim=1)

        alpha = 0.5 + 0.55 * edge + shift + by_near * near.lead + by_far * far.lead
        slope = by_near * near.slope + by_far * far.slope + own_slope
        return torch.cat([slope, alpha - (slope * image).sum(1, keepdim=True)], dim=1)


class _Mixture:
    """Each colour as a mix of two. `lead` is the front's share less a half, and `slope` is its gradient by colour."""

    def __init__(self, image: Tensor, front: Tensor, back: Tensor) -> None:
        self.front, self.back = front, back
        contrast, from_front, from_back = (_square(each) for each in (front - back, image - front, image - back))
        self.slope = (front - back) / (contrast + 0.003)
        self.lead = (from_back - from_front) / (2 * contrast + 0.006)
        sizes = [(each + 1e-3).log() / 2 + 1.5 for each in (contrast, from_front, from_back)]
        self.cues = [2 * self.lead.clamp(-1, 1), *sizes]


def _square(colours: Tensor) -> Tensor:
    return (colours * colours).sum(1, keepdim=True)


def _doubled(planes: Tensor) -> Tensor:
    return interpolate(planes, scale_factor=2, mode="bilinear")


def alpha_of(maps: Tensor, image: Tensor) -> Tensor:
    """The network's `maps` on the (B, 3, H, W) pixels, and not yet cut to [0, 1]."""
    slope, offset = interpolate(maps, image.shape[2:], mode="bilinear").split([3, 1], dim=1)
    return (slope * image).sum(1, keepdim=True) + offset
