"""The colours of object ids, as in DAVIS 2017 and Pascal VOC."""

import cv2
import numpy as np
from PIL import Image

VOID = 255
_BITS = (np.arange(256)[:, None] >> np.arange(9) & 1).reshape(256, 3, 3)
# An id's bits are dealt out to red, green and blue in turn, from the top bit of each down.
PALETTE = (_BITS * np.array([[128], [64], [32]])).sum(1).astype(np.uint8)


def ids_of_colours(colours: np.ndarray) -> np.ndarray | None:
    """Undoes `PALETTE[ids]`, with void as 0. None if there is another colour, or no background."""
    codes, known = colours @ [65536, 256, 1], PALETTE @ [65536, 256, 1]
    ids = np.argsort(known).astype(np.uint8).take(np.sort(known).searchsorted(codes), mode="clip")
    return ids * (ids != VOID) if codes.min() == 0 and np.array_equal(known[ids], codes) else None


def has_object_palette(picture: Image.Image) -> bool:
    """Whether indices are object ids, and not a PNG optimiser's shades, which are nowhere three pixels thick."""
    colours, ids = np.reshape(picture.getpalette() or [0, 0, 0], (-1, 3)), np.asarray(picture)
    used = np.flatnonzero(picture.histogram()[: min(VOID, len(colours))])
    if colours[0].any() or not np.ptp(colours, axis=1).any():
        return False
    if np.array_equal(colours[used], PALETTE[used]):
        return True
    solid = np.unique(ids[cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0])
    return 2 * len(solid) > len(used) and len(used) <= 64
