"""Writing results as images. Each is signed, so that a later run can tell them from the user's own."""

import io
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo, putchunk

from movos.files import replacing
from movos.io.images import encode_image, write_image
from movos.rendering import PALETTE
from movos.types import SegmentedFrame

SIGNATURE = "Made by movos"
# The keys of a PNG's text that hold its style, and what shows that it is still as it was written.
STYLE, _SEAL = "movos", "movos_seal"
# The key that lists a mask's ids above 254, whose pixels hold their labels.
HIGH_IDS = "movos_ids"
_PNG_HEADER_BYTES = 33


def write_result(
    path: Path,
    result: SegmentedFrame,
    style: str = "masks",
    profile: bytes | None = None,
    overwrite: bool = True,
    render: Callable[[], np.ndarray] | None = None,
) -> None:
    """A PNG or a JPEG, by the suffix. `profile` is an ICC profile, and `render` replaces the result's own."""
    if style == "masks" and result.object_ids is not None and path.suffix.lower() == ".png":
        pixels, palette = result.labels, PALETTE.tobytes()
    else:
        pixels, palette = render() if render else result.render(style), None
    text = PngInfo()
    for key, value in (("comment", SIGNATURE), (STYLE, style), (_SEAL, _seal(path, pixels))):
        text.add_text(key, value)
    if palette and result.high_ids:
        text.add_text(HIGH_IDS, " ".join(map(str, result.high_ids)))
    with replacing(path, overwrite) as scratch:
        if pixels.dtype == np.uint16:
            scratch.write_bytes(_deep_png(pixels, text, profile))
            return
        image = Image.fromarray(pixels)
        if palette:
            image.putpalette(palette)
        image.save(scratch, pnginfo=text, compress_level=1, comment=SIGNATURE, quality=95, icc_profile=profile)


def write_mask(path: Path, mask: np.ndarray) -> None:
    """A bool mask that is no result, such as a generated ground truth."""
    write_image(path, mask.astype(np.uint8) * 255)


def is_signed(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get("comment") in {SIGNATURE, SIGNATURE.encode()}
    except OSError:
        return False


def is_untouched_result(path: Path) -> bool:
    """Image editors keep the signature, but a result that was corrected or renamed is the user's work."""
    try:
        with Image.open(path) as image:
            if image.info.get("comment") != SIGNATURE:
                return False
            return _SEAL not in image.info or image.info[_SEAL] == _seal(path, np.asarray(image))
    except OSError:
        return False


def _seal(path: Path, pixels: np.ndarray) -> str:
    # Of 16 bits, Pillow reads the upper 8.
    upper = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else np.ascontiguousarray(pixels)
    return f"{zlib.crc32(upper.data, zlib.crc32(path.stem.encode(errors='replace'))):08x}"


def _deep_png(pixels: np.ndarray, text: PngInfo, profile: bytes | None) -> bytes:
    """Pillow cannot write 16-bit colour, and OpenCV no text."""
    encoded, chunks = encode_image(pixels, ".png").tobytes(), io.BytesIO()
    for kind, data, _ in text.chunks:
        putchunk(chunks, kind, data)
    if profile:
        putchunk(chunks, b"iCCP", b"ICC Profile\0\0" + zlib.compress(profile))
    return encoded[:_PNG_HEADER_BYTES] + chunks.getvalue() + encoded[_PNG_HEADER_BYTES:]
