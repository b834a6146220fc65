import json
import re
import resource
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms
from PIL.PngImagePlugin import PngInfo
from support import Stage, make_video, process, save, save_all, save_palette, scene, scores

from movos import MovosError, Segmenter
from movos.io.outputs import Output
from movos.io.sources import open_source
from movos.metrics.measures import region_similarity

IMAGES, MASKS = scene(5, 128)


@pytest.fixture
def segment(movos, demo_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_video(tmp_path / "clip.mp4", IMAGES)
    save_all(tmp_path / "frames", IMAGES[:3], "f{}.png")
    save(tmp_path / "photo.jpg", IMAGES[0])
    return lambda *arguments: movos("segment", "--weights", demo_weights, "--engine", "torch", *arguments)


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_the_command_ends_with_one_line_and_gives_the_apis_masks(tmp_path):
    clip = make_video(tmp_path / "clip.mp4", IMAGES)
    result = process("-m", "movos", "segment", clip, "-o", tmp_path / "out")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"{clip}: 5 frames, 1 object, 0 frames without an object, written to {tmp_path / 'out'}\n"
    assert listing(tmp_path / "out") == [f"{index:05d}.png" for index in range(5)]
    for frame in Segmenter().segment(clip):
        assert np.array_equal(Image.open(tmp_path / f"out/{frame.name}.png"), frame.mask * 255)


def test_segment_and_score_give_what_eval_gives(movos, tmp_path, capsys):
    save_all(tmp_path / "frames", IMAGES)
    save_all(tmp_path / "masks", MASKS)
    options = ["benchmark=folder", f"benchmark.root={tmp_path}", "tracker=fast", "precision=auto", "logger=csv"]
    movos("eval", *options, f"hydra.run.dir={tmp_path}/run")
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


def test_a_cut_out_keeps_the_photos_colour_profile_and_not_its_place(segment, tmp_path):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif.get_ifd(0x8825)[1] = "N"
    save(tmp_path / "phone.jpg", IMAGES[0], icc_profile=profile, exif=exif)
    segment("phone.jpg", "-o", "cut.png", "--as", "cutout")
    segment("phone.jpg", "-o", "mask.png")
    assert [Image.open(name).info.get("icc_profile") for name in ("cut.png", "mask.png")] == [profile, None]
    assert not Image.open("cut.png").getexif()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clip.mp4 -o out.mp4 --as cutout", r"\.mp4 file cannot hold a cut-out's alpha"),
        ("photo.jpg -o out.jpg --as cutout", r"\.jpg file cannot hold"),
        ("clip.mp4 -o out.avi", r"does not write \.avi"),
        ("clip.mp4 -o boxes.xml", r"does not write \.xml"),
        ("clip.mp4 -o masks.NPZ", r"does not write \.npz"),
        ("clip.mp4 -o out --mask a.png --mask b.png --mask c.png --mask-frame 0 --mask-frame 1", "one for each"),
        ("clip.mp4 -o out --set inference.sise=64", r"Did you mean inference\.size"),
        ("clip.mp4 -o out --set tta=flop", "Choose from flip, none, paper"),
        ("clip.mp4 -o out --set crf.settings.rounds=1", "no crf is chosen"),
        ("clip.mp4 -o out --set tracker.size=224", "no tracker is chosen"),
        ("clip.mp4 -o out.png", "one image"),
        ("clip.mp4 -o clip.mp4 --overwrite", "is an input"),
        ("frames -o frames --overwrite", "is an input"),
        ("frames/f0.png -o frames --overwrite", "is an input"),
        ("frames -o clip.mp4", "exists"),
        ("frames/f0.png -o photo.jpg", "exists"),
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


def test_earlier_results_are_kept_or_else_replaced_whole(segment, tmp_path):
    for output in ("out", "out.mp4"):
        segment("clip.mp4", "-o", output)
        for source in ("clip.mp4", "frames"):
            with pytest.raises(SystemExit, match="--overwrite"):
                segment(source, "-o", output)
        segment("clip.mp4", "-o", output, "--overwrite")
    save(tmp_path / "out/notes.png", MASKS[0])
    segment(make_video(tmp_path / "short.mp4", IMAGES[:2]), "-o", "out", "--overwrite")
    assert listing(tmp_path / "out") == ["00000.png", "00001.png", "notes.png"]
    with pytest.raises(SystemExit, match="given mask is 85x64"):
        segment(
            "frames",
            "-o",
            "out",
            "--overwrite",
            "--mask",
            save(tmp_path / "m.png", MASKS[0][::2, ::2]),
            "--weights",
            "embedding",
            "--crf",
            "unary",
        )
    assert listing(tmp_path / "out") == ["00000.png", "00001.png", "notes.png"]
    segment("frames", "-o", "out", "--overwrite")
    assert listing(tmp_path / "out") == ["f0.png", "f1.png", "f2.png", "notes.png"]


def test_overwriting_leaves_what_is_the_users(segment, tmp_path):
    segment("clip.mp4", "-o", "out")
    save(tmp_path / "out/20240131.png", IMAGES[0])
    (tmp_path / "out/00003.png").rename(tmp_path / "out/favourite.png")
    # An editor keeps the text of the PNG that it corrects.
    corrected, text = Image.open("out/00004.png"), PngInfo()
    for key, value in corrected.text.items():
        text.add_text(key, value)
    save(tmp_path / "out/00004.png", MASKS[0], pnginfo=text)
    segment(make_video(tmp_path / "short.mp4", IMAGES[:2]), "-o", "out", "--overwrite")
    assert listing(tmp_path / "out") == ["00000.png", "00001.png", "00004.png", "20240131.png", "favourite.png"]


def test_a_dated_image_is_not_in_the_way_and_a_folder_may_have_a_dot(segment, tmp_path):
    save(tmp_path / "out.v2/20240131.png", IMAGES[0])
    for output in ("out.v2", "boxes.json/"):
        segment("clip.mp4", "-o", output)
    assert [len(listing(tmp_path / name)) for name in ("out.v2", "boxes.json")] == [6, 5]


@pytest.mark.parametrize(("name", "late"), [("out.mp4", "out.mp4"), ("out", "out/00004.png")])
def test_a_file_that_appears_during_the_run_stays(name, late, demo_weights, tmp_path):
    def frames():
        for frame in Segmenter(weights=demo_weights, engine="torch").segment(IMAGES):
            if frame.index == 3:
                (tmp_path / late).write_text("mine")
            yield frame

    with pytest.raises(MovosError, match=r"appeared while movos was at work.* The result is in .*\.new\."):
        Output(open_source(IMAGES), tmp_path / name, overwrite=False).write(frames())
    assert (tmp_path / late).read_text() == "mine"


@pytest.mark.parametrize("name", ["out.mp4", "out"])
def test_a_second_run_to_the_same_output_is_refused(name, segment, demo_weights, tmp_path):
    def frames():
        for frame in Segmenter(weights=demo_weights, engine="torch").segment(IMAGES):
            if frame.index == 3:
                with pytest.raises(SystemExit, match="Another run is writing"):
                    segment("frames", "-o", name, "--overwrite")
            yield frame

    assert Output(open_source(IMAGES), tmp_path / name).write(frames()) == 5
    assert open_source(tmp_path / name).count == 5


def test_an_input_with_no_whole_frame_does_not_end_the_batch(segment, tmp_path):
    whole = make_video(tmp_path / "whole.mp4", IMAGES, options={"movflags": "+faststart"}).read_bytes()
    (tmp_path / "header.mp4").write_bytes(whole[: whole.index(b"mdat") + 50])
    (tmp_path / "stub.mp4").write_bytes(whole[:20])
    (tmp_path / "half.jpg").write_bytes((tmp_path / "photo.jpg").read_bytes()[:900])
    (tmp_path / "stub.jpg").write_bytes(b"")
    with pytest.raises(SystemExit, match=r"header\.mp4.*stub\.mp4.*half\.jpg.*stub\.jpg"):
        segment("header.mp4", "stub.mp4", "half.jpg", "stub.jpg", "clip.mp4", "-o", "out")
    assert listing(tmp_path / "out") == [f"clip/{index:05d}.png" for index in range(5)]


@pytest.mark.parametrize("container", ["mp4", "mkv", "webm", "avi", "flv", "wmv"])
def test_a_truncated_video_keeps_the_masks_so_far_and_fails(container, segment, tmp_path):
    codec = {"webm": "libvpx-vp9", "avi": "mpeg4", "wmv": "mpeg4"}.get(container, "libx264")
    images = list(np.random.default_rng(0).integers(0, 255, (30, 64, 64, 3), np.uint8))
    whole = make_video(
        tmp_path / f"whole.{container}",
        images,
        codec=codec,
        options={"movflags": "+faststart"} if container == "mp4" else {},
    )
    (tmp_path / f"cut.{container}").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    for arguments in (["clip.mp4", "-o", "out"], ["-o", "out.mp4"]):
        with pytest.raises(SystemExit, match=r"broke at frame \d+.*cut off") as failure:
            segment(f"cut.{container}", *arguments)
    assert len(listing(tmp_path / "out/clip")) == 5
    count = int(re.search(r"frame (\d+)", str(failure.value))[1])
    assert 5 < count == len(listing(tmp_path / "out/cut")) == len(list(open_source("out.partial.mp4").frames)) < 30
    assert not (tmp_path / "out.mp4").exists()


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL", "full disk"])
def test_a_stopped_run_leaves_no_video_that_passes_for_whole(stop, demo_weights, tmp_path):
    clip, out = make_video(tmp_path / "clip.mp4", IMAGES * 200), tmp_path / "out"
    command = [sys.executable, "-m", "movos", "segment", clip, "-o", out / "a.mp4", "--weights", demo_weights]

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job would hand down "ignore".
        if stop == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=prepare) as run:
        while stop != "full disk" and not any(out.glob(".*")) and run.poll() is None:
            time.sleep(0.01)
        if stop != "full disk":
            run.send_signal(signal.Signals[stop])
        errors = run.communicate(timeout=300)[1]
    assert run.returncode != 0
    assert "Traceback" not in errors
    assert [path.name for path in out.glob("[!.]*" if stop == "SIGKILL" else "*")] == []


@pytest.mark.parametrize("name", ["my clip, é=1 100%d", "concat:a|b", "[red]$(x)*"])
def test_a_name_is_only_a_name(name, segment, tmp_path):
    (tmp_path / "clip.mp4").rename(tmp_path / f"{name}.mp4")
    segment(f"{name}.mp4", "-o", f"{name}/{name}.mp4")
    assert len(list(open_source(f"{name}/{name}.mp4").frames)) == 5


def test_the_best_preset_and_a_mask_of_several_objects_at_their_real_sizes(movos, tmp_path, capsys):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((70 + 8 * t, 70), (270 - 8 * t, 120)) for t in range(3)), strict=True)
    frames, mask = save_all(tmp_path / "frames", images), save_palette(tmp_path / "00001.png", labels[1])
    movos("segment", frames, "--mask", mask, "--weights", "fast", "-o", tmp_path / "tracked")
    taken, summary = capsys.readouterr().out.splitlines()
    assert "00001.png: 2 objects on frame 1, read as " in taken
    assert "3 frames, 2 objects, 0 frames without an object" in summary
    for index, truth in enumerate(labels):
        written = Image.open(tmp_path / f"tracked/{index:05d}.png")
        assert (written.mode, written.getpalette()[3:9]) == ("P", [128, 0, 0, 0, 128, 0])
        assert (np.array(written) != truth).mean() < 0.003
    movos(
        "segment",
        save_all(tmp_path / "one", IMAGES[:2]),
        "--preset",
        "best",
        "--engine",
        "torch",
        "-o",
        tmp_path / "best",
    )
    assert region_similarity(np.array(Image.open(tmp_path / "best/00001.png")) == 255, MASKS[1]) > 0.9


def test_every_mask_counts(movos, tmp_path):
    stage = Stage(objects=2)
    images, labels = zip(*(stage.frame((70 + 8 * t, 70), (270 - 8 * t, 120)) for t in range(3)), strict=True)
    masks = [each for n in (1, 2) for each in ("--mask", save(tmp_path / f"{'ab'[n - 1]}.png", labels[0] == n))]
    options = ["--set", "tracker.size=224", "--engine", "torch", "-o", tmp_path / "out"]
    movos("segment", save_all(tmp_path / "frames", images), *masks, *options)
    assert (np.array(Image.open(tmp_path / "out/00002.png")) != labels[2]).mean() < 0.005


def test_bench_prints_ratios_memory_and_stages(tmp_path):
    clip = make_video(tmp_path / "clip.mp4", IMAGES[:3])
    result = process("-m", "movos", "bench", clip, "--size", 64, "--parts", "segment", "start", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if " ms " in line]
    times = {line.split("  ")[-1]: float(line.split()[0]) for line in lines}
    ratio = float(re.search(r"([\d.]+)x +\d+ MB", lines[1])[1])
    assert ratio == pytest.approx(
        times["baseline: MiT-b1 with selection, network alone"] / times["segment, fast, to masks"], abs=0.1
    )
    assert {"of which flow, by itself", "start to first mask, second run"} <= times.keys()
