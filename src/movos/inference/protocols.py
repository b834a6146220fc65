"""The six test protocols of TMO's Table III."""

from typing import NamedTuple

import torch
from torch import Tensor

from movos.errors import MovosError
from movos.inference.recipe import Recipe
from movos.inference.selection import prefers_flow
from movos.models.motion_as_option import MotionAsOption

PROTOCOLS = ("flow", "image", "input_fusion", "feature_fusion", "output_fusion", "selection")


class Prediction(NamedTuple):
    """(B, 1, h, w) foreground logits and, under selection, the (B,) bool of which frames chose flow."""

    logits: Tensor
    chose_flow: Tensor | None = None


def check_protocol(protocol: str) -> str:
    if protocol not in PROTOCOLS:
        raise MovosError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    return protocol


def predict(network: MotionAsOption, image: Tensor, flow: Tensor, protocol: str, recipe: Recipe) -> Prediction:
    """`image` and the colour-coded `flow` are (B, 3, H, W) in [0, 1]."""
    appearance = network.encode_appearance(image)

    def given(motion: Tensor) -> Tensor:
        return network.decode(appearance, network.encode_motion(motion))

    match check_protocol(protocol):
        case "flow":
            return Prediction(given(flow))
        case "image":
            return Prediction(given(image))
        case "input_fusion":
            return Prediction(given((image + flow) / 2))
        case "feature_fusion":
            levels = zip(network.encode_motion(image), network.encode_motion(flow), strict=True)
            return Prediction(network.decode(appearance, [(first + second) / 2 for first, second in levels]))
        case "output_fusion":
            return Prediction((given(image) + given(flow)) / 2)
        case _:
            from_flow, from_image = given(flow), given(image)
            chose_flow = prefers_flow(from_flow, from_image, recipe)
            return Prediction(torch.where(chose_flow.view(-1, 1, 1, 1), from_flow, from_image), chose_flow)
