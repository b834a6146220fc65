import json

import cv2
import numpy as np
import pytest
from PIL import Image
from support import make_video, process, save, save_all, scene, scores

from movos import Segmenter
from movos.media.sources import open_source

IMAGES, MASKS = scene(5, 128)


@pytest.fixture
def segment(movos, demo_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_video(tmp_path / "clip.mp4", IMAGES)
    save_all(tmp_path / "frames", IMAGES[:3], "f{}.png")
    save(tmp_path / "photo.jpg", IMAGES[0])
    return lambda *arguments: movos("segment", *arguments, "--weights", demo_weights)


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_command_is_quiet_and_gives_the_apis_masks(tmp_path):
    clip = make_video(tmp_path / "clip.mp4", IMAGES)
    result = process("-m", "movos", "segment", clip, "-o", tmp_path / "out")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert listing(tmp_path / "out") == [f"{index:05d}.png" for index in range(5)]
    for frame in Segmenter().segment(clip):
        assert np.array_equal(Image.open(tmp_path / f"out/{frame.name}.png"), frame.mask * 255)


def test_segment_and_score_give_what_eval_gives(movos, tmp_path, capsys):
    save_all(tmp_path / "frames", IMAGES)
    save_all(tmp_path / "masks", MASKS)
    movos("eval", "benchmark=folder", f"benchmark.root={tmp_path}", f"hydra.run.dir={tmp_path}/run")
    movos("segment", tmp_path / "frames", "-o", tmp_path / "out")
    capsys.readouterr()
    movos("score", tmp_path / "out", tmp_path / "masks", "--protocol", "all", "--json")
    assert json.loads(capsys.readouterr().out)["JF"] == pytest.approx(scores(tmp_path / "run")["JF"], abs=1e-6)


def test_several_inputs(segment, tmp_path):
    segment("clip.mp4", "frames", "photo.jpg", "-o", "out")
    expected = [*(f"clip/{index:05d}.png" for index in range(5)), *(f"frames/f{index}.png" for index in range(3))]
    assert listing(tmp_path / "out") == [*expected, "photo.png"]
    segment("clip.mp4", "frames", "-o", "videos/{name}.webm")
    assert [len(list(open_source(f"videos/{name}.webm").frames)) for name in ("clip", "frames")] == [5, 3]


def test_styles(segment):
    for style in ("masks", "soft", "overlay", "cutout"):
        segment("frames/f0.png", "-o", f"{style}.png", "--as", style)
    mask, soft, overlay, cutout = (np.array(Image.open(f"{s}.png")) for s in ("masks", "soft", "overlay", "cutout"))
    assert set(np.unique(mask)) == {0, 255}
    assert len(np.unique(soft)) > 20
    assert np.array_equal(soft >= 128, mask > 0)
    assert (overlay != IMAGES[0]).any(2)[mask > 0].all()
    away = cv2.dilate(mask, np.ones((5, 5))) == 0
    assert np.array_equal(overlay[away], IMAGES[0][away])
    solid, clear = cutout[..., 3] == 255, cutout[..., 3] == 0
    assert solid.sum() > 0.8 * (mask > 0).sum()
    assert np.array_equal(cutout[solid, :3], IMAGES[0][solid])
    assert not cutout[clear].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clip.mp4 -o out.mp4 --as cutout", r"\.mp4 file cannot hold a cut-out's alpha"),
        ("photo.jpg -o out.jpg --as cutout", r"\.jpg file cannot hold"),
        ("clip.mp4 -o out.avi", r"does not write \.avi"),
        ("clip.mp4 -o out.png", "one picture"),
        ("clip.mp4 -o clip.mp4 --overwrite", "is an input"),
        ("frames -o frames --overwrite", "is an input"),
        ("frames/f0.png -o frames --overwrite", "is an input"),
        ("frames -o clip.mp4", "movos did not write it"),
        ("frames/f0.png -o photo.jpg", "movos did not write it"),
        ("clip.mp4 frames -o out.mp4", "Several inputs"),
        ("clip.mp4 ./clip.mp4 -o out", "same name"),
        ("clip.mp4 missing.mp4 -o out", "no file or folder"),
        ("clip.mp4 -o out --preset slow", "Unknown preset"),
    ],
)
def test_refusals_change_nothing(arguments, message, segment, tmp_path):
    before = {name: (tmp_path / name).read_bytes() for name in listing(tmp_path)}
    with pytest.raises(SystemExit, match=message):
        segment(*arguments.split())
    assert {name: (tmp_path / name).read_bytes() for name in listing(tmp_path)} == before


def test_own_results_are_replaced_whole_and_others_files_are_kept(segment, tmp_path):
    for output in ("out", "out.mp4", "out.mp4", "out.webm", "out.webm"):
        segment("clip.mp4", "-o", output)
    save(tmp_path / "out/notes.png", MASKS[0])
    segment(make_video(tmp_path / "short.mp4", IMAGES[:2]), "-o", "out")
    assert listing(tmp_path / "out") == ["00000.png", "00001.png", "notes.png"]
    save(tmp_path / "out/00001.png", MASKS[0])
    with pytest.raises(SystemExit, match="--overwrite"):
        segment("clip.mp4", "-o", "out")
    segment("clip.mp4", "-o", "out", "--overwrite")
    assert len(listing(tmp_path / "out")) == 6


def test_bench_reports_each_step(movos, tmp_path, capsys):
    movos("bench", make_video(tmp_path / "clip.mp4", IMAGES[:2]))
    assert [" ms " in line for line in capsys.readouterr().out.splitlines()] == [False, *[True] * 5]
