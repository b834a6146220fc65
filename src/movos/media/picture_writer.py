"""Writing results as pictures. Each is signed, so that a later run can tell them from the user's own."""

from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from movos.files import replacing
from movos.media.palette import PALETTE
from movos.media.pictures import write_picture
from movos.media.rendering import render
from movos.media.segmentation import Segmentation

SIGNATURE = "Made by movos"


def write_result(path: Path, result: Segmentation, style: str = "masks", profile: bytes | None = None) -> None:
    """A PNG or a JPEG, by the suffix. `profile` is the ICC profile to store with it."""
    if style == "masks" and result.object_ids is not None and path.suffix.lower() == ".png":
        picture = Image.fromarray(result.labels)
        picture.putpalette(PALETTE.tobytes())
    else:
        picture = Image.fromarray(render(style, result))
    text = PngInfo()
    text.add_text("comment", SIGNATURE)
    with replacing(path) as scratch:
        picture.save(scratch, pnginfo=text, compress_level=1, comment=SIGNATURE, quality=95, icc_profile=profile)


def write_mask(path: Path, mask: np.ndarray) -> None:
    """A bool mask that is no result, such as a generated truth."""
    write_picture(path, mask.astype(np.uint8) * 255)


def is_signed(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.info.get("comment") == SIGNATURE
    except OSError:
        return False
