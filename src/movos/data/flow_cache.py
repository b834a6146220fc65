"""The flow pictures of a data set: computed once, and kept outside the data folder."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from movos.data.clips import Clip
from movos.errors import MovosError
from movos.files import fingerprint
from movos.flow.estimators import FlowEstimator, Precomputed, Raft
from movos.media.pictures import read_picture, write_picture
from movos.progress import track

FORMAT_VERSION = 1


class FlowCache:
    """Files are `cache/flow/ESTIMATOR-HASH/CLIP-HASH/STEM.png`.

    The hashes cover the estimator's settings and the clip's frames, so a change to either finds no stale picture.
    """

    def __init__(self, estimator: FlowEstimator, cache: str | Path) -> None:
        self.estimator = estimator
        own_weights = [Path(estimator.weights)] if isinstance(estimator, Raft) and estimator.weights else []
        key = fingerprint(FORMAT_VERSION, estimator.describe(), *filter(Path.is_file, own_weights))
        self.folder = Path(cache).expanduser() / "flow" / f"{estimator.name}-{key}"

    def picture(self, clip: Clip, stem: str) -> np.ndarray:
        path = self.path(clip, stem)
        return read_picture(path) if path.is_file() else self._compute(clip, stem)

    def path(self, clip: Clip, stem: str) -> Path:
        if not isinstance(self.estimator, Precomputed):
            return self.folder / f"{clip.name}-{clip.fingerprint}" / f"{stem}.png"
        choices = [clip.flows / f"{stem}{suffix}" for suffix in (".jpg", ".png")] if clip.flows else []
        if path := next(filter(Path.is_file, choices), None):
            return path
        raise MovosError(
            f"flow=precomputed, but frame {stem} of {clip.name} has no picture in {clip.flows or 'JPEGFlows'}. "
            "Use TMO's repack of the data set, or compute the flow with flow=raft or flow=dis."
        )

    def fill(self, frames: Iterable[tuple[Clip, str]], workers: int | None = None) -> int:
        """Computes the missing pictures in parallel, and returns how many there were."""
        missing = [frame for frame in frames if not self.path(*frame).is_file()]
        with ThreadPoolExecutor(workers or cv2.getNumberOfCPUs()) as pool:
            # A finished job keeps its result, so it must not be the picture.
            done = pool.map(lambda frame: self._compute(*frame).size > 0, missing)
            return sum(track(done, f"Flow ({self.estimator.name})", len(missing)))

    def _compute(self, clip: Clip, stem: str) -> np.ndarray:
        paths = clip.frames[stem], clip.frames[clip.partners[stem]]
        first, second = map(read_picture, paths)
        if first.shape != second.shape:
            raise MovosError(f"{paths[0]} and {paths[1]} differ in size. Give a sequence's frames one size.")
        picture = self.estimator.picture(first, second)
        write_picture(self.path(clip, stem), picture)
        return picture
