"""Each preset's score on real frames, which any change to a method's result moves."""

import numpy as np
import pytest

from movos import Segmenter
from movos.data.data_sets import Davis
from movos.io.images import read_image
from movos.metrics.measures import contour_accuracy, region_similarity

# J&F in percent, in float32, on every third of the first 13 frames of `libby`.
PINNED = {
    "fast": ({}, False, 94.59),
    "best": ({"preset": "best", "overrides": ["tracker.candidates=3"]}, False, 96.97),
    "mask": ({}, True, 97.50),
    "mask_fast": ({"preset": "fast"}, True, 97.34),
    "unary": ({"crf": "unary"}, True, 94.59),
    "pairwise": ({"crf": "pairwise"}, True, 94.98),
    "higher_order": ({"crf": "higher_order"}, True, 97.36),
}


@pytest.mark.parametrize(("options", "is_prompted", "expected"), PINNED.values(), ids=PINNED)
def test_a_preset_keeps_its_score(options, is_prompted, expected, real_data):
    (clip,) = [each for each in Davis(real_data).load() if each.name == "libby"]
    stems = list(clip.frames)[:13:3]
    images = [read_image(clip.frames[stem]) for stem in stems]
    masks = [clip.ground_truth(stem, images[0].shape) for stem in stems]
    segmenter = Segmenter(device="cpu", precision="float32", engine="torch", **options)
    results = list(segmenter.segment(images, masks[0] if is_prompted else None))
    pairs = [(result.mask, mask) for result, mask in zip(results[1:], masks[1:], strict=True)]
    score = np.mean([[region_similarity(*pair), contour_accuracy(*pair)] for pair in pairs])
    assert 100 * score == pytest.approx(expected, abs=0.1)
