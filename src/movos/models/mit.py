"""MiT-b1, SegFormer's encoder, on timm's PVT v2, which has the same topology."""

import re

from timm.models.pvt_v2 import PyramidVisionTransformerV2
from torch import Tensor, nn

from movos.models.hub import Pretrained, pretrained_file
from movos.models.layers import Normalise
from movos.models.state_dicts import fuse, load_strictly, read_tensors, rename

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
