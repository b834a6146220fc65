"""Resizing pictures and masks."""

import cv2
import numpy as np


def resize(array: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resizes to `size[:2]` = (height, width), without aliasing when it shrinks."""
    height, width = size[:2]
    # Halving first is several times faster than one INTER_AREA by an odd factor.
    while array.shape[0] >= 2 * height and array.shape[1] >= 2 * width:
        array = cv2.resize(array, (array.shape[1] // 2, array.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    if array.shape[:2] == (height, width):
        return array
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_mask(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """`resize` for a bool mask."""
    return mask if mask.shape == size[:2] else resize(mask.astype(np.uint8) * 255, size) >= 128


def limit_side(picture: np.ndarray, longest: int | None) -> np.ndarray:
    height, width = picture.shape[:2]
    if longest is None or max(height, width) <= longest:
        return picture
    scale = longest / max(height, width)
    return resize(picture, (max(1, round(height * scale)), max(1, round(width * scale))))


def fitted_shape(frame: tuple[int, ...], size: int, multiple: int = 16) -> tuple[int, int]:
    """A (height, width) of about `size` squared pixels: 16:9, square or 9:16, whichever is nearest to the frame's.

    Each shape costs a compiled graph, and the networks were trained on pictures stretched as much as this.
    """
    stretch = 4 / 3 if frame[1] >= 1.3 * frame[0] else 3 / 4 if frame[0] >= 1.3 * frame[1] else 1
    height, width = (multiple * max(2, round(side / multiple)) for side in (size / stretch, size * stretch))
    return height, width
