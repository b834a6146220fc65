import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import save, scene

from movos.errors import MovosError
from movos.media.pictures import encode_picture, read_picture
from movos.media.sources import open_source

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
    ("name", "picture", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), GREY[..., None]),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY[..., None]),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), GREY[..., None]),
        ("opaque.png", Image.fromarray(IMAGE).convert("RGBA"), IMAGE),
        ("clear.png", Image.fromarray(np.dstack([IMAGE, GREY * 0])), IMAGE * 0),
        ("print.jpg", Image.fromarray(IMAGE).convert("CMYK"), IMAGE),
    ],
)
def test_kinds_of_picture(name, picture, expected, tmp_path):
    picture.save(tmp_path / name, **{"quality": 100} if name.endswith("jpg") else {})
    assert np.abs(read_picture(tmp_path / name) - expected.astype(int)).mean() < 1


def test_deep_colour(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_picture(IMAGE.astype(np.uint16) * 257, ".png"))
    assert np.array_equal(read_picture(tmp_path / "a.png"), IMAGE)


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read_picture(save(tmp_path / "turned.png", np.rot90(IMAGE), exif=exif)), IMAGE)


def test_a_cut_off_picture_is_an_error(tmp_path):
    path = save(tmp_path / "frame.jpg", IMAGE)
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(MovosError, match=r"frame\.jpg"):
        read_picture(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_huge_picture_is_refused_by_its_header_alone(side, tmp_path):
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
    with pytest.raises(MovosError, match=r"Cannot read the picture .*1\.HEIC"):
        list(open_source(tmp_path).frames)
