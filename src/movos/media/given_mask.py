"""The mask in which a user marks what to follow. Unlike a benchmark's masks, it is known to show an object."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from movos.errors import MovosError
from movos.media.grey_levels import FEW_LEVELS, has_flat_regions, shows_ids, to_ids, to_levels
from movos.media.masks import read_levels
from movos.media.palette import VOID
from movos.media.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class GivenMask:
    """`ids` are (H, W) uint8. `reading` tells the user how the mask was read, such as "white on black".

    With `has_ids`, the ids are the user's own, and results keep them even if there is only one.
    """

    ids: np.ndarray
    has_ids: bool
    reading: str

    def labelled(self, result: Segmentation) -> Segmentation:
        """Gives a lone object's result its id."""
        if not self.has_ids or result.object_ids is not None:
            return result
        return replace(result, object_ids=np.full(result.logits.shape, self.ids.max(), np.uint8))


def read_given_mask(mask: str | os.PathLike[str] | ArrayLike) -> GivenMask:
    """From a file or an (H, W) array."""
    if isinstance(mask, str | os.PathLike):
        levels, is_grey = read_levels(Path(mask).expanduser())
        ids = _grey_ids(levels) if is_grey else levels
    elif (values := np.asarray(mask)).ndim != 2 or not values.size:
        raise MovosError(f"The given mask has shape {values.shape}. Give a (height, width) array.")
    else:
        ids = _grey_ids(to_levels(values > 0.5 if values.max() <= 1 else values, "The given mask"))
    if not ids.any():
        raise MovosError("The given mask is empty, so there is no object to follow. Mark the object in white.")
    if ids.min() == ids.max():
        raise MovosError("The given mask covers the whole frame. Mark the object in white, and the rest in black.")
    has_ids = bool(ids.max() > 1)
    return GivenMask(ids, has_ids, "ids" if has_ids else "one object")


def check_fits(mask: np.ndarray, image: np.ndarray) -> None:
    if mask.shape != image.shape[:2]:
        sizes = ["x".join(map(str, shape[::-1])) for shape in (mask.shape, image.shape[:2])]
        raise MovosError(f"The given mask is {sizes[0]}, but its frame is {sizes[1]}. Draw it at that size.")


def _grey_ids(levels: np.ndarray) -> np.ndarray:
    peak = levels.max()
    if peak < VOID and has_flat_regions(levels):
        return levels
    if peak < 128:
        return levels if len(np.unique(levels)) <= FEW_LEVELS else (levels > peak // 2).view(np.uint8)
    are_ids = shows_ids(levels, "The given mask", most_ids=VOID)
    return to_ids(levels, peak < VOID and len(np.unique(levels)) > 2 if are_ids is None else are_ids)
