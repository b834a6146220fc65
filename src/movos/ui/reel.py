"""The frames that the page looks at, in any order."""

import threading
from collections import OrderedDict
from collections.abc import Iterator

from movos.errors import MovosError
from movos.types import Frame, Source

_KEPT_BYTES = 200 * 10**6
# Up to so many frames ahead, decoding on is quicker than seeking.
_NEAR = 24


class Reel:
    """It keeps the latest frames, for stepping back. `count` is an estimate until the end has been reached."""

    def __init__(self, source: Source) -> None:
        assert source.frames_from is not None
        self._frames_from, self._lock = source.frames_from, threading.Lock()
        self._kept, self._position = OrderedDict[int, Frame](), 0
        self._stream: Iterator[Frame] = self._frames_from(0)
        self.count = source.count or sum(1 for _ in self._frames_from(0))

    def __getitem__(self, index: int) -> Frame:
        with self._lock:
            if index >= 0 and index not in self._kept:
                self._read_up_to(index)
            if index not in self._kept:
                raise MovosError(f"There is no frame {index}.")
            return self._kept[index]

    def _read_up_to(self, index: int) -> None:
        if not self._position <= index <= self._position + _NEAR:
            self._stream, self._position = self._frames_from(index), index
        for frame in self._stream:
            self._kept[frame.index], self._position = frame, frame.index + 1
            self.count = max(self.count, self._position)
            while len(self._kept) > max(2, _KEPT_BYTES // frame.image.nbytes):
                self._kept.popitem(last=False)
            if frame.index == index:
                return
        self.count = min(self.count, self._position)
