"""How a network is meant to be run. Weights carry their recipe, and an evaluation may override any field."""

from collections.abc import Sequence
from dataclasses import dataclass

from movos.errors import MovosError
from movos.media.resizing import fitted_shape

PROTOCOLS = ("flow", "image", "input_fusion", "feature_fusion", "output_fusion", "selection")


def check_protocol(protocol: str) -> str:
    if protocol not in PROTOCOLS:
        raise MovosError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    return protocol


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's.

    Args:
        size: the network sees `size` x `size` pixels.
        keep_aspect: it sees about as many pixels, in the frame's own shape and without aliasing.
        confidence: the rule of output selection: `paper`, `official` or `object`.
        h: the threshold of equation 4, if not the rule's own.
        flow_bonus: how much more confident the image's output must be to win.
        zoom_size: the size of a second pass on the object alone, or 0 for none.
        zoom_margin: that pass's window, as a multiple of the object's extent.
        zoom_weight: that pass's share in the logit.
        scales: for the RGMP refiner, the multiples of `size` that are averaged.
    """

    size: int = 384
    keep_aspect: bool = False
    confidence: str = "paper"
    h: float | None = None
    flow_bonus: float = 0.0
    zoom_size: int = 0
    zoom_margin: float = 1.2
    zoom_weight: float = 0.8
    scales: Sequence[float] = (0.5, 0.75, 1.0)

    def __post_init__(self) -> None:
        if any(not 32 <= size <= 4096 or size % 16 for size in (self.size, self.zoom_size or 32)):
            raise MovosError(
                f"The sizes {self.size} and {self.zoom_size} do not both fit. Use multiples of 16, from 32 to 4096."
            )
        if self.confidence not in {"paper", "official", "object"}:
            raise MovosError(f"Unknown inference.confidence={self.confidence}. Choose paper, official or object.")

    def input_shape(self, frame: tuple[int, ...], size: int) -> tuple[int, int]:
        return fitted_shape(frame, size) if self.keep_aspect else (size, size)
