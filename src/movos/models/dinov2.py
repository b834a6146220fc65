"""DINOv2-S, from the hub's weights. Importing transformers for it would double the start-up of `movos segment`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.models.hub import Pretrained, pretrained_file
from movos.models.layers import Normalise, TransformerBlock, to_map, to_tokens
from movos.models.state_dicts import fuse, load_strictly, read_tensors, rename

REPOSITORY = "facebook/dinov2-small"
WIDTH = 384
_PATCH = 14
_HUB_NAMES = [
    (r"^embeddings\.patch_embeddings\.projection", "patches"),
    (r"^embeddings\.position_embeddings", "positions"),
    (r"^embeddings\.", ""),
    (r"^encoder\.layer", "blocks"),
    (r"attention\.output\.dense", "merge"),
    (r"(attention\.attention|mlp)\.", ""),
    (r"layer_(scale\d)\.lambda1", r"\1"),
    (r"^layernorm", "norm"),
]


class Dinov2(nn.Module):
    """Gives the normalised patch tokens after each of `layers`, counted from 1."""

    def __init__(self, layers: Sequence[int], pretrained: Pretrained) -> None:
        super().__init__()
        self.layers = tuple(layers)
        self.normalise = Normalise()
        self.patches = nn.Conv2d(3, WIDTH, _PATCH, _PATCH)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + 37 * 37, WIDTH))
        self.blocks = nn.ModuleList(TransformerBlock(WIDTH) for _ in range(12))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        if pretrained:
            path = pretrained_file(pretrained, REPOSITORY)
            state = fuse(rename(read_tensors(path), _HUB_NAMES), ("query", "key", "value"), "qkv")
            state.pop("mask_token", None)
            load_strictly(self, state | self.normalise.state_dict(prefix="normalise."), path)

    def forward(self, image: Tensor) -> list[Tensor]:
        """(B, 3, H, W) RGB in [0, 1] to (B, 384, H / 16, W / 16) maps.

        The image is shrunk by 14 / 16, so that patches line up with the strides of convolutional encoders.
        """
        grid = (image.shape[2] // 16, image.shape[3] // 16)
        image = interpolate(image, (grid[0] * _PATCH, grid[1] * _PATCH), mode="bilinear")
        positions = interpolate(to_map(self.positions[:, 1:], (37, 37)), grid, mode="bicubic")
        patches = to_tokens(self.patches(self.normalise(image)) + positions)
        tokens = torch.cat([(self.cls_token + self.positions[:, :1]).expand(len(image), -1, -1), patches], dim=1)
        maps = []
        for depth, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if depth in self.layers:
                maps.append(to_map(self.norm(tokens[:, 1:]), grid))
        return maps


class FrozenDinov2(Dinov2):
    """Never trained, so weight files leave it out when it came from the hub, and its output can be cached."""

    def __init__(self, layers: Sequence[int], pretrained: Pretrained) -> None:
        super().__init__(layers, pretrained)
        self.from_hub = pretrained is True
        self.requires_grad_(False)
