"""A frame, and a stream of them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from movos.media.numbering import index_named

# For frames that come with no timing. It is the rate of DAVIS.
DEFAULT_RATE = Fraction(24)


@dataclass(frozen=True)
class Frame:
    """`image` is (H, W, 3) uint8 RGB. `name` is the stem of its mask file. Times are in seconds."""

    image: np.ndarray
    name: str
    time: Fraction
    duration: Fraction


@dataclass(frozen=True)
class Source:
    """`count` is an estimate for a video. `files` are the pictures that are read, and `video` the video file.

    A source `is_live` if reading a frame may have to wait, as for a camera. Nothing then reads ahead.
    """

    frames: Iterator[Frame]
    count: int | None = None
    files: tuple[Path, ...] = ()
    video: Path | None = None
    rate: Fraction = DEFAULT_RATE
    is_live: bool = False

    def index_of(self, mask: object) -> int:
        """The frame that a mask's file is named after, as movos names masks, or else the first."""
        stem = Path(mask).stem if isinstance(mask, str | os.PathLike) else ""
        if self.files:
            return next((index for index, file in enumerate(self.files) if file.stem == stem), 0)
        return index_named(stem) or 0
