import numpy as np
import pytest

from movos.data.data_sets import Duts
from movos.data.flow_cache import FlowCache
from movos.data.scene_examples import SceneExamples
from movos.data.segments import SamSegments
from movos.data.synthetic import SyntheticStills, SyntheticVideos
from movos.flow.estimators import Dis
from movos.metrics.measures import region_similarity


def examples_in(folder, **options):
    clips, stills = SyntheticVideos(folder, "a", 6, 6).load(), SyntheticStills(folder, 12).load()
    return SceneExamples(
        clips, stills, FlowCache(Dis(), folder), 0, size=96, still_scenes=12, scenes_per_clip=3, **options
    )


def mean_colour(image, mask):
    return image[mask > 0].mean(0)


@pytest.mark.parametrize("video_share", [0, 1])
def test_all_masks_of_an_example_lie_on_one_object_and_the_guide_is_often_wrong(video_share, tmp_path):
    examples, guides, own, background = examples_in(tmp_path, video_share=video_share, absent_share=0), [], [], []
    for example in map(examples.__getitem__, range(40)):
        images, masks = example["images"], example["masks"]
        assert (images.shape, masks.shape) == ((4, 96, 96, 3), (4, 96, 96))
        guides.append(region_similarity(example["guide"] > 127, masks[1] > 0))
        if masks[0].any() and masks[3].any():
            reference = mean_colour(images[0], masks[0])
            own.append(np.abs(reference - mean_colour(images[3], masks[3])).max())
            background.append(np.abs(reference - mean_colour(images[3], 255 - masks[3])).max())
    assert np.mean(own) < np.mean(background) / 3
    assert np.quantile(guides, 0.2) < 0.7 < np.quantile(guides, 0.7)


def test_in_another_scene_the_object_is_absent(tmp_path):
    examples, absent = examples_in(tmp_path, video_share=0.5, absent_share=1), 0
    for index in range(20):
        first, *_, last = examples.draws(index)
        if first.item != last.item:
            assert not examples[index]["masks"][2:].any()
            absent += 1
    assert absent > 10


def test_an_example_depends_on_its_index_alone_and_views_repeat(tmp_path):
    one, other = (examples_in(tmp_path, video_share=0.5) for _ in range(2))
    assert not np.array_equal(one[2]["images"], other[7]["images"])
    assert all(np.array_equal(one[7][name], array) for name, array in other[7].items())
    assert len({one.identify(draw) for index in range(900) for draw in one.draws(index)}) == 3 * (12 + 6 * 3)


def test_sam_finds_segments_that_are_not_the_salient_object(real_data, tmp_path):
    stills, segments = Duts(real_data).load()[:3], SamSegments(tmp_path)
    segments.fill(stills, "cpu")
    overlaps = [region_similarity(each, still.object_ids() > 0) for still in stills for each in segments[still]]
    assert len(overlaps) >= 3
    assert max(overlaps) < 0.85
