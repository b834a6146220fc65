"""Layers that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Normalise(nn.Module):
    """From RGB in [0, 1] to the range that a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        # Row by row: with channels last, broadcasting over just three values is too short a loop to vectorise.
        rows, width = image.permute(0, 2, 3, 1).flatten(2), image.shape[3]
        rows = (rows - self.mean.flatten().repeat(width)) / self.std.flatten().repeat(width)
        return rows.unflatten(2, (width, 3)).permute(0, 3, 1, 2)


class ConvBlock(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class TransformerBlock(nn.Module):
    """A pre-norm block with layer scale, on (B, N, width) tokens. Heads are 64 wide."""

    def __init__(self, width: int, expansion: int = 4) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, expansion * width), nn.Linear(expansion * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        if query.is_cpu and query.dtype == torch.bfloat16:
            # The fused CPU kernel gains nothing from bfloat16 without AMX, and plain products are twice as fast.
            attended = ((query * 64**-0.5) @ key.mT).softmax(-1) @ value
        else:
            attended = scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.scale1.to(tokens.dtype) * self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.scale2.to(tokens.dtype) * self.fc2(gelu(self.fc1(self.norm2(tokens))))


def to_tokens(features: Tensor) -> Tensor:
    """(B, C, H, W) to (B, H * W, C)."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def to_map(tokens: Tensor, grid: Sequence[int]) -> Tensor:
    """(B, H * W, C) to (B, C, H, W)."""
    return tokens.unflatten(1, grid).permute(0, 3, 1, 2)
