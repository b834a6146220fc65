"""Writing a video with the timing and the sound of its source."""

import itertools
import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np

from movos.errors import BrokenInputError, MovosError
from movos.files import replacing
from movos.media.frames import Frame, Source
from movos.media.picture_writer import SIGNATURE
from movos.media.sound import SoundTrack, main_sound
from movos.media.video_reader import open_container

_TIME_BASE = Fraction(1, 120_000)  # Exact for 23.976, 24, 25, 29.97, 30, 50, 59.94 and 60 frames a second.
_BT709, _LIMITED_RANGE = 1, 1


@dataclass(frozen=True)
class Encoding:
    codec: str
    pixels: str
    options: dict[str, str]
    kept_sound: tuple[str, ...] = ("aac", "mp3")
    sound_codec: str = "aac"


_H264 = Encoding("libx264", "yuv420p", {"preset": "veryfast", "crf": "18"})
# Looking ahead gains nothing at this speed, and holds gigabytes of an 8K video.
_VP9_OPTIONS = {"deadline": "realtime", "cpu-used": "6", "row-mt": "1", "crf": "24", "b": "0", "lag-in-frames": "0"}
_VP9 = Encoding("libvpx-vp9", "yuv420p", _VP9_OPTIONS, ("opus", "vorbis"), "libopus")
ENCODINGS = {".mp4": _H264, ".m4v": _H264, ".mov": _H264, ".mkv": _H264, ".webm": _VP9}
ALPHA_ENCODINGS = {
    ".webm": replace(_VP9, pixels="yuva420p"),
    # A fixed quantiser spares ProRes its slow search for a bit rate.
    ".mov": Encoding("prores_ks", "yuva444p10le", {"profile": "4444", "flags": "+qscale", "global_quality": "472"}),
}


def write_video(path: Path, source: Source, frames: Iterable[Frame], alpha: bool) -> int:
    """Each frame's `image` is grey, RGB or, with `alpha`, RGBA. Returns their number.

    `path` appears only when it is whole. If the input breaks, the frames before that go to NAME.partial.SUFFIX.
    """
    with replacing(path) as scratch:
        count, failure = _encode(scratch, source, frames, alpha)
        if failure:
            names = (f"{path.stem}.partial{number or ''}{path.suffix}" for number in itertools.count())
            kept = next(each for each in map(path.with_name, names) if not each.exists())
            raise BrokenInputError(f"{failure} The frames before that are in {scratch.replace(kept)}.")
    return count


def _encode(path: Path, source: Source, frames: Iterable[Frame], alpha: bool) -> tuple[int, BrokenInputError | None]:
    suffix = path.suffix.lower()
    encoding = (ALPHA_ENCODINGS if alpha else ENCODINGS)[suffix]
    options = {} if suffix in {".webm", ".mkv"} else {"movflags": "+faststart"}
    count, failure = 0, None
    with ExitStack() as stack:
        output = stack.enter_context(av.open(str(path.resolve()), "w", container_options=options))
        output.metadata["comment"] = SIGNATURE
        pictures = _PictureTrack(output, encoding, source.rate)
        sound = None
        if source.video:
            original = stack.enter_context(open_container(source.video))
            # Editors lay a cut-out over its source by the timecode.
            for tagged in (original, *original.streams):
                if "timecode" in tagged.metadata:
                    output.metadata.setdefault("timecode", tagged.metadata["timecode"])
            if track := main_sound(original):
                sound = SoundTrack(track, output, encoding.kept_sound, encoding.sound_codec)
        try:
            for frame in frames:
                pictures.write(frame)
                count += 1
                if sound:
                    sound.write_until(frame.time)
        except BrokenInputError as error:
            failure = error
        pictures.encode(None)
        if sound and not failure:
            sound.write_until(math.inf)
    return count, failure


class _PictureTrack:
    def __init__(self, output: av.container.OutputContainer, encoding: Encoding, rate: Fraction) -> None:
        self.output = output
        self.stream = cast(av.VideoStream, output.add_stream(encoding.codec, rate=rate, options=encoding.options))
        self.stream.pix_fmt = encoding.pixels
        context = self.stream.codec_context
        self.stream.time_base = context.time_base = _TIME_BASE
        context.colorspace = context.color_primaries = context.color_trc = _BT709
        context.color_range = _LIMITED_RANGE
        self.shape: tuple[int, ...] | None = None
        self.durations: dict[int | None, int] = {}

    def write(self, frame: Frame) -> None:
        picture = frame.image
        if picture.shape != (self.shape or picture.shape):
            raise MovosError(f"Frame {frame.name} has another size than the first. Write to a folder, not a video.")
        if self.stream.pix_fmt == "yuv420p" and self.stream.name == "libx264":  # H.264 needs even sides.
            rows, columns = picture.shape[0] % 2, picture.shape[1] % 2
            picture = cv2.copyMakeBorder(picture, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        if self.shape is None:
            self.shape, (self.stream.height, self.stream.width) = frame.image.shape, picture.shape[:2]
        if picture.ndim == 2:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        colours = av.VideoFrame.from_ndarray(
            np.ascontiguousarray(picture), "rgba" if picture.shape[2] == 4 else "rgb24"
        )
        coded = colours.reformat(format=self.stream.pix_fmt, dst_colorspace="ITU709", dst_color_range="MPEG")
        coded.pts, coded.time_base = round(frame.time / _TIME_BASE), _TIME_BASE
        self.durations[coded.pts] = round(frame.duration / _TIME_BASE)
        self.encode(coded)

    def encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self.durations.pop(packet.pts, 0)
            self.output.mux(packet)
