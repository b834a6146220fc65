"""SAM 2.1 from transformers, cut into stateless steps so that each can be compiled.

Images are square. A frame's features are `detail` at stride 4, `middle` at stride 8, and `features` at stride 16.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate

from movos.models.layers import Normalise, to_map, to_tokens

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


class ImageEncoder(nn.Module):
    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.normalise, self.backbone = Normalise(), sam.vision_encoder.backbone
        self.backbone.loss_type = "ForMaskedLM"  # Unused. The tracer reads it, and transformers warns if it has none.
        self.from32, self.from16, from8, from4 = sam.vision_encoder.neck.convs
        self.middle, self.detail = _joined(from8, sam.mask_decoder.conv_s1), _joined(from4, sam.mask_decoder.conv_s0)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (1, S, S, 3) uint8 RGB."""
        image = self.normalise(pixels.permute(0, 3, 1, 2).to(self.detail.weight.dtype) / 255)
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


class _MaskDecoder(nn.Module):
    positions: Tensor
    no_points: Tensor

    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.decoder, self.to_pointer, self.no_object = sam.mask_decoder, sam.object_pointer_proj, sam.no_object_pointer
        self.register_buffer("positions", sam.get_image_wide_positional_embeddings())
        self.register_buffer("no_points", sam.prompt_encoder.not_a_point_embed.weight.repeat(1, 1, 2, 1))

    def decode(self, detail: Tensor, middle: Tensor, features: Tensor, prompt: Tensor) -> tuple[Tensor, ...]:
        """Three masks at stride 4, their predicted IoUs, four object pointers, and the object score as a logit.

        The last pointer stands for no object. The caller picks it, so that no output jumps where the logit is near 0.
        """
        masks, predicted_ious, tokens, object_score = self.decoder(
            features, self.positions, self.no_points, prompt, True, [detail, middle]
        )
        pointers = torch.cat([self.to_pointer(tokens[0, 0]), self.no_object])
        return masks[0, 0], predicted_ious[0, 0], pointers, object_score[0, 0]


class MaskPromptDecoder(_MaskDecoder):
    """The mask decoder on a mask prompt, which gives the object pointers of a known mask."""

    def __init__(self, sam: Any) -> None:
        super().__init__(sam)
        self.embed = nn.Sequential(sam.mask_downsample, sam.prompt_encoder.mask_embed)

    def forward(self, detail: Tensor, middle: Tensor, features: Tensor, soft_mask: Tensor) -> tuple[Tensor, ...]:
        return self.decode(detail, middle, features, self.embed(soft_mask[None, None]))


class PromptDecoder(_MaskDecoder):
    """The mask decoder on points, a box and a rough mask, with no memory.

    It runs the decoder's layers by itself, so that attention can shut out unused points. One compiled graph then
    serves any number of clicks, with the results of a decoder that got only those.
    """

    label_embeddings: Tensor
    fourier_features: Tensor

    def __init__(self, sam: Any) -> None:
        super().__init__(sam)
        prompts = sam.prompt_encoder
        self.embed, self.no_mask = prompts.mask_embed, prompts.no_mask_embed.weight
        self.no_memory = sam.no_memory_embedding
        labels = torch.cat([prompts.point_embed.weight, prompts.not_a_point_embed.weight])
        self.register_buffer("label_embeddings", labels)
        self.register_buffer("fourier_features", 2 * math.pi * prompts.shared_embedding.positional_embedding)

    def forward(
        self, detail: Tensor, middle: Tensor, features: Tensor, points: Tensor, labels: Tensor, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Four masks at stride 4 and their predicted IoUs: SAM's single mask, and then its multimask output.

        Args:
            points: (P, 2) as (x, y), from -1 to 1.
            labels: (P, 5) one-hot: background, object, a box's two corners, and the end. A row of zeros is unused.
            logits: a rough mask at stride 4, or all zeros for none.
        """
        with torch.autocast(points.device.type, enabled=False):  # bfloat16 is too coarse for angles.
            angles = points @ self.fourier_features
        has_place = labels[:, :4].sum(1, keepdim=True)
        sparse = has_place * torch.cat([angles.sin(), angles.cos()], dim=1) + labels @ self.label_embeddings
        has_mask = logits.abs().amax().sign()
        dense = has_mask * self.embed(logits[None, None]) + (1 - has_mask) * self.no_mask.view(1, -1, 1, 1)

        decoder = self.decoder
        outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
        bias = 1e4 * (torch.cat([labels.new_ones(len(outputs)), labels.sum(1)]) - 1).view(1, 1, 1, -1)
        image = to_tokens(features + self.no_memory.view(1, -1, 1, 1) + dense)
        tokens, image = self._attend(torch.cat([outputs, sparse])[None, None], image[None], bias)

        pixels = decoder.upscale_conv1(to_map(image[0], features.shape[2:])) + middle
        pixels = gelu(decoder.upscale_conv2(gelu(decoder.upscale_layer_norm(pixels))) + detail)[0]
        heads = enumerate(decoder.output_hypernetworks_mlps, start=2)
        kernels = torch.stack([head(tokens[0, 0, place]) for place, head in heads])
        masks = (kernels @ pixels.flatten(1)).unflatten(1, pixels.shape[1:])
        return masks, decoder.iou_prediction_head(tokens[0, 0, 1])

    def _attend(self, prompt: Tensor, image: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """SAM's two-way transformer."""
        transformer, positions, tokens = self.decoder.transformer, to_tokens(self.positions)[None], prompt
        for layer in transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = layer.self_attn(tokens, tokens, tokens, bias)[0]
            else:
                tokens = tokens + layer.self_attn(tokens + prompt, tokens + prompt, tokens, bias)[0]
            tokens, keys = layer.layer_norm1(tokens), image + positions
            tokens = layer.layer_norm2(tokens + layer.cross_attn_token_to_image(tokens + prompt, keys, image)[0])
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            image = layer.layer_norm4(image + layer.cross_attn_image_to_token(keys, tokens + prompt, tokens, bias)[0])
        tokens = tokens + transformer.final_attn_token_to_image(tokens + prompt, image + positions, image)[0]
        return transformer.layer_norm_final_attn(tokens), image


class PointSegmenter(nn.Module):
    """The whole image model, on several single-point prompts that have nothing to do with each other."""

    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.encoder, self.prompts, self.decoder = ImageEncoder(sam), sam.prompt_encoder, _MaskDecoder(sam)
        self.no_memory = sam.no_memory_embedding

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """From (P, 2) (x, y) pixels to (P, 3, S / 4, S / 4) logits and their (P, 3) predicted IoUs."""
        detail, middle, features = self.encoder(pixels)
        labels = torch.ones(1, len(points), 1, dtype=torch.int64, device=points.device)
        sparse, dense = self.prompts(points[None, :, None], labels, None, None)
        features = features + self.no_memory.view(1, -1, 1, 1)
        outputs = self.decoder.decoder(features, self.decoder.positions, sparse, dense, True, [detail, middle])
        return outputs[0][0], outputs[1][0]


class MemoryDecoder(_MaskDecoder):
    """Memory attention and the mask decoder. The memories are `references` prompted frames, then `recent` ones."""

    spatial_positions: Tensor
    temporal_positions: Tensor
    frequencies: Tensor

    def __init__(self, sam: Any, references: int, recent: int) -> None:
        super().__init__(sam)
        self.attention, self.no_mask = MemoryAttention(sam), sam.prompt_encoder.no_mask_embed.weight
        self.to_time = sam.temporal_positional_encoding_projection_layer
        grid = (1, 1, sam.image_size // 16, sam.image_size // 16)
        self.register_buffer(
            "spatial_positions", to_tokens(sam.memory_encoder.position_encoding(grid, "cpu", torch.float32))
        )
        self.register_buffer(
            "temporal_positions", sam.memory_temporal_positional_encoding[[-1] * references + [*range(recent)], 0]
        )
        self.register_buffer("frequencies", torch.exp(-math.log(10000) * (torch.arange(128) // 2) / 64) / _POINTER_SPAN)

    def forward(
        self,
        detail: Tensor,
        middle: Tensor,
        features: Tensor,
        pointers: Tensor,
        ages: Tensor,
        bias: Tensor,
        *memories: Tensor,
    ) -> tuple[Tensor, ...]:
        """`pointers` are (P, 256) with `ages` in frames, and each memory is (N, 64). `bias` shuts out empty slots."""
        angles = ages[:, None] * self.frequencies
        pointer_positions = self.to_time(torch.cat([angles.sin(), angles.cos()], dim=1))
        pointer_tokens, memory_tokens = pointers.unflatten(1, (4, 64)), torch.stack(memories)
        memory_keys = memory_tokens + self.spatial_positions + self.temporal_positions
        pointer_keys = (pointer_tokens + pointer_positions[:, None]).flatten(0, 1)
        values = torch.cat([memory_tokens.flatten(0, 1), pointer_tokens.flatten(0, 1)])
        tokens = self.attention(to_tokens(features), memory_keys, pointer_keys, values, bias)
        return self.decode(detail, middle, to_map(tokens, features.shape[2:]), self.no_mask.view(1, -1, 1, 1))


class MemoryEncoder(nn.Module):
    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.encoder, self.hidden = sam.memory_encoder, sam.occlusion_spatial_embedding_parameter

    def forward(self, features: Tensor, soft_mask: Tensor, is_hidden: Tensor) -> tuple[Tensor]:
        """The (N, 64) memory of a frame whose (S, S) pixels are the object with probability `soft_mask`."""
        mask = self.encoder.mask_downsampler(20 * soft_mask[None, None] - 10)
        memory = self.encoder.projection(self.encoder.memory_fuser(self.encoder.feature_projection(features) + mask))
        return (to_tokens(memory)[0] + is_hidden * self.hidden,)


_WIDTH = 256


class MemoryAttention(nn.Module):
    """SAM 2.1's memory attention, rearranged to give the same result with less work."""

    spatial_positions: Tensor
    cos: Tensor
    sin: Tensor

    def __init__(self, sam: Any) -> None:
        super().__init__()
        side = sam.image_size // 16
        self.layers = nn.ModuleList(_Layer(layer) for layer in sam.memory_attention.layers)
        self.norm = sam.memory_attention.layer_norm
        spatial_positions = sam.vision_encoder.neck.position_encoding((1, 1, side, side), "cpu", torch.float32)
        self.register_buffer("spatial_positions", 0.1 * to_tokens(spatial_positions))
        rates = 10000 ** -(torch.arange(0, _WIDTH // 2, 2) / (_WIDTH // 2))
        rows_and_columns = torch.cartesian_prod(torch.arange(side), torch.arange(side))
        angles = (rows_and_columns.flip(1)[..., None] * rates).flatten(1)
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], dim=1))
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], dim=1))

    def forward(self, tokens: Tensor, memories: Tensor, pointers: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """`tokens` are (1, N, 256). The keys come from (M, N, 64) `memories` and (P, 64) `pointers`."""
        tokens = tokens + self.spatial_positions
        for layer in self.layers:
            tokens = layer(tokens, memories, pointers, values, bias, self._rope)
        return self.norm(tokens)

    def _rope(self, vectors: Tensor) -> Tensor:
        """The rotary position embedding, on channels in the order of `_in_halves`."""
        swapped = torch.cat([vectors[..., _WIDTH // 2 :], vectors[..., : _WIDTH // 2]], -1)
        return vectors * self.cos + swapped * self.sin


class _Layer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.own, self.cross = _Projections(layer.self_attn), _Projections(layer.cross_attn_image)
        self.norm1, self.norm2 = layer.layer_norm1, layer.layer_norm2
        self.mlp = nn.Sequential(layer.layer_norm3, layer.linear1, nn.ReLU(), layer.linear2)

    def forward(
        self, tokens: Tensor, memories: Tensor, pointers: Tensor, values: Tensor, bias: Tensor, rope: Any
    ) -> Tensor:
        normed = self.norm1(tokens)
        queries, keys = rope(self.own.query(normed)), rope(self.own.key(normed))
        tokens = tokens + self.own.output(_attend(queries, keys, normed))

        queries = rope(self.cross.query(self.norm2(tokens)))
        keys = torch.cat([rope(self.cross.key(memories)).flatten(0, 1), self.cross.key(pointers)])
        tokens = tokens + self.cross.output(_attend(queries, keys[None], values[None], bias))
        return tokens + self.mlp(tokens)


class _Projections(nn.Module):
    """Attention's weights sum to 1, so values can be projected after it: a quarter of the work for memories."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.query, self.key = _in_halves(attention.q_proj, _WIDTH**-0.5), _in_halves(attention.k_proj, 1)
        self.output = copy.deepcopy(attention.v_proj)
        self.output.weight.data = attention.o_proj.weight @ attention.v_proj.weight
        self.output.bias.data = attention.o_proj(attention.v_proj.bias)


def _in_halves(linear: nn.Linear, factor: float) -> nn.Linear:
    """Even outputs first and odd ones after, so that the pairs which rotate together lie in two solid blocks."""
    linear = copy.deepcopy(linear)
    for parameter in linear.parameters():
        parameter.data = factor * torch.cat([parameter[0::2], parameter[1::2]])
    return linear


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    # Compilers recognise attention only with an axis for heads.
    scores = query[:, None] @ key[:, None].transpose(2, 3)
    return ((scores if bias is None else scores + bias.view(1, 1, 1, -1)).softmax(-1) @ value[:, None])[:, 0]
