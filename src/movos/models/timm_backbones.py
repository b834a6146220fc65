"""The backbones that are built on timm: any of its models by name, and MiT-b1."""

import difflib
import re
from typing import Any

import timm
from timm.models.pvt_v2 import PyramidVisionTransformerV2
from torch import Tensor, nn

from movos.errors import MovosError
from movos.models.hub import Pretrained, pretrained_file
from movos.models.layers import Normalise
from movos.models.state_dicts import fuse, load_strictly, read_tensors, rename


class TimmBackbone(nn.Module):
    """`size` matters only to models with a fixed input size. `dilated` keeps the last levels at stride 8."""

    def __init__(self, name: str, pretrained: Pretrained, size: int | None = None, dilated: bool = False) -> None:
        super().__init__()
        card = _model_card(name)
        options: dict[str, Any] = {"output_stride": 8} if dilated else {}
        if card.fixed_input_size and size:
            options["img_size"] = size
        if pretrained:
            path = pretrained_file(pretrained, card.hf_hub_id or f"timm/{name}")
            options |= {"pretrained": True, "pretrained_cfg_overlay": {"file": str(path), "custom_load": False}}
        try:
            self.features = timm.create_model(name, features_only=True, **options)
        except Exception as error:  # timm's errors differ from one family to the next.
            raise MovosError(
                f"timm cannot build {name} as a feature pyramid with pretrained={pretrained} "
                f"({str(error).splitlines()[0]}). Choose another backbone.name, or check backbone.pretrained."
            ) from error
        self.channels = tuple(self.features.feature_info.channels()[-4:])
        if len(self.channels) < 4:
            raise MovosError(f"{name} has {len(self.channels)} feature levels. Choose a backbone.name with four.")
        self.normalise = Normalise(card.mean, card.std)

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = self.features(self.normalise(image))[-4:]
        if getattr(self.features, "output_fmt", None) == "NHWC":
            return [level.permute(0, 3, 1, 2) for level in levels]
        return list(levels)


def _model_card(name: str) -> Any:
    # timm also takes "hf-hub:" and "local-dir:" names, which a weights file must not be able to ask for.
    if ":" in name or not timm.is_model(name):
        close = difflib.get_close_matches(name, timm.list_models(), n=3)
        raise MovosError(f"timm has no model {name!r}. Set backbone.name to one, such as {close or ['resnet50']}.")
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise MovosError(f"{error} Fix the part of backbone.name after the dot.") from error


# From the names of transformers 4, which the hub's file and the authors' checkpoint both use.
_SEGFORMER_NAMES = [
    (r"encoder\.patch_embeddings\.0\.", "patches."),
    (r"encoder\.patch_embeddings\.(\d)\.", r"stages.\1.downsample."),
    (r"encoder\.layer_norm\.(\d)\.", r"stages.\1.norm."),
    (r"encoder\.block\.(\d)\.", r"stages.\1.blocks."),
    (r"attention\.self\.query", "attn.q"),
    (r"attention\.self", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"layer_norm_?", "norm"),
    (r"mlp\.dense", "mlp.fc"),
    (r"dwconv\.dwconv", "dwconv"),
]


def from_segformer(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return fuse(rename(state, _SEGFORMER_NAMES), ("key", "value"), "kv")


class MitB1(nn.Module):
    """SegFormer's encoder, on timm's PVT v2, which has the same topology."""

    channels = (64, 128, 320, 512)

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        self.normalise = Normalise()
        # nn.LayerNorm's epsilon is 1e-5. The hub's config says 1e-6, but transformers never applies it.
        pyramid = PyramidVisionTransformerV2(
            depths=(2, 2, 2, 2),
            embed_dims=self.channels,
            num_heads=(1, 2, 5, 8),
            mlp_ratios=(4, 4, 4, 4),
            drop_path_rate=0.1,
            norm_layer=nn.LayerNorm,
        )
        self.patches, self.stages = pyramid.patch_embed, pyramid.stages
        if pretrained:
            path = pretrained_file(pretrained, "nvidia/mit-b1", "pytorch_model.bin")
            state = {
                name.removeprefix("segformer."): value
                for name, value in read_tensors(path).items()
                if not re.match(r"(classifier|decode_head)\.", name)
            }
            load_strictly(self, from_segformer(state) | self.normalise.state_dict(prefix="normalise."), path)

    def forward(self, image: Tensor) -> list[Tensor]:
        features = self.patches(self.normalise(image))
        return [features := stage(features) for stage in self.stages]
