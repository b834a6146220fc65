import json
import re

import numpy as np
import pytest
from support import Stage, make_video, save, save_all, save_palette, scores

from movos import Segmenter
from movos.io.masks import read_object_ids
from movos.metrics.measures import region_similarity

STAGE = Stage(objects=2)
IMAGES, LABELS = zip(*(STAGE.frame((70 + 4 * t, 70), (270 - 4 * t, 120)) for t in range(5)), strict=True)
SMALL = ["tracker.size=192", "tracker.prompt_size=224"]


@pytest.fixture
def segment(movos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_all(tmp_path / "frames", IMAGES)
    options = ["--engine", "torch", *(part for each in SMALL for part in ("--set", each))]
    return lambda *arguments: movos("segment", *options, *arguments)


def written(folder):
    return {int(path.stem): read_object_ids(path) for path in sorted(folder.glob("*.png"))}


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_options_a_timeline_and_its_file_give_the_same_masks(preset, segment, tmp_path):
    prompts = ["--point", "70,70", "--box", "2:215,75,310,165@2", "--exclude", "1:104,70@3"]
    segment("frames", "-o", "options", "--preset", preset, *prompts)
    timeline = Segmenter(preset, engine="torch", overrides=SMALL).open("frames")
    timeline.add(frame=0, object=1, points=[(70, 70)])
    timeline.add(frame=2, object=2, box=(215, 75, 310, 165))
    list(timeline.propagate())
    timeline.add(frame=3, object=1, exclude=[(104, 70)])
    timeline.save("prompts.json")
    segment("frames", "-o", "file", "--preset", preset, "--prompts", "prompts.json")

    expected = [frame.labels for frame in timeline.propagate()]
    for folder in ("options", "file"):
        assert np.array_equal(list(written(tmp_path / folder).values()), expected)
    assert min(region_similarity(expected[1] == each, LABELS[1] == each) for each in (1, 2)) > 0.85
    assert (LABELS[3][70, 104], expected[3][70, 104]) == (1, 0)


def test_a_folder_of_keyframes_is_obeyed(segment, tmp_path):
    keyframes = {1: LABELS[1] == 1, 3: LABELS[3] > 0}
    for frame, mask in keyframes.items():
        save(tmp_path / f"keyframes/{frame:05d}.png", mask)
    segment("frames", "-o", "out", "--mask", "keyframes", "--preset", "fast")
    masks = written(tmp_path / "out")
    assert all(np.array_equal(masks[frame] > 0, mask) for frame, mask in keyframes.items())
    assert region_similarity(masks[4] > 0, LABELS[4] > 0) > 0.85


def test_a_part_keeps_its_numbers_and_leaves_the_other_masks(segment, tmp_path):
    make_video(tmp_path / "clip.mp4", [image[:, :340] for image in IMAGES])
    segment("clip.mp4", "-o", "out", "--preset", "fast", "--end", "80ms", "--point", "270,120")
    segment("clip.mp4", "-o", "out", "--preset", "fast", "--start", "0:00.1", "--point", "82,70", "--overwrite")
    masks = written(tmp_path / "out")
    assert list(masks) == [0, 1, 3, 4]
    for frame, own in {1: 2, 4: 1}.items():
        assert region_similarity(masks[frame] > 0, LABELS[frame][:, :340] == own) > 0.85


def test_the_summary_names_the_frames_worth_checking(segment, tmp_path, capsys):
    stage = Stage()
    images, labels = zip(*(stage.frame((x, 96)) for x in (250, 250, 420, 420, 60, 70)), strict=True)
    save_all(tmp_path / "leaving", images)
    segment("leaving", "-o", "out", "--preset", "fast", "--mask", save(tmp_path / "first.png", labels[0] > 0))
    assert capsys.readouterr().out.endswith("written to out\n  Frames worth checking: 2 to 4\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--point", "70"], r"'70' does not have the form \[ID:\]X,Y\[@FRAME\]"),
        (["--box", "1,2,3@4"], "does not have the form"),
        (["--point", "2:400,70@1"], "point 400,70 of object 2 in frame 1 lies outside"),
        (["--point", "70,70@5"], "no frame 5: the last frame is 4"),
        (["--point", "70,70@0", "--start", "0.1"], "no frame 0. The chosen part starts at frame 3"),
        (["--box", "1,1,9,9", "--box", "20,20,40,40"], "a box and another in frame 0"),
        (["--prompts", "other.json"], "other.json is for frames of 64x48, but these are 341x192"),
        (["--prompts", "missing.json"], "Cannot read missing.json"),
        (["--mask", "empty"], "empty holds no masks"),
        (["--start", "soon"], "soon is not a time"),
    ],
)
def test_a_bad_prompt_is_named_and_nothing_is_written(arguments, message, segment, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "other.json").write_text(json.dumps({"format": 1, "size": [64, 48], "prompts": []}))
    with pytest.raises(SystemExit) as stop:
        segment("frames", "-o", "out", *arguments)
    assert re.search(message, f"{stop.value} {capsys.readouterr().err}")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def evaluate(movos, tmp_path):
    """On a set in the layout of YouTube-VOS, whose second object enters in frame 2."""
    root = tmp_path / "YouTube-VOS/train"
    for frame in range(5):
        image, labels = STAGE.frame((70 + 4 * frame, 70), (270, 120) if frame >= 2 else (500, 120))
        save(root / f"JPEGImages/a/{5 * frame:05d}.jpg", image)
        save_palette(root / f"Annotations/a/{5 * frame:05d}.png", labels)
    options = ["benchmark=youtube_vos", f"paths.data={tmp_path}", "engine=torch", "logger=csv"]
    return lambda *overrides: movos("eval", *options, *overrides, f"hydra.run.dir={tmp_path}/run")


@pytest.mark.parametrize("user", [["user.prompt=box"], ["user.prompt=clicks", "user.clicks=1", "user.rounds=2"]])
def test_a_simulated_user_prompts_and_corrects_late_objects_too(user, evaluate, tmp_path):
    evaluate("tracker=mask_fast", *SMALL, *user)
    report, details = scores(tmp_path / "run"), json.loads((tmp_path / "run/details.json").read_text())
    assert list(report["sequences"]) == ["a_1", "a_2"]
    assert report["JF"] > 0.85
    assert user[0].removeprefix("user.") in report["setup"]["user"]
    if "user.rounds=2" in user:
        first, _, last = details["rounds"]
        assert first != last == report["JF"]


def test_a_user_is_refused_for_a_method_that_takes_no_prompts(evaluate):
    with pytest.raises(SystemExit, match="takes no prompts"):
        evaluate("user.rounds=1", "benchmark.scoring=all")
