"""Random access to a stream of frames. Those that must wait are kept on disk, so that memory stays flat."""

import itertools
import pickle
import tempfile
import weakref
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from movos.errors import MovosError
from movos.files import default_cache, writing_to
from movos.types import Frame, Source

# Up to so many frames ahead, decoding on is quicker than seeking.
_NEAR = 32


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

    def get(self, key: Hashable) -> Any:
        return self[key] if key in self._offsets else None


class FrameStore:
    """A source's frames by index. `first` is the lowest, and `end` is one more than the highest that has been read.

    A frame that has passed is read again. For a source that cannot do that, `keeps_all` keeps every frame instead.
    If the source breaks, the frames end there, and `failure` says why. `before_reading` is told each index that
    is asked for, and may wait or raise.
    """

    def __init__(self, source: Source, keeps_all: bool = False) -> None:
        self.source, self.keeps_all = source, keeps_all
        self.first = self.end = self._position = source.first
        self.failure: MovosError | None = None
        self._stream, self._held, self._run_up = source.frames, Spool(), Spool()
        self._latest: Frame | None = None
        self.before_reading: Callable[[int], None] = lambda _: None

    def __getitem__(self, index: int) -> Frame:
        """For any order of frames, backwards too. Refuses one that does not exist."""
        if index < self.first:
            first = f"The chosen part starts at frame {self.first}" if self.first else "Frames count from 0"
            raise MovosError(f"There is no frame {index}. {first}.")
        if (frame := self._get(index, is_random=True)) is None:
            has_seen_last = self._latest is not None and self._latest.index + 1 == self._position
            last = f"the last frame is {self.end - 1}" if has_seen_last else "the video ends before it"
            raise self.failure or MovosError(f"There is no frame {index}: {last}.")
        return frame

    def get(self, index: int) -> Frame | None:
        """For frames in order. None follows the last."""
        return self._get(index, is_random=False)

    def read(self, start: int | None = None, stop: int | None = None) -> Iterator[Frame]:
        for index in itertools.count(self.first if start is None else start):
            if index == stop or (frame := self.get(index)) is None:
                return
            yield frame

    __iter__ = read

    def hold(self, frame: Frame) -> None:
        """Keeps a frame that was read, until `release`."""
        if frame.index not in self._held:
            self._held[frame.index] = frame.without_masks()

    def release(self) -> None:
        if not self.keeps_all:
            self._held = Spool()

    def _get(self, index: int, is_random: bool) -> Frame | None:
        self.before_reading(index)
        if self._latest and self._latest.index == index:
            return self._latest
        for spool in (self._held, self._run_up):
            if index in spool:
                return spool[index]
        goes_back = is_random and index < self._position
        self._seek(index, goes_back)
        try:
            for frame in self._stream:
                self._latest, self._position = frame, frame.index + 1
                self.end = max(self.end, self._position)
                if self.keeps_all or (is_random and self.source.frames_from is None):
                    self.hold(frame)
                elif goes_back:
                    self._run_up[frame.index] = frame
                if frame.index == index:
                    return frame
        except MovosError as error:
            self.failure = error
        return None

    def _seek(self, index: int, goes_back: bool) -> None:
        if self.source.frames_from is None:
            if index < self._position:
                raise MovosError(f"Frame {index} has passed, and this source cannot be read again.")
            return
        # Not beyond the end, so that a refusal can name the last frame.
        start = min(index, self.first + self.source.count - 1) if self.source.count else index
        if goes_back:
            # A backward pass will want the frames before this one. The run-up grows with the index, since some
            # files must be decoded from the top each time.
            start, self._run_up = max(self.first, index - max(_NEAR, index // 16)), Spool()
        if index < self._position or start > self._position + _NEAR:
            self._stream, self._position = self.source.frames_from(start), start
