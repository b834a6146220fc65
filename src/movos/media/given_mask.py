"""The mask in which a user marks what to follow. Unlike a benchmark's masks, it is known to show an object."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from movos.errors import MovosError
from movos.media.masks import decode_mask, look_of, to_levels
from movos.media.painted import NOISE, PHOTOGRAPH, border, is_photograph, painted_ids
from movos.media.palette import VOID, ids_of_colours
from movos.media.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class GivenMask:
    ids: np.ndarray  # (H, W) uint8
    has_ids: bool  # The ids are the user's own, so results keep them, even if there is only one.
    reading: str  # How the mask was read, such as "white on black".

    def labelled(self, result: Segmentation) -> Segmentation:
        """Gives a lone object's result its id."""
        if not self.has_ids or result.object_ids is not None:
            return result
        return replace(result, object_ids=np.full(result.logits.shape, self.ids.max(), np.uint8))


def read_given_mask(mask: str | os.PathLike[str] | ArrayLike) -> GivenMask:
    """From a file, or from an (H, W) array of ids, bools or probabilities."""
    if isinstance(mask, str | os.PathLike):
        values, form = decode_mask(Path(mask).expanduser())
    elif (values := np.asarray(mask)).ndim == 2 and values.size:
        form = "integers" if values.dtype.kind in "iu" else "array"
        values = to_levels(values > 0.5 if values.max() <= 1 else values, "The given mask")
    else:
        raise MovosError(f"The given mask has shape {values.shape}. Give a (height, width) array.")
    if not (given := _read(values, form)).ids.any():
        raise MovosError("The given mask is empty, so there is no object to follow. Mark the object in white.")
    most_of_edge = 1 if given.has_ids else {"grey": 2 / 3, "alpha": 0.9}.get(form, 1)
    if given.ids.min() == given.ids.max() or border(given.ids > 0).mean() > most_of_edge:
        raise MovosError(
            "The given mask covers the whole frame or most of its edge, as a background does. Mark the object in "
            "white on black or, if it does reach that far, in dark red (128, 0, 0) on black."
        )
    return given


def _read(values: np.ndarray, form: str) -> GivenMask:
    if (ids := values if form == "palette" else ids_of_colours(values) if form == "colour" else None) is not None:
        return GivenMask(ids, True, "palette ids")
    if form == "colour":
        ids = painted_ids(values, "The given mask", [])
        return GivenMask(ids, bool(ids.max() > 1), "a colour for each object")
    reading = {"alpha": "what is opaque", "array": "what is above half"}.get(form, "white on black")
    if form in {"grey", "signed"} and (border(values) >= 128).mean() > 0.9 and look_of(values) != "ids":
        values, reading = ~values, "black on white"
    look, peak = "soft" if form in {"alpha", "signed"} else look_of(values, VOID), values.max()
    if look == "mixed" or (form == "integers" and peak == VOID and look == "either"):
        cause = f"white areas and dark grey ones, such as {values[values > 0].min()}, which may be objects"
        raise MovosError(f"The given mask has {cause}. Use black and white, or a colour for each object.")
    levels = values if peak >= 128 or form == "signed" else np.rint(values * (255 / max(peak, 1))).astype(np.uint8)
    if form == "grey" and is_photograph(levels, levels >= NOISE, np.full_like(levels, 240)):
        raise MovosError(f"The given mask {PHOTOGRAPH}")
    # In a file, a lone grey is paint, but a low level is an id. Integers are ids, unless they are a soft edge's.
    are_ids = (look == "ids" and (peak <= 32 or len(np.unique(values)) > 2)) or (look == "faint" and peak < 8)
    if are_ids or (form == "integers" and peak < VOID and (look != "soft" or len(np.unique(values)) <= 32)):
        return GivenMask(values * (values != VOID), bool(peak > 1), "levels as ids")
    return GivenMask((levels >= 128).view(np.uint8), False, reading)


def check_fits(mask: np.ndarray, image: np.ndarray) -> None:
    if mask.shape != image.shape[:2]:
        sizes = ["x".join(map(str, shape[::-1])) for shape in (mask.shape, image.shape[:2])]
        raise MovosError(f"The given mask is {sizes[0]}, but its frame is {sizes[1]}. Draw it at that size.")
