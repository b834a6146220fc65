import numpy as np
import pytest
from support import Stage, scene, timeline_of

from movos import MovosError
from movos.metrics.measures import region_similarity
from movos.runtime.runtime import Runtime
from movos.tracking.fast import FastTracker
from movos.tracking.tracker import Memory, MemoryBank


def follow_mask(tracker, images, labels, frame=0):
    timeline = timeline_of(tracker, images)
    timeline.add(frame, mask=labels)
    return list(timeline.propagate())


def test_it_tracks_in_both_directions(fast):
    images, masks = scene(7, 192)
    results = follow_mask(fast, images, masks[3], frame=3)
    assert min(region_similarity(result.mask, mask) for result, mask in zip(results, masks, strict=True)) > 0.88


def test_of_two_touching_twins_each_keeps_its_id(fast):
    stage = Stage(objects=2)
    stage.shapes[1] = stage.shapes[0]
    images, labels = zip(*(stage.frame((120 + 3 * t, 96), (175 + 3 * t, 96)) for t in range(6)), strict=True)
    *_, last = follow_mask(fast, images, labels[0])
    assert min(region_similarity(last.labels == each, labels[-1] == each) for each in (1, 2)) > 0.8


def test_only_the_marked_one_of_two_objects_is_tracked(fast):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((120, 96), (185 + 4 * t, 96)) for t in range(6)), strict=True)
    *_, last = follow_mask(fast, images, labels[0] == 1)
    assert region_similarity(last.mask, labels[-1] == 1) > 0.88


def test_an_object_that_leaves_is_absent_until_it_returns_elsewhere(fast):
    stage = Stage()
    images, labels = zip(*(stage.frame((x, 96)) for x in [260, 290, 420, 420, 420, 60, 70]), strict=True)
    results = follow_mask(fast, images, labels[0])
    assert [result.ids for result in results[2:5]] == [[]] * 3
    assert region_similarity(results[-1].mask, labels[-1] > 0) > 0.88


def test_the_crfs_mask_moves_the_prediction_by_its_weight(fast):
    images, masks = scene(2, 192)
    bank = MemoryBank([Memory(0, fast.memorise_mask(fast.encode(images[0]), masks[0]))], history=1)
    (prediction,) = fast.predict(fast.encode(images[1]), bank, 1)
    assert np.array_equal(fast.guided_by(prediction, ~masks[1], 0), prediction.logits)
    with_object, without = (fast.guided_by(prediction, mask, 1) for mask in (masks[1], masks[1] & False))
    assert with_object[prediction.logits > 0].mean() > without[prediction.logits > 0].mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"weights": "fast"}, "holds a fast network"), ({"size": 100}, "multiple of 16"), ({"recent": 0}, "1 recent")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(MovosError, match=message):
        FastTracker(Runtime("cpu"), **options)
