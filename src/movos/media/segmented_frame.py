"""A result as users get it."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from movos.media.rendering import render
from movos.media.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class SegmentedFrame(Segmentation):
    """A frame with its result. All arrays have the size at which the frame is shown. Times are in seconds."""

    index: int
    name: str
    time: Fraction
    duration: Fraction

    def render(self, style: str = "overlay") -> np.ndarray:
        """The picture that `movos segment --as STYLE` writes."""
        return render(style, self)
