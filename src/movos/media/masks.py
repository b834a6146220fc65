"""Masks are (H, W) bool arrays, whichever of the many ways the file was saved in."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from movos.errors import MovosError
from movos.files import list_files
from movos.media.pictures import PICTURE_SUFFIXES, open_upright, write_picture

VOID = 255


def read_mask(path: Path) -> np.ndarray:
    """Reads 0/255, 0/1, soft, palette, colour and alpha masks. Several objects are merged."""
    levels = _levels(path)
    if levels.dtype == bool or levels.max() >= 128:
        return levels if levels.dtype == bool else levels >= 128
    # Low levels are object ids, or the haze of a soft mask with no object in it. The other masks tell which.
    if levels.any() and not _has_bright_neighbour(path):
        return levels > 0
    return np.zeros(levels.shape, bool)


def read_object_ids(path: Path) -> np.ndarray:
    """The (H, W) uint8 ids of a palette mask, with void as background."""
    ids = np.array(open_upright(path))
    ids[ids == VOID] = 0
    return ids


def read_first_mask(mask: str | os.PathLike[str] | np.ndarray) -> np.ndarray:
    """The one object that a user wants followed, from a file or an (H, W) array."""
    if isinstance(mask, np.ndarray):
        if mask.ndim != 2:
            raise MovosError(f"The first mask has shape {mask.shape}. Give a (height, width) array.")
        return mask >= 128 if mask.max() >= 128 else mask > 0.5
    path = Path(mask).expanduser()
    picture = open_upright(path)
    if picture.mode == "P" and _has_object_palette(picture):
        ids = read_object_ids(path)
        if (count := len(np.unique(ids[ids > 0]))) > 1:
            raise MovosError(f"{path} marks {count} objects, and the CRF follows one. Save each as a mask of its own.")
    levels = _levels(path)
    # The mask was drawn to show an object, so faint levels are ids whatever lies beside the file.
    return levels >= 128 if levels.max() >= 128 else levels > 0


def write_mask(path: Path, mask: np.ndarray) -> None:
    write_picture(path, mask.astype(np.uint8) * 255)


def _levels(path: Path) -> np.ndarray:
    """(H, W) bool where the file's form settles the matter, else uint8 grey levels."""
    picture = open_upright(path)
    if picture.mode == "L":
        return np.asarray(picture)
    if picture.mode.startswith(("I", "F")):
        wide = np.asarray(picture)
        scale = 255 if picture.mode == "F" and wide.max() <= 1 else 1 / 257 if wide.max() > 255 else 1
        return (wide * scale).astype(np.uint8)
    if picture.mode == "P" and _has_object_palette(picture):
        ids = np.asarray(picture)
        return (ids != 0) & (ids != VOID)
    red, green, blue, alpha = (np.asarray(band) for band in picture.convert("RGBA").split())
    brightest, darkest = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    if alpha.min() < 128:
        return alpha >= 128
    # Some masks of DUTS are grey with a faint tint.
    if path.suffix.lower() in {".jpg", ".jpeg"} or (brightest - darkest).max() < 32:
        return brightest
    on_white = brightest.min() > 0 and darkest.max() == 255
    return darkest < 255 if on_white else brightest > 0


def _has_object_palette(picture: Image.Image) -> bool:
    """Whether indices are object ids, as in DAVIS 2017, and not a PNG optimiser's way to store greys."""
    colours = np.reshape(picture.getpalette() or [0, 0, 0], (-1, 3))
    return not colours[0].any() and bool(np.ptp(colours, axis=1).any())


_BRIGHT_FOLDERS: dict[tuple[Path, int], bool] = {}


def _has_bright_neighbour(path: Path) -> bool:
    key = path.parent.resolve(), path.parent.stat().st_mtime_ns
    if key not in _BRIGHT_FOLDERS:
        neighbours = (other for other in list_files(path.parent, PICTURE_SUFFIXES) if other.suffix == path.suffix)
        _BRIGHT_FOLDERS[key] = any(_levels(other).max() >= 128 for other in neighbours)
    return _BRIGHT_FOLDERS[key]
