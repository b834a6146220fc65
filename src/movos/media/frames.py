"""A frame, and a stream of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from movos.media.colours import SCREEN, Colours

# For frames that come with no timing. It is the rate of DAVIS.
DEFAULT_RATE = Fraction(24)


@dataclass(frozen=True)
class Frame:
    """`image` is (H, W, 3) uint8 RGB. `name` is the stem of its mask file. Times are in seconds.

    A frame that is partly transparent has an (H, W) uint8 `alpha`, and its `image` is as it looks over black.
    """

    image: np.ndarray
    name: str
    time: Fraction
    duration: Fraction
    alpha: np.ndarray | None = None
    colours: Colours = SCREEN


@dataclass(frozen=True)
class Source:
    """
    Args:
        count: the number of frames, which for a video is an estimate.
        files, video: the pictures that are read, or the video file.
        is_live: reading a frame may have to wait, as for a camera. Nothing then reads ahead.
        originals: reads the frames once more, as uint16 in the file's own `colours`. A cut-out is made of these.
        is_deep: the file has more than 8 bits a channel.
    """

    frames: Iterator[Frame]
    count: int | None = None
    files: tuple[Path, ...] = ()
    video: Path | None = None
    rate: Fraction = DEFAULT_RATE
    is_live: bool = False
    originals: Callable[[], Iterator[Frame]] | None = None
    is_deep: bool = False
