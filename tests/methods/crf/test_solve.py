import cv2
import numpy as np
import pytest
from support import scene

from movos.config import CrfSettings
from movos.flow.estimators import Dis
from movos.methods.crf.solver import solve
from movos.metrics.measures import region_similarity
from movos.types import Frame

IMAGES, MASKS = scene(14)


def logits_of(mask):
    return np.where(mask, np.float32(2), np.float32(-2))


def mean_j(results):
    return np.mean([region_similarity(logits > 0, mask) for logits, mask in zip(results, MASKS, strict=True)])


def solved(pairs, *arguments, **options):
    """From and to plain arrays, and as lazily as the solver itself."""
    unaries = (Frame(image, index).with_masks(logits) for index, (image, logits) in enumerate(pairs))
    return (result.logits for result in solve(unaries, *arguments, **options))


class Recorder:
    """A refiner that notes its calls, and answers with the mask that it was given, made a pixel wider."""

    def __init__(self):
        self.references, self.guides = [], []

    def with_reference(self, frame, mask):
        self.references.append(mask)

        def refine(frame, mask):
            self.guides.append(mask)
            return logits_of(cv2.dilate(mask.astype(np.uint8), np.ones((3, 3))))

        return refine


@pytest.mark.parametrize("settings", [{"solver": "cut"}, {"solver": "icm"}, {"label_blur": 0}], ids=str)
def test_pairwise_term_cleans_a_noisy_unary(settings):
    rng = np.random.default_rng(0)
    noise = [cv2.resize(rng.normal(0, 2, (24, 32)), (128, 96)).astype(np.float32) for _ in MASKS]
    unary = [logits_of(mask) + each for mask, each in zip(MASKS, noise, strict=True)]
    assert mean_j(unary) < 0.7
    assert mean_j(solved(zip(IMAGES, unary, strict=True), CrfSettings(**settings), Dis())) > 0.88


def test_edges_are_the_pixels_own_not_the_superpixels():
    # In a blank image superpixels are squares, which a disc's edge cuts through.
    disc = cv2.circle(np.zeros((96, 96), np.uint8), (47, 50), 30, [1], -1) > 0
    (logits,) = solved([(np.zeros((96, 96, 3), np.uint8), 2 * logits_of(disc))], CrfSettings(), Dis())
    assert np.array_equal(logits > 0, disc)


def test_temporal_edges_fill_in_a_frame_with_no_evidence():
    unary = [logits_of(mask) for mask in MASKS]
    unary[8] = np.full_like(unary[8], -0.01)  # The first frame of the second window.
    results = list(solved(zip(IMAGES, unary, strict=True), CrfSettings(), Dis()))
    assert region_similarity(results[8] > 0, MASKS[8]) > 0.8


@pytest.mark.parametrize("length", [0, 1, 2, 4, 5, 6, 8, 14])
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("overlap", [0, 1])
def test_every_frame_comes_out_once_in_order_within_a_window(length, given, overlap):
    read = []

    def frames():
        for index in range(length):
            read.append(index)
            yield IMAGES[index], 2 * logits_of(MASKS[index])

    count = 0
    for logits in solved(frames(), CrfSettings(window=4, overlap=overlap), Dis(), first_is_given=given):
        assert len(read) - count <= 4
        assert np.argmax([region_similarity(logits > 0, mask) for mask in MASKS]) == count
        count += 1
    assert count == length


def test_the_loop_alternates_and_returns_the_refiners_mask():
    refiner, frames = Recorder(), [(IMAGES[0], logits_of(MASKS[0])), (IMAGES[1], 0.2 * logits_of(MASKS[1]))]
    first, second = solved(frames, CrfSettings(rounds=3), Dis(), refiner, first_is_given=True)
    assert np.array_equal(first > 0, MASKS[0])
    assert np.array_equal(refiner.references, MASKS[:1])
    assert len(refiner.guides) == 3
    assert refiner.guides[0].sum() < refiner.guides[1].sum()
    assert np.array_equal(second > 0, cv2.dilate(refiner.guides[2].astype(np.uint8), np.ones((3, 3))))


def test_without_a_first_mask_the_reference_is_a_frame_with_an_object():
    refiner, masks = Recorder(), [MASKS[0] & False, MASKS[1], MASKS[2]]
    frames = [(image, 2 * logits_of(mask)) for image, mask in zip(IMAGES, masks, strict=False)]
    results = list(solved(frames, CrfSettings(theta_temporal=0), Dis(), refiner))
    assert not (results[0] > 0).any()
    assert [region_similarity(mask, MASKS[1]) > 0.95 for mask in refiner.references] == [True]
