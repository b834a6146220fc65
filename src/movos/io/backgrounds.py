"""What goes behind a cut-out: the blurred scene, a colour, a picture or a video."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import ImageColor

from movos.errors import BrokenInputError, MovosError
from movos.imaging import region_around, resize
from movos.io import images
from movos.io.sources import open_source
from movos.types import Frame, Source

_BLUR = "blur"
# From a time in seconds and a frame's shape, to uint8 sRGB of that shape. Times must not go back.
Player = Callable[[Fraction, tuple[int, ...]], np.ndarray]


@dataclass(frozen=True)
class Background:
    """With no `source`, it is the scene itself, blurred. `files` are those that it reads."""

    source: Source | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def named(cls, text: str) -> "Background":
        """From `blur`, a colour of CSS, or a path."""
        word, path = text.strip().lower(), Path(text).expanduser()
        is_word = word == _BLUR or word in ImageColor.colormap or bool(re.fullmatch(r"#([\da-f]{3}){1,2}", word))
        if is_word and path.is_file():
            raise MovosError(f"The background {text} is also the name of a file here. Write ./{text}, or rename it.")
        if is_word:
            return cls() if word == _BLUR else cls(open_source([np.uint8([[ImageColor.getrgb(word)]])]))  # type: ignore[arg-type]
        if not path.exists():
            raise MovosError(
                f"The background {text} is no file and no colour. Give blur, a picture, a video, or a colour such as "
                "green or '#00b140'."
            )
        background = cls(source := open_source(path), (path, *source.files))
        next(background._looped())  # A file that cannot be read is refused before any work.
        return background

    def player(self) -> Player | None:
        if self.source is None:
            return None
        frames = self._looped()
        shown, upcoming = next(frames), next(frames, None)
        fitted: dict[tuple[int, ...], np.ndarray] = {}

        def picture_at(time: Fraction, shape: tuple[int, ...]) -> np.ndarray:
            nonlocal shown, upcoming, fitted
            # Containers round their times, so two videos of one rate may be a little apart.
            while upcoming and upcoming.time <= time + shown.duration / 4:
                shown, upcoming, fitted = upcoming, next(frames, None), {}
            if shape not in fitted:
                fitted = {shape: _covering(shown.image, shape)}
            return fitted[shape]

        return picture_at

    def _looped(self) -> Iterator[Frame]:
        """A lone picture comes once."""
        assert self.source is not None
        assert self.source.frames_from is not None
        start, files = Fraction(0), self.source.files
        try:
            while True:
                for frame in self.source.frames_from(0):
                    converted = images.to_srgb(
                        frame.image, images.colour_profile(files[frame.index]) if files else None
                    )
                    yield replace(frame, image=frame.image if converted is None else converted, time=start + frame.time)
                if frame.index == 0:
                    return
                start += frame.time + frame.duration
        except BrokenInputError as error:
            raise MovosError(f"The background cannot be used. {error}") from error


def _covering(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Its middle, scaled to fill the shape without stretching."""
    own = np.array(image.shape[:2])
    extent = np.rint(np.array(shape[:2]) * (own / shape[:2]).min())
    return resize(image[region_around(own / 2, extent, image.shape)], shape)
