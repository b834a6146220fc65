"""Reading the checkpoints that the papers' authors released."""

from torch import Tensor

from movos.models.motion_as_option import PaperNetwork
from movos.models.renaming import rename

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


def is_tmo(state: dict[str, Tensor]) -> bool:
    return "vos.decoder.predictor.conv.weight" in state


def from_tmo(state: dict[str, Tensor]) -> tuple[PaperNetwork, dict[str, Tensor]]:
    """The network that `TMO_rn101.pth` or `TMO_mitb1.pth` is for, and its weights under our names."""
    state = rename(state, _TMO_NAMES)
    if "appearance_encoder.features.conv1.weight" in state:
        return PaperNetwork("resnet101.tv_in1k", pretrained=False), state
    from movos.models.mit import from_segformer  # Imports timm, which the default preset does without.

    return PaperNetwork("mit_b1", pretrained=False), from_segformer(state)
