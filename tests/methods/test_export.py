import numpy as np
import onnxruntime
import pytest
import torch
from support import scene

from movos import Segmenter
from movos.methods.export import WholeFrame
from movos.metrics.measures import region_similarity
from movos.models.protocols import OutputSelection
from movos.models.weights import open_model


@pytest.mark.parametrize("name", ["fast", "demo"])
def test_onnx_runtime_gives_what_pytorch_gives(name, demo_weights, movos, tmp_path):
    weights = demo_weights if name == "demo" else name
    movos("export", "--weights", weights, "-o", tmp_path / "net.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]
    session, module = (
        onnxruntime.InferenceSession(tmp_path / "net.onnx"),
        WholeFrame(open_model(weights), OutputSelection(), (480, 854)),
    )
    segmenter, selected = Segmenter(weights=weights, precision="float32", engine="torch"), set()
    for size, frames in ((128, [0, 1]), (360, [0, 1]), (200, [0, 0])):
        images, _ = scene(2, size)
        ours = next(segmenter.segment([images[index] for index in frames]))
        mask, probability = session.run(None, {"image": ours.image, "flow": ours.flow})
        expected = module(torch.tensor(ours.image), torch.tensor(ours.flow))[1].numpy()
        assert np.abs(probability - expected).max() < 0.01
        assert region_similarity(mask, ours.mask) > (0.999 if name == "demo" else 0.9)
        selected.add(ours.selected)
    assert name == "demo" or selected == {"flow", "image"}
    with pytest.raises(SystemExit, match="exists"):
        movos("export", "-o", tmp_path / "net.onnx")
