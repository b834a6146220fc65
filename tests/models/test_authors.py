"""The authors' files cannot be downloaded in a test, so these fill their layouts with random weights.

The expected outputs are computed straight from those names, with no module of ours.
"""

import pytest
import torch
import torchvision
from safetensors.torch import load_file
from support import network_in
from torch.nn import functional as F
from transformers import SegformerConfig, SegformerModel

from movos.errors import MovosError
from movos.flow.estimators import Raft
from movos.models.weights import open_model

MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 1, 3, 1, 1)


class Checkpoint(dict):
    def conv(self, name, x, outputs, kernel=(3, 3), stride=1):
        """Makes up the convolution `name` on first use, and applies it."""
        shape = (outputs, x.shape[1], *kernel)
        weight = self.setdefault(f"{name}.weight", torch.randn(shape) / torch.Size(shape[1:]).numel() ** 0.5)
        bias = self.setdefault(f"{name}.bias", 0.1 * torch.randn(outputs))
        return F.conv2d(x, weight, bias, stride, (kernel[0] // 2, kernel[1] // 2))

    def add(self, prefix, state):
        self.update({prefix + name: value for name, value in state.items()})


def resnet_levels(resnet, stem):
    x = resnet.maxpool(resnet.bn1(stem).relu())
    return [x := layer(x) for layer in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4)]


def calm_resnet(constructor):
    resnet = constructor().eval()
    for name, weight in resnet.named_parameters():
        if name.endswith("bn3.weight"):
            weight.data *= 0.1
    return resnet, {name: value for name, value in resnet.state_dict().items() if not name.startswith("fc")}


def tmo_encoder(state, prefix, backbone, image, folder):
    state.add(prefix, {"mean": MEAN, "std": STD})
    if backbone == "rn101":
        resnet, weights = calm_resnet(torchvision.models.resnet101)
        state.add(prefix, weights)
        return resnet_levels(resnet, resnet.conv1((image - MEAN) / STD))
    segformer = SegformerModel(SegformerConfig(hidden_sizes=[64, 128, 320, 512])).eval()
    segformer.save_pretrained(folder / prefix)
    state.add(prefix + "backbone.", load_file(folder / prefix / "model.safetensors"))
    return segformer((image - MEAN) / STD, output_hidden_states=True).hidden_states


def tmo_decoder(state, levels):
    def conv(name, x, outputs, kernel):
        return state.conv(f"vos.decoder.{name}.conv", x, outputs, (kernel, kernel))

    x = None
    for n, level in enumerate(reversed(levels), start=1):
        skip = conv(f"conv{n}", level, 256, 1).relu()
        x = skip if x is None else torch.cat([skip, F.interpolate(x, scale_factor=2, mode="bicubic")], 1)
        x = conv(f"cbam{n}.conv1", conv(f"blend{n}", x, 256, 3).relu(), 256, 3)
        pools = F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, 1)
        x = (
            x
            * sum(conv(f"cbam{n}.conv2.1", conv(f"cbam{n}.conv2.0", p, 256, 1).relu(), 256, 1) for p in pools).sigmoid()
        )
        summary = torch.stack([x.mean(1), x.amax(1)], 1)
        x = x * conv(f"cbam{n}.conv3.1", conv(f"cbam{n}.conv3.0", summary, 16, 3).relu(), 1, 3).sigmoid()
    return F.interpolate(conv("predictor", x, 2, 3), scale_factor=4, mode="bicubic")


@torch.no_grad()
@pytest.mark.parametrize("backbone", ["rn101", "mitb1"])
def test_tmo_checkpoints(backbone, tmp_path):
    state, (image, flow), path = Checkpoint(), torch.rand(2, 1, 3, 64, 64), tmp_path / f"TMO_{backbone}.pth"
    appearance = tmo_encoder(state, "vos.app_encoder.", backbone, image, tmp_path)
    motion = tmo_encoder(state, "vos.mo_encoder.", backbone, flow, tmp_path)
    expected = tmo_decoder(state, [a + m for a, m in zip(appearance, motion, strict=True)])
    torch.save(dict(state), path)
    weights = open_model(path)
    assert (weights.flow, weights.inference.confidence) == (Raft(), "official")
    torch.testing.assert_close(weights.build().eval()(image, flow), expected.diff(dim=1), atol=1e-5, rtol=0)

    del state["vos.decoder.blend2.conv.bias"]
    torch.save(dict(state), path)
    with pytest.raises(MovosError, match=r"blend\.bias is missing"):
        open_model(path)


@torch.no_grad()
def test_rgmp_checkpoint(tmp_path):
    state, images, masks = Checkpoint(), torch.rand(2, 3, 64, 96), torch.rand(2, 1, 64, 96)
    resnet, weights = calm_resnet(torchvision.models.resnet50)
    for name, value in (weights | {"mean": MEAN, "std": STD}).items():
        if "num_batches_tracked" not in name:  # The file is older than that counter.
            state["Encoder." + (f"res{int(name[5]) + 1}{name[6:]}" if name.startswith("layer") else name)] = value
    stem = resnet.conv1((images - MEAN) / STD) + state.conv("Encoder.conv1_p", masks, 64, (7, 7), stride=2)
    *skips, deepest = resnet_levels(resnet, stem)

    def conv(name, x, kernel=(3, 3), outputs=256):
        return state.conv(f"Decoder.{name}", x, outputs, kernel)

    def residual(first, second, x):
        return x + conv(second, conv(first, x.relu()).relu())

    def up(x, factor):
        return F.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=True)

    x = torch.cat([deepest[1:], deepest[:1]], 1)
    x = conv("GC.conv_l2", conv("GC.conv_l1", x, (7, 1)), (1, 7)) + conv(
        "GC.conv_r2", conv("GC.conv_r1", x, (1, 7)), (7, 1)
    )
    x = residual("convG1", "convG2", x)
    for n, level in zip((4, 3, 2), reversed(skips), strict=True):
        conv(f"pred{n + 1}", x, outputs=2)
        skip = residual(f"RF{n}.convFS2", f"RF{n}.convFS3", conv(f"RF{n}.convFS1", level[1:]))
        x = residual(f"RF{n}.convMM1", f"RF{n}.convMM2", skip + up(x, 2))
    expected = up(conv("pred2", x.relu(), outputs=2), 4).diff(dim=1)

    old_format = {"_use_new_zipfile_serialization": False}
    torch.save({f"module.{name}": value for name, value in state.items()}, tmp_path / "weights.pth", **old_format)
    network = network_in(tmp_path / "weights.pth").eval()
    ours = network(network.encode_reference(images[:1], masks[:1]), images[1:], masks[1:])
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
