"""Model-labelled segments of stills: single people, parts, and things in the background, which DUTS never marks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from movos.data.clips import Still
from movos.files import fingerprint
from movos.imaging import resize, resize_mask, to_frame
from movos.io.images import read_image, write_image
from movos.metrics.measures import region_similarity
from movos.models.hub import pretrained_file
from movos.parallel import ordered_map
from movos.progress import track
from movos.runtime.program import Program, Runner
from movos.runtime.runtime import Runtime
from movos.tracking.sam2 import REPOSITORY

_SIZE = 448
_POINTS_ON_OBJECT, _POINTS_OFF_OBJECT = 6, 4
# One PNG holds a still's segments, each in one bit.
_MOST_SEGMENTS = 8
_LEAST_PREDICTED_IOU, _LEAST_STABILITY, _SAME_SEGMENT = 0.7, 0.85, 0.8
_LEAST_AREA, _MOST_AREA = 0.004, 0.4


class SamSegments:
    """SAM 2.1's confident masks for random points, kept in the `cache` folder."""

    def __init__(self, cache: Path) -> None:
        self.folder = cache / "segments"

    def fill(self, stills: Sequence[Still], device: str) -> None:
        if not (missing := [still for still in stills if not self._path(still).is_file()]):
            return

        def build() -> Any:
            from movos.models.sam2 import PointSegmenter, load_sam2

            return PointSegmenter(load_sam2(pretrained_file(True, REPOSITORY).parent, _SIZE))

        runtime = Runtime(device)
        sam = runtime.load(Program(build), runtime.workers)
        labelled = ordered_map(partial(_label, sam), missing, runtime.workers)
        for still, bits in zip(track(missing, "Labelling stills", unit="image"), labelled, strict=True):
            write_image(self._path(still), bits)

    def __getitem__(self, still: Still) -> list[np.ndarray]:
        """Bool masks at the image's size. They may overlap."""
        bits = read_image(self._path(still))[..., 0]
        return [bits & (1 << bit) > 0 for bit in range(int(bits.max()).bit_length())]

    def _path(self, still: Still) -> Path:
        return self.folder / f"{fingerprint(still.image, still.mask)}.png"


def _label(sam: Runner, still: Still) -> np.ndarray:
    image = read_image(still.image)
    salient = resize_mask(still.object_ids() > 0, (_SIZE // 4,) * 2)
    points = _random_points(salient, np.random.default_rng([*still.image.name.encode()]))
    square = cv2.resize(resize(image, tuple(np.minimum(image.shape[:2], _SIZE))), (_SIZE, _SIZE))
    logits, predicted_ious = sam(square[None], 4 * points + 2)

    segments: list[np.ndarray] = []
    for each, predicted_iou in zip(logits.reshape(-1, *salient.shape), predicted_ious.ravel(), strict=True):
        is_sure = predicted_iou > _LEAST_PREDICTED_IOU and (each > 1).sum() > _LEAST_STABILITY * (each > -1).sum()
        known = [salient, *(segment > 0 for segment in segments)]
        is_new = all(region_similarity(each > 0, mask) < _SAME_SEGMENT for mask in known)
        if is_sure and is_new and _LEAST_AREA < (each > 0).mean() < _MOST_AREA:
            segments.append(each)

    bits = np.zeros(image.shape[:2], np.uint8)
    for bit, segment in enumerate(segments[:_MOST_SEGMENTS]):
        bits[to_frame(segment, image.shape) > 0] |= 1 << bit
    return bits


def _random_points(salient: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(P, 2) float32 (x, y), first on the salient object and then off it."""
    points = []
    for mask, count in [(salient, _POINTS_ON_OBJECT), (~salient, _POINTS_OFF_OBJECT)]:
        pixels = np.argwhere(mask if mask.any() else ~mask)
        points.append(rng.choice(pixels, count)[:, ::-1])
    return np.concatenate(points).astype(np.float32)
