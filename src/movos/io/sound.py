"""Carrying a video's sound over to the video that is made from it."""

import io
import logging
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np

from movos.errors import BrokenInputError, printable
from movos.io.container import Demuxed, continuous_packets, is_broadcast, is_mp4, open_container, start_time

log = logging.getLogger(__name__)
_RATE = 48000
# Timestamps may stray this many seconds from the count of samples. More is a gap or an overlap.
_SLACK = Fraction(1, 50)
# An encoder starts with up to this many packets that are not played. Any more were trimmed off by the user.
_PRIMING_PACKETS = 3


def main_sound(source: av.container.InputContainer) -> Any:
    """The stream to carry over, if any. Phones add spatial sound that FFmpeg has no decoder for."""
    streams: list[Any] = [source.streams.best("audio"), *source.streams.audio] if source.streams.audio else []
    # This is how FFmpeg shows that an editor has switched every sound track off.
    if is_mp4(source) and any(map(_is_default, source.streams.video)) and not any(map(_is_default, streams)):
        return None
    known = next((each for each in streams if each and each.codec_context and each.codec_context.sample_rate), None)
    if streams and known is None:
        log.warning("FFmpeg has no decoder for the sound of %s, so the new video has none.", printable(source.name))
    return known


def _is_default(stream: Any) -> bool:
    return stream is not None and av.stream.Disposition.default in stream.disposition


class SoundTrack:
    """The sound of the video at `path`, in a new stream of `output`.

    Its packets are copied if their codec is one of `accepted` and they play as they are. Otherwise what a player would
    play is encoded with `encoder`, as is a part that starts `origin` seconds into the video.
    """

    def __init__(
        self,
        path: Path,
        output: av.container.OutputContainer,
        accepted: Collection[str],
        encoder: str,
        origin: Fraction | None,
    ) -> None:
        self.path, self.output, self.reached = path, output, Fraction(0)
        self.packets: Iterator[av.Packet] = iter(())
        self.length: Fraction | None = None
        # An encoder reads ahead, and a part's sound must not get beyond its last frame before that is known.
        self.lag = 0 if origin is None else Fraction(1, 4)
        with open_container(path) as source:
            if (original := main_sound(source)) is None:
                return
            self.index, self.start = original.index, start_time(source) + (origin or 0)
            # An edit may end in the middle of a packet.
            stated_length = (original.duration or 0) * original.time_base if is_mp4(source) and original.frames else 0
            if stated_length:
                self.length = (original.start_time or 0) * original.time_base + stated_length - self.start
            codec = original.codec_context.codec.canonical_name
            if origin is None and codec in accepted and _fits(original, output) and self._is_unbroken(source, original):
                self.packets = self._copied(output.add_stream_from_template(original))
            else:
                own = original.codec_context.layout
                surround = next((each for each in ("5.1", "7.1") if own.name.startswith(each)), "stereo")
                layout = "mono" if own.nb_channels == 1 else surround
                self.packets = self._encoded(output.add_stream(encoder, rate=_RATE, layout=layout))

    def write_until(self, time: Fraction | float) -> None:
        """Keeps pace with the pictures, so that the muxer never has to hold either."""
        while self.reached + self.lag < time and (packet := next(self.packets, None)) is not None:
            self.reached = (packet.dts or 0) * packet.time_base
            self.output.mux(packet)

    def finish(self, length: Fraction | None) -> None:
        """Writes the rest, or as much as makes `length` seconds."""
        self.length = min((each for each in (self.length, length) if each is not None), default=None)
        self.write_until(math.inf)

    def _is_unbroken(self, source: av.container.InputContainer, original: Any) -> bool:
        """Whether nothing was trimmed off, the packets follow one another, and their format stays the same."""
        count = unplayed = 0
        expected, formats = None, set[tuple[str, str, int]]()
        try:
            for packet in source.demux(original):
                if not packet.size:
                    continue
                if packet.dts is None or packet.is_corrupt:
                    return False
                time = packet.dts * packet.time_base
                if expected is not None and abs(time - expected) > _SLACK:
                    return False
                expected = time + (packet.duration or 0) * packet.time_base
                count, unplayed = count + 1, unplayed + packet.is_discard
                if is_broadcast(source):
                    formats.update(map(_format, packet.decode()))
        except av.FFmpegError:
            return False
        is_trimmed = is_mp4(source) and (unplayed > _PRIMING_PACKETS or count < original.frames)
        return count > 0 and not is_trimmed and len(formats) <= 1

    def _own_packets(self) -> Iterator[Demuxed]:
        # Where the file breaks, the pictures' reader tells of it.
        with suppress(BrokenInputError), open_container(self.path) as source:
            yield from (packet for packet in continuous_packets(source) if packet.stream.index == self.index)

    def _copied(self, stream: Any) -> Iterator[av.Packet]:
        for packet in self._own_packets():
            if packet.dts is not None:
                packet.pts = packet.dts = packet.dts - round(self.start / packet.time_base)
                packet.stream = stream
                yield packet

    def _encoded(self, stream: Any) -> Iterator[av.Packet]:
        written, layout = 0, stream.codec_context.layout
        for samples in self._played(layout):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = _RATE, written, Fraction(1, _RATE)
            written += frame.samples
            yield from stream.encode(frame)
        yield from stream.encode(None)

    def _played(self, layout: av.AudioLayout) -> Iterator[np.ndarray]:
        """Blocks of (channels, samples) from time 0 on, with gaps filled by silence and overlaps left out."""
        position = 0
        for frame in self._resampled(layout):
            samples = frame.to_ndarray()
            due = round(((frame.time or 0) - float(self.start)) * _RATE)
            if position and abs(due - position) <= _SLACK * _RATE:
                due = position
            limit = None if self.length is None else round(self.length * _RATE)
            if limit is not None and max(due, position) >= limit:
                return
            while position < due:
                silence = np.zeros((layout.nb_channels, min(due - position, _RATE)), np.float32)
                position += silence.shape[1]
                yield silence
            samples = samples[:, position - due : None if limit is None else limit - due]
            if samples.size:
                position += samples.shape[1]
                yield samples

    def _resampled(self, layout: av.AudioLayout) -> Iterator[av.AudioFrame]:
        """A broadcast may change from stereo to surround midway, and each stretch needs its own resampler."""
        for _, frames in groupby(self._decoded(), _format):
            resampler = av.AudioResampler("fltp", layout, _RATE)
            for frame in frames:
                yield from resampler.resample(frame)
            yield from resampler.resample(None)

    def _decoded(self) -> Iterator[Any]:
        expected = 0
        for packet in self._own_packets():
            # A second is enough for a decoder to settle.
            if packet.pts is not None and packet.pts * packet.time_base < self.start - 1:
                continue
            # A damaged packet costs its own few milliseconds, and not the video.
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    frame.time_base = packet.stream.time_base
                    frame.pts = expected if frame.pts is None else frame.pts
                    expected = frame.pts + round(Fraction(frame.samples, frame.sample_rate) / frame.time_base)
                    yield frame


def _format(frame: Any) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _fits(original: Any, output: av.container.OutputContainer) -> bool:
    """Asks the muxer. MP4, for one, takes MP3 at some sample rates only, and M4V at none."""
    try:
        with av.open(io.BytesIO(), "w", output.format.name) as trial:
            trial.add_stream_from_template(original)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True
