"""What mask files mean, by the rules in docs/scores.md."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import ImageOps

from movos.errors import MovosError
from movos.files import list_files, suffixes
from movos.io.image_writer import SIGNATURE
from movos.io.images import UNREAD_IMAGE_SUFFIXES, images_by_stem, open_image
from movos.io.painted import NOISE, SQUARE, border, has_object_palette, ids_of_colours, painted_ids
from movos.rendering import VOID

READINGS = ("auto", "ids", "binary", "soft")


class MaskReader:
    """Reads any of a sequence's `paths` as (H, W) uint8 ids. `reading` says what greys mean, and `option` sets it."""

    def __init__(self, paths: Collection[Path] = (), reading: str = "auto", option: str = "reading=KIND") -> None:
        self.paths, self.reading, self.option = paths, reading, option
        self.paints: list[np.ndarray] = []

    def __call__(self, path: Path) -> np.ndarray:
        values, form = decode_mask(path)
        if form == "palette":
            return values
        if form == "colour" or (self.paints and look_of(values) == "white"):
            ids = None if self.paints else ids_of_colours(values)
            colours = values if form == "colour" else np.dstack([values] * 3)
            return painted_ids(colours, path, self.paints) if ids is None else ids
        # The usual masks need no look at the others, which would decode every file twice.
        is_plain = form == "signed" or (self.reading != "ids" and look_of(values) in {"empty", "white", "soft"})
        reading = "soft" if is_plain else self._decided if self.reading == "auto" else self.reading
        return values * (values != VOID) if reading == "ids" else (values > 127 * (reading == "soft")).view(np.uint8)

    @cached_property
    def _decided(self) -> str:
        looks = defaultdict(list)
        for path, (values, form) in zip(self.paths, map(decode_mask, self.paths), strict=True):
            looks[form if form in {"palette", "colour"} else look_of(values)].append(path)
        ids, faint, white = looks["ids"], looks["faint"], looks["white"] + looks["soft"]
        # Where a soft map finds nothing, rounding leaves patches of 1, which look like ids.
        is_soft_map = sum(path.suffix == ".png" for path in looks["soft"]) > len(ids)
        if looks["mixed"]:
            cause = f"{looks['mixed'][0]} has white areas and grey ones, which may be objects or background"
        elif is_soft_map or (not ids and (white or not faint)):
            return "soft"
        elif white:
            cause = f"{ids[0]} looks like object ids, but {white[0]} like one white object"
        elif len(faint) >= len(ids):
            cause = f"{faint[0]} has only dark greys, which may be objects or the haze of a soft mask"
        else:
            return "ids"
        kinds = "ids (each level is an object, and 255 is void), binary (all but 0 is one) or soft (128 and above is)"
        raise MovosError(f"{cause}. Add {self.option}, where KIND is {kinds}.")


def read_object_ids(path: Path) -> np.ndarray:
    """For a file that is part of no sequence. The background and void are 0, and a lone white object is 1."""
    return MaskReader([path])(path)


def void_in(path: Path, ids: np.ndarray) -> np.ndarray:
    """(H, W) bool: the void that a file's `ids` show as background."""
    with open_image(path) as image:
        has_void = image.mode == "L" or (image.mode == "P" and has_object_palette(image))
        if not has_void or image.size != ids.shape[::-1]:
            return np.zeros(ids.shape, bool)
        return (np.asarray(image) == VOID) & (ids == 0)


def look_of(levels: np.ndarray, most_ids: int = 32) -> str:
    """What (H, W) uint8 levels look like. `either` fits both ids and one white object, and `mixed` fits neither."""
    if (peak := levels.max()) == 1 or not (levels - np.uint8(1) < VOID - 1).any():  # The usual masks need no count.
        return {0: "empty", 1: "ids", 255: "white"}[peak]
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()
    greys, shaded = np.flatnonzero(counts[1:VOID]) + 1, "soft" if peak >= 128 else "faint"
    if not counts[0] or (peak >= 128 and len(greys) > most_ids):
        return shaded
    if greys[-1] <= 32 and 0 < counts[VOID] < counts[greys].sum() and counts[0] > levels.size / 10:
        return "ids"
    # Shades lie between a darker and a lighter neighbour, or rise by single steps. Objects do neither.
    lowest, highest = cv2.erode(levels, SQUARE), cv2.dilate(levels, SQUARE)
    is_flat, is_slope = (
        np.mean(2 * cv2.calcHist([levels], [0], where, [256], [0, 256]).ravel()[greys] > counts[greys]) > 0.5
        for where in ((lowest == highest).view(np.uint8), ((lowest < levels) & (levels < highest)).view(np.uint8))
    )
    if is_slope or (peak > 1 and (levels - lowest).max() == 1) or (peak >= 128 and len(greys) > 8 and not is_flat):
        return shaded
    if peak == VOID:
        return "mixed" if is_flat else "either"
    return "ids" if peak < 128 or (len(greys) > 1 and (is_flat or greys[0] < 128)) else "either"


def decode_mask(path: Path) -> tuple[np.ndarray, str]:
    """uint8 values and their form: `palette` ids, RGB `colour`, `alpha`, `grey`, or grey that movos `signed`."""
    with open_image(path) as image:
        grey = "signed" if image.info.get("comment") == SIGNATURE else "grey"
        if image.mode == "L" and image.format == "PNG" and not {"transparency", "exif"} & image.info.keys():
            # Decoding is most of the time that scoring takes, and FFmpeg does it twice as fast as Pillow.
            decoder = av.CodecContext.create("png", "r")
            decoder.thread_count, decoder.options = 1, {"err_detect": "crccheck+explode"}
            return decoder.decode(av.Packet(path.read_bytes()))[0].to_ndarray(format="gray"), grey
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")) or (image.mode == "L" and not image.has_transparency_data):
        return to_levels(np.asarray(image), path), grey
    if image.mode == "P" and has_object_palette(image):
        return np.asarray(image) * (np.asarray(image) != VOID), "palette"
    *bands, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    if not (opaque := alpha >= 128).all():
        shown = np.maximum.reduce(bands)[opaque]
        # A drawing with some clear pixels is no cut-out: it fills the frame, or has a black background of its own.
        if opaque.mean() < 0.5 or np.ptp(shown) < NOISE or (border(opaque).mean() < 0.9 and np.median(shown) > 0):
            return alpha, "alpha" if grey == "grey" else grey
        bands = [band * opaque for band in bands]
    brightest, darkest = np.maximum(np.maximum(*bands[:2]), bands[2]), np.minimum(np.minimum(*bands[:2]), bands[2])
    # Some masks of DUTS are grey with a faint tint.
    return (brightest, grey) if (brightest - darkest).max() < NOISE else (cv2.merge(bands), "colour")


def to_levels(values: np.ndarray, source: object) -> np.ndarray:
    """(H, W) uint8, from fractions, from 16-bit levels, or from small ids in a wide type."""
    if (peak := values.max()) <= 255:
        is_fraction = values.dtype.kind == "f" and peak < 2
        return (np.rint(values.clip(0, 1) * 255) if is_fraction else values.clip(0)).astype(np.uint8)
    count, repeats = len(np.unique(values)), (values[1:] == values[:-1])[(values[1:] > 0) & (values[1:] < peak)]
    if count > 2 and values.min() == 0 and (count <= 32 or repeats.mean() > 0.5):
        raise MovosError(f"{source} has object ids up to {peak}. Number the objects from 1 to at most {VOID - 1}.")
    return (values / (peak if count <= 2 else 65535) * 255).clip(0, 255).astype(np.uint8)


_OTHER_FORMATS = UNREAD_IMAGE_SUFFIXES | suffixes("pbm pnm npy npz mat pt")


def masks_by_stem(folder: Path) -> dict[str, Path]:
    """`images_by_stem`, but a numbered mask in another format is refused, or its frame would drop out of a score."""
    masks = images_by_stem(folder)
    for path in list_files(folder, _OTHER_FORMATS):
        if path.stem[-1].isdecimal() and path.stem not in masks:
            raise MovosError(f"{path} is named like a mask, but its format is not read. Save it as PNG.")
    return masks
