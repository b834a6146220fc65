"""A mask in which a user marks what to track, and the frame that it belongs to."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from movos.errors import MovosError
from movos.io.images import index_named
from movos.io.masks import decode_mask, look_of, to_levels
from movos.io.painted import NOISE, PHOTOGRAPH, border, ids_of_colours, is_photograph, painted_ids
from movos.rendering import VOID
from movos.types import Prompt, Source

MaskLike = str | os.PathLike[str] | ArrayLike
_PAINTED = "a colour for each object"


@dataclass(frozen=True, eq=False)
class GivenMask:
    ids: np.ndarray  # (H, W) uint8
    has_ids: bool  # The ids are the user's own, so results keep them, even if there is only one.
    reading: str  # How the mask was read, such as "white on black".

    @property
    def is_anonymous(self) -> bool:
        """Whether it has neither an id nor a colour, which would name the same object in another mask."""
        return not self.has_ids and self.reading != _PAINTED

    def prompts(self, frame: int, object_id: int | None = None) -> list[Prompt]:
        """One for each object, or with `object_id` one for all that is marked."""
        if object_id:
            return [Prompt(frame, object_id, self.ids > 0)]
        return [Prompt(frame, each, self.ids == each, self.has_ids) for each in np.unique(self.ids).tolist() if each]


def joined_prompts(masks: Sequence[tuple[GivenMask, int]]) -> list[Prompt]:
    """From several masks with their frames. Ids hold across them. One without takes its frame's first free id."""
    prompts: dict[tuple[int, int], Any] = {}
    for mask, frame in sorted(masks, key=lambda pair: pair[0].is_anonymous):
        free_id = next(each for each in itertools.count(1) if (frame, each) not in prompts)
        for prompt in mask.prompts(frame, free_id if mask.is_anonymous else None):
            earlier = prompts.get((frame, prompt.object_id))
            if earlier and earlier.mask.shape != mask.ids.shape:
                raise MovosError(f"The masks for frame {frame} differ in size. Draw each at the frame's size.")
            prompts[frame, prompt.object_id] = replace(prompt, mask=earlier.mask | prompt.mask) if earlier else prompt
    return list(prompts.values())


def read_given_mask(mask: MaskLike, paints: list[np.ndarray] | None = None) -> GivenMask:
    """From a file, or from an (H, W) array of ids, bools or probabilities. `paints` is that of `painted_ids`."""
    if isinstance(mask, str | os.PathLike):
        values, form = decode_mask(Path(mask).expanduser())
    elif (values := np.asarray(mask)).ndim == 2 and values.size:
        form = "integers" if values.dtype.kind in "iu" else "array"
        values = to_levels(values > 0.5 if values.max() <= 1 else values, "The given mask")
    else:
        raise MovosError(f"The given mask has shape {values.shape}. Give a (height, width) array.")
    if not (given := _read(values, form, [] if paints is None else paints)).ids.any():
        raise MovosError("The given mask is empty, so there is no object to track. Mark the object in white.")
    most_of_edge = 1 if given.has_ids else {"grey": 2 / 3, "alpha": 0.9}.get(form, 1)
    if given.ids.min() == given.ids.max() or border(given.ids > 0).mean() > most_of_edge:
        raise MovosError(
            "The given mask covers the whole frame or most of its edge, as a background does. Mark the object in "
            "white on black or, if it does reach that far, in dark red (128, 0, 0) on black."
        )
    return given


def _read(values: np.ndarray, form: str, paints: list[np.ndarray]) -> GivenMask:
    if form == "palette":
        return GivenMask(values, True, "palette ids")
    if form == "colour" and (ids := ids_of_colours(values)) is not None:
        return GivenMask(ids, True, "palette ids")
    if form == "colour":
        ids = painted_ids(values, "The given mask", paints)
        return GivenMask(ids, bool(ids.max() > 1), _PAINTED)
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
    # A file's levels are ids if they are small, or if there are several. An array's are, unless it has soft edges.
    are_ids = (look == "ids" and (peak <= 32 or len(np.unique(values)) > 2)) or (look == "faint" and peak < 8)
    if are_ids or (form == "integers" and peak < VOID and (look != "soft" or len(np.unique(values)) <= 32)):
        return GivenMask(values * (values != VOID), bool(peak > 1), "levels as ids")
    return GivenMask((levels >= 128).view(np.uint8), False, reading)


# What file managers and people add to the name of another version of a file.
_VERSION = re.compile(r"\(\d+\)|\bcopy \d+|(?<![a-z])v\d+")
_NUMBER = re.compile(r"\d+")
# A number by itself, one after the word "frame", or one that is padded with zeros.
_PLAIN_NUMBER = re.compile(r"(?:frame|f)?[ _-]*(\d+)\D*|\D*frame[ _-]*(\d+)\D*|\D*(0\d{2,})\D*")


def marked_frame(mask: Path, source: Source) -> int:
    """The index of the frame that the file is named after, or the first. A name that may mean either is refused."""
    stems = [file.stem for file in source.files]
    if mask.stem in stems:
        return stems.index(mask.stem)
    name = mask.stem.lower()
    # The input's own name, as in IMG_1234_mask.png for IMG_1234.mov, tells nothing about the frame.
    own_name = (source.video.stem if source.video else source.files[0].parent.name if stems else "").lower()
    if own_name and not own_name.isdecimal():
        name = re.sub(rf"{re.escape(own_name)}(?!\d)", "", name)
    name = _VERSION.sub("", name)
    numbers = _NUMBER.findall(name)
    if not numbers or len(stems) == 1:
        return source.first
    number, is_plain = int(numbers[-1]), bool(_PLAIN_NUMBER.fullmatch(name))
    if stems:
        numbered = [index for index, stem in enumerate(stems) if [*map(int, _NUMBER.findall(stem))][-1:] == [number]]
        if len(numbered) == 1:
            stem = stems[numbered[0]].lower()
            if is_plain or (stem in name and not stem.isdecimal()):
                return numbered[0]
        may_be_later = any(numbered) or is_plain
    elif is_plain and index_named(numbers[-1]) is not None:
        return number
    else:
        # FFmpeg numbers frames from 1 and movos from 0, so only the names that movos itself writes are sure.
        may_be_later = is_plain or number <= source.first + (source.count or number)
    if may_be_later and number > 1:
        raise MovosError(
            f"The {numbers[-1]} in the name {mask.name} may be the number of a frame, or not. "
            "Say which frame it marks, counting from 0, with --mask-frame N."
        )
    return source.first
