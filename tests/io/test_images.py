import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import save, scene

from movos.errors import MovosError
from movos.io.images import encode_image, read_image
from movos.io.sources import open_source

(IMAGE,), _ = scene(1)
GREY = np.ascontiguousarray(IMAGE[..., 1])


@given(st.sets(st.integers(0, 2000), min_size=1, max_size=6), st.sampled_from(["frame_{}", "{}", "{:04d}", "Été {} b"]))
def test_frames_come_in_the_order_of_their_numbers_and_without_strays(tmp_path_factory, numbers, pattern):
    folder = tmp_path_factory.mktemp("frames")
    for number in numbers:
        save(folder / (pattern.format(number) + (".JPG", ".png", ".jpeg")[number % 3]), GREY[:8, :8])
    for stray in ("._1.png", ".DS_Store", "Thumbs.db", "notes.txt"):
        (folder / stray).write_text("no frame")
    assert [frame.name for frame in open_source(folder).frames] == [pattern.format(each) for each in sorted(numbers)]


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), GREY[..., None]),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY[..., None]),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), GREY[..., None]),
        ("opaque.png", Image.fromarray(IMAGE).convert("RGBA"), IMAGE),
        ("clear.png", Image.fromarray(np.dstack([IMAGE, GREY * 0])), IMAGE * 0),
        ("print.jpg", Image.fromarray(IMAGE).convert("CMYK"), IMAGE),
    ],
)
def test_kinds_of_image(name, image, expected, tmp_path):
    image.save(tmp_path / name, **{"quality": 100} if name.endswith("jpg") else {})
    assert np.abs(read_image(tmp_path / name) - expected.astype(int)).mean() < 1


def test_deep_colour(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_image(IMAGE.astype(np.uint16) * 257, ".png"))
    assert np.array_equal(read_image(tmp_path / "a.png"), IMAGE)


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read_image(save(tmp_path / "turned.png", np.rot90(IMAGE), exif=exif)), IMAGE)


def test_a_cut_off_image_is_an_error(tmp_path):
    path = save(tmp_path / "frame.jpg", IMAGE)
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(MovosError, match=r"frame\.jpg"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_huge_image_is_refused_by_its_header_alone(side, tmp_path):
    data = save(tmp_path / "a.png", GREY).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(MovosError, match="above the limit of 134,217,728 pixels"):
        open_source(tmp_path / "a.png")


def test_a_phones_heic_is_read_upright_and_counts_as_a_frame(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "1.HEIC", np.rot90(IMAGE), exif=exif.tobytes(), quality=95)
    save(tmp_path / "2.jpg", IMAGE)
    first, _ = open_source(tmp_path).frames
    assert np.abs(first.image - IMAGE.astype(int)).mean() < 4
    (tmp_path / "1.HEIC").write_bytes((tmp_path / "1.HEIC").read_bytes()[:900])
    with pytest.raises(MovosError, match=r"Cannot read the image .*1\.HEIC"):
        list(open_source(tmp_path).frames)


@pytest.mark.parametrize(
    "values",
    [GREY.astype(np.int32), GREY.astype(np.int32) * 257, GREY.astype(np.float32), GREY / np.float32(255)],
    ids=["to 255", "to 65535", "floats to 255", "floats to 1"],
)
def test_images_of_32_bits_with_a_highlight_beyond_white(values, tmp_path):
    values = values.copy()
    values[0, 0] = 1.02 * 255 * values.max() / GREY.max()
    assert np.abs(read_image(save(tmp_path / "a.tif", values))[..., 0] - GREY.astype(int)).mean() < 0.1


@pytest.mark.parametrize("values", [GREY.astype(np.int32) * 16, GREY / np.float32(40), GREY / np.float32(128) - 1])
def test_an_image_that_does_not_show_its_white_is_refused(values, tmp_path):
    with pytest.raises(MovosError, match="does not say which is white"):
        read_image(save(tmp_path / "a.tif", values))


def test_frames_that_leave_their_upper_bits_unused_are_refused_but_a_fade_in_is_not(tmp_path):
    save(tmp_path / "0.png", GREY.astype(np.uint16))
    with pytest.raises(MovosError, match="no frame uses more than 12"):
        open_source(tmp_path)
    save(tmp_path / "1.png", GREY * np.uint16(257))
    assert [frame.image.max() for frame in open_source(tmp_path).frames] == [0, GREY.max()]


@pytest.mark.parametrize(
    ("images", "others", "is_refused"),
    [
        ("thumb.jpg", "001.dpx 002.dpx", True),
        ("poster.jpg", "a.mp4 b.mov", True),
        ("001.png 003.png 004.png", "002.exr", True),
        ("001.png 002.png", "001.dng 002.dng clip.mp4 logo.psd", False),
    ],
)
def test_frames_that_cannot_be_read_are_never_passed_over(images, others, is_refused, tmp_path):
    for name in images.split():
        save(tmp_path / name, GREY)
    for name in others.split():
        (tmp_path / name).write_bytes(b"not read")
    if is_refused:
        with pytest.raises(MovosError, match=f"{others.split()[0]}, which movos does not read"):
            open_source(tmp_path)
    else:
        assert open_source(tmp_path).count == 2
