"""The six test protocols of TMO's Table III."""

import torch
from torch import Tensor

from movos.errors import MovosError
from movos.inference.recipe import Recipe
from movos.inference.selection import prefers_flow
from movos.models.motion_as_option import MotionAsOption

PROTOCOLS = ("flow", "image", "input_fusion", "feature_fusion", "output_fusion", "selection")


def check_protocol(protocol: str) -> str:
    if protocol not in PROTOCOLS:
        raise MovosError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    return protocol


def predict(network: MotionAsOption, image: Tensor, flow: Tensor, protocol: str, recipe: Recipe) -> Tensor:
    """`image` and the colour-coded `flow` are (B, 3, H, W) in [0, 1]. Returns (B, 1, h, w) logits."""
    appearance = network.encode_appearance(image)

    def given(motion: Tensor) -> Tensor:
        return network.decode(appearance, network.encode_motion(motion))

    match check_protocol(protocol):
        case "flow":
            return given(flow)
        case "image":
            return given(image)
        case "input_fusion":
            return given((image + flow) / 2)
        case "feature_fusion":
            levels = zip(network.encode_motion(image), network.encode_motion(flow), strict=True)
            return network.decode(appearance, [(first + second) / 2 for first, second in levels])
        case "output_fusion":
            return (given(image) + given(flow)) / 2
        case _:
            from_flow, from_image = given(flow), given(image)
            chose_flow = prefers_flow(from_flow, from_image, recipe)
            return torch.where(chose_flow.view(-1, 1, 1, 1), from_flow, from_image)
