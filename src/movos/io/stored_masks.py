"""A video's frames with masks that were stored earlier, and perhaps corrected since."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from movos.errors import BrokenInputError, MovosError
from movos.io.image_writer import HIGH_IDS
from movos.io.images import IMAGE_SUFFIXES, frame_name, index_named, open_image
from movos.io.masks import MaskReader, masks_by_stem
from movos.types import ABSENT, SegmentedFrame, Source


class StoredMasks:
    """`path` is a folder of masks that are named after their frames or, for one image, a file.

    Masks that do not fit the `source` are refused at once. `reading` is `MaskReader`'s.
    """

    def __init__(self, path: Path, source: Source, reading: str = "auto") -> None:
        self._path, self._source = path, source
        if path.is_dir():
            self.files = masks_by_stem(path)
        elif path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES and len(source.files) == 1:
            self.files = {source.files[0].stem: path}
        else:
            raise MovosError(f"{path} is no folder of masks. Give one, such as `movos segment INPUT -o masks` writes.")
        self._check_names()
        self._read = MaskReader(self.files.values(), reading, "--masks-kind KIND")
        self._has_ids = any([_has_palette(file) or self._read(file).max() > 1 for file in self.files.values()])  # noqa: C419

    def results(self) -> Iterator[SegmentedFrame]:
        assert self._source.frames_from is not None
        for frame in self._source.frames_from(self._source.first):
            if frame.name not in self.files:
                raise self._missing(frame.name)
            if (labels := self._read(file := self.files[frame.name])).shape != frame.image.shape[:2]:
                sizes = [f"{each.shape[1]}x{each.shape[0]}" for each in (labels, frame.image)]
                raise MovosError(f"{file} is {sizes[0]}, but its frame is {sizes[1]}. Is it the right video?")
            logits = np.where(labels > 0, -ABSENT, ABSENT)
            yield frame.with_masks(logits, object_ids=labels if self._has_ids else None, high_ids=_high_ids(file))

    def _check_names(self) -> None:
        source = self._source
        if source.files:
            names = [file.stem for file in source.files[source.first :][: source.count]]
        else:
            last = max([source.first, *filter(None, map(index_named, self.files))])
            names = [frame_name(index) for index in range(source.first, self._last_frame(last) + 1)]
        if missing := next((name for name in names if name not in self.files), None):
            raise self._missing(missing)

    def _last_frame(self, last_masked: int) -> int:
        """The last that needs a look. A video's count of frames is only an estimate, so this reads the frames there."""
        source = self._source
        assert source.frames_from is not None
        with suppress(BrokenInputError):
            if beyond := list(islice(source.frames_from(last_masked), 2)):
                return beyond[-1].index
            if source.origin is None:
                raise MovosError(f"{self._path} has masks up to frame {last_masked}, but the video ends before that.")
        return source.first

    def _missing(self, name: str) -> MovosError:
        fix = "Name each mask after its frame. For masks of a part, give the same --start and --end"
        return MovosError(f"{self._path} has no mask for frame {name}. {fix}.")


def _high_ids(path: Path) -> tuple[int, ...]:
    with open_image(path) as image:
        return tuple(int(each) for each in image.info.get(HIGH_IDS, "").split() if each.isdecimal())


def _has_palette(path: Path) -> bool:
    with open_image(path) as image:
        return image.mode == "P" and (image.getpalette() or [])[3:6] == [128, 0, 0]
