"""Keeping what a run trains on apart from what it is tested on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps
from scipy.spatial import KDTree

from movos.data.clips import Clip
from movos.errors import MovosError
from movos.imaging import limit_side
from movos.io.images import as_shown, open_image, read_image

# Encoding an image again moves its thumbnail's grey levels, and its object's on average, by less than these.
_THUMBNAIL_NOISE, _OBJECT_NOISE = 6, 3


def check_apart(training: Sequence[Clip], test: Sequence[Clip]) -> None:
    """Refuses a test frame that is also a training frame, whatever its name, format and size."""
    if not (training and test):
        return
    trained = [path for clip in training for path in clip.frames.values()]
    tested = [(clip, stem) for clip in test for stem in clip.masks]
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        thumbnails = np.array(list(pool.map(_thumbnail, trained + [clip.frames[stem] for clip, stem in tested])))
    tree = KDTree(thumbnails[: len(trained)])
    # Under a fixed camera many thumbnails are alike, so the nearest may not be the twin.
    _, nearest = tree.query(thumbnails[len(trained) :], k=3, p=np.inf, distance_upper_bound=_THUMBNAIL_NOISE)
    for (clip, stem), places in zip(tested, np.asarray(nearest), strict=True):
        for twin in (trained[place] for place in places if place < len(trained)):
            if _shows_same_object(clip, stem, twin):
                raise MovosError(
                    f"{clip.name} is in both the training data and the benchmark: {clip.frames[stem]} is the same "
                    f"image as {twin}. Train on another split."
                )


def _thumbnail(path: Path) -> np.ndarray:
    with open_image(path) as opened:
        opened.draft("RGB", (96, 96))  # A JPEG is then decoded at a fraction of its size.
        image, _ = as_shown(ImageOps.exif_transpose(opened), path)
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (8, 8), interpolation=cv2.INTER_AREA).ravel()


def _shows_same_object(clip: Clip, stem: str, other: Path) -> bool:
    """Unrelated videos may share a scene, or a frame with no object, such as a black one."""
    greys = [cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY) for path in (clip.frames[stem], other)]
    size = limit_side(min(greys, key=np.size), 320).shape[::-1]
    ground_truth = clip.ground_truth(stem, greys[0].shape).astype(np.float32)
    one, two, weights = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (*greys, ground_truth))
    difference = np.abs(cv2.blur(one.astype(np.float32) - two, (3, 3)))
    return bool(weights.any() and np.average(difference, weights=weights) < _OBJECT_NOISE)
