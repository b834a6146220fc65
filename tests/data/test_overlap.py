import cv2
import numpy as np
import pytest
from support import Stage, save_all, scene

from movos.data.data_sets import FolderSet
from movos.data.overlap import check_apart
from movos.errors import MovosError


def clips(root, images, masks, name="{}.png"):
    save_all(root / "frames", images, name)
    save_all(root / "masks", masks, "{}.png")
    return FolderSet(root=root).load()


@pytest.mark.parametrize(("zoom", "name"), [(1, "{}.jpg"), (1, "{}.webp"), (0.5, "{}.png"), (2, "{}.jpg")])
def test_a_frame_that_was_encoded_again_is_found(zoom, name, tmp_path):
    images, masks = scene(4, 160)
    copy = cv2.resize(images[2], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    with pytest.raises(MovosError, match=r"is the same image as .*train/frames/2\.png"):
        check_apart(clips(tmp_path / "train", images, masks), clips(tmp_path / "test", [copy], [masks[2]], name))


def test_another_moment_under_a_fixed_camera_is_no_copy(tmp_path):
    stage = Stage(radius=5)
    images, labels = zip(*(stage.frame((x, 90)) for x in (60, 70, 80, 90)), strict=True)
    masks = np.array(labels) > 0
    check_apart(clips(tmp_path / "train", images[:2], masks[:2]), clips(tmp_path / "test", images[2:], masks[2:]))
