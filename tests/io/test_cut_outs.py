"""A cut-out has its source's pixels: none that the source hides, and the others as they are."""

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms
from support import make_video, save, save_all, scene

from movos import Matting
from movos.io.images import encode_image
from movos.io.outputs import Output
from movos.io.sources import open_source

IMAGES, _ = scene(3, 128)
# The left half of each frame is hidden, and the stripe beside it is half transparent.
ALPHA = np.tile(np.uint8([0] * 80 + [128] * 10 + [255] * 80), (128, 1))
TRANSPARENT = [np.dstack([image, ALPHA]) for image in IMAGES]


@pytest.fixture
def cut_out(movos, demo_weights, tmp_path):
    def run(source, name):
        options = ["--as", "cutout", "--weights", demo_weights, "--engine", "torch"]
        movos("segment", source, "-o", tmp_path / name, *options)
        return tmp_path / name

    return run


def with_pixels(pixels):
    return lambda stream: setattr(stream, "pix_fmt", pixels)


def transparent_file(path):
    codecs = {"prores": ("prores_ks", "yuva444p10le"), "rle": ("qtrle", "argb"), "vp9": ("libvpx-vp9", "yuva420p")}
    if path.stem in codecs:
        codec, pixels = codecs[path.stem]
        return make_video(path, TRANSPARENT, codec=codec, prepare=with_pixels(pixels))
    first, *others = map(Image.fromarray, TRANSPARENT)
    first.save(path, **{"save_all": True, "append_images": others, "disposal": 1} if path.stem == "moving" else {})
    return path


@pytest.mark.parametrize(
    "name", ["prores.mov", "rle.mov", "vp9.webm", "moving.apng", "moving.png", "moving.gif", "a.tga", "a.png"]
)
def test_hidden_pixels_stay_hidden(name, cut_out, tmp_path):
    source = transparent_file(tmp_path / name)
    assert max(frame.image[:, :76].max() for frame in open_source(source).frames) <= 2
    for result in open_source(cut_out(source, "cut.mov")).frames:
        assert (result.alpha[:, :76].max(), result.alpha[:, 94:].max()) == (0, 255)
        assert name.endswith("gif") or result.alpha[:, 83:87].max() <= 132


def test_what_is_half_transparent_keeps_its_colour():
    frames, everything = open_source(map(Image.fromarray, TRANSPARENT)).frames, np.full((128, 170), 9, np.float32)
    results = Matting(engine="torch").stream(frame.with_masks(everything) for frame in frames)
    rendered = np.array([each.render("cutout") for each in results])
    assert (rendered[..., 3] <= ALPHA).all()
    assert (faint := rendered[..., 3] == 128).sum() > 100
    assert np.abs(rendered[faint, :3] - np.array(IMAGES, int)[faint]).max() <= 1


def test_the_padding_of_a_32_bit_avi_is_no_alpha(tmp_path):
    padded = [np.dstack([image, 0 * ALPHA]) for image in IMAGES]
    path = make_video(tmp_path / "a.avi", padded, codec="rawvideo", prepare=with_pixels("bgra"))
    assert np.array_equal([frame.image for frame in open_source(path).frames], IMAGES)


def planes_and_tags(path):
    with av.open(str(path)) as container:
        frame = next(container.decode(video=0))
    tags = frame.colorspace, frame.color_primaries, frame.color_trc
    return frame.to_ndarray(format="yuva444p16le") / 64, tags


@pytest.mark.parametrize("tags", [(1, 1, 1), (9, 9, 18), (6, 6, 6)], ids=["HD", "HLG", "SD"])
def test_prores_keeps_levels_depth_and_tags(tags, tmp_path):
    with av.open(str(tmp_path / "a.mov"), "w") as output:
        stream = output.add_stream("prores_ks", rate=25, width=170, height=128, pix_fmt="yuv444p10le")
        for image in IMAGES:
            planes = av.VideoFrame.from_ndarray(image).to_ndarray(format="yuva444p16le", dst_color_range="MPEG")
            # A gentle ramp that ends above white, at 940.
            planes[..., 0] = np.linspace(800, 1000, 170) * 64
            frame = av.VideoFrame.from_ndarray(planes, "yuva444p16le")
            frame.colorspace, frame.color_primaries, frame.color_trc = tags
            output.mux(stream.encode(frame))
    source, _ = planes_and_tags(tmp_path / "a.mov")
    video, everything = open_source(tmp_path / "a.mov"), np.full((128, 170), 9, np.float32)
    frames = (frame.with_masks(everything) for frame in video.frames)
    Output(video, tmp_path / "cut.mov", "cutout").write(frames)
    result, written_tags = planes_and_tags(tmp_path / "cut.mov")
    error = (result - source)[..., :3].reshape(-1, 3)
    assert written_tags == tags
    assert np.abs(error.mean(0)).max() < 0.3
    assert np.abs(error[:, 0]).mean() < 1  # Rounding to 8 bits alone would cost 1.


def test_images_of_16_bits_keep_them(cut_out, tmp_path):
    deep = IMAGES[0] * np.uint16(256) + np.uint16(77)
    (tmp_path / "a.png").write_bytes(encode_image(deep, ".png"))
    result = cv2.cvtColor(cv2.imread(str(cut_out(tmp_path / "a.png", "cut.png")), -1), cv2.COLOR_BGRA2RGBA)
    assert (solid := result[..., 3] == 65535).sum() > 200
    assert np.array_equal(result[solid, :3], deep[solid])
    assert not result[result[..., 3] == 0].any()


@pytest.mark.parametrize("name", ["hlg.mp4", "a.heic"])
def test_a_phones_10_bits_last_into_a_png(name, tmp_path):
    ramp = np.linspace(20_000, 26_000, 170).astype(np.uint16)[None, :, None].repeat(128, 0).repeat(3, 2)
    if name.endswith("heic"):
        pillow_heif.from_bytes("RGB;16", (170, 128), ramp.tobytes()).save(tmp_path / name, quality=-1)
    else:
        with av.open(str(tmp_path / name), "w") as output:
            stream = output.add_stream("libx264", 25, {"crf": "0"}, width=170, height=128, pix_fmt="yuv420p10le")
            codec = stream.codec_context
            codec.colorspace, codec.color_primaries, codec.color_trc = 9, 9, 18
            output.mux([*stream.encode(av.VideoFrame.from_ndarray(ramp, "rgb48le")), *stream.encode(None)])
    source = open_source(tmp_path / name)
    (shown,) = source.frames
    Output(source, tmp_path / "cut", "cutout").write([shown.with_masks(np.full((128, 170), 9, np.float32))])
    result = cv2.imread(str(next((tmp_path / "cut").glob("*.png"))), -1)[..., 2::-1]
    assert np.abs(result / 257 - shown.image).max() < 2
    assert len(np.unique(result[..., 1])) > 2 * len(np.unique(shown.image[..., 1]))


@pytest.mark.parametrize("name", ["cut.mov", "cut.webm"])
def test_frames_keep_their_colours_in_a_video(name, cut_out, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # A profile in which red and blue have changed places.
    swapped = profile.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Odd ".encode("utf-16-be"))
    for index, image in enumerate(IMAGES):
        save(tmp_path / f"odd/{index}.png", image, icc_profile=swapped)
    for folder, expected in ((tmp_path / "odd", IMAGES[0][..., ::-1]), (save_all(tmp_path / "own", IMAGES), IMAGES[0])):
        result = next(open_source(cut_out(folder, f"{folder.name}_{name}")).frames)
        assert np.abs((result.image - expected.astype(int))[result.alpha == 255].mean(0)).max() < 3
