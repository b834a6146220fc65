"""Telling a cut from motion."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from movos.flow.estimators import Dis
from movos.flow.fields import warp
from movos.imaging import resize
from movos.types import Frame

_SHAPE = (72, 128)
# Within the shots of DAVIS train, these measures stay above 0.6 and 0.8. Across them, they are about 0.1 and 0.3.
_CUT_CORRELATION, _CUT_OVERLAP = 0.3, 0.65
# Below this correlation, or after a frame of this many seconds, too little carries over to track through.
_LEAST_CORRELATION, _LONGEST_DURATION = 0.5, 0.4


def in_shots(frames: Iterable[Frame]) -> Iterator[tuple[int, Frame]]:
    """Pairs each frame with its shot's first index. Unrelated pictures are a shot each, even in like colours."""
    previous, start = None, 0
    for frame in frames:
        glance = Glance(frame.image)
        if previous is None or previous.correlation_with(glance) < _LEAST_CORRELATION:
            start = frame.index
        yield start, frame
        previous = glance if frame.duration <= _LONGEST_DURATION else None


def between_cuts(frames: Iterable[Frame]) -> Iterator[tuple[int, Frame]]:
    """The same, but only a sure cut starts a shot, and neither a blurred frame nor a low frame rate."""
    previous, start = None, 0
    for frame in frames:
        glance = Glance(frame.image)
        if previous is None or previous.is_cut_to(glance):
            start = frame.index
        yield start, frame
        previous = glance


class Glance:
    """An image at a very low resolution."""

    def __init__(self, image: np.ndarray) -> None:
        self.shape, self.image = image.shape, resize(image, _SHAPE)

    def is_cut_to(self, other: "Glance") -> bool:
        """A cut changes the colours, and no flow explains it."""
        if self.shape != other.shape:
            return True
        if intersection(histogram(self.image), histogram(other.image)) >= _CUT_OVERLAP:
            return False
        return self.correlation_with(other) <= _CUT_CORRELATION

    def correlation_with(self, other: "Glance") -> float:
        """Of the two images' detail, once flow has aligned them. It is 0 if their sizes differ, or one is blank."""
        if self.shape != other.shape:
            return 0.0
        own, warped = _high_pass(self.image), _high_pass(warp(other.image, Dis().field(self.image, other.image)))
        return float((own * warped).sum() / max(np.linalg.norm(own) * np.linalg.norm(warped), 1e-6))


def histogram(image: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Of the colours in a bool `mask`, or of all. It sums to 1."""
    counts = cv2.calcHist([image], [0, 1, 2], None if mask is None else mask.view(np.uint8), [8] * 3, [0, 256] * 3)
    return counts / max(counts.sum(), 1)


def intersection(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.minimum(first, second).sum())


def _high_pass(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey - cv2.GaussianBlur(grey, (0, 0), 3)
