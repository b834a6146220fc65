from pathlib import Path

import pytest

from movos.errors import MovosError
from movos.io.given_mask import marked_frame
from movos.types import Source


def folder(pattern, start=0):
    return Source(iter(()), 40, tuple(Path("take2", pattern.format(start + index)) for index in range(40)))


FRAMES, FROM_ONE = folder("{:05d}.jpg"), folder("shot_{}.png", start=1)
VIDEO = Source(iter(()), 100, video=Path("IMG_0042.mov"))


@pytest.mark.parametrize(
    ("source", "names", "index"),
    [
        (FRAMES, "00020, 0020, 20, frame_20, Frame 20, 00020 copy, 00020 copy 2, 00020 (1), take2_0020_mask", 20),
        (FRAMES, "first, mask1, mask_v3, mask (2), take2, 00000_mask, mask 20240131", 0),
        (FROM_ONE, "shot_10, shot_10_mask, 0010", 9),
        (FROM_ONE, "00000, 0001", 0),
        (VIDEO, "00042, 00042 copy, IMG_0042_00042", 42),
        (VIDEO, "mask, 0001, IMG_0042, IMG_0042_mask", 0),
    ],
)
def test_a_mask_belongs_to_the_frame_that_it_is_named_after(source, names, index):
    assert {marked_frame(Path(f"{name}.png"), source) for name in names.split(", ")} == {index}


@pytest.mark.parametrize(
    ("source", "name"),
    [(FRAMES, "mask_20"), (FRAMES, "00099"), (FROM_ONE, "dog2"), (VIDEO, "0020"), (VIDEO, "frame_20"), (VIDEO, "42")],
)
def test_a_number_that_may_be_a_frames_is_asked_about(source, name):
    with pytest.raises(MovosError, match="--mask-frame N"):
        marked_frame(Path(f"{name}.png"), source)
