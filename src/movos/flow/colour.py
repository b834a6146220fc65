"""The Middlebury colour coding that RAFT draws flow with."""

from functools import cache

import cv2
import numpy as np

_SHADES = 4096


def flow_to_picture(flow: np.ndarray, least_peak: float = 1e-5) -> np.ndarray:
    """(H, W, 2) float32 flow in pixels to (H, W, 3) uint8 RGB. Zero flow is white.

    The frame's own largest magnitude gets full colour, unless it is below `least_peak`.
    """
    magnitude, angle = cv2.cartToPolar(flow[..., 0], flow[..., 1])
    strength: np.ndarray = magnitude / max(float(magnitude.max()), least_peak)
    ink = _inks().take((angle * (_SHADES / (2 * np.pi))).astype(np.int32), axis=0, mode="clip")
    return 255 - cv2.convertScaleAbs(ink * cv2.merge([strength] * 3))


@cache
def _inks() -> np.ndarray:
    """255 minus the wheel's colour, for each of `_SHADES` directions."""
    # Red, yellow, green, cyan, blue, magenta and red again, at their places on a wheel of 55 colours.
    places = [0, 15, 21, 25, 36, 49, 55]
    channels = [[1, 1, 0, 0, 0, 1, 1], [0, 1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1, 0]]
    directions = np.linspace(0, 54, _SHADES)
    return np.stack([255 * (1 - np.interp(directions, places, row)) for row in channels], axis=1).astype(np.float32)
