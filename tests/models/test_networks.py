import re

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from support import scene
from torch.nn.functional import interpolate
from transformers import Dinov2Model, SegformerConfig, SegformerModel

from movos.errors import MovosError
from movos.models.backbones import create_backbone
from movos.models.dinov2 import REPOSITORY, Dinov2
from movos.models.embedding import DeepLabEmbedding, FastEmbedding
from movos.models.fast import FastNetwork
from movos.models.hub import pretrained_file
from movos.models.layers import Normalise
from movos.models.network import OnImages
from movos.models.tmo import PaperNetwork, conv_of_upsampled, upsampled
from tools.bench.baseline import plain_network


@pytest.mark.parametrize(
    "name", ["tiny", "resnet18", "resnet50", "mit_b1", "dinov2_s", "convnext_atto", "swin_tiny_patch4_window7_224"]
)
def test_backbone_contract(name):
    backbone = create_backbone(name, pretrained=False, size=64).eval()
    shapes = [tuple(level.shape) for level in backbone(torch.rand(2, 3, 64, 64))]
    assert shapes == [(2, width, side, side) for width, side in zip(backbone.channels, (16, 8, 4, 2), strict=True)]


@pytest.mark.parametrize(("name", "millions"), [("mit_b1", 33.59), ("resnet101", 93.01)])
def test_sizes_are_the_official_ones(name, millions):
    count = sum(weight.numel() for weight in PaperNetwork(name, pretrained=False).parameters())
    assert round(count / 1e6, 2) == millions


def test_mit_matches_transformers(tmp_path):
    config = SegformerConfig(hidden_sizes=[64, 128, 320, 512], depths=[2, 2, 2, 2], num_attention_heads=[1, 2, 5, 8])
    theirs = SegformerModel(config).eval()
    for weight in theirs.parameters():
        weight.data += 0.03 * torch.randn_like(weight)
    # Saving restores the key names of the hub's file.
    theirs.save_pretrained(tmp_path)
    state = {f"segformer.{name}": value for name, value in load_file(tmp_path / "model.safetensors").items()}
    assert "segformer.encoder.block.0.0.attention.self.key.weight" in state
    torch.save(state | {"classifier.weight": torch.zeros(1)}, tmp_path / "pytorch_model.bin")
    image = torch.rand(1, 3, 96, 64)
    expected = theirs(Normalise()(image), output_hidden_states=True).hidden_states
    for level, reference in zip(create_backbone("mit_b1", str(tmp_path)).eval()(image), expected, strict=True):
        torch.testing.assert_close(level, reference, atol=1e-4, rtol=0)


def test_pretrained_dinov2_leaves_a_new_decoders_gates_unsaturated():
    network, gates = PaperNetwork("dinov2_s", True, width=48).eval(), []
    for block in network.decoder.blocks:
        block.attention.spatial_gate.register_forward_hook(lambda *call: gates.append(call[-1].abs().mean().item()))
    image = torch.tensor(scene(1, 128)[0][0][:, :128]).permute(2, 0, 1)[None] / 255
    network(image, image)
    assert len(gates) == 4
    assert max(gates) < 1


def test_dinov2_matches_transformers():
    image = torch.rand(1, 3, 96, 160)
    theirs = Dinov2Model.from_pretrained(REPOSITORY)(Normalise()(interpolate(image, (84, 140), mode="bilinear")))
    ours = Dinov2([12], pretrained=True)(image)[0].flatten(2).mT
    torch.testing.assert_close(ours, theirs.last_hidden_state[:, 1:], atol=1e-3, rtol=0)


def test_pretrained_weights_from_the_hub_and_from_a_path(tmp_path):
    state = load_file(pretrained_file(True, "timm/resnet18.a1_in1k"))
    assert torch.equal(create_backbone("resnet18.a1_in1k", True).features.conv1.weight, state["conv1.weight"])
    save_file(state | {"conv1.weight": state["conv1.weight"] + 1}, tmp_path / "own.safetensors")
    local = create_backbone("resnet18", str(tmp_path / "own.safetensors"))
    assert torch.equal(local.features.conv1.weight, state["conv1.weight"] + 1)
    with pytest.raises(MovosError, match=r"backbone\.pretrained"):
        create_backbone("resnet50", str(tmp_path / "own.safetensors"))


@pytest.mark.parametrize("name", ["mit_b1", "resnet101.tv_in1k", "dinov2_s"])
def test_no_silent_random_start(name, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(MovosError, match=re.escape("backbone.pretrained=false")):
        create_backbone(name, pretrained=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet51x", "resnet51q"), ("vit_tiny_patch16_224", "3 feature levels"), ("hf-hub:timm/resnet18", "no model")],
)
def test_unusable_backbones(name, message):
    with pytest.raises(MovosError, match=message):
        create_backbone(name, pretrained=False)


def test_a_folded_network_computes_the_same():
    network, image = FastNetwork("dinov2_s", pretrained=False), torch.rand(2, 3, 64, 96)
    network(image, image)  # Moves the BatchNorm statistics off their start.
    expected = network.eval()(image, image)
    pixels = 255 * image.permute(0, 2, 3, 1)
    torch.testing.assert_close(OnImages(network)(pixels, pixels), (expected,), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(14, 18), (13, 17)])
def test_enlarging_by_matrices_equals_the_papers_way(size):
    coarse, kernel = torch.randn(2, 5, 7, 9), torch.randn(4, 5, 3, 3)
    expected = torch.conv2d(interpolate(coarse, size, mode="bicubic"), kernel, padding=1)
    torch.testing.assert_close(conv_of_upsampled(coarse, kernel, size), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(upsampled(coarse, 4), interpolate(coarse, scale_factor=4, mode="bicubic"))


def test_the_benchmarks_baseline_is_the_same_network():
    plain, ours, image = plain_network("tiny", 64).eval(), PaperNetwork("tiny", False).eval(), torch.rand(1, 3, 64, 64)
    ours.load_state_dict(plain.state_dict())
    torch.testing.assert_close(ours(image, image), plain(image, image), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("network", "backbone", "side"),
    [(DeepLabEmbedding, "resnet18", 8), (DeepLabEmbedding, "mit_b1", 8), (FastEmbedding, "dinov2_s", 16)],
)
def test_embeddings_are_unit_vectors(network, backbone, side):
    embedding = network(backbone, pretrained=False)(torch.rand(2, 3, 64, 64))
    torch.testing.assert_close(embedding.norm(dim=1), torch.ones(2, side, side))
