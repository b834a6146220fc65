"""A video file's packets on one continuous clock, and the frames that damage has cost."""

import heapq
import struct
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from statistics import median_low
from typing import Any

import av

from movos.errors import BrokenInputError

# In seconds, as in the ffmpeg command: a step back or forward by more than this is a new recording, not a pause.
_JITTER, _LONGEST_PAUSE = Fraction(1, 100), 10
_LONGEST_STEP = Fraction(1, 10)
# Each of our options is for one kind of file, and the others do not use it.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)
# A packet that was read from a file, and so has a stream, unlike PyAV's type.
Demuxed = Any


@contextmanager
def open_container(path: Path) -> Iterator[av.container.InputContainer]:
    """Whatever FFmpeg fails at while the file is open is told as a fault of that file."""
    # An absolute path keeps FFmpeg from reading `take:2.mp4` as a protocol. Nor is `%d` a pattern.
    # Transport streams that were joined may number their tracks differently.
    options = {"pattern_type": "none", "protocol_whitelist": "file", "merge_pmt_versions": "1"}
    try:
        with av.open(str(path.resolve()), container_options=options) as container:
            yield container
    except av.FFmpegError as error:
        raise BrokenInputError(f"FFmpeg cannot read {path} ({error.strerror}). Is it a whole video file?") from error


def start_time(container: av.container.InputContainer) -> Fraction:
    return Fraction(container.start_time or 0, av.time_base)


def is_mp4(container: av.container.InputContainer) -> bool:
    """MP4 or QuickTime, whose header lists every frame with its time and its place in the file."""
    return "mp4" in container.format.name


def is_broadcast(container: av.container.InputContainer) -> bool:
    """A format such as MPEG-TS, which has no header and whose clock may jump."""
    return bool(av.format.Flags(container.format.flags) & av.format.Flags.ts_discont)


def stores_shown_times(container: av.container.InputContainer) -> bool:
    """AVI and WMV store the order of decoding alone, so the times at which frames are shown are FFmpeg's guesses."""
    return container.format.name not in {"avi", "asf"}


def continuous_packets(container: av.container.InputContainer) -> Iterator[Demuxed]:
    """Every stream's packets. Where the clock jumps, as between joined recordings, all move by the same amount."""
    offsets: dict[int, Fraction] = {}
    latest_offset = Fraction(0)
    # Each stream's previous packet, in seconds on the continuous clock.
    starts: dict[int, Fraction] = {}
    ends: dict[int, Fraction] = {}
    may_jump = is_broadcast(container)
    for packet in _packets(container):
        if may_jump and packet.dts is not None and packet.stream.type in {"video", "audio"}:
            index, time = packet.stream.index, packet.dts * packet.time_base
            offset = offsets.get(index, latest_offset)
            if index in starts and not starts[index] - _JITTER < time + offset < max(ends.values()) + _LONGEST_PAUSE:
                another_stream_jumped_first = offset != latest_offset and abs(time + latest_offset - ends[index]) < 2
                if not another_stream_jumped_first:
                    latest_offset = ends[index] - time
                offset = latest_offset
            # A stream may state too short a duration, so the step from the previous packet counts too.
            step = min(time + offset - starts.get(index, time + offset), _LONGEST_STEP)
            offsets[index], starts[index] = offset, time + offset
            ends[index] = starts[index] + max((packet.duration or 0) * packet.time_base, step)
            ticks = round(offset / packet.time_base)
            packet.dts += ticks
            packet.pts = None if packet.pts is None else packet.pts + ticks
        yield packet


def _packets(container: av.container.InputContainer) -> Iterator[Demuxed]:
    # Once the known streams have ended, PyAV stumbles over any that appeared midway.
    with suppress(IndexError):
        yield from container.demux()


# The most bytes that lie between two packets of a whole file. WMV pads its blocks, which are of 8 kB at most.
_LONGEST_HEADER = {"matroska,webm": 128, "flv": 128, "asf": 8192}
_AVI_HEADER = 8
_MATROSKA, _SEGMENT = bytes.fromhex("1a45dfa3"), bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES, _FLV_FILE_SIZE = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"), b"\x08filesize\x00"


class DamageWatch:
    """A gap in time is a loss only near a sign of damage. Anywhere else it is a variable frame rate.

    Times are in seconds, on the file's own clock.
    """

    def __init__(self, container: av.container.InputContainer, stream: Any, rate: Fraction) -> None:
        self.container, self.stream, self.rate = container, stream, rate
        self.stated_length = Fraction(container.duration or 0, av.time_base)
        self.is_packed = container.format.name in _LONGEST_HEADER
        # AVI numbers frames by counting them, so after a loss only its index has the true times.
        listed = stream.index_entries if container.format.name == "avi" else ()
        self.listed = deque((entry.pos + _AVI_HEADER, entry.timestamp) for entry in listed)
        self.has_full_index = is_mp4(container) or bool(self.listed)
        # Damage spreads from where it is found to the next whole keyframe, whose time is `recovery`.
        self.is_damaged = self.packets_are_missing = self.follows_corrupt = False
        self.recovery: Fraction | None = None
        self.undecoded: list[Fraction] = []
        self.latest: Fraction | None = None
        self.intervals: deque[Fraction] = deque(maxlen=9)
        self.replaced: deque[Fraction] = deque(maxlen=64)
        self.packets = self.keyframes = self.bytes_read = 0
        self.end_time, self.ends_short = Fraction(0), False

    def note_packet(self, packet: Demuxed) -> None:
        """Takes the packets of all streams, and mends the time of an AVI's."""
        if not packet.size:
            # Damage at the end of the file has no later packet to show that bytes were skipped.
            if self._ends_early():
                self.note_damage()
            self.packets_are_missing |= self.is_damaged
            return
        self.ends_short = packet.is_corrupt
        if self._follows_skipped_bytes(packet) or packet.is_corrupt:
            self.note_damage()
            self.packets_are_missing = True
        if packet.pts is not None:
            self.end_time = max(self.end_time, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream.index != self.stream.index:
            return
        self._pass_listed(packet)
        ticks = packet.pts if stores_shown_times(self.container) else packet.dts
        time = None if ticks is None else ticks * packet.time_base
        self.packets += 1
        self.keyframes += packet.is_keyframe
        if time is not None and not packet.is_discard:
            heapq.heappush(self.undecoded, time)
        # FFmpeg may flag the packet before the one that is corrupt.
        if self.recovery is None and packet.is_keyframe and not (packet.is_corrupt or self.follows_corrupt):
            self.recovery = time
        self.follows_corrupt = packet.is_corrupt

    def note_damage(self) -> None:
        self.is_damaged, self.recovery = True, None

    def was_replaced(self, time: Fraction) -> bool:
        """A decoder that has lost its order may yet give out a frame that was taken for lost."""
        return any(abs(time - each) * self.rate < 0.5 for each in self.replaced)

    def lost_before(self, time: Fraction) -> list[Fraction]:
        """The times of the frames that are missing between the previous decoded frame and this one."""
        passed_over = []
        while self.undecoded and self.undecoded[0] <= time:
            passed_over.append(heapq.heappop(self.undecoded))
        if not self.is_damaged:
            lost = []
        elif self.latest is None or self._has_every_packet():
            lost = [each for each in passed_over if each < time]
        else:
            lost = self._evenly_between(self.latest, time)
        if self.latest is not None and time > self.latest and not self.is_damaged:
            self.intervals.append(time - self.latest)
        if self.recovery is not None and time >= self.recovery:
            self.is_damaged = self.packets_are_missing = False
        self.latest = time if self.latest is None else max(time, self.latest)
        self.replaced.extend(lost)
        return lost

    def lost_at_end(self) -> list[Fraction]:
        # The stated end may be that of a longer sound track.
        if self._ends_early() and self.latest is not None and self.end_time < self.latest + 1:
            return self._evenly_between(self.latest, self.stated_length)
        unread = [ticks * self.stream.time_base for _, ticks in self.listed]
        return sorted(self.undecoded) + unread if self.is_damaged or unread else []

    def is_incomplete(self, path: Path) -> bool:
        """Once all packets are read. A broadcast may begin and end anywhere."""
        if is_broadcast(self.container):
            return False
        lacks_packets = is_mp4(self.container) and self.packets < len(self.stream.index_entries)
        # An MP4 in fragments lists no frames in its header, and FFmpeg stops at a damaged fragment.
        lacks_packets |= is_mp4(self.container) and not self.stream.frames and self._has_unread_end()
        # MXF counts its frames in the header, but gives them no times that would show where some are lost.
        lacks_packets |= self.container.format.name == "mxf" and self.packets < (self.stream.duration or 0)
        return lacks_packets or self.ends_short or _stated_size(path) > path.stat().st_size

    def _has_every_packet(self) -> bool:
        return self.has_full_index or (self.is_packed and not self.packets_are_missing)

    def _ends_early(self) -> bool:
        states_its_length = self.container.format.name in {"matroska,webm", "flv"}
        return states_its_length and self.stated_length > self.end_time + 1 / self.rate and self._has_unread_end()

    def _has_unread_end(self) -> bool:
        """Whether more follows the last packet than a whole file's tags, and an index of its keyframes."""
        return (self.container.size or 0) - self.bytes_read > 1024 + 64 * self.keyframes * len(self.container.streams)

    def _pass_listed(self, packet: av.Packet) -> None:
        while self.listed and self.listed[0][0] <= (packet.pos or 0):
            position, ticks = self.listed.popleft()
            if position == packet.pos:
                packet.dts = ticks
            else:
                self.note_damage()
                heapq.heappush(self.undecoded, ticks * packet.time_base)

    def _follows_skipped_bytes(self, packet: av.Packet) -> bool:
        position = packet.pos or 0
        is_skipped = self.is_packed and 0 < self.bytes_read < position - _LONGEST_HEADER[self.container.format.name]
        # WebM stores alpha beside the packet. Several packets of sound may share one position.
        size = packet.size + sum(each.buffer_size for each in packet.iter_sidedata())
        self.bytes_read = max(self.bytes_read, position) + size
        return is_skipped

    def _evenly_between(self, start: Fraction, end: Fraction) -> list[Fraction]:
        interval = median_low(self.intervals or [1 / self.rate])
        # Matroska rounds times to milliseconds, which would add up over a long gap.
        if abs(interval - 1 / self.rate) <= Fraction(1, 1000):
            interval = 1 / self.rate
        # A time beyond the end of the file is itself damaged.
        if 0 < self.stated_length < end - start:
            return []
        steps = round((end - start) / interval)
        return [start + (end - start) * step / steps for step in range(1, steps)]


def _stated_size(path: Path) -> int:
    """The size in bytes that the header gives, or 0 where it gives none, as in a live recording."""
    with path.open("rb") as file:
        head = file.read(1024)
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
        return 0 if size == 2**32 - 1 else 8 + size
    if head.startswith(_MATROSKA) and 0 < (start := head.find(_SEGMENT) + 4) - 4 < 240:
        # The size has as many bytes as its first one has leading zeros, plus one. All ones stand for "unknown".
        length = 9 - head[start].bit_length()
        size = int.from_bytes(head[start : start + length]) & (unknown := 2 ** (7 * length) - 1)
        return 0 if size == unknown else start + length + size
    if 0 < (start := head.find(_ASF_FILE_PROPERTIES)) < 512:
        return int.from_bytes(head[start + 40 : start + 48], "little")
    if head.startswith(b"FLV") and 0 < (start := head.find(_FLV_FILE_SIZE)) < 1000:
        return int(struct.unpack_from(">d", head, start + len(_FLV_FILE_SIZE))[0])
    return 0
