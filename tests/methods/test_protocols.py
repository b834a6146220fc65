import copy

import numpy as np
import pytest
import torch
from support import ROOT, scene
from torch.nn.functional import interpolate

from movos.config import InferenceConfig, TtaConfig, compose
from movos.flow.estimators import Dis
from movos.methods.tmo import TmoPredictor, confidence, select_output
from movos.models.network import OnImages
from movos.models.tmo import PaperNetwork
from movos.models.weights import Model
from movos.parts import build
from movos.runtime.runtime import Runtime
from movos.types import Frame

PROTOCOLS = {path.stem: build(compose([f"protocol={path.stem}"]).protocol) for path in ROOT.glob("conf/protocol/*")}


def predictor_of(network, config, protocol="selection", tta=None):
    runtime = Runtime("cpu", "float32", "torch")
    return TmoPredictor(Model.of(network, Dis(), config), runtime, PROTOCOLS[protocol], tta or TtaConfig())


def prefers_flow(*arguments):
    return select_output(*arguments).took_flow


@pytest.fixture
def network():
    network = PaperNetwork("tiny", pretrained=False, width=8)
    for _ in range(30):  # Fresh BatchNorm statistics would let the input fade away.
        network(torch.rand(2, 3, 32, 32), torch.rand(2, 3, 32, 32))
    return network.eval().requires_grad_(False)


def pixels(*probabilities):
    return np.reshape(probabilities, (1, 1, 1, -1))


def test_confidence_worked_by_hand():
    frame = pixels(0.01, 0.07, 0.5, 0.98)
    assert confidence(frame, "paper").item() == pytest.approx(0.04 + 0.03)
    assert confidence(frame, "paper", h=0.1).item() == pytest.approx(0.09 + 0.03 + 0.08)
    assert confidence(frame, "official").item() == pytest.approx((0.09**2 + 0.03**2 + 0.08**2) ** 0.5)
    assert confidence(frame, "object").item() == pytest.approx(0.98 / (1 + 0.01 + 0.07 + 0.5))


def test_a_confidently_empty_mask_wins_only_under_the_papers_rule():
    found, empty = pixels(0.9, 0.9, 0.02, 0.02), pixels(*[0.001] * 4)
    assert not prefers_flow(found, empty, InferenceConfig())
    assert prefers_flow(found, empty, InferenceConfig(confidence="object"))
    assert not prefers_flow(empty, found, InferenceConfig(confidence="object", flow_bonus=1))
    assert prefers_flow(found, found, InferenceConfig())


def test_each_protocol_is_what_table_iii_says(network):
    image, flow = torch.rand(2, 2, 3, 64, 64)
    images = [255 * each.permute(0, 2, 3, 1) for each in (image, flow)]
    result = {name: OnImages(copy.deepcopy(network), each)(*images)[0] for name, each in PROTOCOLS.items()}
    mixed = [(a + b) / 2 for a, b in zip(network.encode_motion(image), network.encode_motion(flow), strict=True)]
    assert not torch.allclose(result["flow"], result["image"], atol=1e-3)
    torch.testing.assert_close(result["flow"], network(image, flow))
    torch.testing.assert_close(result["image"], network(image, image))
    torch.testing.assert_close(result["input_fusion"], network(image, (image + flow) / 2))
    torch.testing.assert_close(result["feature_fusion"], network.decode(network.encode_appearance(image), mixed))
    torch.testing.assert_close(result["output_fusion"], (result["flow"] + result["image"]) / 2)


@pytest.mark.parametrize("batch_size", [1, 5])
def test_selection_is_frame_by_frame_at_any_batch_size(batch_size, network, monkeypatch):
    monkeypatch.setattr(Runtime, "batch_size", batch_size)
    frames = [
        Frame(image, flow=flow)
        for image, flow in np.random.default_rng(0).integers(0, 255, (16, 2, 32, 32, 3), np.uint8)
    ]
    results = list(predictor_of(network, InferenceConfig(size=32, h=0.5)).stream(frames))
    assert {result.selected for result in results} == {"flow", "image"}
    for frame, result in zip(frames, results, strict=True):
        one, motion = (torch.tensor(each).permute(2, 0, 1)[None] / 255 for each in (frame.image, frame.flow))
        best = max(
            network(one, motion), network(one, one), key=lambda output: confidence(output.sigmoid(), "paper", 0.5)
        )
        assert np.allclose(result.logits, best[0, 0], atol=1e-4)


def test_resizing_and_augmentation_are_the_official_ones(network):
    (image, flow), _ = scene(2)

    def reference(size, flip):
        inputs = [torch.tensor(each).permute(2, 0, 1)[None] / 255 for each in (image, flow)]
        inputs = [interpolate(each.flip(3) if flip else each, (size, size), mode="bicubic") for each in inputs]
        output = interpolate(network(*inputs), image.shape[:2], mode="bicubic")
        return (output.flip(3) if flip else output)[0, 0]

    def ours(augmentation):
        predictor = predictor_of(network, InferenceConfig(size=64), "flow", augmentation)
        return next(predictor.stream([Frame(image, flow=flow)])).logits

    assert np.abs(ours(None) - reference(64, False).numpy()).max() < 1e-4
    mean = torch.stack([reference(size, flip) for size in (32, 96) for flip in (0, 1)]).sigmoid().mean(0)
    assert np.abs(ours(TtaConfig([32, 96], flip=True)) - mean.logit().numpy()).max() < 1e-4
