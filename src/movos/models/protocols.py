"""The six test protocols of TMO's Table III: what the motion encoder gets, and how the outputs are fused."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


class InferenceProtocol(ABC):
    """Unless it `needs_flow`, no flow is computed, and it gets the image in flow's place."""

    needs_flow = True

    @abstractmethod
    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "Tensor | tuple[Tensor, Tensor]":
        """From a `MotionAsOption` network and (B, 3, H, W) RGB in [0, 1] to (B, 1, h, w) logits.

        Two outputs, first the one from flow and then the one from the image, go to output selection.
        """


class FlowOnly(InferenceProtocol):
    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "Tensor":
        return network(image, flow)


class ImageOnly(InferenceProtocol):
    needs_flow = False

    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "Tensor":
        return network(image, image)


class InputFusion(InferenceProtocol):
    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "Tensor":
        return network(image, (image + flow) / 2)


class FeatureFusion(InferenceProtocol):
    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "Tensor":
        levels = zip(network.encode_motion(image), network.encode_motion(flow), strict=True)
        fused = [(from_image + from_flow) / 2 for from_image, from_flow in levels]
        return network.decode(network.encode_appearance(image), fused)


class OutputSelection(InferenceProtocol):
    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "tuple[Tensor, Tensor]":
        appearance = network.encode_appearance(image)
        from_flow = network.decode(appearance, network.encode_motion(flow))
        from_image = network.decode(appearance, network.encode_motion(image))
        return from_flow, from_image


class OutputFusion(InferenceProtocol):
    def __call__(self, network: Any, image: "Tensor", flow: "Tensor") -> "Tensor":
        from_flow, from_image = OutputSelection()(network, image, flow)
        return (from_image + from_flow) / 2
