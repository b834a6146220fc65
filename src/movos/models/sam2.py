"""SAM 2.1, which can stand in for RGMP with nothing to train."""

from typing import Any

import torch

from movos.errors import MovosError
from movos.models.pretrained import pretrained_file

REPOSITORY = "facebook/sam2.1-hiera-tiny"


def load_sam2(size: int, device: torch.device, dtype: torch.dtype) -> Any:
    """transformers' `Sam2VideoModel`, for square frames of `size` pixels instead of 1024."""
    from transformers import Sam2VideoConfig, Sam2VideoModel
    from transformers.utils import logging

    if size < 128 or size % 32:
        raise MovosError(f"SAM 2.1 cannot run at {size} pixels. Use a multiple of 32, from 128.")
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # The hub's config has a deprecated key, which users can do nothing about.
    config = Sam2VideoConfig.from_pretrained(pretrained_file(True, REPOSITORY, "config.json"))
    config.image_size = config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_config.image_size = [size, size]
    config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [size // 16] * 2
    # As in our own blocks, plain products beat the fused kernel for bfloat16 on a CPU.
    attention = "eager" if device.type == "cpu" and dtype == torch.bfloat16 else "sdpa"
    folder = pretrained_file(True, REPOSITORY).parent
    model = Sam2VideoModel.from_pretrained(folder, config=config, dtype=dtype, attn_implementation=attention)
    return model.to(device).eval()
