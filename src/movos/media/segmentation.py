"""What every method gives for a frame."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import cv2
import numpy as np

from movos.media.logits import sigmoid


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`image` is (H, W, 3) uint8 RGB, and `logits` are (H, W) float32, for any object against the background.

    `object_ids` is None where one object is looked for. Otherwise it holds the likeliest object of each pixel.
    A frame that is partly transparent has its (H, W) uint8 `alpha`, and its `image` is as it looks over black.
    The network's own results also have its `flow` picture, and from selection the `confidence` of `flow` and of
    `image` on the whole frame, and which of the two was `selected`.
    """

    image: np.ndarray
    logits: np.ndarray
    _: KW_ONLY
    object_ids: np.ndarray | None = None
    alpha: np.ndarray | None = None
    flow: np.ndarray | None = None
    confidence: dict[str, float] = field(default_factory=dict)
    selected: str | None = None

    @cached_property
    def mask(self) -> np.ndarray:
        """(H, W) bool."""
        return self.logits > 0

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W) uint8: 0 for the background, and else the object's id. A lone object is 1."""
        return self.mask.astype(np.uint8) if self.object_ids is None else self.object_ids * self.mask

    @cached_property
    def ids(self) -> list[int]:
        """The objects that are in this frame."""
        if self.object_ids is None:
            return [1] if self.mask.any() else []
        areas = cv2.calcHist([self.labels], [0], None, [256], [0, 256])
        return [each for each in np.flatnonzero(areas).tolist() if each]

    @cached_property
    def probability(self) -> np.ndarray:
        """(H, W) float32 in [0, 1]."""
        return sigmoid(self.logits)
