"""SAM 2.1 from transformers, cut into steps that hold no state, so that each can be compiled.

Pictures are square. A frame's features are `detail` at stride 4, `middle` at stride 8, and `features` at stride 16.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.models.layers import Normalise, to_map, to_tokens
from movos.models.sam2_attention import MemoryAttention

_POINTER_SPAN = 15


@contextmanager
def _quietly() -> Iterator[None]:
    """The hub's config has a deprecated key, which users can do nothing about."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@_quietly()
def load_sam2(folder: Path, size: int) -> Any:
    """transformers' `Sam2VideoModel`, for frames of `size` pixels instead of 1024."""
    from transformers import Sam2VideoConfig, Sam2VideoModel

    config = resized(Sam2VideoConfig.from_pretrained(folder), size)
    return Sam2VideoModel.from_pretrained(folder, config=config, dtype=torch.float32).eval().requires_grad_(False)


def resized(config: Any, size: int) -> Any:
    config.image_size = config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_config.image_size = [size, size]
    config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [size // 16] * 2
    return config


class Encode(nn.Module):
    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.normalise, self.backbone = Normalise(), sam.vision_encoder.backbone
        self.backbone.loss_type = "ForMaskedLM"  # Unused. The tracer reads it, and transformers warns if it has none.
        self.from32, self.from16, from8, from4 = sam.vision_encoder.neck.convs
        self.middle, self.detail = _joined(from8, sam.mask_decoder.conv_s1), _joined(from4, sam.mask_decoder.conv_s0)

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (1, S, S, 3) uint8 RGB."""
        image = self.normalise(picture.permute(0, 3, 1, 2).to(self.detail.weight.dtype) / 255)
        levels = self.backbone(image, return_dict=True).intermediate_hidden_states
        stride4, stride8, stride16, stride32 = (level.permute(0, 3, 1, 2) for level in levels)
        features = self.from16(stride16) + interpolate(self.from32(stride32), scale_factor=2.0)
        return self.detail(stride4), self.middle(stride8), features


def _joined(first: nn.Conv2d, second: nn.Conv2d) -> nn.Conv2d:
    """Two 1x1 convolutions as one, which skips a map of 256 channels at full detail."""
    joined, mix = nn.Conv2d(first.in_channels, second.out_channels, 1), second.weight.flatten(1)
    joined.weight.data = (mix @ first.weight.flatten(1))[..., None, None]
    joined.get_parameter("bias").data = mix @ first.get_parameter("bias") + second.get_parameter("bias")
    return joined


class _Decode(nn.Module):
    positions: Tensor
    no_points: Tensor

    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.decoder, self.to_pointer, self.no_object = sam.mask_decoder, sam.object_pointer_proj, sam.no_object_pointer
        self.register_buffer("positions", sam.get_image_wide_positional_embeddings())
        self.register_buffer("no_points", sam.prompt_encoder.not_a_point_embed.weight.repeat(1, 1, 2, 1))

    def decode(
        self, detail: Tensor, middle: Tensor, features: Tensor, prompt: Tensor, points: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Three masks at stride 4, the IoU that SAM expects of each, four pointers, and the logit of presence.

        The last pointer stands for no object. The caller picks it, so that no output jumps where the logit is near 0.
        """
        masks, quality, tokens, presence = self.decoder(
            features, self.positions, self.no_points if points is None else points, prompt, True, [detail, middle]
        )
        pointers = torch.cat([self.to_pointer(tokens[0, 0]), self.no_object])
        return masks[0, 0], quality[0, 0], pointers, presence[0, 0]


class Describe(_Decode):
    """Gives the pointers for a mask that is known."""

    def __init__(self, sam: Any) -> None:
        super().__init__(sam)
        self.embed = nn.Sequential(sam.mask_downsample, sam.prompt_encoder.mask_embed)

    def forward(self, detail: Tensor, middle: Tensor, features: Tensor, cover: Tensor) -> tuple[Tensor, ...]:
        return self.decode(detail, middle, features, self.embed(cover[None, None]))


class Redraw(_Decode):
    """SAM's own idea of the object that a rough mask means, from the picture alone."""

    kinds: Tensor
    waves: Tensor

    def __init__(self, sam: Any) -> None:
        super().__init__(sam)
        self.embed, self.no_memory = sam.prompt_encoder.mask_embed, sam.no_memory_embedding
        self.register_buffer("kinds", sam.prompt_encoder.point_embed.weight[2:4].clone())
        self.register_buffer("waves", 2 * math.pi * sam.prompt_encoder.shared_embedding.positional_embedding)

    def forward(self, detail: Tensor, middle: Tensor, features: Tensor, logits: Tensor, box: Tensor) -> tuple[Tensor]:
        """`logits` are at stride 4. `box` holds the (x, y) of two corners, from -1 to 1."""
        with torch.autocast(box.device.type, enabled=False):  # bfloat16 is too coarse for angles.
            angles = box @ self.waves
        corners = torch.cat([angles.sin(), angles.cos()], dim=1) + self.kinds
        points = torch.cat([corners[None, None], self.no_points[:, :, :1]], dim=2)
        features = features + self.no_memory.view(1, -1, 1, 1)
        return (self.decode(detail, middle, features, self.embed(logits[None, None]), points)[0],)


class Find(_Decode):
    """Looks for the object that the memories show: `references` known frames, then `recent` ones, latest first."""

    places: Tensor
    times: Tensor
    frequencies: Tensor

    def __init__(self, sam: Any, references: int, recent: int) -> None:
        super().__init__(sam)
        self.attention, self.no_mask = MemoryAttention(sam), sam.prompt_encoder.no_mask_embed.weight
        self.to_time = sam.temporal_positional_encoding_projection_layer
        grid = (1, 1, sam.image_size // 16, sam.image_size // 16)
        self.register_buffer("places", to_tokens(sam.memory_encoder.position_encoding(grid, "cpu", torch.float32)))
        self.register_buffer("times", sam.memory_temporal_positional_encoding[[-1] * references + [*range(recent)], 0])
        self.register_buffer("frequencies", torch.exp(-math.log(10000) * (torch.arange(128) // 2) / 64) / _POINTER_SPAN)

    def forward(
        self,
        detail: Tensor,
        middle: Tensor,
        features: Tensor,
        memories: Tensor,
        pointers: Tensor,
        ages: Tensor,
        bias: Tensor,
    ) -> tuple[Tensor, ...]:
        """`memories` are (M, N, 64), and `pointers` (P, 256) with `ages` in frames. `bias` shuts out empty slots."""
        angles = ages[:, None] * self.frequencies
        pointers, times = pointers.unflatten(1, (4, 64)), self.to_time(torch.cat([angles.sin(), angles.cos()], dim=1))
        values = torch.cat([memories.flatten(0, 1), pointers.flatten(0, 1)])
        keys = memories + self.places + self.times, (pointers + times[:, None]).flatten(0, 1)
        tokens = self.attention(to_tokens(features), *keys, values, bias)
        return self.decode(detail, middle, to_map(tokens, features.shape[2:]), self.no_mask.view(1, -1, 1, 1))


class Memorise(nn.Module):
    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.encoder, self.hidden = sam.memory_encoder, sam.occlusion_spatial_embedding_parameter

    def forward(self, features: Tensor, cover: Tensor, is_hidden: Tensor) -> tuple[Tensor]:
        """The (N, 64) memory of a frame whose (S, S) pixels are the object with probability `cover`."""
        mask = self.encoder.mask_downsampler(20 * cover[None, None] - 10)
        memory = self.encoder.projection(self.encoder.memory_fuser(self.encoder.feature_projection(features) + mask))
        return (to_tokens(memory)[0] + is_hidden * self.hidden,)
