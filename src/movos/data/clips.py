"""What every data set boils down to: clips and stills. They name files, and read them only when asked."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from movos.errors import MovosError
from movos.files import fingerprint
from movos.media.masks import read_mask
from movos.media.numbering import check_same_start
from movos.media.pictures import pictures_by_stem
from movos.media.resizing import resize_mask


@dataclass(frozen=True)
class Still:
    """With `has_instances`, the mask is a palette of separate objects."""

    image: Path
    mask: Path
    has_instances: bool = False


@dataclass(frozen=True)
class Clip:
    """`frames` are in order, by stem. `masks` has the stems of the annotated ones. `flows` is a `JPEGFlows` folder.

    An evaluation sees one frame in `stride`, while flow still points to the very next one.
    """

    name: str
    frames: dict[str, Path]
    masks: dict[str, Path]
    flows: Path | None = None
    mask_reader: Callable[[Path], np.ndarray] = read_mask
    stride: int = 1

    @property
    def seen(self) -> list[str]:
        return list(self.frames)[:: self.stride]

    def thinned(self, stride: int) -> "Clip":
        if stride < 1:
            raise MovosError(f"stride={stride} leaves no frames. Use 1 for all of them, or more.")
        masks = {stem: self.masks[stem] for stem in list(self.frames)[::stride] if stem in self.masks}
        if not masks:
            raise MovosError(f"stride={stride} skips every annotated frame of {self.name}. Use 1 on this benchmark.")
        return replace(self, masks=masks, stride=stride)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(list(self.frames.values()))

    @cached_property
    def partners(self) -> dict[str, str]:
        """The frame that each frame's flow points to: the next one, or the previous one for the last."""
        stems = list(self.frames)
        return dict(zip(stems, [*stems[1:], stems[max(len(stems) - 2, 0)]], strict=True))

    def truth(self, stem: str, size: tuple[int, ...]) -> np.ndarray:
        """The mask of a frame, at that frame's `size`: YouTube-Objects has labels of other sizes."""
        mask = self.mask_reader(self.masks[stem])
        if mask.shape == size[1::-1] != size[:2]:
            raise MovosError(f"{self.masks[stem]} lies on its side. Turn it as its frame is shown.")
        return resize_mask(mask, size)


def frame_number(stem: str) -> str:
    """Pairs `frame0020`, `00020` and `cars1_20_gt`."""
    numbers = re.findall(r"\d+", stem)
    return str(int(numbers[-1])) if numbers else stem


def pair_clip(
    name: str,
    frame_folder: Path,
    masks: dict[str, Path],
    flows: Path | None = None,
    key: Callable[[str], str] = str,
    mask_reader: Callable[[Path], np.ndarray] = read_mask,
) -> Clip:
    """Pairs frames with `masks` by the `key` of their stems. Masks with no frame are strays, and are left out."""
    frames = pictures_by_stem(frame_folder)
    if not frames:
        raise MovosError(f"The sequence {name} has no frames in {frame_folder}. Put them there, one picture each.")
    by_key = {key(stem): path for stem, path in masks.items()}
    paired = {stem: by_key[key(stem)] for stem in frames if key(stem) in by_key}
    if not paired:
        raise MovosError(f"No mask of the sequence {name} is named like a frame in {frame_folder}. Add or rename them.")
    check_same_start(frames, masks, (frame_folder, next(iter(masks.values())).parent))
    return Clip(name, frames, paired, flows, mask_reader)


def repacked_clip(root: Path, relative: str, name: str | None = None, key: Callable[[str], str] = str) -> Clip:
    """A clip in the `JPEGImages`, `Annotations`, `JPEGFlows` layout of DAVIS and of TMO's repacks."""
    masks = pictures_by_stem(root / "Annotations" / relative)
    return pair_clip(name or relative, root / "JPEGImages" / relative, masks, root / "JPEGFlows" / relative, key)
