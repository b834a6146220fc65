import itertools

import numpy as np
import pytest
import torch
from support import Stage, memory_growth, scene, timeline_of

from movos.errors import MovosError
from movos.metrics.measures import region_similarity

IMAGES, MASKS = scene(7, 192)


def follow_mask(sam, images, labels, frame=0):
    timeline = timeline_of(sam, images)
    timeline.add(frame, mask=labels)
    return timeline.propagate(keep=False)


@pytest.mark.parametrize("given", [0, 3, 6])
def test_the_mask_may_be_for_any_frame(given, sam):
    results = list(follow_mask(sam, iter(IMAGES), MASKS[given].astype(np.uint8), given))
    assert all(np.array_equal(result.image, image) for result, image in zip(results, IMAGES, strict=True))
    assert np.array_equal(results[given].mask, MASKS[given])
    assert min(region_similarity(result.mask, mask) for result, mask in zip(results, MASKS, strict=True)) > 0.9


def test_a_mask_beyond_the_end_is_refused(sam):
    with pytest.raises(MovosError, match="no frame 9: the last frame is 6"):
        list(follow_mask(sam, IMAGES, MASKS[0].astype(np.uint8), 9))


def test_a_crowd_keeps_its_ids_and_shares_one_encoding(sam, monkeypatch):
    stage, encoded, ids = Stage(objects=4, radius=28), [], np.array([0, 7, 3, 4, 9], np.uint8)
    places = [[(50 + 5 * t, 50), (130, 130 - 5 * t), (210, 60), (290 - 5 * t, 130)] for t in range(4)]
    images, labels = zip(*(stage.frame(*each) for each in places), strict=True)
    encode = sam.encode
    monkeypatch.setattr(sam, "encode", lambda image: encoded.append(1) or encode(image))
    *_, last = follow_mask(sam, images, ids[labels[0]])
    assert min(region_similarity(last.labels == each, ids[labels[-1]] == each) for each in ids[1:]) > 0.85
    assert len(encoded) == 4


@pytest.mark.parametrize("can_reopen", [True, False])
def test_objects_are_added_on_any_frames_and_removed_again(can_reopen, sam):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((70 + 8 * t, 70), (270 - 8 * t, 120)) for t in range(4)), strict=True)
    timeline = timeline_of(sam, images if can_reopen else iter(images))
    assert timeline.add(frame=2, object=9, mask=labels[2] == 2).ids == [9]
    timeline.add(frame=0, object=1, mask=labels[0] == 1)
    for result, truth in zip(timeline.propagate(), labels, strict=True):
        assert min(region_similarity(result.labels == own, truth == true) for own, true in [(1, 1), (9, 2)]) > 0.9
    timeline.remove(object=1)
    assert [result.ids for result in timeline.propagate()] == [[9]] * 4
    assert np.array_equal(timeline.frames[3].image, images[3])


def test_an_object_can_be_kept_out_of_the_frames_before_its_prompt(sam):
    image, labels = Stage(objects=2).frame((70, 70), (270, 120))
    timeline = timeline_of(sam, [image] * 3)
    timeline.add(frame=2, object=2, mask=labels == 2)
    timeline.add(frame=0, object=3, mask=labels == 1)
    timeline.tracks_backwards = False
    assert [result.ids for result in timeline.propagate()] == [[3], [3], [2, 3]]


def test_a_later_mask_is_obeyed_and_tracked_from_there(sam):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((70 + 8 * t, 70), (270 - 8 * t, 120)) for t in range(4)), strict=True)
    timeline = timeline_of(sam, images)
    timeline.add(frame=0, mask=labels[0] == 1)
    timeline.add(frame=2, mask=labels[2] == 2)
    results = list(timeline.propagate())
    assert np.array_equal(results[2].mask, labels[2] == 2)
    assert region_similarity(results[1].mask, labels[1] == 1) > 0.9
    assert region_similarity(results[3].mask, labels[3] == 2) > 0.9


def test_features_and_memories_stay_in_the_runtime(sam):
    features = sam.encode(IMAGES[0])
    assert {type(each) for each in (*features, sam.memorise_mask(features, MASKS[0]).features)} == {torch.Tensor}


def test_a_small_object_gets_a_close_look_even_after_a_jump(sam):
    stage = Stage((720, 1280), radius=25)
    images, labels = zip(*(stage.frame((x, 300)) for x in (200, 210, 220, 320, 330)), strict=True)
    *_, last = follow_mask(sam, images, labels[0])
    assert region_similarity(last.mask, labels[-1] > 0) > 0.93


def test_memory_does_not_grow(sam):
    results = follow_mask(sam, itertools.cycle(IMAGES + IMAGES[::-1]), MASKS[0].astype(np.uint8))
    assert memory_growth(results, 18, 12) < 2 * IMAGES[0].nbytes


def test_a_cache_that_cannot_be_written_is_done_without(sam, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MOVOS_CACHE", str(tmp_path / "file/cache"))
    first, _ = follow_mask(sam, IMAGES[:2], MASKS[1].astype(np.uint8), 1)
    assert region_similarity(first.mask, MASKS[0]) > 0.9
