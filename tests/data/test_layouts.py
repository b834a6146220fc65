import numpy as np
import pytest
from support import box, save, save_all, save_palette

from movos.data.data_sets import (
    Davis,
    Davis2017,
    Duts,
    Fbms,
    FolderSet,
    LongVideos,
    PascalVoc,
    YouTubeObjects,
    read_fbms_mask,
)
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.flow.estimators import Dis

IMAGE, MASK = np.zeros((24, 32, 3), np.uint8), box(8, 8, 16, 24)


def summary(data_set):
    """Each clip's frame count and annotated stems, after checking that every mask reads as MASK."""
    clips = data_set.load()
    assert all(np.array_equal(clip.ground_truth(stem, IMAGE.shape), MASK) for clip in clips for stem in clip.masks)
    return {clip.name: (len(clip.frames), list(clip.masks)) for clip in clips}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")


@pytest.fixture
def davis(tmp_path):
    for name in ("bear", "cows"):
        save_all(tmp_path / "DAVIS/JPEGImages/480p" / name, [IMAGE] * 2, "{:05d}.jpg")
        save_all(tmp_path / "DAVIS/Annotations/480p" / name, [MASK] * 2)
    return tmp_path / "DAVIS"


def test_davis_2016_download(davis):
    write(davis / "ImageSets/480p/val.txt", "/JPEGImages/480p/cows/00000.jpg /Annotations/480p/cows/00000.png \n")
    assert summary(Davis(davis.parent)) == {"cows": (2, ["00000", "00001"])}
    (davis / "Annotations/480p/cows/00001.png").unlink()
    with pytest.raises(MovosError, match=r"cows .* lacks frames or masks"):
        Davis(davis.parent).load()


def test_davis_2017_download_with_a_list_saved_on_windows(davis):
    write(davis / "ImageSets/2016/train.txt", "\ufeffbear\r\n\r\n")
    save_palette(davis / "Annotations/480p/bear/00000.png", MASK + 255 * box(0, 0, 2, 2))
    assert summary(Davis(root=davis, split="train")) == {"bear": (2, ["00000", "00001"])}


def test_davis_2016_alone_is_no_broken_davis_2017(davis, movos, capsys):
    write(davis / "ImageSets/480p/val.txt", "/JPEGImages/480p/cows/00000.jpg /Annotations/480p/cows/00000.png")
    movos("data", davis.parent)
    assert capsys.readouterr().out.splitlines()[1].startswith("DAVIS 2017       missing: get it")
    write(davis / "ImageSets/2017/val.txt", "cows")
    assert Davis2017(davis.parent).root == davis


def test_a_known_set_declares_what_its_greys_mean(davis):
    for year in (2016, 2017):
        write(davis / f"ImageSets/{year}/val.txt", "cows")
    save(davis / "Annotations/480p/cows/00000.png", MASK.astype(np.uint8))
    assert summary(Davis(root=davis)) == {"cows": (2, ["00000", "00001"])}
    (clip,) = Davis2017(root=davis).load()
    assert [clip.ground_truth(stem, IMAGE.shape).any() for stem in clip.masks] == [True, False]  # There, 255 is void.


def test_fbms_download(tmp_path):
    cars, cats = tmp_path / "FBMS/Testset/cars1", tmp_path / "FBMS/Testset/cats01"
    for number in (1, 2, 10):
        save(cars / f"cars1_{number:02d}.jpg", IMAGE)
        save(cats / f"cats01_{number:04d}.jpg", IMAGE)
    save(cars / "GroundTruth/cars1_010.pgm", MASK.astype(np.uint8) * 60)
    save(cats / "GroundTruth/cats01_0002_gt.ppm", np.where(MASK[..., None], [0, 0, 255], 255).astype(np.uint8))
    save(cats / "GroundTruth/cats01_0001.pgm", ~MASK)
    save(cats / "GroundTruth/cats01_PROB_0010_gt.ppm", IMAGE)
    assert summary(Fbms(tmp_path)) == {"cars1": (3, ["cars1_10"]), "cats01": (3, ["cats01_0002"])}


@pytest.mark.parametrize(("name", "found"), [("marple2", [0, 0, 1]), ("marple7", [1, 1, 1]), ("cars1", [0, 1, 1])])
def test_fbms_cuts(name, found, tmp_path):
    path = save(tmp_path / name / "GroundTruth/a.pgm", np.uint8([[20, 60, 255]]))
    assert read_fbms_mask(path)[0].tolist() == found


def test_youtube_objects_download(tmp_path):
    shot = "cat/data/0001/shots/003"
    for number in (1, 2, 11):
        save(tmp_path / "YouTube-Objects" / shot / f"frame{number:04d}.jpg", IMAGE)
    larger = np.kron(MASK, np.ones((2, 2), bool))
    for number in (11, 21):
        save(tmp_path / "YouTube-Objects/youtube_masks" / shot / f"labels/{number:05d}.jpg", larger)
    assert summary(YouTubeObjects(tmp_path)) == {"cat/0001": (3, ["frame0011"])}


@pytest.mark.parametrize(
    ("data_set", "folder", "name"),
    [(Fbms, "FBMS/TestSet", "cars1"), (YouTubeObjects, "YTOBJ", "cat/0001"), (LongVideos, "LVID", "rat")],
)
def test_repacks(data_set, folder, name, tmp_path):
    save_all(tmp_path / folder / "JPEGImages" / name, [IMAGE] * 3, "{:05d}.jpg")
    save(tmp_path / folder / "Annotations" / name / "00001.png", MASK)
    assert summary(data_set(tmp_path)) == {name: (3, ["00001"])}
    assert data_set(tmp_path).load()[0].flows == tmp_path / folder / "JPEGFlows" / name


@pytest.mark.parametrize(
    ("data_set", "folder", "name"),
    [(Fbms, "FBMS/TestSet", "cars1"), (YouTubeObjects, "YTOBJ", "cat/0001"), (LongVideos, "LVID", "rat")],
)
def test_no_flow_is_computed_across_the_gaps_of_a_repack(data_set, folder, name, tmp_path):
    for stem in ("00000", "00020"):
        save(tmp_path / folder / "JPEGImages" / name / f"{stem}.jpg", IMAGE)
        save(tmp_path / folder / "Annotations" / name / f"{stem}.png", MASK)
    (clip,) = data_set(tmp_path).load()
    with pytest.raises(MovosError, match=r"only the annotated ones.*flow=precomputed"):
        FlowCache(Dis(), tmp_path / "cache").fill([(clip, "00000")])


@pytest.mark.parametrize("sequence", ["", "walk"])
def test_own_folder(sequence, tmp_path):
    save_all(tmp_path / "mine/frames" / sequence, [IMAGE] * 2, "{}.jpg")
    save(tmp_path / "mine/masks" / sequence / "1.png", MASK)
    assert summary(FolderSet(root=tmp_path / "mine")) == {sequence or "mine": (2, ["1"])}


def test_own_masks_that_do_not_belong_to_their_frames_are_refused(tmp_path):
    with pytest.raises(MovosError, match=r"no folder .*frames"):
        FolderSet(root=tmp_path).load()
    for number in range(3):
        save(tmp_path / f"frames/{number + 1:05d}.jpg", IMAGE)
    save_all(tmp_path / "masks", [MASK.T] * 3)
    with pytest.raises(MovosError, match=r"frames is numbered from 1, but .*masks from 0"):
        FolderSet(root=tmp_path).load()
    (tmp_path / "masks/00000.png").unlink()
    with pytest.raises(MovosError, match=r"00001\.png lies on its side"):
        summary(FolderSet(root=tmp_path))


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (["a/0.png", "a/1.png", "a/2.png"], "numbered from 1, but"),
        (["a/0.png", "a/2.png"], r"1 of the masks of a, such as .*0\.png, have no frame"),
        (["a/1.png", "b/1.png"], "sequence b has no frames"),
        (["a/1.png", "a/2.gif"], r"2\.gif"),
    ],
)
def test_no_own_mask_is_left_out(masks, message, tmp_path):
    for number in range(1, 5):
        save(tmp_path / f"frames/a/{number}.jpg", IMAGE)
    for name in masks:
        save(tmp_path / "masks" / name, MASK)
    with pytest.raises(MovosError, match=message):
        FolderSet(root=tmp_path).load()


def test_own_masks_may_be_larger_but_not_of_another_shape(tmp_path):
    save(tmp_path / "frames/a/0.jpg", IMAGE)
    save_palette(tmp_path / "masks/a/0.png", np.kron(2 * MASK, np.ones((2, 2))))
    assert summary(FolderSet(root=tmp_path)) == {"a": (1, ["0"])}
    assert np.array_equal(FolderSet(root=tmp_path).load()[0].object_ids("0", IMAGE.shape), 2 * MASK)
    save(tmp_path / "masks/a/0.png", MASK[:, :24])
    with pytest.raises(MovosError, match="is 24x24, but its frame is 32x24"):
        summary(FolderSet(root=tmp_path))


def test_own_masks_of_two_kinds_are_refused_when_they_are_listed(tmp_path):
    save_all(tmp_path / "frames/a", [IMAGE] * 2)
    save_all(tmp_path / "masks/a", [MASK, MASK.astype(np.uint8)])
    with pytest.raises(MovosError, match=r"Add benchmark\.masks=KIND"):
        FolderSet(root=tmp_path).load()
    assert summary(FolderSet(root=tmp_path, masks="binary")) == {"a": (2, ["00000", "00001"])}


@pytest.mark.parametrize(
    ("images", "masks"), [("DUTS-TR/DUTS-TR-Image", "DUTS-TR/DUTS-TR-Mask"), ("JPEGImages", "Annotations")]
)
def test_duts_pairs_by_name(images, masks, tmp_path):
    for name in ("a_orphan.jpg", "b.jpg", "b.png"):
        save(tmp_path / "DUTS" / images / name, IMAGE)
    for name in ("b.png", "c_orphan.png"):
        save(tmp_path / "DUTS" / masks / name, MASK)
    assert [(still.image.name, still.mask.name) for still in Duts(tmp_path).load()] == [("b.jpg", "b.png")]


def test_real_layouts(real_data, movos, capsys):
    assert [clip.name for clip in Davis(real_data).load()] == ["car-shadow", "libby", "motocross-jump"]
    assert len(PascalVoc(real_data).load()) == 44
    movos("data", real_data)
    lines = capsys.readouterr().out.splitlines()
    assert "partial: 6 of 50 sequences" in lines[0]
    assert "missing: get it from https://lmb" in lines[3]
