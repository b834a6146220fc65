"""Decoding a video file to the frames that a player shows."""

import logging
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.filter
import cv2
import numpy as np

from movos.colours import SCREEN, YCGCO, Converter, over_black
from movos.errors import BrokenInputError, printable
from movos.io.container import DamageWatch, continuous_packets, open_container, start_time, stores_shown_times
from movos.io.frame_table import FrameTable
from movos.io.images import check_size, frame_name
from movos.types import DEFAULT_RATE, Frame, Source

log = logging.getLogger(__name__)
# FFmpeg's own decoders for these codecs drop the alpha that browsers show.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_NEAR_THE_TOP = 8


class _Decoded(NamedTuple):
    """`time` is on the file's own clock. `picture` is a neighbour's if the frame `is_lost`."""

    picture: av.VideoFrame
    time: Fraction | None
    is_lost: bool = False


def open_video(path: Path) -> Source:
    with open_container(path) as container:
        moving = [
            each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition
        ]
        # FFmpeg would draw a text file as a terminal does.
        if not moving or container.format.name == "tty":
            raise BrokenInputError(f"{path} has no video stream. Give a video, a folder of frames or an image.")
        best = container.streams.best("video")
        stream = next((each for each in moving if each is best), moving[0])
        if stream.codec_context is None:
            raise BrokenInputError(f"FFmpeg has no decoder for the video in {path}. Convert it, such as to H.264.")
        check_size(stream.codec_context.height, stream.codec_context.width, path)
        stated_rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
        rate = Fraction(stated_rate.numerator, stated_rate.denominator)
        # The header's own count includes the frames that an edit has trimmed off.
        shown = stream.frames - sum(entry.is_discard for entry in stream.index_entries)
        count = shown or round((container.duration or 0) / av.time_base * rate) or None
        pixels = stream.codec_context.format
        is_deep = pixels is not None and pixels.components[0].bits > 8 and not pixels.has_palette
        table = FrameTable(path, stream.index, rate)
        read, originals = (partial(_frames, table, as_originals) for as_originals in (False, True))
        source = Source(read(0), count, video=path, rate=rate, originals=originals, is_deep=is_deep)
        return replace(source, frames_from=read, index_at=table.index_at)


def _frames(table: FrameTable, as_originals: bool, start: int) -> Iterator[Frame]:
    path, stream_index, rate = table.path, table.stream_index, table.rate
    with open_container(path) as container:
        stream: Any = container.streams[stream_index]
        decoded = _every_frame(container, stream, path, rate)
        decoded = _filtered(decoded if as_originals else _telling_of_losses(decoded, path), stream)
        if (first := next(decoded, None)) is None:
            raise BrokenInputError(f"No frame of {path} can be decoded. Is it a whole video file?")
        height, width = first.picture.height, round(first.picture.width * (stream.sample_aspect_ratio or 1))
        check_size(height, width, path)
        converter = Converter(width, height, path)
        # 32-bit AVI pads each pixel with a zero, which FFmpeg takes for alpha.
        has_padding = container.format.name == "avi" and _is_wholly_transparent(path, stream_index, converter)
        numbered: Iterator[tuple[int, _Decoded]] = enumerate(chain([first], decoded))
        if start > _NEAR_THE_TOP:
            numbered = _from_seek(table, start, numbered)
        previous_time, previous_end = None, Fraction(0)
        for index, (picture, time, _) in numbered:
            time = None if time is None else max(time - start_time(container), Fraction(0))
            if time is None or (previous_time is not None and time <= previous_time):
                time = previous_end
            duration = (picture.duration or 0) * stream.time_base or 1 / rate
            previous_time, previous_end = time, time + duration
            if index < start:
                continue
            if as_originals:
                (image, colours), alpha = converter.original(picture), None
            else:
                image, colours = converter.shown(picture), SCREEN
                alpha = None if has_padding else converter.alpha(picture)
            if alpha is not None:
                image, alpha = over_black(image, alpha), _upright(alpha, picture)
            yield Frame(_upright(image, picture), index, frame_name(index), time, duration, alpha, colours)


def _from_seek(
    table: FrameTable, start: int, from_the_top: Iterator[tuple[int, _Decoded]]
) -> Iterator[tuple[int, _Decoded]]:
    """The frames from `start` on. Where they are not what the table expects, those decoded from the top take over."""
    index = start
    # Deinterlacing needs the frame before.
    if (keyframe := table.keyframe_before(start - 1)) is not None:
        with open_container(table.path) as container:
            stream: Any = container.streams[table.stream_index]
            for decoded in _filtered(_whole_frames_from(keyframe, container, stream), stream):
                if (expected := table.time_of(index)) is None or (decoded.time or 0) > expected:
                    break
                if decoded.time == expected:
                    yield index, decoded
                    index += 1
    if not table.ends_before(index):
        yield from (each for each in from_the_top if each[0] >= index or index == start)


def _whole_frames_from(keyframe: int, container: av.container.InputContainer, stream: Any) -> Iterator[_Decoded]:
    """They end at the first sign of damage."""
    decoder = _decoder(stream)
    with suppress(av.FFmpegError):
        container.seek(keyframe, stream=stream)
        for picture in (picture for packet in container.demux(stream) for picture in decoder.decode(packet)):
            if picture.is_corrupt or picture.pts is None:
                return
            yield _Decoded(picture, picture.pts * stream.time_base)


def _every_frame(container: av.container.InputContainer, stream: Any, path: Path, rate: Fraction) -> Iterator[_Decoded]:
    """As in a player, a neighbour stands in for each lost frame, so that the later ones keep their numbers."""
    decoder, watch, latest = _decoder(stream), DamageWatch(container, stream, rate), None
    # Where no times of showing are stored, the nth picture out is shown at the time of the nth packet in.
    counts_packets, waiting = not stores_shown_times(container), deque[int | None]()
    for packet in continuous_packets(container):
        watch.note_packet(packet)
        if packet.stream.index != stream.index:
            continue
        try:
            pictures = decoder.decode(packet)
        except av.FFmpegError:
            watch.note_damage()
            continue
        if counts_packets and packet.size:
            waiting.append(packet.dts)
        for picture in pictures:
            if picture.is_corrupt:
                watch.note_damage()
            ticks = picture.pts
            if counts_packets:
                # Packets that gave no picture are forgotten.
                while len(waiting) > len(pictures) + decoder.reorder_depth:
                    waiting.popleft()
                ticks = waiting.popleft() if waiting else None
            time = None if ticks is None else ticks * stream.time_base
            if time is not None and watch.was_replaced(time):
                continue
            for lost in [] if time is None else watch.lost_before(time):
                yield _Decoded(latest or picture, lost, is_lost=True)
            yield _Decoded(latest := picture, time)
    if watch.is_incomplete(path):
        raise BrokenInputError(f"{path} is cut off, or a part is missing. Copy or download the file again.")
    yield from (_Decoded(latest, lost, is_lost=True) for lost in watch.lost_at_end() if latest)


def _decoder(stream: av.VideoStream) -> Any:
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    name = _ALPHA_DECODERS.get(stream.codec_context.name)
    return av.CodecContext.create(name, "r") if has_alpha and name else stream.codec_context


def _telling_of_losses(frames: Iterable[_Decoded], path: Path) -> Iterator[_Decoded]:
    for is_lost, run in groupby(enumerate(frames), lambda numbered: numbered[1].is_lost):
        if is_lost:
            lost = list(run)
            message = "%s is damaged: frames %d to %d are lost, and repeat a neighbour."
            log.warning(message, printable(path), lost[0][0], lost[-1][0])
            run = iter(lost)
        yield from (frame for _, frame in run)


def _filtered(frames: Iterable[_Decoded], stream: Any) -> Iterator[_Decoded]:
    """Each stretch of frames of one kind goes through the FFmpeg filters that it needs, and keeps its count."""
    # Matroska and QuickTime may hide borders that the codec still holds.
    top, bottom, left, right = struct.unpack(
        "<4I", stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
    )

    def kind(frame: _Decoded) -> tuple[Any, ...]:
        picture, filters = frame.picture, []
        if picture.interlaced_frame and min(picture.width, picture.height) >= 8:
            filters.append(("bwdif", "mode=send_frame"))
        if picture.colorspace == YCGCO:
            filters.append(("colorspace", "all=bt709:iall=bt709:ispace=ycgco:fast=1"))
        if top + bottom + left + right:
            filters.append(("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1"))
        size = f"video_size={picture.width}x{picture.height}:pix_fmt={picture.format.name}:time_base=1"
        return filters, f"{size}:colorspace={picture.colorspace}:range={picture.color_range}"

    for (filters, description), run in groupby(frames, kind):
        if not filters:
            yield from run
            continue
        graph = av.filter.Graph()
        steps = [graph.add("buffer", description), *(graph.add(*each) for each in filters), graph.add("buffersink")]
        graph.link_nodes(*steps).configure()
        waiting: deque[_Decoded] = deque()
        for frame in chain(run, [None]):
            if frame:
                waiting.append(frame)
            graph.vpush(frame.picture if frame else None)
            try:
                while waiting:
                    picture = graph.vpull()
                    picture.duration = waiting[0].picture.duration
                    yield waiting.popleft()._replace(picture=picture)
            except av.BlockingIOError:  # Deinterlacing needs the next frame too.
                pass


def _is_wholly_transparent(path: Path, stream_index: int, converter: Converter) -> bool:
    with open_container(path) as container:
        stream: Any = container.streams[stream_index]
        alphas = (converter.alpha(picture) for packet in container.demux(stream) for picture in stream.decode(packet))
        return all(alpha is not None and not alpha.any() for alpha in alphas)


def _upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Applies the display matrix, which can mirror as well as turn."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        if abs(x_to_y) > abs(x_to_x):
            image, x_to_x, y_to_y = cv2.transpose(image), y_to_x, x_to_y
        image = cv2.flip(image, 1) if x_to_x < 0 else image
        image = cv2.flip(image, 0) if y_to_y < 0 else image
    return np.ascontiguousarray(image)
