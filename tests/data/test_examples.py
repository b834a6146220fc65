import os
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from support import save, scene
from torch.utils.data import default_collate

from movos.data.data_sets import FolderSet, PascalVoc
from movos.data.examples import MixedExamples, ReferencedExamples
from movos.data.flow_cache import FlowCache
from movos.data.synthetic import SyntheticStills, SyntheticVideos
from movos.data.views import PaperViews, VariedViews
from movos.errors import MovosError
from movos.flow.estimators import Dis, Noise, Precomputed
from movos.io.images import read_image
from movos.training.augmentation import augment


@pytest.fixture
def sources(tmp_path):
    clips = SyntheticVideos(tmp_path, "a", 1, 3).load() + SyntheticVideos(tmp_path, "b", 1, 12).load()
    stills = SyntheticStills(tmp_path, 5).load()
    return {"clips": clips, "stills": stills, "flows": FlowCache(Dis(), tmp_path), "seed": 0}


def frames_of(clip):
    return [(clip, stem) for stem in clip.frames]


def augmented(examples, count):
    batch = augment(default_collate([examples[index] for index in range(count)]))
    return [{name: tensor[index].numpy() for name, tensor in batch.items()} for index in range(count)]


def test_augmentation_is_opencvs_and_does_not_depend_on_the_batch(sources):
    examples = MixedExamples(**sources, video_share=1, views=VariedViews(64))
    results, blurred = augmented(examples, 20), 0
    for index, result in enumerate(results):
        gamma, *gains, saturation, width, height = examples[index]["colour_jitter"]
        expected = ((examples[index]["image"] / 255) ** gamma * gains).clip(0, 1).astype(np.float32)
        grey = cv2.cvtColor(expected, cv2.COLOR_RGB2GRAY)[..., None]
        expected = cv2.blur((grey + saturation * (expected - grey)).clip(0, 1), (int(width), int(height)))
        assert np.abs(result["image"] - 255 * expected).max() < 0.6
        blurred += width > 1
    assert blurred > 0
    assert np.array_equal(augmented(examples, 2)[1]["image"], results[1]["image"])


def test_flips_move_an_image_its_flow_and_its_mask_together(sources):
    examples = MixedExamples(**sources, video_share=1, views=PaperViews(32))
    seen = set()
    for index, result in enumerate(augmented(examples, 20)):
        seen.add(axes := tuple(np.flatnonzero(examples[index]["flips"])))
        for name in ("image", "flow", "mask"):
            assert np.array_equal(result[name], np.flip(examples[index][name], axes))
    assert len(seen) == 4


def test_a_quarter_is_video_and_the_video_is_chosen_first(sources):
    examples = MixedExamples(**sources, video_share=0.25, views=PaperViews(32))
    draws = Counter("still" if draw.stem is None else draw.item for draw in map(examples.draw, range(4000)))
    assert [draws[kind] / 4000 for kind in ("still", 0, 1)] == pytest.approx([0.75, 0.125, 0.125], abs=0.02)
    for index in range(20):
        assert examples[index]["motion_valid"] == (examples.draw(index).stem is not None)
        assert set(np.unique(examples[index]["mask"])) == {0, 255}


def test_motion_is_dropped_at_the_given_rate(sources):
    examples = MixedExamples(**sources, video_share=1, views=PaperViews(32), motion_drop=0.3)
    assert np.mean([examples[index]["motion_valid"] for index in range(200)]) == pytest.approx(0.7, abs=0.08)


def test_animated_stills_move_where_their_object_is(sources):
    sources["flows"] = FlowCache(Dis(remove_camera=True), "unused")
    examples = MixedExamples(**sources, video_share=0, views=VariedViews(128))
    views = [examples.render(examples.draw(index)) for index in range(30)]
    ink = np.array([255 - view.flow.min(2) for view in views])
    main, distractors = (np.array([getattr(view, name) > 128 for view in views]) for name in ("mask", "distractors"))
    assert not (main & distractors).any()
    assert ink[main].mean() > 1.5 * ink[distractors].mean()
    assert np.array_equal(examples[3]["image"], examples[3]["image"])


@pytest.mark.parametrize("video_share", [0, 1])
def test_referenced_examples_keep_the_object_and_roughen_the_guide(video_share, sources):
    examples = ReferencedExamples(**sources, video_share=video_share, shape=(64, 96), steps=5, consecutive=True)
    overlaps = []
    for example in augmented(examples, 20):
        assert example["images"].shape == (6, 64, 96, 3)
        assert example["masks"][:2].any(axis=(1, 2)).all()
        truth, guide = example["masks"][1] > 128, example["guide"] > 128
        overlaps.append((truth & guide).sum() / (truth | guide).sum())
    assert 0.5 < np.mean(overlaps) < 0.95


def test_voc_examples_show_one_instance(real_data, sources):
    sources["stills"] = PascalVoc(real_data).load()
    examples = ReferencedExamples(**sources, video_share=0, shape=(256, 256), steps=1)
    assert all(0 < (example["masks"] > 128).mean() < 0.95 for example in augmented(examples, 20))


def test_generated_clips_are_seeded_and_splits_differ(tmp_path):
    def first_frame(folder, split):
        return read_image(SyntheticVideos(tmp_path / folder, split, 1, 2).load()[0].frames["00000"])

    assert np.array_equal(first_frame("one", "train"), first_frame("two", "train"))
    assert not np.array_equal(first_frame("one", "train"), first_frame("one", "test"))


def test_flow_cache_resumes_and_the_last_frame_looks_back(sources):
    flows, clip = sources["flows"], sources["clips"][0]
    assert flows.fill(frames_of(clip)[:1]) == 1
    assert flows.fill(frames_of(clip)) == 2
    assert flows.fill(frames_of(clip)) == 0
    images = [read_image(path) for path in clip.frames.values()]
    assert np.array_equal(flows.image(clip, "00000"), Dis().image(images[0], images[1]))
    assert np.array_equal(flows.image(clip, "00002"), Dis().image(images[2], images[1]))


def test_flow_cache_is_never_reused_by_mistake(tmp_path):
    data = tmp_path / "data"
    for index, (image, mask) in enumerate(zip(*scene(2), strict=True)):
        save(data / f"frames/a/{index}.png", image)
        save(data / f"masks/a/{index}.png", mask)

    def computed(estimator, root=data):
        return FlowCache(estimator, tmp_path / "cache").fill(frames_of(FolderSet(root=root).load()[0]))

    before = sorted(data.rglob("*"))
    assert [computed(estimator) for estimator in (Dis(), Noise(), Dis(64), Dis())] == [2, 2, 2, 0]
    assert sorted(data.rglob("*")) == before
    assert computed(Dis(), shutil.copytree(data, tmp_path / "moved")) == 0
    os.utime(data / "frames/a/1.png", (1, 1))
    assert computed(Dis()) == 2
    with pytest.raises(MovosError, match="JPEGFlows"):
        computed(Precomputed())
    for index in range(2):
        save(data / f"JPEGFlows/a/{index}.jpg", np.full((8, 8, 3), 200, np.uint8))
    assert FlowCache(Precomputed(), tmp_path).image(FolderSet(root=data).load()[0], "1").mean() == 200
