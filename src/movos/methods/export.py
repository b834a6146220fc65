"""A network as one ONNX graph, from images of any size to the mask."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.files import replacing
from movos.methods.tmo import input_shape, select_output
from movos.models.network import OnImages
from movos.models.protocols import InferenceProtocol
from movos.models.weights import Model


class WholeFrame(nn.Module):
    """One pass of the network, at the shape that suits frames of (height, width) `frame`."""

    def __init__(self, model: Model, protocol: InferenceProtocol, frame: tuple[int, int]) -> None:
        super().__init__()
        self.network, self.config = OnImages(model.build(), protocol), model.inference
        self.shape = input_shape(frame, max(self.config.size, self.config.zoom_size), self.config)

    def forward(self, image: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        """From two (H, W, 3) uint8 RGB images, each of any size, to the (H, W) mask and probability."""
        logits, *other = self.network(self._resized(image), self._resized(flow))
        if other:
            choice = select_output(logits.sigmoid(), other[0].sigmoid(), self.config)
            logits = torch.where(choice.took_flow, logits, other[0])
        logits = interpolate(logits, image.shape[:2], mode="bicubic")[0, 0]
        return logits > 0, logits.sigmoid()

    def _resized(self, image: Tensor) -> Tensor:
        # As three images of one channel: ONNX Runtime would move channels last, where it cannot shrink bicubically.
        planes, smooth = image.permute(2, 0, 1)[:, None].float(), self.config.keep_aspect
        resized = interpolate(planes, self.shape, mode="bilinear" if smooth else "bicubic", antialias=smooth)
        return resized.permute(1, 2, 3, 0)


def export(model: Model, protocol: InferenceProtocol, frame: tuple[int, int], path: Path) -> None:
    examples = tuple(torch.zeros(*shape, 3, dtype=torch.uint8) for shape in ((480, 854), (240, 426)))
    sizes = {"image": {0: "height", 1: "width"}, "flow": {0: "flow_height", 1: "flow_width"}}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), replacing(path) as scratch:
        graph = WholeFrame(model, protocol, frame).eval()
        options = {"input_names": list(sizes), "output_names": ["mask", "probability"], "dynamic_shapes": sizes}
        torch.onnx.export(graph, examples, scratch, dynamo=True, external_data=False, verbose=False, **options)  # type: ignore[arg-type]
