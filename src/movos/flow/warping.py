"""Following a flow field. Fields are (H, W, 2) float32 in pixels, x first."""

from functools import lru_cache

import cv2
import numpy as np


@lru_cache(maxsize=8)
def pixel_grid(size: tuple[int, ...]) -> np.ndarray:
    """The (H, W, 2) coordinates of each pixel. Shared between callers, so read-only."""
    rows, columns = np.indices(size[:2], dtype=np.float32)
    grid = np.dstack([columns, rows])
    grid.flags.writeable = False
    return grid


def pull(array: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """For each pixel, the value of `array` at the place that `flow` points to."""
    return cv2.remap(array, pixel_grid(flow.shape) + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def consistent(flow: np.ndarray, reverse: np.ndarray) -> np.ndarray:
    """(H, W) bool: where `flow` stays in the frame and `reverse` leads back (Sundaram et al., 2010)."""
    back, (columns, rows) = pull(reverse, flow), cv2.split(pixel_grid(flow.shape) + flow)
    miss, there, home = (cv2.magnitude(*cv2.split(field)) ** 2 for field in (flow + back, flow, back))
    inside = (columns > -0.5) & (columns < flow.shape[1] - 0.5) & (rows > -0.5) & (rows < flow.shape[0] - 0.5)
    return inside & (miss <= 0.01 * (there + home) + 0.5)
