"""Decoding a video file to the frames that a player shows."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from movos.errors import MovosError, printable
from movos.media.colours import ToRgb
from movos.media.frames import DEFAULT_RATE, Frame, Source
from movos.media.numbering import frame_name
from movos.media.pictures import check_size
from movos.media.truncation import stated_size

log = logging.getLogger(__name__)


def open_video(path: Path) -> Source:
    with open_container(path) as container:
        moving = [
            each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition
        ]
        # FFmpeg would draw a text file as a terminal does.
        if not moving or container.format.name == "tty":
            raise MovosError(f"{path} has no video stream. Give a video, a folder of frames or a picture.")
        best = container.streams.best("video")
        stream = next((each for each in moving if each is best), moving[0])
        if stream.codec_context is None:
            raise MovosError(f"FFmpeg has no decoder for the video in {path}. Convert it, such as to H.264.")
        check_size(stream.height, stream.width, path)
        rate = Fraction(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
        count = stream.frames or round((container.duration or 0) / av.time_base * rate) or None
        return Source(_decode(path, stream.index, rate), count, video=path, rate=rate)


@contextmanager
def open_container(path: Path) -> Iterator[av.container.InputContainer]:
    """Whatever FFmpeg fails at while the file is open is told as a fault of that file."""
    try:
        # An absolute path keeps FFmpeg from reading `take:2.mp4` as a protocol. Nor is `%d` a pattern.
        options = {"pattern_type": "none", "protocol_whitelist": "file"}
        # Old cameras' tags are not UTF-8.
        with av.open(str(path.resolve()), container_options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise MovosError(f"FFmpeg cannot read {path} ({error.strerror}). Is it a whole video file?") from error


def start_time(container: av.container.InputContainer) -> Fraction:
    return Fraction(container.start_time or 0, av.time_base)


def _decode(path: Path, stream_index: int, rate: Fraction) -> Iterator[Frame]:
    with open_container(path) as container:
        stream: Any = container.streams[stream_index]
        previous, colours = None, None
        for index, (pts, frame) in enumerate(_every_frame(container, stream, path)):
            if colours is None:
                colours = ToRgb(round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height)
                check_size(colours.height, colours.width, path)
            time = None if pts is None else pts * stream.time_base - start_time(container)
            if time is None or (previous and time <= previous.time):
                time = previous.time + previous.duration if previous else Fraction(0)
            duration = (frame.duration or 0) * stream.time_base or 1 / rate
            previous = Frame(_upright(colours(frame), frame), frame_name(index), max(time, Fraction(0)), duration)
            yield previous
    if previous is None:
        raise MovosError(f"No frame of {path} can be decoded. Is it a whole video file?")


def _every_frame(
    container: av.container.InputContainer, stream: Any, path: Path
) -> Iterator[tuple[int | None, av.VideoFrame]]:
    """With its timestamp. As in a player, a frame stands in for a damaged one, so the later ones keep their numbers."""
    packets, damaged, latest, ends_short = 0, list[int](), None, False
    for packet in container.demux(stream):
        packets += packet.size > 0
        ends_short = packet.is_corrupt if packet.size else ends_short
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            log.warning("%s is damaged at byte %s, where a frame is repeated.", printable(path), packet.pos)
            damaged, frames = sorted([*damaged, packet.pts or 0]), []
        for frame in frames:
            while damaged and (frame.pts is None or damaged[0] < frame.pts):
                yield damaged.pop(0), latest or frame
            yield frame.pts, (latest := frame)
    # Elsewhere a header's count may include dropped frames, but an MP4 lists each frame with its place in the file.
    lacks_frames = (
        "mp4" in container.format.name and stream.frames and (ends_short or packets < len(stream.index_entries))
    )
    if lacks_frames or stated_size(path) > path.stat().st_size:
        raise MovosError(f"{path} is cut off. Copy or download the file again.")
    yield from ((pts, latest) for pts in damaged if latest)


def _upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Applies the display matrix, which can mirror as well as turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        if abs(x_to_y) > abs(x_to_x):
            image, x_to_x, y_to_y = cv2.transpose(image), y_to_x, x_to_y
        image = cv2.flip(image, 1) if x_to_x < 0 else image
        image = cv2.flip(image, 0) if y_to_y < 0 else image
    return np.ascontiguousarray(image)
