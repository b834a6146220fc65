"""Reading mask files, whichever of the many ways the file was saved in. docs/scores.md lists them."""

from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageOps

from movos.errors import MovosError
from movos.files import list_files
from movos.media.grey_levels import shows_ids, to_ids, to_levels
from movos.media.painted import painted_ids
from movos.media.palette import PALETTE, VOID
from movos.media.pictures import open_picture


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool. Several objects are merged."""
    return read_object_ids(path) > 0


def read_object_ids(path: Path) -> np.ndarray:
    """(H, W) uint8: 0 for the background and for void, and else the object's id. A lone white object is 1."""
    array, is_grey = read_levels(path)
    if not is_grey or not array.any():
        return array
    # Low levels may be ids, or the haze of a soft mask with no object in it. The other masks tell which.
    if (are_ids := shows_ids(array, path)) is None:
        folder = path.parent.resolve()
        are_ids = _folder_shows_ids(folder, path.suffix, folder.stat().st_mtime_ns)
    return to_ids(array, array.max() < VOID if are_ids is None else are_ids)


def read_levels(path: Path) -> tuple[np.ndarray, bool]:
    """(H, W) uint8, and whether that holds grey levels. Otherwise the file's form has settled the ids."""
    with open_picture(path) as picture:
        if picture.mode == "L" and picture.format == "PNG" and not {"transparency", "exif"} & picture.info.keys():
            return _decode_grey_png(path), True
        picture = ImageOps.exif_transpose(picture)
    if picture.mode == "L" and not picture.has_transparency_data:
        return np.asarray(picture), True
    if picture.mode.startswith(("I", "F")):
        return to_levels(np.asarray(picture), path), True
    if picture.mode == "P" and _has_object_palette(picture):
        ids = np.asarray(picture)
        return ids * (ids != VOID), False
    red, green, blue, alpha = (np.asarray(band) for band in picture.convert("RGBA").split())
    if alpha.min() < 128:
        return (alpha >= 128).view(np.uint8), False
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    # Some masks of DUTS are grey with a faint tint.
    if (brightest - darkest).max() < 32:
        return brightest, True
    if (painted := painted_ids(cv2.merge([red, green, blue]))) is None:
        raise MovosError(f"{path} looks like a photograph, not a mask. Paint each object in one colour, on black.")
    return painted, False


def _decode_grey_png(path: Path) -> np.ndarray:
    """The usual mask. Decoding is most of the time that scoring takes, and FFmpeg does it twice as fast as Pillow."""
    decoder = av.CodecContext.create("png", "r")
    decoder.thread_count, decoder.options = 1, {"err_detect": "crccheck+explode"}
    (frame,) = decoder.decode(av.Packet(path.read_bytes()))
    return frame.to_ndarray(format="gray")


def _has_object_palette(picture: Image.Image) -> bool:
    """Whether indices are object ids, as in DAVIS 2017, and not a PNG optimiser's way to store a soft picture."""
    colours = np.reshape(picture.getpalette() or [0, 0, 0], (-1, 3))
    if colours[0].any() or not np.ptp(colours, axis=1).any():
        return False
    used = np.flatnonzero(picture.histogram()[: min(VOID, len(colours))])
    if np.array_equal(colours[used], PALETTE[used]):
        return True
    # The shades of a soft edge are nowhere three pixels thick.
    ids = np.asarray(picture)
    solid = np.unique(ids[cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0])
    return 2 * len(solid) > len(used) and len(used) <= 64


@cache
def _folder_shows_ids(folder: Path, suffix: str, changed_at: int) -> bool | None:
    """What the first mask that can tell says. `changed_at` only keeps the answer from going stale."""
    for path in list_files(folder, {suffix.lower()}):
        levels, is_grey = read_levels(path)
        if is_grey and (are_ids := shows_ids(levels, path)) is not None:
            return are_ids
    return None
