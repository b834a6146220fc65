"""The masks that have been solved so far. They lie on disk, so that memory does not grow with the video."""

import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from movos.files import default_cache, replacing
from movos.tracking.doubts import Doubts
from movos.types import SegmentedFrame

UNSOLVED, SOLVED, STALE = range(3)


class Results:
    """Each object has one of the three states in each frame."""

    def __init__(self) -> None:
        default_cache().mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix="ui-", dir=default_cache())
        self._states, self._lock = defaultdict[int, bytearray](bytearray), threading.Lock()
        self.doubts = Doubts()

    def close(self) -> None:
        self._folder.cleanup()

    def store(self, result: SegmentedFrame, object_ids: Collection[int], state: int = SOLVED) -> None:
        with replacing(self._path(result.index)) as scratch:
            scratch.write_bytes(cv2.imencode(".png", result.labels)[1].tobytes())
        with self._lock:
            for states in map(self._states.__getitem__, object_ids):
                states.extend(bytes(max(result.index + 1 - len(states), 0)))
                states[result.index] = state

    def labels(self, index: int, object_ids: Collection[int]) -> np.ndarray | None:
        """With those of these objects that have been solved there."""
        if not (known := [each for each in object_ids if self.state(each, index) != UNSOLVED]):
            return None
        table = np.zeros(256, np.uint8)
        table[known] = known
        return cv2.LUT(np.asarray(cv2.imdecode(np.fromfile(self._path(index), np.uint8), cv2.IMREAD_GRAYSCALE)), table)

    def state(self, object_id: int, index: int) -> int:
        states = self._states.get(object_id, b"")
        return states[index] if index < len(states) else UNSOLVED

    def mark(self, object_id: int, state: int, frames: slice = slice(None)) -> None:
        """Sets the frames that have a mask to `STALE`, or forgets them with `UNSOLVED`."""
        with self._lock:
            states = self._states[object_id]
            states[frames] = states[frames].translate(bytes([UNSOLVED, *[state] * 255]))

    def stretches(self, object_id: int) -> list[tuple[int, int, int]]:
        """(first frame, frame after the last, state), but for the unsolved."""
        with self._lock:
            states = np.frombuffer(bytes(self._states[object_id]), np.uint8)
        edges = np.flatnonzero(np.diff(states, prepend=UNSOLVED, append=UNSOLVED)).tolist()
        return [(start, stop, int(states[start])) for start, stop in pairwise(edges) if states[start] != UNSOLVED]

    def _path(self, index: int) -> Path:
        return Path(self._folder.name) / f"{index}.png"
