"""Listing masks so that none is passed over."""

from pathlib import Path

from movos.errors import MovosError
from movos.files import list_files, suffixes
from movos.media.pictures import UNREAD_PICTURE_SUFFIXES, pictures_by_stem

_OTHER_FORMATS = UNREAD_PICTURE_SUFFIXES | suffixes("pbm pnm npy npz mat pt")


def masks_by_stem(folder: Path) -> dict[str, Path]:
    """`pictures_by_stem`, but a numbered mask in another format is refused, or its frame would drop out of a score."""
    masks = pictures_by_stem(folder)
    for path in list_files(folder, _OTHER_FORMATS):
        if path.stem[-1].isdecimal() and path.stem not in masks:
            raise MovosError(
                f"{path} is named like a mask, but masks cannot be read from {path.suffix}. Save it as PNG."
            )
    return masks
