"""Random access to a stream of frames. Those that must wait are kept on disk, so that memory stays flat."""

import itertools
import math
import pickle
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from movos.errors import MovosError
from movos.files import default_cache, writing_to
from movos.types import Frame, Source


class Spool:
    """A dict on disk. Its file has no name, so even a kill leaves nothing behind."""

    def __init__(self) -> None:
        self._offsets: dict[Hashable, int] = {}
        self._folder = default_cache()

    @cached_property
    def _file(self) -> IO[bytes]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        except OSError:
            # Only the second choice, as /tmp is often memory.
            self._folder = Path(tempfile.gettempdir())
            file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __contains__(self, key: Hashable) -> bool:
        return key in self._offsets

    def __setitem__(self, key: Hashable, item: object) -> None:
        offset = self._file.seek(0, 2)
        with writing_to(self._folder):
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._offsets[key] = offset

    def __getitem__(self, key: Hashable) -> Any:
        self._file.seek(self._offsets[key])
        return pickle.load(self._file)


class FrameStore:
    """A source's frames by index.

    A frame that has passed is read again from the source's start. For a source that cannot be reopened, `keeps_all`
    keeps every frame instead. If the source breaks, the frames end there, and `failure` says why.
    """

    def __init__(self, source: Source, keeps_all: bool = False) -> None:
        self.source, self.keeps_all = source, keeps_all
        self.count_read = 0
        self.failure: MovosError | None = None
        self._stream, self._position, self._held = source.frames, 0, Spool()

    def __getitem__(self, index: int) -> Frame:
        """Also keeps the frames that it passes on the way, for a backward pass."""
        if not 0 <= index < (len(self.source.files) or math.inf):
            raise MovosError(f"There is no frame {index}. Frames count from 0.")
        if (frame := self._get(index, keep=True)) is None:
            raise self.failure or MovosError(f"There is no frame {index}: the last frame is {self.count_read - 1}.")
        return frame

    def read(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        for index in itertools.count(start) if stop is None else range(start, stop):
            if (frame := self._get(index, self.keeps_all)) is None:
                return
            yield frame

    __iter__ = read

    def hold(self, frame: Frame) -> None:
        """Keeps a frame that was read, until `release`."""
        self._held[frame.index] = frame.without_masks()

    def release(self) -> None:
        if not self.keeps_all:
            self._held = Spool()

    def _get(self, index: int, keep: bool) -> Frame | None:
        if index in self._held:
            return self._held[index]
        if index < self._position:
            if self.source.reopen is None:
                raise MovosError(f"Frame {index} has passed, and this source cannot be read again.")
            self._stream, self._position = self.source.reopen().frames, 0
        try:
            for frame in self._stream:
                self._position += 1
                self.count_read = max(self.count_read, self._position)
                if keep and frame.index not in self._held:
                    self.hold(frame)
                if frame.index == index:
                    return frame
        except MovosError as error:
            self.failure = error
        return None
