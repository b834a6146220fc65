"""Writing a video with the timing and the sound of its source."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import cv2
import numpy as np

from movos.colours import BT709, RGB, to_ycbcr
from movos.errors import BrokenInputError, MovosError
from movos.files import move_beside, replacing
from movos.io.image_writer import SIGNATURE
from movos.io.sound import SoundTrack
from movos.io.times import timecode_tag
from movos.types import Frame, Source

_TIME_BASE = Fraction(1, 120_000)  # Exact for 23.976, 24, 25, 29.97, 30, 50, 59.94 and 60 frames a second.
_LIMITED_RANGE = 1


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
# A fixed quantiser spares ProRes its slow search for a bit rate.
_PRORES_OPTIONS = {"profile": "4444", "flags": "+qscale", "global_quality": "472"}
_PRORES_SOUND = ("aac", "mp3", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be")
_PRORES = Encoding("prores_ks", "yuva444p10le", _PRORES_OPTIONS, _PRORES_SOUND)
# By what the frames show. Of the codecs without loss, QuickTime Animation is the one that editors' programs read.
ENCODINGS_OF = {
    "picture": ENCODINGS,
    "cutout": {".webm": replace(_VP9, pixels="yuva420p"), ".mov": _PRORES},
    "composite": ENCODINGS | {".mov": replace(_PRORES, pixels="yuv444p10le")},
    "matte": ENCODINGS | {".mov": Encoding("qtrle", "rgb24", {}, _PRORES_SOUND)},
}


def write_video(
    path: Path, source: Source, frames: Iterable[Frame], content: str = "picture", overwrite: bool = True
) -> int:
    """Each frame's `image` is grey, RGB or, for a `cutout`, RGBA. ProRes also takes 16 bits. Returns their number.

    `path` appears only when it is whole. If the input breaks, the frames before that go to NAME.partial.SUFFIX.
    """
    with replacing(path, overwrite) as scratch:
        try:
            count, failure = _encode(scratch, source, frames, ENCODINGS_OF[content][path.suffix.lower()])
        except av.FFmpegError as error:
            raise MovosError(f"FFmpeg cannot write {path} ({error.strerror}).") from None
        if failure:
            raise BrokenInputError(f"{failure} The frames before that are in {move_beside(scratch, path, 'partial')}.")
    return count


def _encode(
    path: Path, source: Source, frames: Iterable[Frame], encoding: Encoding
) -> tuple[int, BrokenInputError | None]:
    options = {} if path.suffix.lower() in {".webm", ".mkv"} else {"movflags": "+faststart"}
    count, length, failure, sound = 0, Fraction(0), None, None
    with av.open(str(path.resolve()), "w", container_options=options) as output:
        output.metadata["comment"] = SIGNATURE
        pictures = _PictureTrack(output, encoding, source.rate)
        if source.video:
            output.metadata.update(timecode_tag(source.video, source.first, source.rate))
            sound = SoundTrack(source.video, output, encoding.kept_sound, encoding.sound_codec, source.origin)
        try:
            for frame in frames:
                if pictures.shape not in {None, frame.image.shape}:
                    name = source.files[frame.index] if source.files else f"Frame {frame.name}"
                    raise MovosError(f"{name} has another size than the first. Write to a folder, not a video.")
                time = frame.time - (source.origin or 0)
                pictures.write(replace(frame, time=time))
                count, length = count + 1, time + frame.duration
                if sound:
                    sound.write_until(time)
        except BrokenInputError as error:
            failure = error
        pictures.encode(None)
        if sound and not failure:
            sound.finish(None if source.origin is None else length)
    return count, failure


class _PictureTrack:
    def __init__(self, output: av.container.OutputContainer, encoding: Encoding, rate: Fraction) -> None:
        self.output = output
        self.stream = cast(av.VideoStream, output.add_stream(encoding.codec, rate=rate, options=encoding.options))
        self.encoder = self.stream.codec_context
        self.encoder.pix_fmt = encoding.pixels
        self.stream.time_base = self.encoder.time_base = _TIME_BASE
        self.shape: tuple[int, ...] | None = None
        self.durations: dict[int | None, int] = {}

    def write(self, frame: Frame) -> None:
        coded = self._coded(frame)
        # ProRes takes its tags from each frame, and the other codecs and the container from the stream.
        to_tag: list[Any] = [coded] if self.shape else [coded, self.encoder]
        for tagged in [] if coded.format.is_rgb else to_tag:
            tagged.colorspace, tagged.color_range = frame.colours.matrix or BT709, _LIMITED_RANGE
            tagged.color_primaries, tagged.color_trc = frame.colours.primaries, frame.colours.transfer
        if self.shape is None:
            self.shape, self.encoder.height, self.encoder.width = frame.image.shape, coded.height, coded.width
        coded.pts, coded.time_base = round(frame.time / _TIME_BASE), _TIME_BASE
        self.durations[coded.pts] = round(frame.duration / _TIME_BASE)
        self.encode(coded)

    def _coded(self, frame: Frame) -> av.VideoFrame:
        picture, pixels = frame.image, self.encoder.pix_fmt
        if picture.dtype == np.uint16:
            if frame.colours.matrix == RGB:
                picture = np.dstack([to_ycbcr(picture[..., :3], BT709), picture[..., 3:]])
            layout = "yuva444p16le" if picture.shape[2] == 4 else "yuv444p16le"
            return av.VideoFrame.from_ndarray(picture, layout).reformat(format=pixels)
        if self.stream.name == "libx264":  # H.264 needs even sides.
            rows, columns = picture.shape[0] % 2, picture.shape[1] % 2
            picture = cv2.copyMakeBorder(picture, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        if picture.ndim == 2:
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        rgb = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgba" if picture.shape[2] == 4 else "rgb24")
        if pixels == "rgb24":
            return rgb
        return rgb.reformat(format=pixels, dst_colorspace="ITU709", dst_color_range="MPEG")

    def encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self.durations.pop(packet.pts, 0)
            self.output.mux(packet)
