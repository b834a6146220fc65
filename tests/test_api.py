import itertools
import pickle

import numpy as np
import pytest
from PIL import Image
from support import ROOT, Stage, make_video, memory_growth, process, save, save_all, save_palette, scene

from movos import MovosError, Segmenter
from movos.data.data_sets import Davis
from movos.flow.estimators import Dis
from movos.io.images import read_image
from movos.metrics.measures import region_similarity
from movos.models.weights import open_model, save_weights
from movos.runtime import hardware

IMAGES, MASKS = scene(8, 128)


@pytest.fixture(scope="module")
def fast():
    return Segmenter()


def mean_j(frames, masks=MASKS):
    return np.mean([region_similarity(frame.mask, mask) for frame, mask in zip(frames, masks, strict=True)])


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_n_frames_give_n_results(count, fast):
    frames = list(fast.segment(IMAGES[:count]))
    assert [frame.index for frame in frames] == list(range(count))
    for frame in frames:
        assert (frame.mask.dtype, frame.probability.dtype, frame.mask.shape) == (bool, np.float32, (128, 170))
        assert np.array_equal(frame.mask, frame.probability > 0.5)


@pytest.mark.parametrize("shapes", [[(1, 1)] * 2, [(5, 700)] * 2, [(40, 30), (30, 40), (30, 40)]])
def test_odd_and_mixed_sizes(shapes):
    fast = Segmenter(engine="torch")
    images = [np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8) for shape in shapes]
    assert [frame.mask.shape for frame in fast.segment(images)] == shapes


def test_one_frame_of_delay_and_a_camera_that_reuses_its_buffer(fast):
    buffer, read = np.empty_like(IMAGES[0]), []

    def camera():
        for image in IMAGES[:4]:
            buffer[:] = image
            read.append(image)
            yield buffer

    for frame, expected in zip(fast.segment(camera()), fast.segment(iter(IMAGES[:4])), strict=True):
        assert len(read) == min(frame.index + 2, 4)
        assert np.array_equal(frame.logits, expected.logits)
        frame.image[:] = 0


@pytest.mark.parametrize("crf", [None, "pairwise"])
def test_memory_does_not_grow(crf, demo_weights):
    frames = Segmenter(weights=demo_weights, crf=crf, engine="torch").segment(itertools.cycle(IMAGES))
    assert memory_growth(frames, 32, 32) < 3 * IMAGES[0].nbytes


def test_the_fast_preset_finds_the_moving_shape(fast):
    assert mean_j(fast.segment(IMAGES)) > 0.85


def test_motion_is_optional_on_a_real_video(fast, real_data):
    clip = Davis(real_data).load()[0]
    images = [read_image(path) for path in clip.frames.values()][:6]
    masks = [clip.ground_truth(stem, images[0].shape) for stem in clip.frames][:6]
    image_only = mean_j(Segmenter(protocol="image", engine="torch").segment(images), masks)
    assert mean_j(fast.segment(images), masks) > 0.9
    assert mean_j(Segmenter(flow="noise").segment(images), masks) > image_only - 0.02
    assert mean_j(fast.segment(images[:1] * 3), masks[:1] * 3) > image_only - 0.02


def test_offline_once_the_backbone_is_cached(fast, tmp_path):
    clip = make_video(tmp_path / "clip.mp4", IMAGES[:2])
    assert process("-m", "movos", "segment", clip, "-o", tmp_path / "out", HF_HUB_OFFLINE="1").returncode == 0


@pytest.mark.parametrize("crf", ["unary", "pairwise", "higher_order"])
def test_an_object_that_leaves_and_comes_back(crf):
    stage, places = Stage(), [200, 250, 300, 420, 460, 420, 300, 250, 200]  # The frame ends at 341.
    images, masks = zip(*(stage.frame((x, 96)) for x in places), strict=True)
    masks = [mask > 0 for mask in masks]
    frames = list(Segmenter(crf=crf, engine="torch").segment(images, mask=masks[0]))
    assert np.array_equal(frames[0].mask, masks[0])
    assert max(frame.mask.sum() for frame in frames[3:6]) < 0.1 * masks[0].sum()
    assert mean_j(frames[6:], masks[6:]) > 0.8


def test_a_second_start_needs_no_torch(fast, tmp_path):
    clip = make_video(tmp_path / "clip.mp4", IMAGES[:2])
    assert len(list(fast.segment(clip))) == 2
    result = process("-X", "importtime", "-m", "movos", "segment", clip, "-o", tmp_path / "out", "--device", "cpu")
    assert result.returncode == 0
    assert (" torch\n" not in result.stderr) == hardware.is_x86()


def test_frames_side_by_side_give_what_one_at_a_time_gives(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    segmenter = Segmenter(overrides=["tracker=none"])
    for together, alone in zip(segmenter.segment(IMAGES), segmenter.segment(iter(IMAGES)), strict=True):
        assert np.array_equal(together.logits, alone.logits)


def test_the_tuned_path_gives_the_masks_of_float32(fast):
    plain = Segmenter(precision="float32", engine="torch").segment(IMAGES)
    assert mean_j(fast.segment(IMAGES), [frame.mask for frame in plain]) > 0.99


def test_inside_a_hydra_program(demo_weights, tmp_path):
    program = """
import hydra, torch
from hydra.core.hydra_config import HydraConfig
from movos import Segmenter

early = Segmenter(weights="own.safetensors", engine="torch")
pending = early.segment("clip.mp4")

@hydra.main(version_base="1.3")
def main(config):
    state = torch.get_rng_state()
    frames = list(hydra.utils.instantiate(config.own).segment(hydra.utils.to_absolute_path("clip.mp4")))
    print(len(frames), len(list(pending)), HydraConfig.get().job.name, state.equal(torch.get_rng_state()))

main()
"""
    (tmp_path / "theirs.py").write_text(program)
    (tmp_path / "own.safetensors").write_bytes(demo_weights.read_bytes())
    make_video(tmp_path / "clip.mp4", IMAGES[:2])
    result = process("theirs.py", "+own._target_=movos.Segmenter", "hydra.job.chdir=true", cwd=tmp_path)
    assert (result.stdout.split(), result.stderr) == (["2", "2", "theirs", "True"], "")


def test_a_segmenter_that_has_run_can_be_sent_to_another_process(demo_weights):
    segmenter = Segmenter(weights=demo_weights, engine="torch")
    (frame,) = segmenter.segment(IMAGES[0])
    (again,) = pickle.loads(pickle.dumps(segmenter)).segment(Image.fromarray(IMAGES[0]).convert("RGBA"))
    assert np.array_equal(again.logits, frame.logits)


def test_weights_that_change_before_they_are_loaded_are_refused(demo_weights, tmp_path):
    (path := tmp_path / "w.safetensors").write_bytes(demo_weights.read_bytes())
    segmenter, weights = Segmenter(weights=path, engine="torch"), open_model(path)
    next((network := weights.build()).parameters()).data += 1
    save_weights(path, network, weights.flow, weights.inference)
    with pytest.raises(MovosError, match="has changed since it was opened"):
        next(segmenter.segment(IMAGES))


@pytest.mark.parametrize(
    "options",
    [{"preset": "best", "overrides": ["tracker.size=128"]}, {"crf": "pairwise", "overrides": ["tracker=none"]}],
)
def test_flow_is_computed_once_for_each_pair_of_frames(options, monkeypatch):
    pairs, field = [], Dis.field
    monkeypatch.setattr(
        Dis, "field", lambda self, *pair: pairs.append(hash(np.array(pair).tobytes())) or field(self, *pair)
    )
    assert len(list(Segmenter(engine="torch", **options).segment(scene(4, 480)[0]))) == 4
    assert len(pairs) == len(set(pairs)) == (6 if "crf" in options else 4)


def test_overrides_give_what_an_evaluation_gives(demo_weights, movos, tmp_path):
    overrides = ["tta=flip", "inference.size=64", "protocol=output_fusion", "flow=dis_steady", "flow.longest_side=96"]
    overrides += ["crf=pairwise", "crf.settings.theta_spatial=1"]
    for part, images in (("frames", IMAGES[:3]), ("masks", MASKS[:3])):
        save_all(tmp_path / part, images)
    options = ["benchmark=folder", f"benchmark.root={tmp_path}", "engine=torch", "logger=csv"]
    movos("eval", f"weights={demo_weights}", *overrides, *options, f"hydra.run.dir={tmp_path}/run")
    scored = [np.array(Image.open(path)) > 0 for path in sorted((tmp_path / "run/masks").rglob("*.png"))]

    def masks(overrides):
        segmenter = Segmenter(weights=demo_weights, precision="float32", engine="torch", overrides=overrides)
        return [frame.mask for frame in segmenter.segment(tmp_path / "frames")]

    assert np.array_equal(masks(overrides), scored)
    assert not np.array_equal(masks(overrides[1:]), scored)


def test_first_masks(tmp_path):
    segmenter = Segmenter(crf="pairwise", engine="torch")
    (only,) = segmenter.segment(IMAGES[:1], mask=save(tmp_path / "first.png", MASKS[0]))
    assert np.array_equal(only.mask, MASKS[0])
    for mask, message in [
        (MASKS[0] & False, "mask is empty"),
        (MASKS[0] | True, "whole frame"),
        (MASKS[0][::2, ::2], "mask is 85x64, but its frame is 170x128"),
        (save_palette(tmp_path / "two.png", MASKS[0] + 1), "follows one object"),
    ]:
        with pytest.raises(MovosError, match=message):
            next(segmenter.segment(IMAGES, mask=mask))


@pytest.mark.parametrize("crf", ["pairwise", "higher_order"])
def test_the_crf_refines_a_network_with_no_first_mask(crf, demo_weights):
    images, masks = scene(3, 256)
    plain = mean_j(Segmenter(weights=demo_weights, engine="torch").segment(images), masks)
    assert mean_j(Segmenter(weights=demo_weights, crf=crf, engine="torch").segment(images), masks) > plain


@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run(notebook):
    import nbclient
    import nbformat

    executed = nbclient.execute(nbformat.read(notebook, 4), cwd=notebook.parent)
    assert any("image/png" in output.get("data", {}) for cell in executed.cells for output in cell.get("outputs", []))
