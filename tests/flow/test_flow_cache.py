from dataclasses import replace

import numpy as np
import pytest
from support import save_all, scene

from movos.data.data_sets import FolderSet
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.flow.estimators import Dis, Precomputed, Raft

IMAGES, MASKS = scene(3)
EXPECTED = Dis().image(*IMAGES[:2])


@pytest.fixture
def clip(tmp_path):
    save_all(tmp_path / "set/frames/clip", IMAGES)
    save_all(tmp_path / "set/masks/clip", MASKS)
    return FolderSet(root=tmp_path / "set").load()[0]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-500], lambda whole: whole[:-900] + bytes(20) + whole[-880:]],
    ids=["empty", "cut", "middle"],
)
def test_a_damaged_image_is_computed_again(damage, clip, tmp_path):
    flows, frames = FlowCache(Dis(), tmp_path), [(clip, stem) for stem in clip.frames]
    flows.fill(frames)
    path = flows.path(clip, "00000")
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert np.array_equal(flows.image(clip, "00000"), EXPECTED)
    assert path.read_bytes() == whole
    path.write_bytes(damage(whole))
    assert flows.fill(frames) == 1


def test_a_cache_that_cannot_be_written_stops_only_a_job_that_is_to_fill_it(clip, tmp_path):
    (tmp_path / "file").touch()
    flows = FlowCache(Dis(), tmp_path / "file")
    assert np.array_equal(flows.image(clip, "00000"), EXPECTED)
    assert flows.fill([(clip, "00000")], must_store=False) == 0
    with pytest.raises(MovosError, match=r"paths\.cache"):
        flows.fill([(clip, "00000")])


def test_the_device_is_no_part_of_a_caches_name():
    flows = FlowCache(Raft().on("cuda:1"), "cache")
    assert flows.folder.name == "raft-d638160137b1605f"
    assert flows.on("cpu").estimator.device == "cpu"
    assert Precomputed().on("cpu").describe() == {"name": "precomputed", "made_with": "raft"}


def test_flow_across_a_gap_is_cached_apart_and_points_back_near_the_end(tmp_path):
    images, masks = scene(5)
    save_all(tmp_path / "set/frames/clip", images)
    save_all(tmp_path / "set/masks/clip", masks)
    (clip,), flows = FolderSet(root=tmp_path / "set").load(), FlowCache(Dis(), tmp_path)
    for gap, first, second in [(1, 0, 1), (2, 0, 2), (2, 3, 1), (9, 4, 2)]:
        image = flows.image(replace(clip, flow_gap=gap), f"{first:05}")
        assert np.array_equal(image, Dis().image(images[first], images[second]))
