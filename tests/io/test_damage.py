"""Frames keep their numbers and their times, whatever happened to the file."""

import numpy as np
import pytest
from support import make_video

from movos.io.sources import open_source

_NOISE = np.random.default_rng(0).integers(0, 40, (45, 64, 96, 3), np.uint8)
# Each frame's brightness tells its number.
IMAGES = [noise + np.uint8(4 * number) for number, noise in enumerate(_NOISE)]
CODECS = {"mkv": "libx264", "webm": "libvpx-vp9", "mp4": "libx264", "ts": "libx264", "avi": "mpeg4", "flv": "libx264"}


def video(folder, container, times=None, **options):
    def prepare(stream):
        stream.codec_context.gop_size = 9
        if container == "avi":
            stream.codec_context.time_base, stream.bit_rate = 1 / stream.codec_context.rate, 10**6

    path, layout = folder / f"a.{container}", {"movflags": "+faststart", "cluster_time_limit": "300"}
    return make_video(path, IMAGES, times, codec=CODECS[container], prepare=prepare, options=layout, **options)


def numbers(frames):
    return [round((frame.image.mean() - _NOISE.mean()) / 4) for frame in frames]


@pytest.mark.parametrize("place", [0.3, 0.55])
@pytest.mark.parametrize("container", CODECS)
def test_frames_after_a_loss_keep_their_numbers_and_the_loss_is_told(container, place, tmp_path, caplog):
    path = video(tmp_path, container)
    data = bytearray(path.read_bytes())
    start, length = int(place * len(data)), len(data) // 10
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    frames = list(open_source(path).frames)
    assert [float(frame.time) for frame in frames] == pytest.approx(np.arange(45) / 25, abs=0.002)
    assert numbers(frames)[-8:] == list(range(37, 45))
    assert "are lost" in caplog.text


@pytest.mark.parametrize("container", CODECS)
def test_a_variable_rate_is_no_loss(container, tmp_path, caplog):
    times = [40 * index + 400 * (index > 10) + 1200 * (index > 42) for index in range(45)]
    frames = list(open_source(video(tmp_path, container, times)).frames)
    assert (numbers(frames), caplog.text) == (list(range(45)), "")
    assert [1000 * float(frame.time) for frame in frames] == pytest.approx(times, abs=1)


@pytest.mark.parametrize("container", ["avi", "wmv"])
def test_reordered_frames_are_shown_on_time(container, tmp_path):
    def prepare(stream):
        stream.codec_context.time_base = 1 / stream.codec_context.rate

    frames = list(open_source(make_video(tmp_path / f"a.{container}", IMAGES, prepare=prepare)).frames)
    assert numbers(frames) == list(range(45))
    assert [float(frame.time) for frame in frames] == pytest.approx(np.arange(45) / 25, abs=0.002)
