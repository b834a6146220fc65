"""Everything that can be segmented, as a stream of upright RGB frames."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from movos.errors import MovosError
from movos.io import images
from movos.io.video_reader import open_video
from movos.types import DEFAULT_RATE, Frame, Source


def open_source(source: str | os.PathLike[str] | Iterable[Any] | Source) -> Source:
    """A video file, a folder of frames, one image, or any iterable of arrays."""
    if isinstance(source, Source):
        return source
    if not isinstance(source, str | os.PathLike):
        is_one_image = isinstance(source, Image.Image) or getattr(source, "shape", ())[2:] == (3,)
        read = partial(_arrays, [source] if is_one_image else source)
        can_be_reread = is_one_image or isinstance(source, Sequence | np.ndarray)
        return Source(read(0), is_live=not isinstance(source, Sized), frames_from=read if can_be_reread else None)
    # Frames are read later, when a program such as Hydra may have changed the working directory.
    return _open_path(Path(source).expanduser().absolute())


def _open_path(path: Path) -> Source:
    if not path.exists():
        raise MovosError(f"There is no file or folder at {path}. Check the path.")
    if path.is_file() and path.suffix.lower() not in images.IMAGE_SUFFIXES:
        return open_video(path)
    if path.is_file() and (count := _animation_length(path)) > 1:
        return Source(_animation(path), count, frames_from=lambda start: islice(_animation(path), start, None))
    by_stem = images.images_by_stem(path) if path.is_dir() else {path.stem: path}
    if not by_stem:
        raise MovosError(f"{path} holds no images that movos reads. Give PNG or JPEG frames, or one video.")
    files = tuple(by_stem.values())
    read, originals = partial(_files, files), partial(_originals, files)
    source = Source(read(0), len(files), files, originals=originals, is_deep=_is_deep(files), frames_from=read)
    return replace(source, index_at=lambda seconds: math.ceil(seconds * DEFAULT_RATE))


def _arrays(arrays: Iterable[Any], start: int) -> Iterator[Frame]:
    numbered = enumerate(islice(arrays, start, None), start)
    return _untimed(((images.frame_name(index), *_checked(array, index)) for index, array in numbered), start)


def _files(files: Sequence[Path], start: int) -> Iterator[Frame]:
    return _untimed(((file.stem, *images.as_shown(images.open_upright(file), file)) for file in files[start:]), start)


def _originals(files: Sequence[Path], start: int) -> Iterator[Frame]:
    return _untimed(((file.stem, images.read_16_bits(file), None) for file in files[start:]), start)


def _is_deep(files: tuple[Path, ...]) -> bool:
    """Cameras for science store 8 to 12 bits in 16 without saying so, and the frames then look black."""
    if not images.has_16_bits(files[0]):
        return False
    if all(images.read_image(file).max() < 16 for file in files) and images.read_16_bits(files[0]).any():
        raise MovosError(f"{files[0]} has 16 bits, but no frame uses more than 12, so all look black. Brighten them.")
    return True


def _animation_length(path: Path) -> int:
    with images.open_image(path) as image:
        # The further images in a phone's JPEG or HEIC are previews and depth maps.
        return getattr(image, "n_frames", 1) if image.format not in {"MPO", "HEIF"} else 1


def _animation(path: Path) -> Iterator[Frame]:
    """An animated PNG, WebP or AVIF, or a TIFF of several pages."""
    time = Fraction(0)
    with images.open_image(path) as opened:
        for index, page in enumerate(ImageSequence.Iterator(opened)):
            image, alpha = images.as_shown(page, path)
            duration = Fraction(round(page.info.get("duration", 0)), 1000) or 1 / DEFAULT_RATE
            yield Frame(image, index, images.frame_name(index), time, duration, alpha)
            time += duration


def _untimed(decoded: Iterable[tuple[str, np.ndarray, np.ndarray | None]], start: int) -> Iterator[Frame]:
    for index, (name, image, alpha) in enumerate(decoded, start):
        yield Frame(image, index, name, index / DEFAULT_RATE, 1 / DEFAULT_RATE, alpha)


def _checked(array: Any, index: int) -> tuple[np.ndarray, np.ndarray | None]:
    if isinstance(array, Image.Image):
        image, alpha = images.as_shown(array, f"Frame {index}")
    else:
        # A copy, because cameras fill the same buffer again while this frame waits for the next.
        image, alpha = np.array(array, order="C"), None
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise MovosError(f"Frame {index} is {image.dtype} of shape {image.shape}. Give (height, width, 3) uint8 RGB.")
    images.check_size(image.shape[0], image.shape[1], f"Frame {index}")
    return image, alpha
