"""What the values of a mask with one channel mean: how sure it is of one object, or which object a pixel is of."""

import cv2
import numpy as np

from movos.errors import MovosError
from movos.media.palette import VOID

# A soft edge has more shades than this.
FEW_LEVELS = 8
# Probabilities that were enlarged in blocks have flat areas too, but more levels than this.
_MOST_IDS = 32


def to_levels(values: np.ndarray, source: object) -> np.ndarray:
    """(H, W) uint8, from fractions, from 16-bit levels, or from small ids in a wide type."""
    peak = values.max()
    if peak <= 1 and values.dtype.kind == "f":
        return np.rint(values.clip(0) * 255).astype(np.uint8)
    if peak <= 255:
        return values.clip(0).astype(np.uint8)
    if values.min() == 0 and has_flat_regions(np.unique(values, return_inverse=True)[1]):
        raise MovosError(f"{source} has object ids up to {peak}. Number the objects from 1 to at most {VOID - 1}.")
    if ((values == 0) | (values == peak)).all():
        return (values > 0) * np.uint8(255)
    return (values / 257).clip(0, 255).astype(np.uint8)


def has_flat_regions(levels: np.ndarray) -> bool:
    """Whether several of these small whole numbers each fill an area beside the zeros, unlike a soft edge's shades."""
    counts = np.bincount(levels.ravel())
    if np.count_nonzero(counts) < 3 or not counts[0]:
        return False
    is_inner = cv2.morphologyEx(levels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    is_flat = 2 * np.bincount(levels[is_inner], minlength=len(counts)) > counts
    return bool(is_flat[counts > 0][1:].mean() > 0.5)


def shows_ids(levels: np.ndarray, source: object, most_ids: int = _MOST_IDS) -> bool | None:
    """Whether (H, W) uint8 levels are ids, and not how sure the mask is of one object. None if they may be either."""
    peak = levels.max()
    if peak < 128:
        return None
    if not (levels - np.uint8(1) < VOID - 1).any():  # Black and white, told without counting.
        return False
    counts = np.bincount(levels.ravel(), minlength=256)
    greys = np.flatnonzero(counts[1:VOID]) + 1
    if len(greys) > most_ids or not counts[0]:
        return False
    if peak < VOID:
        return has_flat_regions(levels) or (None if len(greys) <= FEW_LEVELS else False)
    # A palette's bare indices: low ids, with a thin void around them.
    are_low = greys[-1] <= _MOST_IDS
    if are_low and counts[VOID] < counts[greys].sum() and counts[0] > levels.size / 10:
        return True
    if greys[0] < 128 and has_flat_regions(levels):
        raise MovosError(
            f"{source} has white areas and dark grey ones, such as {greys[greys < 128][-1]}, which may be objects or "
            "background. Use black and white, or a colour for each object."
        )
    return None if are_low else False


def to_ids(levels: np.ndarray, are_ids: bool) -> np.ndarray:
    return levels * (levels != VOID) if are_ids else (levels >= 128).view(np.uint8)
