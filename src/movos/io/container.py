"""Opening a video file, and reading its packets on one clock."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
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
    # Once the known streams have ended, PyAV 18 stumbles over any that appeared midway.
    with suppress(IndexError):
        yield from container.demux()
