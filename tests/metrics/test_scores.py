import json
import math
import zipfile

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import box, save, save_all

from movos.errors import MovosError
from movos.metrics.folders import score_folders
from movos.metrics.j_and_f import JAndF
from movos.metrics.measures import contour_accuracy, region_similarity
from movos.metrics.report import build_report, summarise
from movos.metrics.scoring import SCORINGS

EMPTY, OBJECT = box(0, 0, 0, 0), box(4, 4, 14, 14)


@pytest.mark.parametrize("method", ["osvos", "matnet"])
def test_published_davis_scores(method, real_data, movos, tmp_path, capsys):
    published = real_data / "davis16-scores"
    for name in (method, "truth"):
        zipfile.ZipFile(published / f"{name}.zip").extractall(tmp_path / name)
    movos("score", tmp_path / method, tmp_path / "truth", "--json")
    report = json.loads(capsys.readouterr().out)
    summary = json.loads((published / "summary.json").read_text())[method]
    per_frame = json.loads((published / f"{method}_per_frame.json").read_text())
    assert len(report["sequences"]) == 20
    for key in "JF":
        for statistic in ("mean", "recall", "decay"):
            assert report[key][statistic] == pytest.approx(float(summary[key + statistic]), abs=1e-3)
        for name, sequence in report["sequences"].items():
            assert sequence["frames"][key] == pytest.approx(list(map(float, per_frame[name][key])), abs=1e-3)


def test_empty_masks():
    assert region_similarity(EMPTY, EMPTY) == contour_accuracy(EMPTY, EMPTY) == 1
    assert region_similarity(EMPTY, OBJECT) == contour_accuracy(EMPTY, OBJECT) == contour_accuracy(OBJECT, EMPTY) == 0


@given(st.integers(0, 10**6))
def test_contour_accuracy_equals_its_definition(seed):
    rng = np.random.default_rng(seed)
    masks = [cv2.resize(rng.random((5, 6)), (170, 130)) > rng.uniform(0.4, 0.7) for _ in range(2)]
    points = []
    for mask in masks:
        padded = np.pad(mask, ((0, 1), (0, 1)), mode="edge")
        points.append(np.argwhere((mask != padded[:-1, 1:]) | (mask != padded[1:, :-1]) | (mask != padded[1:, 1:])))
    near = np.linalg.norm(points[0][:, None] - points[1], axis=2) <= math.ceil(0.008 * math.hypot(170, 130))
    precision, recall = near.any(1).mean(), near.any(0).mean()
    assert contour_accuracy(*masks) == pytest.approx(2 * precision * recall / max(precision + recall, 1e-9))


def test_decay_of_400_frames():
    # The edges are frames 1, 101, 201, 300 and 400, so the bins' means are those of 0..100 and 299..399.
    values = [1 - index / 400 for index in range(400)]
    assert summarise(values)["decay"] == pytest.approx((349 - 50) / 400)
    assert summarise(values)["recall"] == 0.5


def test_mean_is_over_videos_not_classes_or_frames():
    report = build_report({"cat/1": [(1, 1)] * 9, "cat/2": [(1, 1)], "dog/1": [(0.1, 0.4)]})
    assert report["J"]["mean"] == pytest.approx(0.7)
    assert report["classes"]["dog"]["JF"] == pytest.approx(0.25)


def test_torchmetric_agrees_with_the_command(tmp_path):
    predicted = [box(4, 4 + shift, 14, 14 + shift) for shift in range(6)]
    metric = JAndF(["clip"])
    metric.update(torch.tensor(np.array(predicted)), torch.tensor(np.array([OBJECT] * 6)), "clip")
    report = score_folders(save_all(tmp_path / "a", predicted), save_all(tmp_path / "b", [OBJECT] * 6), SCORINGS["all"])
    assert report["J"]["mean"] == pytest.approx(np.mean([(10 - shift) / (10 + shift) for shift in range(6)]))
    assert metric.compute()["JF"].item() == pytest.approx(report["JF"])
    assert metric.compute()["J_decay"].item() == pytest.approx(report["J"]["decay"])


def test_jumps_are_changes_of_area_by_more_than_a_quarter(movos, tmp_path, capsys):
    heights = [8, 10, 13, 13, 0, 0, 8, 6, 4]  # To 13, to 0, back to 8 and to 4.
    masks = save_all(tmp_path, [box(0, 0, height, 10) for height in heights])
    assert score_folders(masks, masks, SCORINGS["all"])["jumps"] == 4 / 8
    movos("score", masks, masks, "--protocol", "all")
    heading, _, row, *_ = capsys.readouterr().out.splitlines()
    assert (heading.split()[-2], row.split()[-2]) == ("jumps", "50.0")


def test_zero_one_predictions_without_first_and_last_frames(tmp_path):
    save(tmp_path / "a/00001.png", OBJECT.astype(np.uint8))
    assert score_folders(tmp_path / "a", save_all(tmp_path / "b", [OBJECT] * 3), SCORINGS["davis16"])["JF"] == 1


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ({"one": [OBJECT] * 4}, "lacks 1 of the 2 sequences"),
        ({"one": [OBJECT] * 4, "two": [OBJECT] * 2}, "no mask named 00002"),
        ({"one": [OBJECT] * 4, "two": [OBJECT[:20]] * 4}, "is 32x20, but"),
        ({"": [OBJECT] * 4}, "holds masks, but"),
    ],
)
def test_incomplete_predictions_are_refused(predictions, message, tmp_path):
    for name in ("one", "two"):
        save_all(tmp_path / "truth" / name, [OBJECT] * 4)
    for name, masks in predictions.items():
        save_all(tmp_path / "predicted" / name, masks)
    with pytest.raises(MovosError, match=message):
        score_folders(tmp_path / "predicted", tmp_path / "truth", SCORINGS["davis16"])


@pytest.mark.parametrize(("name", "count"), [("{:05d}.png", 4), ("{:05d}.png", 5), ("frame_{}.png", 4)])
def test_masks_that_are_numbered_from_another_start_are_refused(name, count, tmp_path):
    # The protocol leaves out the two ends, so no mask would be missed.
    for number in range(count):
        save(tmp_path / "predicted" / name.format(number + 1), OBJECT)
    with pytest.raises(MovosError, match=r"numbered from 1, but .*truth from 0"):
        score_folders(tmp_path / "predicted", save_all(tmp_path / "truth", [OBJECT] * 4, name), SCORINGS["davis16"])


def test_the_table_and_the_json_say_what_was_scored(movos, tmp_path, capsys):
    for folder in ("truth/a", "truth/b", "truth/c", "ours/a"):
        save_all(tmp_path / folder, [OBJECT] * 3)
    command = "score", tmp_path / "ours", tmp_path / "truth", "--only-predicted", "--protocol", "all"
    movos(*command)
    assert capsys.readouterr().out.endswith("|\n\nsequences: 1, protocol: all, sequences left out: 2\n")
    movos(*command, "--json")
    assert json.loads(capsys.readouterr().out)["setup"] == {"sequences": 1, "protocol": "all", "sequences_left_out": 2}


def test_the_option_that_a_refusal_names_settles_it(movos, tmp_path, capsys):
    ours = save_all(tmp_path / "ours", [OBJECT, OBJECT.astype(np.uint8)])
    command = "score", ours, save_all(tmp_path / "truth", [OBJECT] * 2), "--protocol", "all", "--json"
    with pytest.raises(SystemExit, match="Add --predicted-masks KIND"):
        movos(*command)
    for kind, expected in (("binary", 1), ("soft", 0.5)):
        movos(*command, "--predicted-masks", kind)
        assert json.loads(capsys.readouterr().out)["JF"] == expected


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"b/00000.gif": OBJECT}, r"00000\.gif is named like a mask"),
        ({"a/00003.gif": OBJECT}, r"00003\.gif"),
        ({"b/00000.png": EMPTY}, r"Every mask in .*b is empty"),
        ({"a/old/00000.png": OBJECT}, r"a holds masks, and so does .*old"),
        ({"b/.hidden.png": OBJECT}, "b holds no masks, but has predictions"),
    ],
)
def test_no_true_mask_drops_out_of_the_mean(masks, message, tmp_path):
    for folder in ("truth/a", "ours/a", "ours/b"):
        save_all(tmp_path / folder, [OBJECT] * 3)
    for name, mask in masks.items():
        save(tmp_path / "truth" / name, mask)
    with pytest.raises(MovosError, match=message):
        score_folders(tmp_path / "ours", tmp_path / "truth", SCORINGS["nonempty"], only_predicted=True)
