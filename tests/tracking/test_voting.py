import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support import Stage, frames_of, memory_growth, scene

from movos import Segmenter
from movos.config import TrackerConfig
from movos.io.sources import open_source
from movos.methods.voting import track_by_vote
from movos.metrics.measures import region_similarity
from movos.tracking.shots import in_shots

CONFIG = TrackerConfig(every=2)
NOTHING = np.zeros((192, 341), bool)


def network_of(said, asked=None):
    """A network that gives these masks, and notes which frames it was asked about."""

    def network(frame):
        if asked is not None:
            asked.append(frame.index)
        return frame.with_masks(np.where(said[frame.index % len(said)], 8, -8).astype(np.float32))

    return network


def scores(fast, images, said, expected, is_live=False):
    results = track_by_vote(frames_of(images), network_of(said), fast, CONFIG, is_live)
    return [region_similarity(result.mask, mask) for result, mask in zip(results, expected, strict=True)]


def two_objects(count):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((70 + 2 * t, 70), (270, 120)) for t in range(count)), strict=True)
    return images, [each == 1 for each in labels], [each == 2 for each in labels]


def test_a_wrong_start_and_a_wrong_keyframe_are_outvoted(fast):
    images, main, other = two_objects(16)
    said = [other[index] if index in {0, 2, 12} else main[index] for index in range(16)]
    assert min(scores(fast, images, said, main)) > 0.85


def test_what_only_the_first_keyframes_show_is_gone_by_the_end_of_a_short_shot(fast):
    images, main, other = two_objects(12)
    said = [main[index] | (other[index] & (index < 6)) for index in range(12)]
    assert min(scores(fast, images, said, main)[8:]) > 0.85


@pytest.mark.parametrize("is_live", [True, False])
def test_an_object_stays_when_the_network_stops_seeing_it(is_live, fast):
    images, main, _ = two_objects(14)
    assert min(scores(fast, images, main[:4] + [NOTHING] * 10, main, is_live)) > 0.85


def test_live_a_wrong_start_is_corrected_later(fast):
    images, main, other = two_objects(10)
    assert min(scores(fast, images, other[:2] + main[2:], main, is_live=True)[8:]) > 0.85


def test_a_subject_who_enters_is_taken_up_and_the_frames_before_are_empty(fast):
    stage = Stage()
    images, labels = zip(*(stage.frame((x, 96)) for x in [-99] * 9 + [50, 55, 60, 65, 70, 75]), strict=True)
    masks = [each > 0 for each in labels]
    assert min(scores(fast, images, masks, masks)) > 0.85


def test_one_stray_keyframe_puts_nothing_into_an_empty_scene(fast):
    images, _, other = two_objects(10)
    said = [other[index] if index == 4 else NOTHING for index in range(10)]
    assert scores(fast, images, said, [NOTHING] * 10) == [1] * 10


def test_the_road_is_empty_once_a_real_car_has_left(real_data):
    frames = itertools.islice(open_source(real_data / "footage/cars.mp4").frames, 80, 125)
    areas = [result.mask.sum() for result in Segmenter().segment([frame.image for frame in frames])]
    assert min(areas[:25]) > 2000
    assert max(areas[30:]) == 0


def test_a_doubtful_part_of_the_first_mask_does_not_start_the_track(fast):
    images, main, other = two_objects(10)
    said = [main[index] | (other[index] & (index == 6)) for index in range(10)]

    def network(frame):
        result = network_of(said)(frame)
        return frame.with_masks(np.where(other[0] & (frame.index == 0), np.float32(2), result.logits))

    results = list(track_by_vote(frames_of(images), network, fast, CONFIG, is_live=False))
    assert region_similarity(results[1].mask, main[1]) > 0.85


def test_a_cut_starts_afresh_and_the_network_sees_only_keyframes(fast):
    images, masks = (first + second for first, second in zip(scene(5, 192), scene(3, 192, seed=3), strict=True))
    asked = []
    results = list(track_by_vote(frames_of(images), network_of(masks, asked), fast, CONFIG, is_live=False))
    found = [region_similarity(result.mask, mask) for result, mask in zip(results, masks, strict=True)]
    assert min(found) > 0.85
    assert asked == [0, 2, 4, 5, 7]


def test_unrelated_pictures_get_the_networks_own_masks_and_no_tracker(fast, monkeypatch):
    monkeypatch.setattr(fast, "encode", None)
    images, masks = zip(*(next(zip(*scene(1, 96, seed), strict=True)) for seed in range(6)), strict=True)
    assert scores(fast, images, masks, masks) == [1] * 6


def test_frames_that_are_a_second_apart_are_a_shot_each():
    frames = [replace(frame, duration=Fraction(1)) for frame in frames_of(scene(3)[0])]
    assert [start for start, _ in in_shots(frames)] == [0, 1, 2]


@pytest.mark.parametrize("is_live", [True, False])
def test_memory_does_not_grow(is_live, fast):
    images, masks = (each + each[::-1] for each in scene(4, 192))
    results = track_by_vote(frames_of(itertools.cycle(images)), network_of(masks), fast, CONFIG, is_live)
    assert memory_growth(results, 16, 16) < 2 * images[0].nbytes
