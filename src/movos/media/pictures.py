"""Picture files. Pictures are (H, W, 3) uint8 RGB arrays, the right way up."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from movos.errors import MovosError
from movos.files import list_files, replacing

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".ppm", ".pgm"}
)
# Four times 8K, and above the 108 megapixels of phones.
MOST_PIXELS = 2**27

register_heif_opener()


def check_size(height: int, width: int, source: object) -> None:
    if height * width > MOST_PIXELS:
        raise MovosError(f"{source} is {width}x{height}, above the limit of {MOST_PIXELS:,} pixels. Shrink it.")


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Whatever Pillow fails at while the file is open is told as a fault of that file."""
    try:
        with Image.open(path) as picture:
            check_size(picture.height, picture.width, path)
            yield picture
    except Image.DecompressionBombError as error:
        raise MovosError(f"{path} is above the limit of {MOST_PIXELS:,} pixels. Shrink it.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise MovosError(f"Cannot read the picture {path} ({error}). Replace or remove it.") from error


def open_upright(path: Path) -> Image.Image:
    with open_picture(path) as picture:
        return ImageOps.exif_transpose(picture)


def read_picture(path: Path) -> np.ndarray:
    return to_rgb(open_upright(path))


def colour_profile(path: Path) -> bytes | None:
    """The ICC profile that `read_picture`'s values are in, such as a phone's Display P3."""
    with open_picture(path) as picture:
        return picture.info.get("icc_profile") if picture.mode in {"RGB", "RGBA", "P"} else None


def to_rgb(picture: Image.Image) -> np.ndarray:
    # Pillow would clip 16-bit grey to white, and floats to black.
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode == "F" and np.asarray(picture).max() <= 1:
        picture = Image.fromarray(np.asarray(picture) * 255)
    elif picture.has_transparency_data:
        # What is transparent may still hold colours, which nobody was meant to see.
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))


def encode_picture(picture: np.ndarray, suffix: str) -> np.ndarray:
    """The bytes of the file for a grey, RGB or RGBA array."""
    if picture.ndim == 3:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR if picture.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(suffix, picture)[1]


def write_picture(path: Path, picture: np.ndarray) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(encode_picture(picture, path.suffix).tobytes())


def pictures_by_stem(folder: Path) -> dict[str, Path]:
    """A folder's pictures in natural order. Frames, masks and flows are paired by these stems."""
    pictures: dict[str, Path] = {}
    for path in list_files(folder, PICTURE_SUFFIXES):
        if (twin := pictures.setdefault(path.stem, path)) != path:
            raise MovosError(f"{folder} holds both {twin.name} and {path.name}. Keep one picture for each name.")
    return pictures
