"""The paper's network as the official code runs it: float32, eager, channels first, one frame at a time.

Random weights take as long as trained ones.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from movos.config import InferenceConfig
from movos.methods.tmo import select_output
from movos.models.layers import Normalise
from movos.models.protocols import OutputSelection
from movos.models.tmo import DecodingBlock, PaperNetwork
from movos.runtime.devices import choose_device
from movos.speed.timing import milliseconds_each


def plain_network(backbone: str, size: int) -> PaperNetwork:
    network = PaperNetwork(backbone, pretrained=False, size=size)
    for module in network.modules():
        if isinstance(module, DecodingBlock):
            module.blends_at_low_resolution = False
        if isinstance(module, Normalise) or module in (network.appearance_encoder, network.motion_encoder):
            module.register_forward_hook(_channels_first)
    return network


def _channels_first(_module: nn.Module, _inputs: Any, output: Any) -> Any:
    return output.contiguous() if isinstance(output, Tensor) else [level.contiguous() for level in output]


def inference(backbone: str, size: int, device: str) -> float:
    """Milliseconds for a 480p frame that is already decoded and has its flow, with selection."""
    place = choose_device(device)
    network, protocol = plain_network(backbone, size).eval().to(place), OutputSelection()
    frame_and_flow = torch.rand(2, 1, 3, 480, 854)

    @torch.no_grad()
    def frame() -> int:
        inputs = (interpolate(each.to(place), (size, size), mode="bicubic") for each in frame_and_flow)
        from_flow, from_image = protocol(network, *inputs)
        took_flow = select_output(
            from_flow.sigmoid(), from_image.sigmoid(), InferenceConfig(confidence="official")
        ).took_flow
        return len((interpolate(from_flow if took_flow else from_image, (480, 854), mode="bicubic") > 0).cpu())

    return milliseconds_each(frame, runs=5)
