"""Flow fields: warping, camera motion and colour coding. A field is (H, W, 2) float32 in pixels, x first."""

from functools import cache, lru_cache

import cv2
import numpy as np

from movos.imaging import resize


@lru_cache(maxsize=8)
def pixel_grid(size: tuple[int, ...]) -> np.ndarray:
    """The (H, W, 2) coordinates of each pixel. Shared between callers, so read-only."""
    rows, columns = np.indices(size[:2], dtype=np.float32)
    grid = np.dstack([columns, rows])
    grid.flags.writeable = False
    return grid


def warp(array: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Backward warping: for each pixel, the value of `array` at the place that `flow` points to."""
    return cv2.remap(array, pixel_grid(flow.shape) + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def resize_flow(flow: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """To `size[:2]` = (height, width), with its vectors scaled alike."""
    if flow.shape[:2] == size[:2]:
        return flow
    return resize(flow * np.array([size[1] / flow.shape[1], size[0] / flow.shape[0]], np.float32), size)


def consistent(flow: np.ndarray, reverse: np.ndarray) -> np.ndarray:
    """(H, W) bool: where `flow` stays in the frame and `reverse` leads back (Sundaram et al., 2010)."""
    back, (columns, rows) = warp(reverse, flow), cv2.split(pixel_grid(flow.shape) + flow)
    miss, there, home = (cv2.magnitude(*cv2.split(field)) ** 2 for field in (flow + back, flow, back))
    inside = (columns > -0.5) & (columns < flow.shape[1] - 0.5) & (rows > -0.5) & (rows < flow.shape[0] - 0.5)
    return inside & (miss <= 0.01 * (there + home) + 0.5)


def remove_camera_motion(flow: np.ndarray) -> np.ndarray:
    """Subtracts the homography that explains most of the (H, W, 2) flow, leaving what moves by itself."""
    grid = pixel_grid(flow.shape)
    step = max(1, max(flow.shape[:2]) // 24)
    lattice = np.s_[step // 2 :: step, step // 2 :: step]
    start = grid[lattice].reshape(-1, 2)
    homography = None
    if len(start) >= 8:
        homography, _ = cv2.findHomography(start, start + flow[lattice].reshape(-1, 2), cv2.LMEDS)
    if homography is None:
        return flow - np.median(flow, axis=(0, 1))
    return grid + flow - cv2.perspectiveTransform(grid, homography)


_SHADES = 4096


def flow_to_image(flow: np.ndarray, least_peak: float = 1e-5) -> np.ndarray:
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
