import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import save, scene

from movos.errors import MovosError
from movos.media.given_mask import read_given_mask
from movos.media.masks import read_object_ids
from movos.media.palette import PALETTE
from movos.media.picture_writer import write_result
from movos.media.segmentation import Segmentation


def given_ids(mask):
    return read_given_mask(mask).ids


def painted(background, *paints, line=cv2.LINE_AA):
    picture = np.full((120, 160, 3), background, np.uint8)
    for centre, paint in zip([(40, 40), (100, 70)], paints, strict=False):
        cv2.circle(picture, centre, 30, paint, -1, line)
    return picture


IDS = painted(0, (1,) * 3, (2,) * 3, line=cv2.LINE_8)[..., 0]


@pytest.mark.parametrize(
    ("name", "picture"),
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
def test_two_objects_however_they_were_saved(name, picture, tmp_path):
    picture.save(tmp_path / name)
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
    ("name", "picture"),
    [
        ("dark.png", painted(0, (90,) * 3)),
        ("dark.jpg", painted(0, (90,) * 3)),
        ("twelve_bits.png", (IDS == 1) * np.uint16(4095)),
        ("soft_and_deep.png", painted(0, (255,) * 3)[..., 0] * np.uint16(257)),
        ("blurred.png", cv2.GaussianBlur(cv2.resize(painted(0, (250,) * 3), None, fx=8, fy=8), (0, 0), 12)),
    ],
)
def test_the_shades_of_an_edge_are_no_objects(name, picture, tmp_path):
    ids = given_ids(save(tmp_path / name, picture))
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
    write_result(path, Segmentation(np.zeros((height, width, 3)), logits, object_ids=labels if objects > 1 else None))
    assert np.array_equal(read_object_ids(path), labels)
