"""What every data set boils down to: clips and stills. They name files, and read them only when asked."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from movos.errors import MovosError
from movos.files import fingerprint
from movos.imaging import resize_mask
from movos.io.images import check_same_start, images_by_stem
from movos.io.masks import MaskReader, read_object_ids


@dataclass(frozen=True)
class Still:
    """With `has_instances`, the mask is a palette of separate objects. `reading` is `MaskReader`'s."""

    image: Path
    mask: Path
    has_instances: bool = False
    reading: str = "auto"

    def object_ids(self) -> np.ndarray:
        return MaskReader([self.mask], self.reading)(self.mask)


@dataclass(frozen=True)
class Clip:
    """`frames` are in order, by stem. `masks` has the stems of the annotated ones. `flows` is a `JPEGFlows` folder.

    An evaluation sees one frame in `stride`, while flow points `flow_gap` frames ahead whatever the stride.
    `mask_reader` gives a mask file's object ids. With `has_gaps`, the frames between the annotated ones are missing.
    With `stretches_masks`, a mask may have another aspect ratio than its frame.
    """

    name: str
    frames: dict[str, Path]
    masks: dict[str, Path]
    flows: Path | None = None
    mask_reader: Callable[[Path], np.ndarray] = read_object_ids
    stride: int = 1
    has_gaps: bool = False
    stretches_masks: bool = False
    flow_gap: int = 1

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
        """The frame that each frame's flow points to: a later one, or near the end an earlier one."""
        self.check_no_gaps("Flow")
        stems = list(self.frames)
        gap = min(self.flow_gap, len(stems) // 2)
        return {stem: stems[at + gap if at + gap < len(stems) else at - gap] for at, stem in enumerate(stems)}

    def check_no_gaps(self, method: str) -> None:
        if self.has_gaps:
            raise MovosError(
                f"{method} needs neighbouring frames, but this copy of {self.name} holds only the annotated ones, as "
                "TMO's repack does. Use the original download, or test the network alone with flow=precomputed."
            )

    def ground_truth(self, stem: str, size: tuple[int, ...]) -> np.ndarray:
        """The bool mask of a frame, at that frame's `size`."""
        return resize_mask(self._fitting_ids(stem, size) > 0, size)

    def object_ids(self, stem: str, size: tuple[int, ...]) -> np.ndarray:
        """The same with the objects kept apart."""
        return cv2.resize(self._fitting_ids(stem, size), size[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def _fitting_ids(self, stem: str, size: tuple[int, ...]) -> np.ndarray:
        path, (height, width) = self.masks[stem], size[:2]
        ids = self.mask_reader(path).astype(np.uint8, copy=False)
        if ids.shape == (width, height) != (height, width):
            raise MovosError(f"{path} lies on its side. Turn it as its frame is shown.")
        # Resized copies round their sides, as 1920x1080 becomes 854x480 or 864x480.
        stretch = ids.shape[1] / ids.shape[0] / (width / height)
        if abs(stretch - 1) > max(0.02, 1 / min(ids.shape)) and not self.stretches_masks:
            raise MovosError(
                f"{path} is {ids.shape[1]}x{ids.shape[0]}, but its frame is {width}x{height}, so it may be cropped or "
                "padded. Save it at its frame's size."
            )
        return ids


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
    reading: str = "auto",
) -> Clip:
    """Pairs frames with `masks` by the `key` of their stems. Masks with no frame are strays, and are left out."""
    frames = images_by_stem(frame_folder)
    if not frames:
        raise MovosError(f"The sequence {name} has no frames in {frame_folder}. Put them there, one image each.")
    by_key = {key(stem): path for stem, path in masks.items()}
    paired = {stem: by_key[key(stem)] for stem in frames if key(stem) in by_key}
    if not paired:
        raise MovosError(f"No mask of the sequence {name} is named like a frame in {frame_folder}. Add or rename them.")
    check_same_start(frames, masks, (frame_folder, next(iter(masks.values())).parent))
    return Clip(name, frames, paired, flows, MaskReader(list(paired.values()), reading))


def repacked_clip(
    root: Path, relative: str, name: str | None = None, key: Callable[[str], str] = str, reading: str = "binary"
) -> Clip:
    """A clip in the `JPEGImages`, `Annotations`, `JPEGFlows` layout of DAVIS and of TMO's repacks."""
    frames, masks, flows = (root / part / relative for part in ("JPEGImages", "Annotations", "JPEGFlows"))
    return pair_clip(name or relative, frames, images_by_stem(masks), flows, key, reading)


def sparse_repacked_clip(root: Path, relative: str, key: Callable[[str], str] = str, reading: str = "binary") -> Clip:
    """The same for a set that annotates few frames. If every frame has a mask, the others were left out."""
    clip = repacked_clip(root, relative, key=key, reading=reading)
    return replace(clip, has_gaps=len(clip.masks) == len(clip.frames) > 1)
