"""`--objects all`, on generated scenes under a fixed camera."""

import json

import numpy as np
import pytest
from support import Stage, memory_growth, save_all, save_palette, scores

from movos import MovosError, Segmenter
from movos.methods.discovery.regions import shared_regions
from movos.metrics.measures import region_similarity

SMALL = ["tracker.size=160", "inference.size=128", "inference.zoom_size=128"]


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(objects="all", engine="torch", overrides=SMALL)


def filmed(stage, paths):
    return map(list, zip(*(stage.frame(*centres) for centres in paths), strict=True))


def ids_of(results, labels, number):
    """The id that covers one true object, or None, in each frame that shows enough of it."""
    return [
        next((each.id for each in result.objects if region_similarity(each.mask, truth == number) > 0.6), None)
        for result, truth in zip(results, labels, strict=True)
        if np.count_nonzero(truth == number) > 1000
    ]


def test_each_mover_keeps_its_id_also_at_rest_and_a_still_thing_gets_none(segmenter):
    # The first stops, the second enters late, and the third never moves.
    paths = [((40 + 6 * min(t, 17), 50), (440 - 8 * t, 145), (290, 45)) for t in range(32)]
    images, labels = filmed(Stage(objects=3, radius=28), paths)
    results = list(segmenter.segment(images))
    assert [set(ids_of(results, labels, number)) for number in (1, 2, 3)] == [{1}, {2}, {None}]
    assert {each for result in results for each in result.ids} == {1, 2}


def test_an_object_that_was_hidden_gets_its_id_back_and_a_new_one_does_not(segmenter):
    paths = [((30 + 6 * t, 50), (480 - 8 * t, 145)) for t in range(48)]
    stage = Stage(objects=2, radius=24)
    images, labels = filmed(stage, paths)
    for image, truth in zip(images, labels, strict=True):
        image[:100, 95:235], truth[:100, 95:235] = stage.scenery[:100, 95:235], 0
    results = list(segmenter.segment(images))
    first = ids_of(results, labels, 1)
    assert (first[0], first[-1], set(ids_of(results, labels, 2))) == (1, 1, {2})


def test_an_empty_scene_has_no_objects_costs_no_tracking_and_no_memory(segmenter, monkeypatch):
    image, _ = Stage((96, 160)).frame((80, 48))
    monkeypatch.setattr(segmenter._automatic.tracker, "encode", None)
    assert [each.ids for each in segmenter.segment([image] * 7)] == [[]] * 7
    assert memory_growth(segmenter.segment([image] * 150), 20, 50) < image.nbytes


def test_a_tiny_mover_is_found_in_a_large_frame(segmenter):
    images, labels = filmed(Stage((1080, 1920), radius=14), [((500 + 12 * t, 800),) for t in range(8)])
    for result, truth in zip(segmenter.segment(images), labels, strict=True):
        assert (result.ids, region_similarity(result.mask, truth > 0) > 0.6) == ([1], True)


def test_a_prompt_corrects_one_of_the_found_objects_and_leaves_the_other():
    images, _ = filmed(Stage(objects=2, radius=28), [((50 + 6 * t, 50), (290 - 6 * t, 145)) for t in range(7)])
    timeline = Segmenter("fast", objects="all", engine="torch", overrides=SMALL).open(images)
    before = list(timeline.propagate())
    timeline.add(frame=3, object=2, mask=(part := (before[3].labels == 2) & (np.arange(192) % 100 < 48)[:, None]))
    after = list(timeline.propagate())
    assert np.array_equal(after[3].labels == 2, part)
    assert all(np.array_equal(one.labels == 1, other.labels == 1) for one, other in zip(before, after, strict=True))


def test_objects_share_a_search_region_unless_one_would_be_lost_in_it():
    boxes = [np.array(each, float) for each in ([100, 100, 500, 400], [300, 600, 600, 900], [900, 1800, 920, 1820])]
    large, other, tiny = shared_regions(boxes, [None] * 3, (1080, 1920), 1.3)
    assert (large == other, tiny[1].stop - tiny[1].start < 400) == (True, True)
    (eased,) = shared_regions(boxes[:1], [large], (1080, 1920), 1.3)
    assert eased[1].stop - eased[1].start > 0.9 * (large[1].stop - large[1].start)


def test_the_command_and_an_evaluation_find_the_same_objects(movos, tmp_path, capsys):
    images, labels = filmed(Stage(objects=2, radius=28), [((50 + 6 * t, 50), (290 - 6 * t, 145)) for t in range(7)])
    save_all(tmp_path / "frames/a", images)
    for index, truth in enumerate(labels):
        save_palette(tmp_path / f"masks/a/{index:05d}.png", truth)
    options = [word for each in SMALL for word in ("--set", each)]
    movos(
        "segment", tmp_path / "frames/a", "-o", tmp_path / "found/a", "--objects", "all", "--engine", "torch", *options
    )
    assert "7 frames, 2 objects" in capsys.readouterr().out
    movos("score", tmp_path / "found", tmp_path / "masks", "--protocol", "davis17_unsupervised", "--json")
    report = json.loads(capsys.readouterr().out)
    benchmark = ["benchmark=folder", f"benchmark.root={tmp_path}", "benchmark.scoring=davis17_unsupervised"]
    movos("eval", "tracker=all", *SMALL, *benchmark, "engine=torch", "logger=csv", f"hydra.run.dir={tmp_path}/run")
    assert report["JF"] > 0.85
    assert scores(tmp_path / "run")["JF"] == pytest.approx(report["JF"], abs=0.02)


def test_options_that_cannot_find_all_objects_are_refused():
    with pytest.raises(MovosError, match="Choose main or all"):
        Segmenter(objects="every")
    with pytest.raises(MovosError, match="CRF refines one object"):
        next(Segmenter(objects="all", crf="pairwise").segment([np.zeros((64, 64, 3), np.uint8)]))
