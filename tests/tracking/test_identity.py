from fractions import Fraction

import numpy as np
import pytest
from support import box

from movos import Segmenter
from movos.data.data_sets import Davis
from movos.io.images import read_image
from movos.metrics.measures import region_similarity
from movos.tracking.identity import Identity
from movos.types import Frame, ObjectMask

SHAPE = (100, 200)
WHITE, CREAM, RED = [(255, 255, 255)] * 2, [(255, 255, 255), (250, 240, 200)], [(200, 0, 0)] * 2


def car(left, top, paint, seconds):
    """A frame with a car of two-coloured stripes on grey, and its mask."""
    mask, image = box(top, left, top + 30, left + 20, SHAPE), np.full((*SHAPE, 3), 90, np.uint8)
    image[mask] = np.resize(paint, (mask.sum(), 3))
    return Frame(image, time=Fraction(seconds)), mask


@pytest.mark.parametrize(
    ("left", "sightings", "accepted"),
    [
        (True, [(100, 0, CREAM, 9)], [True]),
        (True, [(100, 0, RED, 9)], [False]),
        (True, [(20, 0, CREAM, 1), (150, 60, RED, 1.5)], [True, False]),
        (False, [(110, 40, RED, 1)], [True]),
        (True, [(20, 0, WHITE, 9)], [True]),
        (True, [(55, 0, CREAM, 9), (65, 0, CREAM, 10), (75, 0, CREAM, 11), (85, 0, CREAM, 12)], [False] * 4),
        (False, [(20, 0, CREAM, 9), (24, 0, RED, 10)], [True, True]),
    ],
    ids=["at its exit", "other colours", "soon", "soon and near", "the same colours", "a passer-by", "was hidden"],
)
def test_what_comes_back_counts_by_its_colours_its_place_and_the_time(left, sightings, accepted):
    frame, mask = car(100, 0 if left else 40, WHITE, 0)
    identity = Identity(frame, mask)
    assert identity.accepts(ObjectMask.given(1, mask), frame)
    assert identity.accepts(ObjectMask.given(1, mask & False), frame)
    frames = (car(*each) for each in sightings)
    assert [identity.accepts(ObjectMask.given(1, mask), frame) for frame, mask in frames] == accepted


def test_a_speck_at_the_exit_does_not_let_a_stranger_in():
    identity = Identity(*car(100, 0, WHITE, 0))
    frame, mask = car(20, 0, CREAM, 9)
    assert identity.accepts(ObjectMask.given(1, mask & False), frame)
    mask[5, 110] = True
    assert not identity.accepts(ObjectMask.given(1, mask), frame)


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_nothing_is_masked_in_a_shot_of_something_else(preset, real_data):
    clips = {clip.name: clip for clip in Davis(real_data, split="train").load()}
    own = next(clip for name, clip in clips.items() if name != "surf")
    stems = list(own.frames)[:4]
    images = [read_image(own.frames[stem]) for stem in stems]
    masks = [own.ground_truth(stem, images[0].shape) for stem in stems]
    others = [read_image(path) for path in list(clips["surf"].frames.values())[:3]]
    segmenter = Segmenter(preset, engine="torch", overrides=["tracker.size=288"])
    results = list(segmenter.segment([*images[:2], *others, *images[2:]], masks[0]))
    assert [result.ids for result in results[2:5]] == [[]] * 3
    assert region_similarity(results[-1].mask, masks[-1]) > 0.8
