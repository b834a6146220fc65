from fractions import Fraction

import av
import numpy as np
import pytest
from support import make_video, save_all, scene

from movos.errors import MovosError
from movos.io import video_reader
from movos.io.frame_store import FrameStore
from movos.io.sources import open_source
from movos.io.times import part_of, timecode_tag, to_seconds
from movos.io.video_writer import write_video

IMAGES = [np.roll(image, 3 * index, axis=1) for index, image in enumerate(scene(10, 48)[0] * 15)]
UNEVEN_MS = np.cumsum([0, *[40, 40, 100] * 49, 40, 40]).tolist()


def short_groups(video):
    video.codec_context.gop_size = 12


def described(frames):
    return [(each.index, each.name, each.time, each.duration, each.image.tobytes()) for each in frames]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("55", 55), ("200ms", 0.2), ("200000us", 0.2), ("23.189s", 23.189), ("2:03:15.5", 7395.5), (2.5, 2.5)],
)
def test_times_are_spelt_as_in_ffmpeg(text, seconds):
    assert to_seconds(text) == Fraction(str(seconds))


@pytest.mark.parametrize("text", ["", "-1", -1, "1:75", "1,5", "00:00:01:12", "5 min", float("nan")])
def test_anything_else_is_no_time(text):
    with pytest.raises(MovosError, match="is not a time"):
        to_seconds(text)


@pytest.mark.parametrize(
    ("name", "codec", "times_ms", "seeks"),
    [
        ("a.mp4", "libx264", None, True),
        ("a.mov", "libx264", UNEVEN_MS, True),
        ("a.mkv", "libx264", UNEVEN_MS, True),
        ("a.webm", "libvpx-vp9", None, True),
        ("a.ts", "libx264", None, False),
    ],
)
def test_a_part_has_the_frames_of_the_whole(name, codec, times_ms, seeks, tmp_path, monkeypatch):
    path = make_video(tmp_path / name, IMAGES, times_ms, prepare=short_groups, codec=codec)
    whole, decoded, every_frame = list(open_source(path).frames), [], video_reader._every_frame
    monkeypatch.setattr(video_reader, "_every_frame", lambda *x: (decoded.append(1) or y for y in every_frame(*x)))
    for start, end in [(0, 1), (1.01, 2), (3.9, 4.5), (5.5, None)]:
        part = part_of(open_source(path), start, end)
        expected = [each for each in whole if start <= each.time < (end or 99)]
        assert described(part.frames) == described(expected)
        assert (part.first, part.count if seeks and end else len(expected)) == (expected[0].index, len(expected))
        assert next(part.originals(part.first)).time == expected[0].time
    assert (len(decoded) < 60) == seeks


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_frames_keep_their_numbers_before_and_beyond_damage(name, tmp_path):
    data = bytearray((path := make_video(tmp_path / name, IMAGES, prepare=short_groups)).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    path.write_bytes(data)
    whole = list(open_source(path).frames)
    for start in (1, 5):
        expected = [(each.index, each.time) for each in whole if each.time >= start]
        assert [(each.index, each.time) for each in part_of(open_source(path), start, None).frames] == expected


@pytest.mark.parametrize("kind", ["video", "folder", "iterator"])
def test_a_store_gives_a_parts_frames_in_any_order_and_no_others(kind, tmp_path):
    save_all(tmp_path / "folder", IMAGES)
    video = make_video(tmp_path / "a.mp4", IMAGES, prepare=short_groups)
    sources = {"video": lambda: video, "folder": lambda: tmp_path / "folder", "iterator": lambda: iter(IMAGES)}
    whole = [each for each in open_source(sources[kind]()).frames if 1 <= each.time < 5]
    store = FrameStore(part_of(open_source(sources[kind]()), 1, 5))
    for place in [90, *range(89, 40, -1), 0, 80, len(whole) - 1, 3]:
        assert described([store[whole[place].index]]) == described([whole[place]])
    with pytest.raises(MovosError, match=f"no frame 3. The chosen part starts at frame {whole[0].index}"):
        store[3]
    with pytest.raises(MovosError, match=f"no frame 9999: the last frame is {whole[-1].index}"):
        store[9999]


@pytest.mark.parametrize(
    ("start", "end", "message"), [(2, 1, "not after the start"), (60, None, "no frame from 60 on")]
)
def test_an_empty_part_is_refused(start, end, message, tmp_path):
    with pytest.raises(MovosError, match=message):
        part_of(open_source(make_video(tmp_path / "a.mp4", IMAGES[:40])), start, end)


@pytest.mark.parametrize("suffix", [".mov", ".webm"])
def test_a_parts_sound_starts_and_ends_with_its_frames(suffix, tmp_path):
    # The tone sounds from 3.0 to 3.5 s alone.
    silent = make_video(tmp_path / "silent.mp4", IMAGES)
    with av.open(str(silent)) as source, av.open(str(tmp_path / "a.mp4"), "w") as output:
        video, audio = (
            output.add_stream_from_template(source.streams[0]),
            output.add_stream("aac", 48000, layout="mono"),
        )
        for packet in source.demux():
            if packet.size:
                packet.stream = video
                output.mux(packet)
        times = np.arange(6 * 48000) / 48000
        wave = np.where((times >= 3) & (times < 3.5), np.cos(2 * np.pi * 440 * times), 0)
        frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        output.mux([*audio.encode(frame), *audio.encode(None)])

    part = part_of(open_source(tmp_path / "a.mp4"), "2.79", "3.99")
    write_video(result := tmp_path / f"out{suffix}", part, part.frames)
    assert [each.time for each in open_source(result).frames] == pytest.approx(np.arange(30) / 25, abs=0.008)
    with av.open(str(result)) as container:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.flatnonzero(abs(sound) > 0.5)[[0, -1]] / 48000 == pytest.approx([0.2, 0.7], abs=0.003)
    assert len(sound) / 48000 == pytest.approx(1.2, abs=0.025)


@pytest.mark.parametrize(
    ("timecode", "rate", "frames", "expected"),
    [
        ("01:02:03:04", 25, 47, "01:02:05:01"),
        ("23:59:59:23", Fraction(24000, 1001), 1, "00:00:00:00"),
        ("00:00:59;29", Fraction(30000, 1001), 1, "00:01:00;02"),
        ("00:09:59;29", Fraction(30000, 1001), 1, "00:10:00;00"),
        ("00:01:00;04", Fraction(60000, 1001), 215784, "01:01:00;04"),
    ],
)
def test_the_timecode_counts_on(timecode, rate, frames, expected, tmp_path):
    path = make_video(tmp_path / "a.mkv", IMAGES[:1], prepare=lambda video: video.metadata.update(timecode=timecode))
    assert timecode_tag(path, frames, rate) == {"timecode": expected}
