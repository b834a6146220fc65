import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Stage, scene

from movos.config import TrackerConfig
from movos.imaging import bounding_box
from movos.io.frame_store import FrameStore
from movos.io.sources import open_source
from movos.methods.keyframes import flow_consistency, most_consistent, track_main_object
from movos.metrics.measures import region_similarity
from movos.tracking.propagation import search_region


def follow_network(sam, pairs, vote=True):
    images, logits = zip(*pairs, strict=True)
    config = TrackerConfig(window=12, candidates=4, vote=vote)
    frames = FrameStore(open_source(images))
    return track_main_object(frames, (frame.with_masks(logits[frame.index]) for frame in frames.read()), sam, config)


def logits_of(mask, sureness=5):
    return np.where(mask, sureness, -8).astype(np.float32)


def scores(results, masks):
    return [region_similarity(result.mask, mask) for result, mask in zip(results, masks, strict=True)]


def test_frames_where_the_network_fails_are_filled_in_across_windows(sam):
    images, masks = scene(16, 192)
    said = [logits_of(mask & (4 <= index < 10)) for index, mask in enumerate(masks)]
    assert min(scores(follow_network(sam, zip(images, said, strict=True)), masks)) > 0.85


@pytest.mark.parametrize("vote", [True, False])
def test_the_surest_mask_is_outvoted_if_it_is_of_another_object(vote, sam):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((70 + 3 * t, 70), (270, 120)) for t in range(12)), strict=True)
    said = [logits_of(each == 2, 9) if index < 4 else logits_of(each == 1, 2.5) for index, each in enumerate(labels)]
    found = scores(follow_network(sam, zip(images, said, strict=True), vote), [each == 1 for each in labels])
    assert min(found) > 0.85 if vote else max(found) < 0.1


def test_an_object_that_enters_late_and_another_after_a_cut(sam):
    stage = Stage()
    first = [stage.frame((x, 96)) for x in [-99] * 15 + [40, 50, 60, 70, 80, 90, 100]]
    images, masks = zip(*first, *zip(*scene(5, 192, seed=3), strict=True), strict=True)
    images = [np.ascontiguousarray(image[:, :256]) for image in images]
    masks = [mask[:, :256] > 0 for mask in masks]
    results = list(follow_network(sam, zip(images, map(logits_of, masks), strict=True)))
    assert not any(result.mask.any() for result in results[:15])
    assert min(scores(results, masks)) > 0.85


def test_an_object_that_has_left_gives_way_to_a_new_one(sam):
    stage, away = Stage(objects=2), (-99, 0)
    places = [((70, 70), away)] * 12 + [(away, away)] * 9 + [(away, (270, 120))] * 3
    images, labels = zip(*(stage.frame(*each) for each in places), strict=True)
    masks = [each > 0 for each in labels]
    found = scores(follow_network(sam, zip(images, map(logits_of, masks), strict=True)), masks)
    assert min(found[:12] + found[21:]) > 0.85


def test_a_network_that_only_flickers_finds_no_object(sam):
    image, _ = Stage().frame((-99, 0))
    blots = [np.roll(np.indices(image.shape[:2]).max(0) < 30, 40 * index, axis=1) for index in range(6)]
    assert not any(each.mask.any() for each in follow_network(sam, ((image, logits_of(blot)) for blot in blots)))


@pytest.mark.parametrize("places", [(50, 290, 120, 230), (-99, 60, 280, -99)], ids=["jumping", "passing"])
def test_an_object_that_moves_too_far_for_flow_is_found(places, sam):
    stage = Stage()
    images, labels = zip(*(stage.frame((x, 96)) for x in places), strict=True)
    masks = [each > 0 for each in labels]
    assert min(scores(follow_network(sam, zip(images, map(logits_of, masks), strict=True)), masks)) > 0.85


def test_of_two_frames_that_flow_cannot_align_one_is_enough(sam):
    images, labels = zip(*(Stage().frame((x, 96)) for x in (-99, 170)), strict=True)
    masks = [each > 0 for each in labels]
    assert min(scores(follow_network(sam, zip(images, map(logits_of, masks), strict=True)), masks)) > 0.85


def test_flicker_is_no_object_where_flow_fails_either(sam):
    images = np.random.default_rng(0).integers(60, 200, (6, 192, 341, 1), np.uint8).repeat(3, axis=3)
    blots = [np.roll(np.indices((192, 341)).max(0) < 30, 40 * index, axis=1) for index in range(6)]
    assert not any(each.mask.any() for each in follow_network(sam, zip(images, map(logits_of, blots), strict=True)))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), st.integers(1, 10))
def test_candidates_are_distinct_consistent_and_include_the_most_consistent(confidences, count):
    consistency = flow_consistency(confidences, confidences[1:])
    candidates = most_consistent(consistency, count, 0.4)
    assert len(consistency) == len(confidences)
    assert candidates == sorted(set(candidates))[:count]
    assert max(consistency[candidates], default=0.4) == max(consistency.max(), 0.4)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 10**6), st.floats(1.1, 3))
def test_a_search_region_lies_in_the_frame_and_holds_the_object(height, width, seed, margin):
    rng, mask = np.random.default_rng(seed), np.zeros((height, width), bool)
    mask[rng.integers(height, size=2), rng.integers(width, size=2)] = True
    region = search_region(bounding_box(mask), mask.shape, margin)
    assert all(0 <= side.start < side.stop <= length for side, length in zip(region, mask.shape, strict=True))
    assert mask[region].sum() == mask.sum()
