import numpy as np
import pytest
from support import Stage, timeline_of

from movos import Doubts, MovosError
from movos.metrics.measures import region_similarity
from movos.runtime.runtime import Runtime
from movos.tracking.sam2 import Sam2Tracker

STAGE = Stage(objects=2)
# The objects' centres as (x, y).
PLACES = [((70 + 4 * t, 70), (270 - 4 * t, 120)) for t in range(9)]
IMAGES, LABELS = zip(*(STAGE.frame(*each) for each in PLACES), strict=True)


def matches(result, frame, *objects, object_id=1):
    return region_similarity(result.labels == object_id, np.isin(LABELS[frame], objects)) > 0.85


def own_logits(results, object_id):
    return [each.logits.tobytes() for result in results for each in result.tracked if each.object_id == object_id]


@pytest.fixture
def predicted(fast, monkeypatch):
    """The frames that the tracker has been asked about."""
    frames, predict = [], fast.predict
    monkeypatch.setattr(fast, "predict", lambda *given: frames.append(given[-1]) or predict(*given))
    return frames


@pytest.mark.parametrize("prompt", [{"points": [PLACES[2][1]]}, {"box": (215, 75, 310, 165)}], ids=["click", "box"])
def test_a_click_or_a_box_picks_one_of_two_objects(prompt, fast, sam):
    timeline = timeline_of(fast, IMAGES[:5], sam)
    shown = timeline.add(frame=2, **prompt)
    results = list(timeline.propagate())
    assert all(matches(result, frame, 2) for frame, result in enumerate(results))
    assert np.array_equal(shown.logits, results[2].logits)


def test_clicks_add_up_are_obeyed_and_need_no_new_features(sam, monkeypatch):
    timeline = timeline_of(sam, IMAGES)
    timeline.add(points=PLACES[0])
    monkeypatch.setattr(sam, "encode", None)
    corner, middle = (3, 3), (170, 95)
    result = timeline.add(points=[corner], exclude=[middle])
    assert [result.mask[y, x] for x, y in (*PLACES[0], corner, middle)] == [True, True, True, False]
    assert not timeline.add(exclude=[corner]).mask[3, 3]
    assert len(timeline.prompts) == 1


def test_a_click_finds_a_tiny_object_in_a_large_frame():
    sam = Sam2Tracker(Runtime("cpu", engine="torch"), size=384, references=1, recent=0)
    image, labels = Stage((1080, 1920), radius=22).frame((1500, 300))
    assert region_similarity(timeline_of(sam, [image]).add(points=[(1500, 300)]).mask, labels > 0) > 0.85


def test_a_correction_leaves_other_objects_and_far_frames_as_they_were(fast, sam, predicted, tmp_path):
    timeline = timeline_of(fast, IMAGES, sam)
    timeline.add(frame=0, object=2, mask=LABELS[0] == 2)
    for frame in (2, 6):
        timeline.add(frame=frame, object=1, mask=LABELS[frame] == 1)
    before = list(timeline.propagate())
    predicted.clear()
    x, y = PLACES[4][0]
    timeline.add(frame=4, object=1, exclude=[(x + 20, y)])
    after = list(timeline.propagate())

    assert (before[4].mask[y, x + 20], after[4].mask[y, x + 20]) == (True, False)
    assert set(predicted) <= {3, 5}
    assert own_logits(after, 2) == own_logits(before, 2)
    for frame in (0, 1, 2, 6, 7, 8):
        assert after[frame].labels.tobytes() == before[frame].labels.tobytes()
        assert after[frame].logits.tobytes() == before[frame].logits.tobytes()

    timeline.save(tmp_path / "prompts.json")
    afresh = timeline_of(fast, IMAGES, sam)
    afresh.load(tmp_path / "prompts.json")
    assert [each.logits.tobytes() for each in afresh.propagate(keep=False)] == [each.logits.tobytes() for each in after]


def test_a_new_object_or_a_stop_midway_costs_no_solved_frame(fast, predicted):
    timeline = timeline_of(fast, IMAGES[:4])
    timeline.add(mask=LABELS[0] == 1)
    results = timeline.propagate()
    next(results), next(results)
    alone = list(timeline.propagate())
    assert predicted == [1, 2, 3]
    timeline.add(frame=3, object=2, mask=LABELS[3] == 2)
    assert own_logits(timeline.propagate(), 1) == own_logits(alone, 1)
    assert predicted == [1, 2, 3, 2, 1, 0]


def test_objects_that_start_together_never_share_a_pixel_and_a_correction_changes_only_its_own(fast, tmp_path):
    # Two halves of one shape look alike, so each is drawn to the other.
    halves = [(labels == 1) * (1 + (np.arange(341) > x)) for labels, ((x, _), _) in zip(LABELS, PLACES, strict=True)]
    timeline = timeline_of(fast, IMAGES)
    timeline.add(frame=3, mask=halves[3])
    before = list(timeline.propagate())
    for frame, result in enumerate(before):
        assert np.count_nonzero(timeline.mask_of(1, frame) & timeline.mask_of(2, frame)) < 0.01 * result.mask.sum()
    for frame in (1, 5):
        timeline.add(frame=frame, object=1, mask=LABELS[frame] == 2)
    after = list(timeline.propagate())
    assert own_logits(after, 2) == own_logits(before, 2)

    timeline.save(tmp_path / "prompts.json")
    afresh = timeline_of(fast, IMAGES)
    afresh.load(tmp_path / "prompts.json")
    assert [each.logits.tobytes() for each in afresh.propagate(keep=False)] == [each.logits.tobytes() for each in after]


def test_a_correction_reaches_back_to_where_the_track_went_wrong(fast, sam):
    # The automatic result jumps to the other object in frame 3.
    automatic = [labels == (1 if frame < 3 else 2) for frame, labels in enumerate(LABELS)]
    timeline = timeline_of(fast, IMAGES, sam, automatic)
    assert matches(list(timeline.propagate())[3], 3, 2)
    timeline.add(frame=6, mask=LABELS[6] == 1)
    assert all(matches(result, frame, 1) for frame, result in enumerate(timeline.propagate()))


def test_clicks_correct_the_automatic_result_until_it_is_removed(fast, sam):
    timeline = timeline_of(fast, IMAGES[:4], sam, [labels > 0 for labels in LABELS])
    shown = timeline.add(frame=1, exclude=[PLACES[1][1]])
    assert np.array_equal(shown.mask[:, :170], LABELS[1][:, :170] == 1)
    assert all(matches(result, frame, 1) for frame, result in enumerate(timeline.propagate()))
    timeline.remove(object=1, frame=1)
    assert all(matches(result, frame, 1, 2) for frame, result in enumerate(timeline.propagate()))
    timeline.remove(object=1)
    assert matches(timeline.add(points=[PLACES[0][1]]), 0, 2)


def test_an_object_that_is_excluded_whole_is_gone_until_its_next_prompt(fast, sam):
    timeline = timeline_of(fast, IMAGES[:7], sam)
    timeline.add(mask=LABELS[0] == 1)
    timeline.add(frame=2, exclude=[PLACES[2][0]])
    assert [result.ids for result in timeline.propagate()] == [[1]] * 2 + [[]] * 5
    timeline.add(frame=5, points=[PLACES[5][0]])
    assert [timeline.mask_of(1, frame).any() for frame in (2, 5, 6)] == [False, True, True]


def test_excluding_all_of_a_stray_erases_its_whole_stretch_of_the_automatic_result(fast, sam):
    automatic = [labels == (2 if 2 <= frame < 7 else 1) for frame, labels in enumerate(LABELS)]
    timeline = timeline_of(fast, IMAGES, sam, automatic)
    timeline.add(frame=4, exclude=[PLACES[4][1]])
    assert [result.ids for result in timeline.propagate()] == [[1]] * 2 + [[]] * 5 + [[1]] * 2


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({"points": [(341, 5)]}, "point 341,5 of object 1 in frame 0 lies outside the frame, which is 341x192"),
        ({"exclude": [(5, -1)], "object": 3}, "point 5,-1 of object 3"),
        ({"points": [(float("nan"), 5)]}, "point nan,5"),
        ({"points": [(5, 5)], "exclude": [(5.5, 5)]}, "is excluded too"),
        ({"points": (5, 5)}, r"a list of \(x, y\)"),
        ({"points": [(5, 5)], "frame": 9}, "no frame 9: the last frame is 8"),
        ({"points": [(5, 5)], "frame": -1}, "no frame -1"),
        ({"points": [(5, 5)], "object": 255}, "no object 255"),
        ({"exclude": [(5, 5)], "object": 2}, "no object 2 to exclude anything from"),
        ({"box": (100, 50, 40, 40)}, "box 100,50,40,40 .* not a width and a height"),
        ({"box": (100, 50, 400, 90)}, "box 100,50,400,90 .* outside the frame"),
        ({"box": (1, 1, 9, 9), "mask": LABELS[0] == 1}, "a box takes no mask"),
        ({}, "Nothing marks the object"),
    ],
)
def test_a_prompt_that_does_not_fit_is_refused_by_name_and_not_taken(prompt, message):
    timeline = timeline_of(None, IMAGES)
    with pytest.raises(MovosError, match=message):
        timeline.add(**prompt)
    assert (timeline.prompts, timeline.is_automatic) == ([], False)


def test_the_doubts_are_where_an_object_vanishes_and_comes_back(fast):
    stage = Stage()
    images, labels = zip(*(stage.frame((x, 96)) for x in [250] * 3 + [420] * 8 + [60, 70]), strict=True)
    timeline = timeline_of(fast, images)
    timeline.add(mask=labels[0])
    results = list(timeline.propagate())
    assert [(each.first, each.last) for each in Doubts.of(results).stretches] == [(3, 3), (11, 11)]
    assert (results[0].object_confidence, results[3].object_confidence) == ({1: 1.0}, {})
    assert 0.85 < results[1].object_confidence[1] < 1
