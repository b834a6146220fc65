"""Reading mask files, whichever of the many ways the file was saved in. docs/scores.md lists them."""

from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageOps

from movos.errors import MovosError
from movos.files import list_files
from movos.media.grey_levels import bright_ids, to_levels
from movos.media.painted import painted_ids
from movos.media.palette import PALETTE, VOID
from movos.media.pictures import open_picture


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool. Several objects are merged."""
    return read_object_ids(path) > 0


def read_object_ids(path: Path) -> np.ndarray:
    """(H, W) uint8: 0 for the background and for void, and else the object's id. A lone plain object is 1."""
    array, is_grey = read_levels(path)
    if not is_grey:
        return array
    if array.max() >= 128:
        return bright_ids(array)
    # Low levels are object ids, or the haze of a soft mask with no object in it. The other masks tell which.
    folder = path.parent.resolve()
    is_haze = array.any() and _has_bright_mask(folder, path.suffix, folder.stat().st_mtime_ns)
    return np.zeros_like(array) if is_haze else array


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
def _has_bright_mask(folder: Path, suffix: str, changed_at: int) -> bool:
    """Reads each folder once. `changed_at` only keeps the answer from going stale."""
    masks = map(read_levels, list_files(folder, {suffix.lower()}))
    return any(is_grey and levels.max() >= 128 for levels, is_grey in masks)
