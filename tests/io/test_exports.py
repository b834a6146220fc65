"""Labels for other tools, as those tools read them."""

import json

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from support import Stage, box, make_video, save_all, save_palette

from movos.errors import BrokenInputError
from movos.imaging import whole
from movos.io.exports import Export
from movos.io.outputs import Output
from movos.io.run_lengths import compressed, run_lengths
from movos.io.sources import open_source
from movos.metrics.measures import region_similarity
from movos.tracking.propagation import merge_masks
from movos.types import ObjectMask

STAGE = Stage((128, 224), objects=2, radius=26)
IMAGES, LABELS = map(np.array, zip(*(STAGE.frame((50 + 3 * t, 60), (170, 70)) for t in range(4)), strict=True))
LABELS = np.uint8([0, 3, 9])[LABELS]
# An empty frame, a hole, a second part in a corner, and an object of one pixel.
LABELS[1] = LABELS[2, 55:65, 50:60] = 0
LABELS[2, :4, :5], LABELS[3, 127, 223] = 3, 12
TRUTH = [(index, each, labels == each) for index, labels in enumerate(LABELS) for each in np.unique(labels)[1:]]


@pytest.fixture
def export(movos, tmp_path):
    make_video(tmp_path / "clip.mp4", list(IMAGES))
    (tmp_path / "masks").mkdir()
    for index, labels in enumerate(LABELS):
        save_palette(tmp_path / f"masks/{index:05d}.png", labels)

    def run(output, *options):
        movos("render", tmp_path / "clip.mp4", tmp_path / "masks", "-o", tmp_path / output, *options)
        return tmp_path / output

    return run


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)))
def test_run_lengths_are_those_of_pycocotools(mask):
    assert compressed(run_lengths(mask)) == coco_mask.encode(np.asfortranarray(mask))["counts"].decode()


def test_coco_masks_come_back_pixel_for_pixel(export):
    coco = COCO(export("labels.json"))
    assert [(each["id"], each["file_name"]) for each in coco.imgs.values()][1:3] == [(2, "00001.jpg"), (3, "00002.jpg")]
    for annotation, (index, object_id, mask) in zip(coco.anns.values(), TRUTH, strict=True):
        assert (annotation["image_id"], annotation["track_id"], annotation["score"]) == (index + 1, object_id, 1)
        assert np.array_equal(coco.annToMask(annotation), mask)
        assert annotation["bbox"] == coco_mask.toBbox(annotation["segmentation"]).tolist()
        assert annotation["area"] == mask.sum()


def test_mot_counts_frames_and_pixels_from_1(export):
    rows = np.loadtxt(export("tracks", "--as", "mot") / "clip.txt", delimiter=",")
    assert rows[:, :2].tolist() == [[index + 1, object_id] for index, object_id, _ in TRUTH]
    corners = supervision.xywh_to_xyxy(rows[:, 2:6]) - [1, 1, 2, 2]
    assert np.array_equal(corners, supervision.mask_to_xyxy(np.array([mask for *_, mask in TRUTH])))
    assert rows.shape[1] == 10


def test_yolo_is_a_data_set_with_one_polygon_an_object(export):
    folder = export("set", "--as", "yolo")
    parts = (str(folder / each) for each in ("images/train", "labels/train", "data.yaml"))
    read = supervision.DetectionDataset.from_yolo(*parts, force_masks=True)
    frames = sorted(read, key=lambda each: each[0])
    assert (read.classes, [len(labels) for *_, labels in frames]) == (["object"], [2, 0, 2, 3])
    assert np.abs(frames[2][1][..., ::-1] - IMAGES[2].astype(int)).mean() < 5
    masks = [mask for *_, labels in frames if len(labels) for mask in labels.mask]
    assert min(region_similarity(found, mask) for found, (*_, mask) in zip(masks, TRUTH, strict=True)) > 0.96


def test_a_yolo_folder_is_replaced_only_if_asked_and_only_if_it_is_ours(export):
    folder = export("set", "--as", "yolo")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match=r"data\.yaml exists"):
        export("set", "--as", "yolo")
    export("set", "--as", "yolo", "--overwrite", "--end", 0.07)
    names = sorted(each.name for each in folder.rglob("*.*"))
    assert names == ["00000.jpg", "00000.txt", "00001.jpg", "00001.txt", "data.yaml", "notes.txt"]
    save_all(folder / "images/train", IMAGES[:1], "own{}.jpg")
    with pytest.raises(SystemExit, match=r"own0\.jpg belongs to another data set"):
        export("set", "--as", "yolo", "--overwrite")


@pytest.mark.parametrize(("name", "style"), [("a.json", "coco"), ("a.txt", "mot"), ("a", "yolo")])
def test_an_export_that_breaks_off_leaves_no_file(name, style, tmp_path):
    source = open_source(IMAGES)

    def results():
        yield next(source.frames).with_masks(np.where(LABELS[0], 9, -9).astype(np.float32))
        raise BrokenInputError("It is cut off.")

    with pytest.raises(BrokenInputError):
        Export(source, tmp_path / name, style).write(results())
    assert not [each for each in tmp_path.rglob("*") if each.is_file()]


@pytest.mark.parametrize(("output", "style"), [("a.mp4", "coco"), ("a.json", "yolo"), ("a.json", "mot")])
def test_an_export_needs_its_own_suffix(output, style, export):
    with pytest.raises(SystemExit, match=f"--as {style} writes a"):
        export(output, "--as", style)


def test_ids_above_254_last_through_stored_masks(movos, tmp_path):
    source = open_source(save_all(tmp_path / "frames", IMAGES[:2]))
    places = box(0, 0, 9, 9, (128, 224)), box(20, 20, 40, 50, (128, 224))

    def result(frame, ids):
        logits = (np.where(place, 9, -9).astype(np.float32) for place in places)
        masks = [ObjectMask(each, whole(own.shape), own, 0.5) for each, own in zip(ids, logits, strict=True)]
        return merge_masks(frame, masks, has_ids=True)

    results = list(map(result, source.frames, [(1, 254), (255, 70_000)]))
    assert [(each.id, each.box, each.confidence) for each in results[1].objects] == [
        (255, (0, 0, 9, 9), 0.5),
        (70_000, (20, 20, 50, 40), 0.5),
    ]
    assert [each.only(1).ids for each in results] == [[1], []]
    Output(source, tmp_path / "masks").write(results)
    movos("render", tmp_path / "frames", tmp_path / "masks", "-o", tmp_path / "a.json")
    annotations = json.loads((tmp_path / "a.json").read_text())["annotations"]
    assert [each["track_id"] for each in annotations] == [1, 254, 255, 70_000]
