"""Keeping what a run trains on apart from what it is tested on."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from movos.data.clips import Clip
from movos.errors import MovosError
from movos.files import file_hash


def check_apart(training: Sequence[Clip], test: Sequence[Clip]) -> None:
    """Refuses a test frame that is a copy of a training frame, whatever its name and its place in the video."""
    by_size = defaultdict[int, list[Path]](list)
    for clip in training if test else ():
        for path in clip.frames.values():
            by_size[path.stat().st_size].append(path)

    @cache
    def by_content(size: int) -> dict[str, Path]:
        return {file_hash(path): path for path in by_size[size]}

    for clip in test:
        for stem, mask in clip.masks.items():
            path = clip.frames[stem]
            twins = by_content(path.stat().st_size)
            # Unrelated videos may share a frame with no object, such as a black one.
            if twins and (twin := twins.get(file_hash(path))) and clip.mask_reader(mask).any():
                raise MovosError(
                    f"{clip.name} is in both the training data and the benchmark: {path} is the same as {twin}. "
                    "Train on another split."
                )
