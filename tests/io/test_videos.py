from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from support import make_video, save, scene

from movos.errors import MovosError
from movos.io.sources import open_source
from movos.io.video_writer import write_video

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
    write_video(tmp_path / output, source, source.frames)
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
    write_video(tmp_path / name, source, frames, "cutout")
    # FFmpeg's own VP9 decoder drops the alpha that libvpx and browsers read.
    codec = av.CodecContext.create(decoder, "r")
    with av.open(str(tmp_path / name)) as container:
        decode = codec.decode if name.endswith("webm") else av.Packet.decode
        decoded = [frame.to_ndarray(format="rgba") for packet in container.demux() for frame in decode(packet)]
    assert difference([image[..., 3] for image in decoded], alphas) < 2


def test_odd_sides_and_a_failure_that_leaves_the_old_file(tmp_path):
    source = open_source([image[:95, :127] for image in IMAGES])
    write_video(tmp_path / "out.mp4", source, source.frames)
    source = open_source([*IMAGES, IMAGES[0][:50]])
    with pytest.raises(MovosError, match="another size"):
        write_video(tmp_path / "out.mp4", source, source.frames)
    assert [path.name for path in tmp_path.iterdir()] == ["out.mp4"]
    assert np.shape(images_of(tmp_path / "out.mp4")) == (8, 96, 128, 3)


def test_bad_sources(tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "broken.mp4", "FFmpeg cannot read"),
        (tmp_path / "missing.mp4", "no file or folder"),
        (tmp_path / "empty", "holds no images"),
        ([IMAGES[0] / 255], "float64"),
    ]:
        with pytest.raises(MovosError, match=message):
            images_of(source)


def test_a_cut_off_download_is_an_error_and_not_a_shorter_video(tmp_path):
    source = open_source(IMAGES * 5)
    write_video(tmp_path / "whole.mp4", source, source.frames)
    data = (tmp_path / "whole.mp4").read_bytes()
    (tmp_path / "half.mp4").write_bytes(data[: len(data) // 2])
    with pytest.raises(MovosError, match=r"is cut off"):
        images_of(tmp_path / "half.mp4")


@pytest.mark.parametrize(
    ("pixels", "space", "levels", "is_tagged"),
    [
        ("yuv420p", "ITU709", "MPEG", True),
        ("yuv420p", "ITU709", "MPEG", False),
        ("yuv420p", "ITU709", "JPEG", True),
        ("yuv420p", "ITU601", "MPEG", True),
        ("yuvj420p", "ITU601", "JPEG", True),
        ("yuv420p10le", "ITU709", "MPEG", True),
        ("yuv444p10le", "ITU709", "JPEG", True),
    ],
)
def test_depth_range_and_matrix_give_the_same_colours(pixels, space, levels, is_tagged, tmp_path):
    colours = np.array([[230, 20, 20], [20, 220, 30], [8, 8, 8], [245, 245, 245]], np.uint8)
    frame = av.VideoFrame.from_ndarray(np.tile(colours.repeat(320, axis=0), (720, 1, 1)))
    frame = frame.reformat(format=pixels, dst_colorspace=space, dst_color_range=levels)
    tags = {"colorspace": (1 if space == "ITU709" else 6) if is_tagged else 2, "color_range": 1 + (levels == "JPEG")}
    write_raw(tmp_path / "a.mp4", frame, **tags)
    assert np.abs(images_of(tmp_path / "a.mp4")[0][360, 160::320] - colours.astype(int)).max() <= 4


def write_raw(path, frame, **tags):
    with av.open(str(path), "w") as output:
        video = output.add_stream("libx264", width=frame.width, height=frame.height, pix_fmt=frame.format.name)
        for name, value in tags.items():
            setattr(video.codec_context, name, value)
            setattr(frame, name, value)
        output.mux([*video.encode(frame), *video.encode(None)])


def hdr_frame(colours, width=64):
    frame = av.VideoFrame.from_ndarray(np.tile(np.uint8(colours).repeat(width // len(colours), axis=0), (64, 1, 1)))
    return frame.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")


@pytest.mark.parametrize(
    ("curve", "signal"),
    [
        # BT.2408's 18% grey and paper white, a highlight, and BT.709's pure green in BT.2020's primaries.
        (18, [(97,) * 3, (191,) * 3, (255,) * 3, (131, 187, 67)]),
        (16, [(97,) * 3, (148,) * 3, (191,) * 3, (120, 146, 90)]),
    ],
)
def test_hdr_is_shown_in_ordinary_colours(curve, signal, tmp_path):
    write_raw(tmp_path / "a.mov", hdr_frame(signal), colorspace=9, color_primaries=9, color_trc=curve, color_range=1)
    grey, white, highlight, green = images_of(tmp_path / "a.mov")[0][32, 8::16].astype(int)
    assert grey == pytest.approx(110, abs=8)
    assert 220 < white[1] < highlight[1] - 5
    assert max(green[0], green[2]) < 0.4 * green[1]  # Unconverted, red is 0.7 of green or more.


def test_a_stream_that_changes_its_size_and_turns_hdr_midway(tmp_path):
    for number, (width, curve) in enumerate([(64, 1), (128, 18), (32, 18)]):
        frame = hdr_frame([(191 if curve == 18 else 236,) * 3], width)
        write_raw(tmp_path / f"{number}.h264", frame, colorspace=9, color_trc=curve, color_primaries=9 if number else 1)
    (tmp_path / "all.h264").write_bytes(b"".join((tmp_path / f"{number}.h264").read_bytes() for number in range(3)))
    images = images_of(tmp_path / "all.h264")
    assert np.shape(images) == (3, 64, 64, 3)
    assert np.mean(images, axis=(1, 2, 3)) == pytest.approx(236, abs=4)


def test_a_wide_gamut_is_converted(tmp_path):
    # BT.709's (220, 80, 60) in the primaries of Display P3, in which phones record live photos.
    frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), (204, 90, 70), np.uint8))
    frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
    write_raw(tmp_path / "a.mov", frame, colorspace=1, color_primaries=12, color_trc=1, color_range=1)
    assert difference(images_of(tmp_path / "a.mov")[0], (220, 80, 60)) < 4


def test_a_cut_out_keeps_the_timecode(tmp_path):
    path = make_video(tmp_path / "a.mov", IMAGES, prepare=lambda video: video.metadata.update(timecode="01:02:03:04"))
    source = open_source(path)
    frames = (replace(frame, image=np.dstack([frame.image, frame.image[..., 0]])) for frame in source.frames)
    write_video(tmp_path / "cut.mov", source, frames, "cutout")
    with av.open(str(tmp_path / "cut.mov")) as container:
        assert container.streams.video[0].metadata["timecode"] == "01:02:03:04"


def test_sound_with_no_decoder_is_left_out_with_a_warning(tmp_path, caplog):
    path = make_video(tmp_path / "a.mov", IMAGES, sound="alac")
    path.write_bytes(path.read_bytes().replace(b"alac", b"zzzz"))
    source = open_source(path)
    assert write_video(tmp_path / "out.mp4", source, source.frames) == len(IMAGES)
    assert "no decoder for the sound" in caplog.text


def test_damaged_sound_does_not_cost_the_video(tmp_path):
    path = make_video(tmp_path / "a.mp4", IMAGES, sound="aac")
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux(audio=0))[5])
    path.write_bytes(path.read_bytes().replace(packet, b"\xff" * len(packet)))
    source = open_source(path)
    write_video(tmp_path / "out.webm", source, source.frames)
    with av.open(str(tmp_path / "out.webm")) as container:
        assert list(container.decode(audio=0))[-1].time > 0.25


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.tif"])
def test_animations_give_every_frame(name, tmp_path):
    first, *others = map(Image.fromarray, IMAGES[:3])
    first.save(tmp_path / name, save_all=True, append_images=others, duration=100, lossless=True)
    frames = list(open_source(tmp_path / name).frames)
    assert difference([frame.image for frame in frames], IMAGES[:3]) < 4
    assert name == "a.tif" or [frame.time for frame in frames] == [0, Fraction(1, 10), Fraction(1, 5)]


@pytest.mark.parametrize("has_video", [False, True])
def test_cover_art_is_no_video(has_video, tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as output:
        cover = output.add_stream("png", width=256, height=256, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic.value
        video = has_video and output.add_stream("libx264", width=128, height=96)
        sound = output.add_stream("aac", rate=48000, layout="mono")
        output.mux(cover.encode(av.VideoFrame(256, 256, "rgb24")) + cover.encode(None))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 9600), np.float32), "fltp", "mono")
        silence.sample_rate = 48000
        output.mux(sound.encode(silence) + sound.encode(None))
        if video:
            output.mux(video.encode(av.VideoFrame.from_ndarray(IMAGES[0])) + video.encode(None))
    if has_video:
        assert difference(images_of(tmp_path / "a.mp4"), IMAGES[:1]) < 6
    else:
        with pytest.raises(MovosError, match="no video stream"):
            images_of(tmp_path / "a.mp4")


def test_a_damaged_frame_does_not_shift_the_later_ones(tmp_path):
    path = make_video(tmp_path / "a.mov", IMAGES, codec="png", prepare=lambda video: setattr(video, "pix_fmt", "rgb24"))
    parts = path.read_bytes().split(b"IHDR")
    path.write_bytes(b"IHDR".join(parts[:4]) + b"XXXX" + b"IHDR".join(parts[4:]))
    assert np.array_equal(images_of(path), [*IMAGES[:3], IMAGES[2], *IMAGES[4:]])


def test_a_pattern_in_a_name_is_not_expanded(tmp_path):
    for name, image in zip(("f%d.tga", "f1.tga", "f2.tga"), IMAGES, strict=False):
        save(tmp_path / name, image)
    assert np.array_equal(images_of(tmp_path / "f%d.tga"), IMAGES[:1])


def test_real_clips(real_data):
    clips = {path.name: images_of(path) for path in (real_data / "clips").iterdir()}
    assert {name: (len(images), *images[0].shape[:2]) for name, images in clips.items()} == {
        "decord_video_0.mov": (3, 320, 568),
        "decord_video_90.mov": (3, 568, 320),
        "intel_walk.mkv": (89, 480, 640),
        "moviepy_no_duration.webm": (74, 720, 1280),
        "sam2_01_dog.mp4": (289, 720, 1280),
    }


def test_interlaced_video_is_not_combed(tmp_path):
    bar = np.zeros((64, 96, 3), np.uint8)
    bar[:, :16] = 255
    frames = [np.roll(bar, 12 * index, axis=1) for index in range(6)]
    for frame in frames:
        frame[1::2] = np.roll(frame[1::2], 6, axis=1)

    def interlace(video):
        video.codec_context.time_base, video.bit_rate = Fraction(1, 25), 10**7
        video.codec_context.options = {"flags": "+ildct+ilme"}

    images = np.array(images_of(make_video(tmp_path / "a.mpg", frames, codec="mpeg2video", prepare=interlace)))
    assert images.shape == (6, 64, 96, 3)
    assert difference(images[:, 0::2], images[:, 1::2]) < 0.1 * difference(frames[0][0::2], frames[0][1::2])


def test_ycgco_is_read_and_a_matrix_that_cannot_be_is_named(tmp_path):
    # (200, 100, 40) has a luma of 110, and lies 10 below the middle in Cg and 80 above it in Co.
    frame = av.VideoFrame.from_ndarray(np.uint8([110, 118, 208])[:, None, None].repeat(64, 1).repeat(64, 2), "yuv444p")
    write_raw(tmp_path / "ycgco.mkv", frame, colorspace=8, color_range=2)
    assert difference(images_of(tmp_path / "ycgco.mkv"), (200, 100, 40)) < 2
    write_raw(tmp_path / "ictcp.mkv", frame, colorspace=14)
    with pytest.raises(MovosError, match="colour matrix 14"):
        images_of(tmp_path / "ictcp.mkv")


def test_a_border_that_the_container_hides_stays_hidden(tmp_path):
    whole = make_video(tmp_path / "whole.mkv", IMAGES)
    display_unit, crop_top_by_12 = bytes.fromhex("54b28104"), bytes.fromhex("54bb810c")
    (tmp_path / "cropped.mkv").write_bytes(whole.read_bytes().replace(display_unit, crop_top_by_12, 1))
    for full, cropped in zip(open_source(whole).frames, open_source(tmp_path / "cropped.mkv").frames, strict=True):
        assert cropped.image.shape == full.image[12:].shape
        assert np.abs(cropped.image.astype(int) - full.image[12:]).mean() < 2
