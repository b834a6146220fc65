import pickle

import cv2
import numpy as np
import pytest
from support import Stage, box, results_of

from movos import Matting, MovosError, Segmenter
from movos.data.composites import CompositeExamples
from movos.types import Frame

MATTING = Matting(engine="torch")
GREEN, BROWN = np.float32([0, 255, 0]), np.float32([150, 100, 70])


def result_of(image, labels, matting=MATTING):
    logits = np.where(labels > 0, 9, -9).astype(np.float32)
    return Frame(image).with_masks(logits, object_ids=labels.astype(np.uint8), matting=matting)


def alpha_of(*given):
    return result_of(*given).matte.alpha / 65535


def disc(shape, radius, blur):
    rows, columns = np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2
    alpha = cv2.GaussianBlur((np.hypot(rows, columns) < radius).astype(np.float32), (0, 0), blur)
    return np.rint(GREEN + alpha[..., None] * (BROWN - GREEN)).astype(np.uint8), alpha


def test_unseen_composites_get_far_closer_to_their_alpha_than_their_masks():
    examples, errors = CompositeExamples([], seed=99, subjects=12, textures=12), []
    for example in map(examples.__getitem__, range(12)):
        mask = cv2.resize(example["distance"], (160, 160)) > 0
        errors.append([np.abs(each - example["alpha"]).mean() for each in (mask, alpha_of(example["image"], mask))])
    by_mask, by_matte = np.mean(errors, axis=0)
    assert by_matte < 0.8 * by_mask


@pytest.mark.parametrize("shape", [(97, 131), (480, 854), (1081, 1923)])
@pytest.mark.parametrize("offset", [-2, 2])
def test_a_soft_edge_gets_its_coverage_and_loses_the_old_background(shape, offset):
    image, alpha = disc(shape, shape[0] / 3, blur=shape[0] / 200 + 1)
    result = result_of(image, disc(shape, shape[0] / 3 + offset, 1)[1] > 0.5)
    rgba, is_rim = result.render("cutout").astype(float), (alpha > 0.02) & (alpha < 0.98)
    by_matte, by_mask = (np.abs(each - alpha)[is_rim].mean() for each in (rgba[..., 3] / 255, result.mask))
    assert by_matte < by_mask / 2
    tint, tint_before = (
        np.average(np.abs(colours[is_rim, :3] - BROWN).max(1), weights=weights[is_rim])
        for colours, weights in ((rgba, rgba[..., 3]), (image, alpha))
    )
    assert tint < tint_before / 2.5
    assert np.array_equal(result.render("matte"), rgba[..., 3])


def test_the_inside_is_solid_where_objects_touch_and_specks_are_gone_but_a_tiny_object_is_not():
    image, alpha = disc((480, 854), 200, 1)
    labels = (alpha > 0.5) * (1 + (np.arange(854) > 427))
    labels[:, 426:429] = 0
    labels[200:260:8, 300:360:8] = labels[300:304, 500:504] = 0
    labels[20:26, 20:26], labels[20:28, 800:808], image[20:28, 800:808] = 1, 3, BROWN
    found = alpha_of(image, labels)
    assert (found[disc((480, 854), 190, 1)[1] > 0.5] == 1).all()
    assert (found[:60, :60].max(), found[24, 804] > 0.9) == (0, True)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (130, 130)])
@pytest.mark.parametrize("label", [0, 1])
def test_an_empty_or_a_full_mask_stays_so(shape, label):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    result = result_of(image, np.full(shape, label))
    assert np.array_equal(result.render("cutout"), label * np.dstack([image, np.full(shape, 255)]))


def test_a_stream_steadies_a_jittering_edge_and_follows_one_that_leaps():
    # No colour tells where this edge is.
    images = [Stage(objects=0).frame()[0]] * 9
    masks = [box(40, 60, 150, 200 + 2 * (index % 2) + 60 * (index == 8), (192, 341)) for index in range(9)]
    results = list(results_of(images, (np.where(each, 9, -9).astype(np.float32) for each in masks)))
    alone = np.array([MATTING(each).alpha / 65535 for each in results])
    steadied = np.array([each.matte.alpha / 65535 for each in MATTING.stream(results)])
    assert np.abs(np.diff(steadied[3:8], axis=0)).sum() < 0.6 * np.abs(np.diff(alone[3:8], axis=0)).sum()
    assert steadied[8, 70:120, 180:240].min() == 1


def test_grow_shrink_and_feather_move_the_edge_and_bring_back_no_green():
    image, alpha = disc((200, 200), 60, 0.7)

    def radius(**edge):
        return np.sqrt(alpha_of(image, alpha > 0.5, Matting(engine="torch", **edge)).sum() / np.pi)

    changes = [radius(**each) - radius() for each in ({"grow": 4}, {"shrink": 2.5}, {"feather": 6})]
    assert changes == pytest.approx([4, -2.5, 0], abs=0.5)
    rgba = result_of(image, alpha > 0.5, Matting(feather=6, engine="torch")).render("cutout")
    assert 10 < rgba[100, 164, 3] < 60
    assert np.abs(rgba[100, 164, :3] - BROWN).max() < 8


def test_a_segmenters_frames_matte_themselves_also_in_another_process(demo_weights):
    image, _ = Stage().frame((170, 96))
    (result,) = Segmenter(weights=demo_weights, engine="torch").segment([image])
    assert np.array_equal(pickle.loads(pickle.dumps(result)).matte.alpha, MATTING(result).alpha)
    assert len(np.unique(result.render("matte"))) > 20


def test_weights_of_the_wrong_kind_and_wild_edges_are_refused():
    image, alpha = disc((64, 64), 20, 1)
    with pytest.raises(MovosError, match="holds a fast network"):
        alpha_of(image, alpha > 0.5, Matting(weights="fast"))
    with pytest.raises(MovosError, match="Use them with --matting"):
        Segmenter(weights="matting")
    with pytest.raises(MovosError, match="cannot feather by -1"):
        Matting(feather=-1)


def test_the_recipe_trains_weights_that_matte(movos, tmp_path):
    brief = ["trainer.max_steps=3", "data.batch_size=2", "data.examples.subjects=2", "data.examples.textures=2"]
    with pytest.raises(SystemExit, match="Set benchmark=none"):
        movos("train", "+exp=matting", "benchmark=synthetic", "benchmark.clips=1", f"hydra.run.dir={tmp_path}/tested")
    movos("train", "+exp=matting", *brief, "logger=csv", f"hydra.run.dir={tmp_path}/run")
    image, alpha = disc((64, 64), 20, 1)
    own = alpha_of(image, alpha > 0.5, Matting(weights=tmp_path / "run/weights.safetensors", engine="torch"))
    assert 0 < np.abs(own - alpha_of(image, alpha > 0.5)).mean() < 0.05
