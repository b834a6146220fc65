from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from support import make_video, save, scene

from movos.errors import MovosError
from movos.media.sources import open_source
from movos.media.video_writer import write_video

IMAGES, MASKS = scene(8)


def images_of(source):
    return [frame.image for frame in open_source(source).frames]


def difference(one, other):
    return np.abs(np.asarray(one, int) - np.asarray(other, int)).mean()


@pytest.mark.parametrize(("degrees", "mirror"), [(90, False), (-90, False), (180, False), (0, True), (90, True)])
def test_display_matrix(degrees, mirror, tmp_path):
    path = make_video(
        tmp_path / "a.mp4", IMAGES, prepare=lambda video: video.set_display_rotation(degrees, hflip=mirror)
    )
    expected = np.rot90(IMAGES[0], degrees // 90)
    assert difference(images_of(path)[0], expected[:, ::-1] if mirror else expected) < 4


def test_anamorphic_video_has_its_shown_size(tmp_path):
    def stretch(video):
        video.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert images_of(make_video(tmp_path / "a.mp4", IMAGES, prepare=stretch))[0].shape == (96, 192, 3)


def test_folder_is_read_in_natural_order_without_strays(tmp_path):
    for number in (10, 2, 1):
        save(tmp_path / f"f{number}.PNG", IMAGES[0], format="png")
    (tmp_path / "._f1.png").write_text("macOS")
    (tmp_path / "notes.txt").write_text("no frame")
    assert [frame.name for frame in open_source(tmp_path).frames] == ["f1", "f2", "f10"]


@pytest.mark.parametrize(
    ("name", "sound", "output"),
    [
        ("take:1 é.mp4", "aac", "out.mp4"),
        ("a.mkv", "libopus", "out.mp4"),
        ("a.mov", "pcm_s16le", "out.mov"),
        ("a.mp4", "aac", "out.webm"),
        ("a.ts", "aac", "out.mp4"),
    ],
)
def test_timing_colour_and_sound_survive(name, sound, output, tmp_path):
    times = [0, 40, 80, 200, 240, 600, 640, 1000]
    source = open_source(make_video(tmp_path / name, IMAGES, times, sound))
    write_video(tmp_path / output, source, source.frames, alpha=False)
    frames = list(open_source(tmp_path / output).frames)
    assert [float(frame.time - frames[0].time) * 1000 for frame in frames] == pytest.approx(times, abs=1.5)
    assert difference([frame.image for frame in frames], IMAGES) < 5
    with av.open(str(tmp_path / output)) as container:
        video, audio = container.streams.video[0], container.streams.audio[0]
        browser_codecs = ("vp9", "opus") if output.endswith("webm") else ("h264", "aac")
        assert (video.codec_context.name, audio.codec_context.name, video.pix_fmt) == (*browser_codecs, "yuv420p")
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio)])
    assert len(samples) / 48000 == pytest.approx(1.04, abs=0.07)
    assert np.abs(np.fft.rfft(samples)).argmax() * 48000 / len(samples) == pytest.approx(440, abs=3)


@pytest.mark.parametrize("name", ["a.h264", "a.avi", "a.mkv"])
def test_every_frame_of_other_containers(name, tmp_path):
    frames = list(open_source(make_video(tmp_path / name, IMAGES)).frames)
    assert len(frames) == len(IMAGES)
    assert np.all(np.diff([frame.time for frame in frames]) > 0)


@pytest.mark.parametrize(("name", "decoder"), [("cut.webm", "libvpx-vp9"), ("cut.mov", "prores")])
def test_alpha_is_real(name, decoder, tmp_path):
    source = open_source(IMAGES)
    alphas = [mask.astype(np.uint8) * 255 for mask in MASKS]
    frames = [replace(f, image=np.dstack([f.image, alpha])) for f, alpha in zip(source.frames, alphas, strict=True)]
    write_video(tmp_path / name, source, frames, alpha=True)
    # FFmpeg's own VP9 decoder drops the alpha that libvpx and browsers read.
    codec = av.CodecContext.create(decoder, "r")
    with av.open(str(tmp_path / name)) as container:
        decode = codec.decode if name.endswith("webm") else av.Packet.decode
        decoded = [frame.to_ndarray(format="rgba") for packet in container.demux() for frame in decode(packet)]
    assert difference([picture[..., 3] for picture in decoded], alphas) < 2


def test_odd_sides_and_a_failure_that_leaves_the_old_file(tmp_path):
    source = open_source([image[:95, :127] for image in IMAGES])
    write_video(tmp_path / "out.mp4", source, source.frames, alpha=False)
    source = open_source([*IMAGES, IMAGES[0][:50]])
    with pytest.raises(MovosError, match="another size"):
        write_video(tmp_path / "out.mp4", source, source.frames, alpha=False)
    assert [path.name for path in tmp_path.iterdir()] == ["out.mp4"]
    assert np.shape(images_of(tmp_path / "out.mp4")) == (8, 96, 128, 3)


def test_bad_sources(tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "broken.mp4", "FFmpeg cannot read"),
        (tmp_path / "missing.mp4", "no file or folder"),
        (tmp_path / "empty", "holds no pictures"),
        ([IMAGES[0] / 255], "float64"),
    ]:
        with pytest.raises(MovosError, match=message):
            images_of(source)


def test_a_cut_off_download_is_an_error_and_not_a_shorter_video(tmp_path):
    source = open_source(IMAGES * 5)
    write_video(tmp_path / "whole.mp4", source, source.frames, alpha=False)
    data = (tmp_path / "whole.mp4").read_bytes()
    (tmp_path / "half.mp4").write_bytes(data[: len(data) // 2])
    with pytest.raises(MovosError, match=r"cut off after \d+ of its 40 frames"):
        images_of(tmp_path / "half.mp4")


def test_real_clips(real_data):
    clips = {path.name: images_of(path) for path in (real_data / "clips").iterdir()}
    assert {name: (len(images), *images[0].shape[:2]) for name, images in clips.items()} == {
        "decord_video_0.mov": (3, 320, 568),
        "decord_video_90.mov": (3, 568, 320),
        "intel_walk.mkv": (89, 480, 640),
        "moviepy_no_duration.webm": (74, 720, 1280),
        "sam2_01_dog.mp4": (289, 720, 1280),
    }
