"""Image files: reading them as they are shown, and the numbers in their names."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps
from pillow_heif import is_supported, open_heif, register_heif_opener

from movos.colours import over_black
from movos.errors import BrokenInputError, MovosError
from movos.files import list_files, replacing, suffixes

IMAGE_SUFFIXES = suffixes("jpg jpeg jfif png bmp tif tiff webp avif heic heif ppm pgm tga")
UNREAD_IMAGE_SUFFIXES = suffixes("dpx exr cin hdr pfm jp2 j2k j2c jxl psd sgi qoi gif dng cr2 cr3 nef arw raf")
VIDEO_SUFFIXES = suffixes("mp4 m4v mov mkv webm avi wmv flv mpg mpeg ts mts m2ts mxf ogv 3gp")
# Four times 8K, and above the 108 megapixels of phones.
MOST_PIXELS = 2**27

register_heif_opener()


def check_size(height: int, width: int, source: object) -> None:
    if height * width > MOST_PIXELS:
        raise MovosError(f"{source} is {width}x{height}, above the limit of {MOST_PIXELS:,} pixels. Shrink it.")


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Whatever Pillow fails at while the file is open is told as a fault of that file."""
    try:
        with Image.open(path) as image:
            check_size(image.height, image.width, path)
            yield image
    except Image.DecompressionBombError as error:
        raise MovosError(f"{path} is above the limit of {MOST_PIXELS:,} pixels. Shrink it.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BrokenInputError(f"Cannot read the image {path} ({error}). Replace or remove it.") from error


def open_upright(path: Path) -> Image.Image:
    with open_image(path) as image:
        return ImageOps.exif_transpose(image)


def read_image(path: Path) -> np.ndarray:
    return as_shown(open_upright(path), path)[0]


def as_shown(opened: Image.Image, source: object) -> tuple[np.ndarray, np.ndarray | None]:
    """The image as it looks over black, and its (H, W) uint8 alpha unless it is opaque."""
    if opened.mode.startswith(("I", "F")):
        values, clear_value = np.asarray(opened), opened.info.get("transparency")
        image = cv2.cvtColor(_to_8_bits(values, source), cv2.COLOR_GRAY2RGB)
        alpha = None if clear_value is None else (values != clear_value) * np.uint8(255)
    elif opened.has_transparency_data:
        colours = np.asarray(opened.convert("RGBA"))
        image, alpha = cv2.cvtColor(colours, cv2.COLOR_RGBA2RGB), cv2.extractChannel(colours, 3)
    else:
        image, alpha = np.array(opened if opened.mode == "RGB" else opened.convert("RGB")), None
    return (image, None) if alpha is None or alpha.min() == 255 else (over_black(image, alpha), alpha)


def _to_8_bits(values: np.ndarray, source: object) -> np.ndarray:
    """Floats and 32-bit integers have no agreed value for white, so their own range has to show it."""
    if values.dtype.itemsize == 2:
        return (values >> 8).astype(np.uint8)
    values = np.nan_to_num(values)
    darkest, brightest = np.percentile(values, [1, 99])
    whites = (1, 255, 65535) if values.dtype.kind == "f" else (255, 65535)
    # Highlights may overshoot.
    white = next((white for white in whites if brightest <= 1.5 * white), None)
    if white is None or (white != whites[0] and brightest < white / 16) or darkest < -white / 10:
        raise MovosError(
            f"{source} has values from {darkest:g} to {brightest:g}, and does not say which is white. "
            "Save it with 8 or 16 bits a channel."
        )
    return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)


def has_16_bits(path: Path) -> bool:
    """Pillow opens 16-bit colour as 8 bits, and only its plan for decoding still tells."""
    with open_image(path) as image:
        return (
            image.info.get("bit_depth", 8) > 8
            or image.mode.startswith("I;16")
            or ";16" in str(getattr(image, "tile", [])[:1])
        )


def read_16_bits(path: Path) -> np.ndarray:
    """(H, W, 3) uint16 RGB, with the colours below any transparency."""
    if is_supported(path) and has_16_bits(path):
        heif = np.atleast_3d(np.asarray(open_heif(path, convert_hdr_to_8bit=False)))
        return np.ascontiguousarray(heif[..., :3] if heif.shape[2] > 2 else heif[..., :1].repeat(3, axis=2))
    if has_16_bits(path):
        deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB)
        if deep is not None and deep.dtype == np.uint16:
            return deep
    image = open_upright(path)
    colours = image.convert("RGBA").convert("RGB") if image.has_transparency_data else image
    return as_shown(colours, path)[0] * np.uint16(257)


def colour_profile(path: Path) -> bytes | None:
    """The ICC profile that `read_image`'s values are in, such as a phone's Display P3."""
    with open_image(path) as image:
        return image.info.get("icc_profile") if image.mode in {"RGB", "RGBA", "P"} else None


def to_srgb(image: np.ndarray, profile: bytes | None, backwards: bool = False) -> np.ndarray | None:
    """A uint8 RGB or RGBA image in the profile's colours, in those of sRGB, or `backwards`. None if those agree."""
    try:
        own = ImageCms.getOpenProfile(io.BytesIO(profile)) if profile else None
        if own is None or "sRGB" in ImageCms.getProfileDescription(own):
            return None
        srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
        before, after = (srgb, own) if backwards else (own, srgb)
        return np.asarray(ImageCms.profileToProfile(Image.fromarray(image), before, after))
    except ImageCms.PyCMSError:  # Viewers pass over a damaged profile too.
        return None


def encode_image(image: np.ndarray, suffix: str) -> np.ndarray:
    """The bytes of the file for a grey, RGB or RGBA array."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    return cv2.imencode(suffix, image)[1]


def write_image(path: Path, image: np.ndarray) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(encode_image(image, path.suffix).tobytes())


def images_by_stem(folder: Path) -> dict[str, Path]:
    """A folder's images in natural order. Frames, masks and flows are paired by these stems."""
    images: dict[str, Path] = {}
    for path in list_files(folder, IMAGE_SUFFIXES):
        if (twin := images.setdefault(path.stem, path)) != path:
            raise MovosError(f"{folder} holds both {twin.name} and {path.name}. Keep one image for each name.")
    if images:
        _check_none_left_out(folder, images)
    return images


def _check_none_left_out(folder: Path, images: dict[str, Path]) -> None:
    """A stray file is harmless, but a thumbnail must not pass for the frames beside it, nor a sequence have gaps."""
    others = list_files(folder, UNREAD_IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    others = [path for path in others if path.stem not in images]
    patterns = {re.sub(r"\d", "0", stem) for stem in images} if others else set()
    stills = [path for path in others if path.suffix.lower() in UNREAD_IMAGE_SUFFIXES]
    in_sequence = [path for path in stills if re.sub(r"\d", "0", path.stem) in patterns]
    if in_sequence or len(others) > len(images):
        raise MovosError(
            f"{folder} holds files such as {(in_sequence or others)[0].name}, which movos does not read as frames. "
            "Convert frames to PNG or TIFF, name videos one by one, or move these files away."
        )


def frame_name(index: int) -> str:
    """The stem for a frame that has no file of its own."""
    return f"{index:05d}"


def index_named(stem: str) -> int | None:
    """Undoes `frame_name`, and is None for any other stem."""
    return int(stem) if stem.isdecimal() and stem == frame_name(int(stem)) else None


def check_same_start(one: Collection[str], other: Collection[str], folders: tuple[Path, Path]) -> None:
    """FFmpeg numbers frames from 1 and movos from 0. Paired by name, each mask would then be a frame off."""
    matches = [[re.fullmatch(r"\D*(\d+)", stem) for stem in stems] for stems in (one, other)]
    first, second = ([int(match[1]) for match in each if match] for each in matches)
    early, late = sorted([sorted(first), sorted(second)])
    # Masks may lack the first frame, but then they do not go on beyond the last.
    if 1 < len(early) <= len(late) and early == list(range(len(early))) and late == list(range(1, len(late) + 1)):
        raise MovosError(
            f"{folders[0]} is numbered from {min(first)}, but {folders[1]} from {min(second)}. "
            "Give each frame the same number in both."
        )
