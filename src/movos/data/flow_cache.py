"""The flow images of a data set: computed once, and kept outside the data folder."""

import copy
import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from movos.data.clips import Clip
from movos.errors import MovosError
from movos.files import fingerprint
from movos.flow.estimators import FlowEstimator, Precomputed, Raft
from movos.io.images import open_image, read_image, write_image
from movos.progress import track

log = logging.getLogger(__name__)
FORMAT_VERSION = 1


class FlowCache:
    """Files are `cache/flow/ESTIMATOR-HASH/CLIP-HASH/STEM.png`.

    The hashes cover the estimator's settings and the clip's frames, so a change to either finds no stale image.
    """

    def __init__(self, estimator: FlowEstimator, cache: str | Path) -> None:
        self.estimator, self.cache = estimator, Path(cache).expanduser()
        own_weights = [Path(estimator.weights)] if isinstance(estimator, Raft) and estimator.weights else []
        key = fingerprint(FORMAT_VERSION, estimator.describe(), *filter(Path.is_file, own_weights))
        self.folder = self.cache / "flow" / f"{estimator.name}-{key}"

    def on(self, device: str) -> "FlowCache":
        """The same cache, with what it lacks computed on `device`."""
        moved = copy.copy(self)
        moved.estimator = self.estimator.on(device)
        return moved

    def image(self, clip: Clip, stem: str) -> np.ndarray:
        path = self.path(clip, stem)
        if self._holds(path):
            return read_image(path)
        image = self._compute(clip, stem)
        # A cache that cannot be written only costs time.
        with suppress(OSError):
            write_image(path, image)
        return image

    def path(self, clip: Clip, stem: str) -> Path:
        if not isinstance(self.estimator, Precomputed):
            gap = f"-gap{clip.flow_gap}" if clip.flow_gap > 1 else ""
            return self.folder / f"{clip.name}-{clip.fingerprint}{gap}" / f"{stem}.png"
        choices = [clip.flows / f"{stem}{suffix}" for suffix in (".jpg", ".png")] if clip.flows else []
        if path := next(filter(Path.is_file, choices), None):
            return path
        raise MovosError(
            f"flow=precomputed, but frame {stem} of {clip.name} has no image in {clip.flows or 'JPEGFlows'}. "
            "Use TMO's repack of the data set, or compute the flow with flow=raft or flow=dis."
        )

    def fill(self, frames: Iterable[tuple[Clip, str]], workers: int | None = None, must_store: bool = True) -> int:
        """Computes the missing and damaged images in parallel, and returns how many there were."""
        missing = [frame for frame in frames if not self._holds(self.path(*frame))]
        try:
            with ThreadPoolExecutor(workers or cv2.getNumberOfCPUs()) as pool:
                stored = pool.map(lambda frame: write_image(self.path(*frame), self._compute(*frame)), missing)
                return sum(1 for _ in track(stored, f"Flow ({self.estimator.name})", len(missing)))
        except OSError as error:
            problem = f"Cannot write flow to {self.folder} ({error.strerror})."
            if must_store:
                raise MovosError(f"{problem} Choose another folder with paths.cache=FOLDER.") from error
            log.warning("%s It is computed each time that it is needed.", problem)
            return 0

    def _holds(self, path: Path) -> bool:
        if isinstance(self.estimator, Precomputed):
            return True
        # Decoding skips a PNG's checksums, so damage in its middle could pass for flow.
        with suppress(MovosError), open_image(path) as image:
            image.verify()
            return True
        return False

    def _compute(self, clip: Clip, stem: str) -> np.ndarray:
        paths = clip.frames[stem], clip.frames[clip.partners[stem]]
        first, second = map(read_image, paths)
        if first.shape != second.shape:
            raise MovosError(f"{paths[0]} and {paths[1]} differ in size. Give a sequence's frames one size.")
        return self.estimator.image(first, second)
