import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import box, save, save_palette, scene

from movos import Segmenter
from movos.errors import MovosError
from movos.io.given_mask import joined_prompts, read_given_mask
from movos.io.image_writer import write_result
from movos.io.masks import read_object_ids
from movos.rendering import PALETTE
from movos.types import Frame


def given_ids(mask):
    return read_given_mask(mask).ids


def painted(background, *paints, line=cv2.LINE_AA):
    image = np.full((120, 160, 3), background, np.uint8)
    for centre, paint in zip([(40, 40), (100, 70)], paints, strict=False):
        cv2.circle(image, centre, 30, paint, -1, line)
    return image


IDS = painted(0, (1,) * 3, (2,) * 3, line=cv2.LINE_8)[..., 0]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(IDS)),
        ("davis.png", Image.fromarray(PALETTE[IDS])),
        ("soft.png", Image.fromarray(painted(0, (255, 0, 0), (0, 40, 90)))),
        ("on_white.png", Image.fromarray(painted(255, (237, 28, 36), (0, 0, 250)))),
        ("lossy.jpg", Image.fromarray(painted(0, (128, 0, 0), (0, 128, 0)))),
        (
            "optimised.png",
            Image.fromarray(painted(0, (255, 0, 0), (0, 200, 0))).quantize(40, Image.Quantize.FASTOCTREE),
        ),
    ],
)
def test_two_objects_however_they_were_saved(name, image, tmp_path):
    image.save(tmp_path / name)
    ids = given_ids(tmp_path / name)
    assert set(np.unique(ids)) == {0, 1, 2}
    assert (ids != IDS).mean() < 0.015


def test_a_cut_out_is_one_object_and_a_photograph_is_none(tmp_path):
    (image,), (mask,) = scene(1)
    cut_out = save(tmp_path / "cut.png", np.dstack([image, mask * np.uint8(255)]))
    assert np.array_equal(given_ids(cut_out), mask)
    Image.open(cut_out).quantize().save(tmp_path / "small.png")
    assert np.array_equal(given_ids(tmp_path / "small.png"), mask)
    with pytest.raises(MovosError, match="looks like a photograph"):
        given_ids(save(tmp_path / "photo.png", image))


@pytest.mark.parametrize(
    "array",
    [
        IDS == 1,
        (IDS == 1) * 255,
        (IDS == 1) * 0.9,
        (IDS == 1).astype(np.int64),
        Image.fromarray(IDS == 1),
        torch.tensor(IDS == 1),
    ],
)
def test_arrays_of_one_object(array):
    assert np.array_equal(given_ids(array), IDS == 1)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("dark.png", painted(0, (90,) * 3)),
        ("dark.jpg", painted(0, (90,) * 3)),
        ("twelve_bits.png", (IDS == 1) * np.uint16(4095)),
        ("soft_and_deep.png", painted(0, (255,) * 3)[..., 0] * np.uint16(257)),
        ("blurred.png", cv2.GaussianBlur(cv2.resize(painted(0, (250,) * 3), None, fx=8, fy=8), (0, 0), 12)),
    ],
)
def test_the_shades_of_an_edge_are_no_objects(name, image, tmp_path):
    ids = given_ids(save(tmp_path / name, image))
    assert ids.max() == 1
    assert (cv2.resize(ids, IDS.shape[::-1]) != (IDS == 1)).mean() < 0.015


@pytest.mark.parametrize("as_file", [False, True])
def test_high_ids_are_kept_or_else_refused(as_file, tmp_path):
    def read(*ids):
        array = np.array([0, *ids], np.uint16)[IDS]
        return given_ids(save(tmp_path / "ids.png", array) if as_file else array)

    assert np.array_equal(read(60, 200), np.array([0, 60, 200])[IDS])
    with pytest.raises(MovosError, match="dark grey ones, such as 85"):
        read(85, 255)
    with pytest.raises(MovosError, match=r"ids up to 1002\. .* at most 254"):
        read(1001, 1002)


def test_many_flat_greys_up_to_white_are_refused():
    with pytest.raises(MovosError, match="white areas and dark grey ones"):
        given_ids(np.kron(np.linspace(0, 255, 64).reshape(8, 8).round(), np.ones((16, 16))))


def test_an_array_of_ids_may_have_void():
    ids = IDS.copy()
    ids[:3] = 255
    assert np.array_equal(given_ids(ids), IDS)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 40), st.integers(1, 254))
def test_masks_come_back_as_they_were_written(tmp_path_factory, seed, height, width, objects):
    labels = np.random.default_rng(seed).integers(0, objects, (height, width), np.uint8, endpoint=True)
    logits = np.where(labels, 1, -1).astype(np.float32)
    path = tmp_path_factory.getbasetemp() / "round_trip.png"
    write_result(
        path, Frame(np.zeros((height, width, 3))).with_masks(logits, object_ids=labels if objects > 1 else None)
    )
    assert np.array_equal(read_object_ids(path), labels)


PHOTO, OBJECT = (each[0] for each in scene(1, 160))
GREY_PHOTO, WHITE = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY), OBJECT * np.uint8(255)


def on(background, paint):
    return np.where(OBJECT[..., None], paint, background).astype(np.uint8)


def with_clear(image, where):
    alpha = np.full_like(WHITE, 255)
    alpha[where] = 0
    return np.dstack([image, alpha])


@pytest.mark.parametrize(
    ("name", "image", "reading"),
    [
        ("plain.png", WHITE, "white on black"),
        ("blurred.jpg", cv2.GaussianBlur(WHITE, (3, 3), 0), "white on black"),
        ("inverted.png", ~WHITE, "black on white"),
        ("inverted.jpg", ~WHITE, "black on white"),
        ("pencil.png", on([250] * 3, [60] * 3), "black on white"),
        ("one_clear_pixel.png", with_clear(on([0] * 3, [255] * 3), np.s_[0, 0]), "white on black"),
        ("clear_margins.png", with_clear(on([0] * 3, [255] * 3), np.s_[:, [0, 1, -2, -1]]), "white on black"),
        ("inverted_clear_pixel.png", with_clear(on([255] * 3, [0] * 3), np.s_[0, 0]), "black on white"),
        ("faint_layer.png", np.dstack([on([255, 0, 0], [255, 0, 0]), WHITE // 3]), "what is opaque"),
        ("black_on_green.png", on([0, 255, 0], [0, 0, 0]), "a colour for each object"),
    ],
)
def test_the_object_is_told_from_its_background(name, image, reading, tmp_path):
    given = read_given_mask(save(tmp_path / name, image))
    assert (given.ids != OBJECT).sum() <= 0.01 * OBJECT.sum()
    assert (given.reading, given.has_ids) == (reading, False)


@pytest.mark.parametrize(
    "image",
    [
        GREY_PHOTO,
        GREY_PHOTO // 4,
        GREY_PHOTO * OBJECT,
        on([255] * 3, PHOTO),
        on([0] * 3, PHOTO),
        on([0, 255, 0], PHOTO),
        on(PHOTO, [255, 0, 0]),
        np.maximum(GREY_PHOTO, WHITE),
        np.dstack([PHOTO, ~WHITE]),
        with_clear(PHOTO, np.s_[0, 0]),
    ],
    ids=[
        "grey",
        "dark",
        "grey cut-out",
        "on white",
        "on black",
        "on green",
        "painted on",
        "white on grey",
        "hole",
        "pinhole",
    ],
)
def test_a_photograph_is_no_mask(image, tmp_path):
    with pytest.raises(MovosError, match="looks like a photograph"):
        read_given_mask(save(tmp_path / "mask.png", image))


def test_white_around_most_of_the_edge_is_refused_but_not_in_an_array(tmp_path):
    mask = np.ones((60, 80), bool)
    mask[20:, 15:65] = False
    with pytest.raises(MovosError, match="most of its edge, as a background does"):
        read_given_mask(save(tmp_path / "mask.png", mask))
    assert np.array_equal(given_ids(save(tmp_path / "red.png", PALETTE[mask * 1])), mask)
    assert np.array_equal(given_ids(mask), mask)


@pytest.mark.parametrize(("step", "gap"), [(1, 1), (1, 6), (25, 6)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_integers_are_ids_however_thin(step, gap, dtype):
    ids = np.zeros((40, 80), dtype)
    ids[5:35, 5 : 5 + 10 * gap : gap] = step * np.arange(1, 11)
    assert np.array_equal(given_ids(ids), ids)


def test_a_lone_object_keeps_its_id_only_if_it_has_one(tmp_path):
    def written(mask):
        write_result(tmp_path / "result.png", Segmenter().open([PHOTO]).add(mask=mask))
        with Image.open(tmp_path / "result.png") as image:
            return image.mode, np.max(image)

    assert written(save_palette(tmp_path / "one.png", OBJECT)) == ("P", 1)
    assert written(save(tmp_path / "two.png", PALETTE[2 * OBJECT])) == ("P", 2)
    assert written(3 * OBJECT) == ("P", 3)
    assert written(save(tmp_path / "plain.png", WHITE)) == written(1 * OBJECT) == written(WHITE) == ("L", 255)


def test_several_masks_keep_their_ids_and_colours_and_those_without_take_a_free_id(tmp_path):
    left, right = box(2, 2, 12, 12), box(2, 18, 12, 28)
    red, blue = (
        (mask[..., None] * np.array(colour, np.uint8)) for mask, colour in [(left, (250, 0, 9)), (right, (0, 9, 250))]
    )

    def joined(*masks):
        paints = []
        prompts = joined_prompts([(read_given_mask(mask, paints), frame) for mask, frame in masks])
        return sorted((each.frame, each.object_id, int(each.mask.sum())) for each in prompts)

    assert joined((left, 0), (right, 0)) == [(0, 1, 100), (0, 2, 100)]
    assert joined((left, 0), (right, 5)) == [(0, 1, 100), (5, 1, 100)]
    assert joined((left, 0), (save_palette(tmp_path / "one.png", right), 0)) == [(0, 1, 100), (0, 2, 100)]
    red_file = save(tmp_path / "r.png", red)
    assert joined((right, 0), (red_file, 0), (red_file, 3)) == [(0, 1, 100), (0, 2, 100), (3, 1, 100)]
    assert joined((red_file, 0), (red_file, 0)) == [(0, 1, 100)]
    assert joined((3 * left, 0), (3 * right, 0)) == [(0, 3, 200)]
    assert joined((save(tmp_path / "r.png", red), 0), (save(tmp_path / "b.png", blue), 5)) == [(0, 1, 100), (5, 2, 100)]
