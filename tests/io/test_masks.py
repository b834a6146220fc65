import cv2
import numpy as np
import pytest
from PIL import Image
from support import box, save, save_palette

from movos.errors import MovosError
from movos.io.image_writer import write_result
from movos.io.masks import MaskReader, read_object_ids
from movos.types import Frame

MASK = box(8, 8, 16, 24)
GREY = MASK.astype(np.uint8) * 255
SOFT = cv2.GaussianBlur(GREY, (0, 0), 2)


def read_mask(path):
    return read_object_ids(path) > 0


def read_sequence(folder, frames, reading="auto"):
    paths = [save(folder / f"{number}.png", frame) for number, frame in enumerate(frames)]
    return list(map(MaskReader(paths, reading), paths))


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(GREY),
        Image.fromarray(MASK),
        Image.fromarray(MASK.astype(np.uint8)),
        Image.fromarray(np.where(MASK, 254, 3).astype(np.uint8)),
        Image.fromarray(np.where(MASK[..., None], 254, [0, 13, 2]).astype(np.uint8)),
        Image.fromarray(MASK.astype(np.uint16) * 65535),
        Image.fromarray(GREY).convert("LA"),
        Image.fromarray(GREY).convert("P"),
        Image.fromarray(GREY).convert("RGB").quantize(2),
        Image.fromarray(GREY).convert("RGBA"),
        Image.fromarray(np.dstack([GREY * 0, GREY * 0, GREY // 4])),
        Image.fromarray(np.dstack([GREY * 0 + 255, ~GREY, ~GREY])),
        Image.fromarray(np.dstack([GREY * 0, GREY * 0, GREY * 0, GREY])),
    ],
    ids=[
        "grey",
        "1-bit",
        "0/1",
        "hazy",
        "tinted",
        "16-bit",
        "LA",
        "P",
        "optimised",
        "RGBA",
        "blue",
        "on white",
        "alpha",
    ],
)
def test_every_way_to_save_a_mask(image, tmp_path):
    image.save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png"), MASK)


def test_palette_objects_are_merged_and_void_is_background(tmp_path):
    ids = MASK + 2 * box(0, 0, 4, 4) + 255 * box(20, 0, 24, 32)
    assert np.array_equal(read_mask(save_palette(tmp_path / "mask.png", ids)), MASK | box(0, 0, 4, 4))


def test_haze_in_a_folder_of_soft_masks_is_no_object(tmp_path):
    masks = read_sequence(tmp_path, [SOFT // 200, SOFT, SOFT // 100, SOFT // 4, SOFT])
    assert [mask.sum() for mask in masks] == [0, (SOFT >= 128).sum(), 0, 0, (SOFT >= 128).sum()]


@pytest.mark.parametrize("white", [GREY, SOFT], ids=["hard", "soft"])
def test_zero_one_masks_beside_a_white_one_are_refused_until_the_reading_is_named(white, tmp_path):
    frames = [white, GREY // 255]
    with pytest.raises(MovosError, match=r"1\.png looks like object ids, but .*0\.png like one white object"):
        read_sequence(tmp_path, frames)
    assert np.array_equal(read_sequence(tmp_path, frames, "binary"), [white >= 128, MASK])
    assert np.array_equal(read_sequence(tmp_path, frames, "soft"), [white >= 128, MASK & False])


@pytest.mark.parametrize("peak", [2, 5, 40, 120])
def test_soft_maps_that_never_find_an_object_are_not_taken_for_ids(peak, tmp_path):
    frames = [np.uint8(cv2.resize(SOFT, None, fx=8, fy=8) / SOFT.max() * peak + 0.5)] * 2
    with pytest.raises(MovosError, match="objects or the haze of a soft mask"):
        read_sequence(tmp_path, frames)
    assert not np.any(read_sequence(tmp_path, frames, "soft"))


def test_the_soft_masks_of_movos_are_never_ids(tmp_path):
    result = Frame(np.zeros((24, 32, 3), np.uint8)).with_masks(np.where(MASK, -5.5, -20).astype(np.float32))
    write_result(tmp_path / "soft.png", result, "soft")
    assert np.array_equal(Image.open(tmp_path / "soft.png"), MASK)
    assert not read_mask(tmp_path / "soft.png").any()


def test_a_colour_keeps_its_id_through_a_sequence(tmp_path):
    colours = np.uint8([[0, 0, 0], [0, 0, 255], [255, 255, 255], [128, 0, 0]])
    frames = [two_objects(1, 2), two_objects(2, 1), two_objects(2, 0), two_objects(3, 1), two_objects(0, 3)]
    assert np.array_equal(read_sequence(tmp_path, [colours[frame] for frame in frames]), frames)


def test_a_frame_without_its_object_on_white_is_empty(tmp_path):
    colours = np.uint8([[255, 255, 255], [255, 0, 0]])
    assert np.array_equal(read_sequence(tmp_path, [colours[GREY // 255], colours[GREY * 0]]), [MASK, GREY * 0])


def test_real_masks(real_data):
    for path in (real_data / "masks").iterdir():
        assert 0.005 < read_mask(path).mean() < 0.5, path


@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_mask_is_an_error(damage, tmp_path):
    path = save(tmp_path / "mask.png", np.random.default_rng(0).random((64, 64)) > 0.5)
    data = path.read_bytes()
    path.write_bytes(data[:400] if damage == "cut" else data[:400] + bytes([data[400] ^ 1]) + data[401:])
    with pytest.raises(MovosError, match=r"mask\.png"):
        read_mask(path)


def test_bare_indices_with_void(tmp_path):
    ids = (2 * MASK + 255 * box(7, 8, 8, 24)).astype(np.uint8)
    assert np.array_equal(read_mask(save(tmp_path / "mask.png", ids)), MASK)


@pytest.mark.parametrize("colour", [(255, 255, 255), (128, 0, 0)])
def test_jpeg_and_soft_edges_are_cut_halfway(colour, tmp_path):
    disc = cv2.circle(np.zeros((96, 128), np.uint8), (60, 50), 30, [1], -1)
    soft = cv2.GaussianBlur(disc[..., None] * np.array(colour, np.uint8), (3, 3), 0)
    for name in ("mask.png", "mask.jpg"):
        assert (read_mask(save(tmp_path / name, soft)) != disc).sum() < 0.02 * disc.sum()
    assert not read_mask(save(tmp_path / "empty.jpg", soft * 0)).any()


def two_objects(first, second, void=0):
    return (first * MASK + second * box(18, 4, 24, 30) + void * box(7, 8, 8, 24)).astype(np.uint8)


def sliver(level):
    return level * box(1, 1, 2, 4).astype(np.uint8)


@pytest.mark.parametrize(
    "frames",
    [
        [two_objects(85, 170), two_objects(85, 0), two_objects(0, 170), two_objects(0, 170) + sliver(85)],
        [two_objects(85, 0), two_objects(0, 170)],
        [two_objects(1, 2), two_objects(1, 2, void=255), two_objects(0, 0, void=255) + sliver(1)],
    ],
    ids=["spread ids", "never together", "void in some frames"],
)
def test_grey_ids_hold_through_a_sequence(frames, tmp_path):
    assert np.array_equal(read_sequence(tmp_path, frames), np.where(np.array(frames) == 255, 0, frames))


@pytest.mark.parametrize("grey", [85, 128])
def test_white_beside_grey_is_ambiguous(grey, tmp_path):
    frames = [two_objects(255, grey)]
    with pytest.raises(MovosError, match=r"0\.png has white areas and grey ones"):
        read_sequence(tmp_path, frames)
    assert np.array_equal(read_sequence(tmp_path, frames, "ids"), [two_objects(0, grey)])
    assert np.array_equal(read_sequence(tmp_path, frames, "binary"), [two_objects(1, 1)])


@pytest.mark.parametrize("peak", [240, 255])
def test_a_blocky_probability_map_is_cut_halfway(peak, tmp_path):
    blocks = np.kron(np.linspace(0, peak, 64).reshape(8, 8), np.ones((16, 16))).astype(np.uint8)
    assert np.array_equal(read_mask(save(tmp_path / "mask.png", blocks)), blocks >= 128)


def test_stray_dark_pixels_do_not_make_white_void(tmp_path):
    assert np.array_equal(read_mask(save(tmp_path / "mask.png", GREY + sliver(1))), MASK)
