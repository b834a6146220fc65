"""Numbering a video's frames from its packets, which is far quicker than decoding them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from movos.errors import BrokenInputError
from movos.io.container import DamageWatch, continuous_packets, is_mp4, open_container, start_time

# No codec stores a frame more than this many places from where it is shown.
_REORDERING = 32
_TRIAL_FRAMES = 4


class FrameTable:
    """The times of a video's frames, as far as they have been asked for. An answer of None means: decode to find out.

    That is so beyond any damage, and for files whose packets do not tell, such as AVI and MPEG-TS.
    """

    def __init__(self, path: Path, stream_index: int, rate: Fraction) -> None:
        self.path, self.stream_index, self.rate = path, stream_index, rate
        self._ticks, self._keyframes = list[int](), list[int]()
        self._time_base, self._start, self._is_complete = Fraction(1), Fraction(0), False
        self._scan = self._scanned()

    def time_of(self, index: int) -> Fraction | None:
        """In seconds on the file's own clock."""
        self._scan_while(lambda: self._count <= index)
        return self._ticks[index] * self._time_base if index < self._count else None

    def index_at(self, seconds: Fraction) -> int | None:
        """Of the first frame that starts so long after the video's start, or later."""

        def place() -> int:
            return bisect_left(self._ticks, (self._start + seconds) / self._time_base)

        self._scan_while(lambda: self._count <= place())
        return place() if self._is_complete or place() < self._count else None

    def keyframe_before(self, index: int) -> int | None:
        """The timestamp to seek to for this frame."""
        if self.time_of(index) is None:
            return None
        earlier = bisect_right(self._keyframes, self._ticks[index])
        return self._keyframes[earlier - 1] if earlier else None

    def ends_before(self, index: int) -> bool:
        return self.time_of(index) is None and self._is_complete

    @property
    def _count(self) -> int:
        """Of the frames whose numbers no later packet can change."""
        return len(self._ticks) - (0 if self._is_complete else _REORDERING)

    def _scan_while(self, is_needed: Callable[[], bool]) -> None:
        while is_needed() and next(self._scan, False):
            pass

    def _scanned(self) -> Iterator[bool]:
        with suppress(BrokenInputError), open_container(self.path) as container:
            stream: Any = container.streams[self.stream_index]
            can_seek = is_mp4(container) or "matroska" in container.format.name
            # VP8 has packets that show no frame.
            if not can_seek or stream.codec_context.name == "vp8":
                return
            self._time_base, self._start = stream.time_base, start_time(container)
            watch, decoded = DamageWatch(container, stream, self.rate), list[int | None]()
            for packet in continuous_packets(container):
                watch.note_packet(packet)
                watch.undecoded.clear()
                if watch.is_damaged:
                    return
                if packet.stream.index != stream.index or not packet.size:
                    continue
                if len(decoded) < _TRIAL_FRAMES:
                    decoded += [picture.pts for picture in packet.decode()]
                if not packet.is_discard and not self._add(packet):
                    return
                # Where the first frames cannot be decoded, or a packet is half a frame, packets give a wrong count.
                if len(self._ticks) == _REORDERING and decoded != self._ticks[: max(len(decoded), 1)]:
                    return
                yield True
            self._is_complete = decoded == self._ticks[: max(len(decoded), 1)] and not watch.is_incomplete(self.path)

    def _add(self, packet: av.Packet) -> bool:
        """False if the packet has no time of its own."""
        if packet.pts is None or packet.pts in self._ticks[-_REORDERING:]:
            return False
        insort(self._ticks, packet.pts)
        if packet.is_keyframe:
            insort(self._keyframes, packet.pts)
        return True
