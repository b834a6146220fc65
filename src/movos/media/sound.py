"""Carrying a video's sound over to the video that is made from it."""

import logging
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Any

import av

from movos.errors import printable
from movos.media.video_reader import start_time

log = logging.getLogger(__name__)


def main_sound(source: av.container.InputContainer) -> Any:
    """The stream to carry over, if any. Phones add spatial sound that FFmpeg has no decoder for."""
    streams = [source.streams.best("audio"), *source.streams.audio] if source.streams.audio else []
    known = next((each for each in streams if each and each.codec_context), None)
    if streams and known is None:
        log.warning("FFmpeg has no decoder for the sound of %s, so the new video has none.", printable(source.name))
    return known


class SoundTrack:
    """Copies the `original` stream if its codec is one of `accepted`, and otherwise encodes it with `encoder`."""

    def __init__(
        self, original: Any, output: av.container.OutputContainer, accepted: Collection[str], encoder: str
    ) -> None:
        self.original, self.output, self.reached = original, output, Fraction(0)
        self.shift = round(start_time(original.container) / original.time_base)
        if original.codec_context.codec.canonical_name in accepted:
            self.packets = self._copied(output.add_stream_from_template(original))
        else:
            layout = "mono" if original.channels == 1 else "stereo"
            self.packets = self._encoded(output.add_stream(encoder, rate=48000, layout=layout))

    def write_until(self, time: Fraction | float) -> None:
        """Keeps pace with the pictures, so that the muxer never has to hold either."""
        while self.reached < time and (packet := next(self.packets, None)) is not None:
            self.reached = packet.dts * packet.time_base
            self.output.mux(packet)

    def _copied(self, stream: Any) -> Iterator[Any]:
        for packet in self.original.container.demux(self.original):
            if packet.dts is not None:
                packet.pts = packet.dts = packet.dts - self.shift
                packet.stream = stream
                yield packet

    def _encoded(self, stream: Any) -> Iterator[Any]:
        for packet in self.original.container.demux(self.original):
            try:
                frames = packet.decode()
            except av.FFmpegError:  # A damaged packet costs its own few milliseconds, and not the video.
                continue
            for frame in frames:
                frame.pts = None if frame.pts is None else frame.pts - self.shift
                yield from stream.encode(frame)
        yield from stream.encode(None)
