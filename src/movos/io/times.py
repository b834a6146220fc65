"""A part of a video between two times, and the timecode that it starts at."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain, dropwhile, takewhile
from pathlib import Path

from movos.errors import MovosError
from movos.io.container import open_container
from movos.types import Frame, Source

Time = str | float | Fraction
_CLOCK = re.compile(r"(?:(\d+):)?([0-5]?\d):([0-5]?\d(?:\.\d*)?)")
_SECONDS = re.compile(r"(\d+(?:\.\d*)?)(s|ms|us)?")
_TIMECODE = re.compile(r"(\d+):(\d+):(\d+)([:;.,])(\d+)")


def to_seconds(time: Time) -> Fraction:
    """From a number, or from text as FFmpeg spells durations."""
    if isinstance(time, Fraction) and time >= 0:
        return time
    text = time.strip() if isinstance(time, str) else f"{float(time):.9f}"
    if match := _CLOCK.fullmatch(text):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + Fraction(match[3])
    if match := _SECONDS.fullmatch(text):
        return Fraction(match[1]) / {"ms": 10**3, "us": 10**6}.get(match[2], 1)
    raise MovosError(f"{time} is not a time. Give seconds, such as 75.5 or 200ms, or [HH:]MM:SS, such as 1:15.5.")


def part_of(source: Source, start: Time | None, end: Time | None) -> Source:
    """The frames that begin at `start` or later, and before `end`. They keep their numbers and their times."""
    if start is None and end is None:
        return source
    begin, stop = to_seconds(start or 0), math.inf if end is None else to_seconds(end)
    if stop <= begin:
        raise MovosError(f"The end, {end}, is not after the start, {start or 0}.")

    def until_end(frames: Iterator[Frame]) -> Iterator[Frame]:
        return takewhile(lambda frame: frame.time < stop, frames)

    read, index_at = source.frames_from, source.index_at or (lambda _: None)
    frames = until_end(
        dropwhile(lambda frame: frame.time < begin, read(index_at(begin) or 0) if read else source.frames)
    )
    if (first := next(frames, None)) is None:
        raise MovosError(f"The input has no frame from {start or 0} {'on' if end is None else f'to {end}'}.")

    after_last = source.count
    if isinstance(stop, Fraction):
        at_stop = index_at(stop) or first.index + math.ceil((stop - first.time) * source.rate)
        after_last = min(at_stop, after_last or at_stop)
    count = max(after_last - first.index, 1) if after_last else None
    source = replace(source, count=count, first=first.index, origin=first.time if begin else Fraction(0))
    if read is None:
        return replace(source, frames=chain([first], frames))
    # Read anew, so that no decoder is held open while other inputs have their turn.
    return replace(source, frames=until_end(read(first.index)), frames_from=lambda index: until_end(read(index)))


def timecode_tag(video: Path, first: int, rate: Fraction) -> dict[str, str]:
    """That of frame `first`, if the video has one. Editors lay a cut-out over its source by the timecode."""
    with open_container(video) as container:
        tags = [each.metadata for each in (container, *container.streams)]
    timecode = next((each[key] for each in tags for key in each if key.lower() == "timecode"), None)
    if timecode and first:
        timecode = _later_timecode(timecode, first, round(rate))
    return {"timecode": timecode} if timecode else {}


def _later_timecode(timecode: str, frames: int, rate: int) -> str | None:
    if not (match := _TIMECODE.fullmatch(timecode)):
        return None
    hours, minutes, seconds, frame = (int(match[group]) for group in (1, 2, 3, 5))
    # Drop-frame timecode skips its first numbers in nine minutes of ten.
    dropped, minutes = 0 if match[4] == ":" else rate // 15, 60 * hours + minutes
    count = (60 * minutes + seconds) * rate + frame - dropped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * rate - 9 * dropped)
    count += dropped * (9 * tens + max(rest - dropped, 0) // (60 * rate - dropped))
    seconds, frame = divmod(count, rate)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{frame:02}"
