"""Reading the checkpoints that the papers' authors released."""

from typing import Any

from torch import Tensor

from movos.models.state_dicts import rename

_TMO_NAMES = [
    (r"^vos\.app_encoder", "appearance_encoder"),
    (r"^vos\.mo_encoder", "motion_encoder"),
    (r"_encoder\.(mean|std)$", r"_encoder.normalise.\1"),
    (r"_encoder\.(conv1|bn1|layer\d)\.", r"_encoder.features.\1."),
    (r"_encoder\.backbone\.", "_encoder."),
    (r"^(vos\.decoder\..*)\.conv\.(weight|bias)$", r"\1.\2"),
    *(
        (rf"^vos\.decoder\.{theirs}{level + 1}\.", f"decoder.blocks.{level}.{ours}.")
        for level in range(4)
        for theirs, ours in (("conv", "project"), ("blend", "blend"), ("cbam", "attention"))
    ),
    (r"^vos\.decoder", "decoder"),
    (r"(decoder.*attention)\.conv1", r"\1.conv"),
    (r"(decoder.*attention)\.conv2", r"\1.channel_gate"),
    (r"(decoder.*attention)\.conv3", r"\1.spatial_gate"),
    (r"_gate\.1\.", "_gate.2."),
]
_RGMP_NAMES = [
    (r"^module\.", ""),
    (r"^Encoder\.conv1_p", "mask_stem"),
    (r"^Encoder\.(mean|std)", r"encoder.normalise.\1"),
    *((rf"^Encoder\.res{stage + 1}", f"Encoder.layer{stage}") for stage in (1, 2, 3, 4)),
    (r"^Encoder", "encoder.features"),
    *((rf"^Decoder\.RF{4 - index}", f"refinements.{index}") for index in range(3)),
    *((rf"conv_{side[0]}{index + 1}", f"{side}.{index}") for side in ("left", "right") for index in (0, 1)),
    (r"^Decoder\.GC", "global_convolution"),
    (r"^Decoder\.convG1", "matched.first"),
    (r"^Decoder\.convG2", "matched.second"),
    (r"^Decoder\.pred2", "predictor"),
    (r"convFS1", "project"),
    (r"convFS2", "skip.first"),
    (r"convFS3", "skip.second"),
    (r"convMM1", "merged.first"),
    (r"convMM2", "merged.second"),
]


def is_rgmp(state: dict[str, Tensor]) -> bool:
    return "module.Encoder.conv1_p.weight" in state


def from_rgmp(state: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments of `Rgmp` for RGMP's `weights.pth`, and its weights, less the heads that only its training used."""
    side_heads = ("Decoder.pred3.", "Decoder.pred4.", "Decoder.pred5.")
    state = {name: value for name, value in rename(state, _RGMP_NAMES).items() if not name.startswith(side_heads)}
    return {"backbone": "resnet50.tv_in1k"}, state


def is_tmo(state: dict[str, Tensor]) -> bool:
    return "vos.decoder.predictor.conv.weight" in state


def from_tmo(state: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments of `PaperNetwork` for `TMO_rn101.pth` or `TMO_mitb1.pth`, and its weights under our names."""
    state = rename(state, _TMO_NAMES)
    if "appearance_encoder.features.conv1.weight" in state:
        return {"backbone": "resnet101.tv_in1k"}, state
    from movos.models.timm_backbones import from_segformer  # Imports timm, which the default preset does without.

    return {"backbone": "mit_b1"}, from_segformer(state)
