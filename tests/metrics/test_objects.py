import json

import numpy as np
import pytest
from PIL import Image
from support import Stage, box, save, save_all, save_palette, scores

from movos.errors import MovosError
from movos.metrics.folders import score_folders
from movos.metrics.scoring import SCORINGS

ONE, TWO = box(2, 2, 10, 10), box(12, 12, 20, 28)


def test_davis17_averages_over_objects_and_ignores_the_ends(tmp_path):
    for index in range(4):
        name, is_end = f"{index:05d}.png", index in {0, 3}
        save_palette(tmp_path / "truth/pair" / name, ONE + 2 * TWO + 255 * box(22, 0, 24, 32))
        save_palette(tmp_path / "ours/pair" / name, 0 * ONE if is_end else ONE + 2 * box(12, 12, 20, 20))
        save_palette(tmp_path / "truth/lone" / name, ONE)
        save(tmp_path / "ours/lone" / name, ONE)
    report = score_folders(tmp_path / "ours", tmp_path / "truth", SCORINGS["davis17"])
    assert {name: each["J"]["mean"] for name, each in report["sequences"].items()} == {
        "lone_1": 1,
        "pair_1": 1,
        "pair_2": 0.5,
    }
    assert report["J"]["mean"] == pytest.approx(2.5 / 3)


def test_swapped_objects_score_nothing_under_davis17(tmp_path):
    for index in range(3):
        save_palette(tmp_path / f"truth/{index}.png", ONE + 2 * TWO)
        save_palette(tmp_path / f"ours/{index}.png", 2 * ONE + TWO)
    merged, apart = (score_folders(tmp_path / "ours", tmp_path / "truth", SCORINGS[x]) for x in ("davis16", "davis17"))
    assert (merged["JF"], apart["JF"]) == (1, 0)


def test_an_evaluation_on_davis17_gives_what_score_gives_for_its_masks(movos, tmp_path, capsys):
    root, stage = tmp_path / "DAVIS", Stage(objects=2)
    for index in range(4):
        image, labels = stage.frame((70 + 8 * index, 70), (270 - 8 * index, 120))
        save(root / f"JPEGImages/480p/pair/{index:05d}.jpg", image)
        save_palette(root / f"Annotations/480p/pair/{index:05d}.png", labels)
        save(root / f"JPEGImages/480p/lone/{index:05d}.jpg", image)
        save_palette(root / f"Annotations/480p/lone/{index:05d}.png", labels * (labels == 2))
    (root / "ImageSets/2017").mkdir(parents=True)
    (root / "ImageSets/2017/val.txt").write_bytes(b"\xef\xbb\xbfpair\r\n\r\nlone")
    options = ["benchmark=davis17", f"paths.data={tmp_path}", "engine=torch", "logger=csv"]
    with pytest.raises(SystemExit, match="Add tracker=mask"):
        movos("eval", *options, f"hydra.run.dir={tmp_path}/unguided")
    movos("eval", *options, "tracker=mask", "tracker.size=224", f"hydra.run.dir={tmp_path}/run")
    capsys.readouterr()
    movos("score", tmp_path / "run/masks", root / "Annotations/480p", "--protocol", "davis17", "--json")
    report = json.loads(capsys.readouterr().out)
    assert list(report["sequences"]) == list(scores(tmp_path / "run")["sequences"]) == ["lone_2", "pair_1", "pair_2"]
    assert np.isclose(report["JF"], scores(tmp_path / "run")["JF"])
    assert report["JF"] > 0.9
    for path in (tmp_path / "run/masks/lone").iterdir():
        with Image.open(path) as picture:
            assert (picture.mode, picture.getextrema()) == ("P", (0, 2))


DAVIS, BRIGHT = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0]]), np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255]])
# The two objects pass each other, so that the one on top changes.
PASSING = [box(1 + 4 * step, 2, 7 + 4 * step, 10) + 2 * box(8, 16, 14, 28) for step in range(5)]


def score_colours(folder, predicted, true, first=0):
    save_all(folder / "ours", [predicted[ids] for ids in PASSING])
    if first:
        (folder / "ours/00000.png").unlink()
    truth = save_all(folder / "truth", [true[ids] for ids in PASSING])
    return score_folders(folder / "ours", truth, SCORINGS["davis17"])["JF"]


@pytest.mark.parametrize(
    ("predicted", "true", "first", "expected"),
    [
        (DAVIS, BRIGHT, 0, 1),
        (DAVIS[[0, 2, 1]], BRIGHT, 0, 1),
        (BRIGHT, DAVIS[[0, 2, 1]], 0, 1),
        (BRIGHT, BRIGHT, 1, 1),
        (BRIGHT[[0, 2, 1]], BRIGHT, 0, 0),
    ],
    ids=["ids", "other ids", "true ids", "same colours", "swapped colours"],
)
def test_colours_are_paired_once_for_a_sequence(predicted, true, first, expected, tmp_path):
    assert score_colours(tmp_path, predicted, true, first) == expected


def test_colours_that_cannot_be_paired_are_refused(tmp_path):
    with pytest.raises(MovosError, match="cannot be paired"):
        score_colours(tmp_path, DAVIS, BRIGHT, first=1)


@pytest.mark.parametrize(
    ("first", "message"), [(0 * ONE, "first mask of truth is empty"), (ONE, r"Object 2 of .*1\.png is not in")]
)
def test_an_object_that_was_not_given_is_refused(first, message, tmp_path):
    for index, ids in enumerate([first, ONE + 2 * TWO, ONE + 2 * TWO]):
        save_palette(tmp_path / f"truth/{index}.png", ids)
    with pytest.raises(MovosError, match=message):
        score_folders(tmp_path / "truth", tmp_path / "truth", SCORINGS["davis17"])


def test_the_unsupervised_protocol_gives_the_figures_of_the_davis_toolkit(tmp_path):
    rows, columns = np.indices((48, 64))

    def disc(y, x, radius):
        return np.hypot(rows - y, columns - x) < radius

    # Other ids, a rival for the first object, a stray, an object that is missed, and void.
    for t in range(6):
        truth = [disc(14, 12 + 2 * t, 9), disc(32, 44, 10 - t), disc(40, 10, 5) & (t != 3), columns > 58]
        found = [
            disc(15, 13 + 2 * t, 8),
            disc(30, 46 + t, 9) | (columns > 60),
            disc(14, 20, 14) & (t > 1),
            disc(4, 40, 3),
        ]
        save_palette(tmp_path / f"truth/{t}.png", np.select(truth, [1, 2, 3, 255]))
        save_palette(tmp_path / f"ours/{t}.png", np.select(found, [4, 1, 2, 5]))
    report = score_folders(tmp_path / "ours", tmp_path / "truth", SCORINGS["davis17_unsupervised"])
    # From davis2017-evaluation at ac7c43f, for these files.
    toolkit = [0.4509, 0.5, 0.13412, 0.34012, 0.38889, 0.06536]
    assert [*report["J"].values(), *report["F"].values()] == pytest.approx(toolkit, abs=1e-5)
    save_palette(tmp_path / "ours/0.png", 21 * disc(9, 9, 5))
    with pytest.raises(MovosError, match="takes 20 a sequence"):
        score_folders(tmp_path / "ours", tmp_path / "truth", SCORINGS["davis17_unsupervised"])
