"""`movos render`, and the outputs that it shares with `movos segment`: mattes and new backgrounds."""

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support import Stage, make_video, save, save_all, save_palette

from movos.io.images import encode_image, read_image
from movos.io.sources import open_source

STAGE = Stage((128, 224), objects=2, radius=26)
IMAGES, LABELS = zip(*(STAGE.frame((50 + 3 * t, 60), (170, 70 - 2 * t)) for t in range(6)), strict=True)
MASKS = [labels > 0 for labels in LABELS]
INSIDE, OUTSIDE = (each(MASKS[0].view(np.uint8), np.ones((15, 15))) for each in (cv2.erode, cv2.dilate))
INSIDE, OUTSIDE = INSIDE > 0, OUTSIDE == 0


@pytest.fixture
def render(movos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_video(tmp_path / "clip.mp4", IMAGES, sound="aac")
    save_all(tmp_path / "frames", IMAGES)
    save_all(tmp_path / "masks", MASKS)

    def run(output, *options, source="frames", masks="masks"):
        movos("render", source, masks, "-o", output, "--engine", "torch", *options)
        return tmp_path / output

    return run


def images_in(path):
    return np.array([frame.image for frame in open_source(path).frames], int)


def levels_in(folder):
    return np.array([cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in sorted(folder.glob("*.png"))])


@pytest.mark.parametrize("style", ["cutout", "matte", "overlay", "masks"])
def test_stored_masks_give_what_segment_gives(style, render, movos, demo_weights, tmp_path):
    for output, options in (("solved", []), ("direct", ["--as", style])):
        movos("segment", "clip.mp4", "-o", output, "--weights", demo_weights, "--engine", "torch", *options)
    rendered = levels_in(render("out", "--as", style, source="clip.mp4", masks="solved"))
    assert (len(rendered), rendered.any()) == (6, True)
    assert np.array_equal(rendered, levels_in(tmp_path / "direct"))


def test_a_matte_is_the_cut_outs_alpha_in_16_bits_and_without_loss_in_mov(render):
    alpha = levels_in(render("cut", "--as", "cutout"))[..., 3]
    deep = levels_in(matte := render("matte", "--as", "matte"))
    assert (deep.dtype, (deep % 257 > 0).any()) == (np.uint16, True)
    assert np.array_equal(np.rint(deep / 257), alpha)
    assert np.array_equal(images_in(render("matte.mov", "--as", "matte")), np.stack([alpha] * 3, axis=3))
    assert np.array_equal(levels_in(render("again", masks=matte)) > 0, alpha > 127)
    render("matte", "--as", "matte", "--feather", 3, "--overwrite")
    assert not np.array_equal(levels_in(matte), deep)


def test_each_object_gets_its_own_file_and_keeps_its_id(render, tmp_path):
    (tmp_path / "ids").mkdir()
    for index, labels in enumerate(LABELS):
        save_palette(tmp_path / f"ids/{index:05d}.png", np.uint8([0, 2, 7])[labels] * (index > 0 or labels == 1))
    render("m{object}.mov", "--as", "matte", masks="ids")
    for number, name in ((1, "m2.mov"), (2, "m7.mov")):
        shown = images_in(tmp_path / name)[..., 0] > 127
        assert np.mean(shown[1:] != (np.array(LABELS[1:]) == number)) < 0.004
    assert set(np.unique(Image.open(render("copy", masks="ids") / "00003.png"))) == {0, 2, 7}
    with pytest.raises(SystemExit, match=r"m2\.mov exists"):
        render("m{object}.mov", "--as", "matte", masks="ids")


@pytest.mark.parametrize(("name", "colour"), [("#00b140", (0, 177, 64)), ("Green", (0, 128, 0)), ("#fff", (255,) * 3)])
@pytest.mark.parametrize("output", ["out", "out.mp4", "out.mov", "out.webm"])
def test_a_colour_replaces_the_background(name, colour, output, render):
    first = images_in(render(output, "--background", name))[0]
    assert np.abs(first[OUTSIDE].mean(0) - colour).max() < 3
    assert np.abs(first - IMAGES[0])[INSIDE].mean() < 6


def test_a_picture_fills_the_frame_without_stretching_and_the_sound_stays(render, tmp_path):
    # A tall picture, of which only the white middle fits.
    save(tmp_path / "tall.png", np.uint8([0, 255, 0]).repeat(300)[:, None].repeat(400, axis=1))
    result = render("out.mp4", "--background", "tall.png", source="clip.mp4")
    assert images_in(result)[0][OUTSIDE].min() > 230
    with av.open(str(result)) as container:
        assert len(container.streams.audio) == 1


def test_a_video_plays_at_its_own_rate_and_loops(render, tmp_path):
    greys = [np.full((32, 48, 3), level, np.uint8) for level in (40, 200)]
    make_video(tmp_path / "behind.mp4", [greys[0], greys[0], greys[1], greys[1]])
    corners = images_in(render("out", "--background", "behind.mp4", source="clip.mp4"))[:, 0, 0, 0]
    assert corners == pytest.approx([40, 40, 200, 200, 40, 40], abs=3)


def test_a_blur_has_no_halo_of_the_subject(render, tmp_path):
    grain = np.random.default_rng(0).integers(60, 140, (128, 224, 1), np.uint8)
    save(tmp_path / "red.png", np.where(MASKS[0][..., None], np.uint8([255, 0, 0]), grain))
    result = read_image(render("out.jpg", "--background", "blur", source="red.png", masks="masks/00000.png"))
    near = (cv2.dilate(MASKS[0].view(np.uint8), np.ones((7, 7))) == 0) & ~OUTSIDE
    assert abs(np.mean(result[near, 0] - result[near, 1].astype(int))) < 1.5
    assert result[OUTSIDE].std() < 0.3 * grain.std()


@pytest.mark.parametrize("background", ["blur", "white"])
def test_16_bits_stay_over_a_background(background, render, tmp_path):
    deep = IMAGES[0] * np.uint16(256) + np.uint16(77)
    (tmp_path / "a.png").write_bytes(encode_image(deep, ".png"))
    result = render("out.png", "--background", background, source="a.png", masks="masks/00000.png")
    assert np.array_equal(cv2.imread(str(result), -1)[INSIDE, ::-1], deep[INSIDE])


def test_a_colour_looks_the_same_behind_hdr_video(render, tmp_path):
    def as_hlg(stream):
        stream.pix_fmt, codec = "yuv420p10le", stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = 9, 9, 18

    make_video(tmp_path / "hdr.mp4", IMAGES, prepare=as_hlg)
    result = render("out.mov", "--background", "#30a060", source="hdr.mp4")
    with av.open(str(result)) as container:
        assert next(container.decode(video=0)).color_trc == 18
    assert np.abs(images_in(result)[0][OUTSIDE].mean(0) - (48, 160, 96)).max() < 4


def test_a_part_needs_only_its_own_masks(render, tmp_path):
    for index in (0, 1, 5):
        (tmp_path / f"masks/{index:05d}.png").unlink()
    part = render("out", "--start", 0.08, "--end", 0.2, source="clip.mp4")
    assert np.array_equal(levels_in(part) > 0, MASKS[2:5])
    with pytest.raises(SystemExit, match=r"no mask for frame 00005.*same --start and --end"):
        render("rest", "--start", 0.08, source="clip.mp4")
    assert not (tmp_path / "rest").exists()


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("masks", ["--overwrite"], "masks is an input"),
        ("clip.mp4", ["--background", "clip.mp4", "--overwrite"], "clip.mp4 is an input"),
        ("out.mp4", ["--background", "gren"], "gren is no file and no colour"),
        ("out.mp4", ["--background", "red"], "also the name of a file"),
        ("out.mp4", ["--background", "./red"], "red"),
        ("out.mp4", ["--background", "blur", "--as", "matte"], "does not go with --as matte"),
        ("out.mp4", ["--feather", 2], "--feather is for a soft edge"),
        ("out.mov", ["--as", "matte", "--grow", "nan"], "cannot grow by nan"),
        ("out.mp4", ["--as", "cutout"], "or add a --background"),
    ],
)
def test_a_mistake_is_refused_before_any_work(output, options, message, render, tmp_path):
    (tmp_path / "red").write_text("no picture")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(SystemExit, match=message):
        render(output, *options)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_masks_of_another_video_are_refused(render, tmp_path):
    save_all(tmp_path / "longer", MASKS * 2)
    save_all(tmp_path / "smaller", [each[::2, ::2] for each in MASKS])
    for masks, message in (("longer", "up to frame 11"), ("smaller", "is 112x64"), ("clip.mp4", "no folder of masks")):
        with pytest.raises(SystemExit, match=message):
            render("out.mp4", source="clip.mp4", masks=masks)
    assert not (tmp_path / "out.mp4").exists()
