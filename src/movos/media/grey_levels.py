"""What the values of a mask with one channel mean: how sure it is of one object, or which object a pixel is of."""

import cv2
import numpy as np

from movos.errors import MovosError
from movos.media.palette import VOID

_MOST_BARE_IDS = 32


def to_levels(values: np.ndarray, source: object) -> np.ndarray:
    """(H, W) uint8, from fractions, from 16-bit levels, or from small ids in a wide type."""
    peak = values.max()
    if peak <= 1 and values.dtype.kind == "f":
        return np.rint(values.clip(0) * 255).astype(np.uint8)
    if peak <= 255:
        return values.clip(0).astype(np.uint8)
    if has_flat_regions(values):
        raise MovosError(f"{source} has object ids up to {peak}. Number the objects from 1 to at most {VOID - 1}.")
    if ((values == 0) | (values == peak)).all():
        return (values > 0) * np.uint8(255)
    return (values / 257).clip(0, 255).astype(np.uint8)


def has_flat_regions(values: np.ndarray) -> bool:
    """Whether several values each fill an area beside the zeros, unlike the thin shades of a soft edge."""
    used, ranks = np.unique(values, return_inverse=True)
    if len(used) < 3 or used[0] != 0:
        return False
    is_inner = cv2.morphologyEx(ranks.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    is_flat = 2 * np.bincount(ranks[is_inner], minlength=len(used)) > np.bincount(ranks.ravel())
    return bool(is_flat[1:].mean() > 0.5)


def bright_ids(levels: np.ndarray) -> np.ndarray:
    """Bright is the object, unless these are a palette's bare indices: a few low ids, with a thin void of 255."""
    low = np.count_nonzero(levels - np.uint8(1) < _MOST_BARE_IDS)
    if low:
        counts = np.bincount(levels.ravel(), minlength=256)
        if not counts[_MOST_BARE_IDS + 1 : VOID].any() and counts[VOID] < low and counts[0] > levels.size / 10:
            return levels * (levels != VOID)
    return (levels >= 128).view(np.uint8)
