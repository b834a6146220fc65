"""A second look at the object alone, which is what small and thin objects need."""

import cv2
import numpy as np

Window = tuple[slice, slice]


def zoom_window(logits: np.ndarray, margin: float) -> Window | None:
    """Where to look again in the (H, W) logits, or None if there is no object or it already fills the frame."""
    left, top, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    box, frame = np.array([height, width]), np.array(logits.shape)
    extent = np.minimum(np.maximum(margin * np.maximum(box, 0.6 * box.max()), frame.min() / 5 + 1), frame).astype(int)
    if not width or extent.prod() > 0.8 * frame.prod():
        return None
    top, left = np.clip(np.array([top, left]) + (box - extent) // 2, 0, frame - extent)
    return slice(top, top + extent[0]), slice(left, left + extent[1])


def crop(picture: np.ndarray, window: Window, frame: tuple[int, ...]) -> np.ndarray:
    """A window of the frame, from a picture of that frame that may have another resolution."""
    if picture.shape[:2] != frame[:2]:
        picture = cv2.resize(picture, frame[1::-1])
    return picture[window]
