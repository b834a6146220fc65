import numpy as np
import pytest
from support import Stage, scene

from movos import MovosError, Segmenter
from movos.data.data_sets import Davis
from movos.io.frame_store import FrameStore
from movos.io.images import read_image
from movos.io.sources import open_source
from movos.metrics.measures import region_similarity
from movos.runtime.runtime import Runtime
from movos.tracking.fast import FastTracker
from movos.tracking.timeline import Timeline
from movos.tracking.tracker import Memory, MemoryBank, Prediction


def follow_mask(tracker, images, labels, frame=0):
    timeline = Timeline(FrameStore(open_source(images)), lambda timeline: timeline.track_prompts(tracker, 1.3))
    timeline.add(frame, mask=labels)
    return list(timeline.propagate())


def test_it_tracks_in_both_directions(fast):
    images, masks = scene(7, 192)
    results = follow_mask(fast, images, masks[3], frame=3)
    assert min(region_similarity(result.mask, mask) for result, mask in zip(results, masks, strict=True)) > 0.88


def test_of_two_touching_twins_each_keeps_its_id_and_they_share_one_encoding(fast, monkeypatch):
    stage, encoded, encode = Stage(objects=2), [], fast.encode
    stage.shapes[1] = stage.shapes[0]
    images, labels = zip(*(stage.frame((120 + 3 * t, 96), (175 + 3 * t, 96)) for t in range(6)), strict=True)
    monkeypatch.setattr(fast, "encode", lambda image: encoded.append(1) or encode(image))
    *_, last = follow_mask(fast, images, labels[0])
    assert min(region_similarity(last.labels == each, labels[-1] == each) for each in (1, 2)) > 0.8
    assert len(encoded) == 6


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


def test_nothing_is_masked_in_a_shot_of_something_else(real_data):
    clips = {clip.name: clip for clip in Davis(real_data, split="train").load()}
    own = next(clip for name, clip in clips.items() if name != "surf")
    stems = list(own.frames)[:4]
    images = [read_image(own.frames[stem]) for stem in stems]
    masks = [own.ground_truth(stem, images[0].shape) for stem in stems]
    others = [read_image(path) for path in list(clips["surf"].frames.values())[:3]]
    results = list(Segmenter("fast").segment([*images[:2], *others, *images[2:]], masks[0]))
    assert [result.ids for result in results[2:5]] == [[]] * 3
    assert region_similarity(results[-1].mask, masks[-1]) > 0.8


def test_no_pixel_is_left_to_two_objects_or_taken_from_both(fast):
    logits = np.random.default_rng(0).normal(0, 3, (3, 16, 16)).astype(np.float32)
    kept = np.stack([each.logits for each in fast.compete([Prediction(own) for own in logits])]) > 0
    assert np.array_equal(kept, (logits > 0) & (logits == logits.max(0)))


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
