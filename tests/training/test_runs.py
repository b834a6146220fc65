import re
import shutil

import numpy as np
import pytest
import torch
from support import FROZEN, SMALL, assert_same_weights, logged, network_in, process, save_all, scene, scores

from movos import MovosError, Segmenter
from movos.data.synthetic import SyntheticStills
from movos.files import file_hash
from movos.flow.estimators import Dis
from movos.models.backbones import create_backbone
from movos.models.tmo import PaperNetwork
from movos.models.weights import open_model
from movos.runtime.hardware import is_x86


def test_the_demo_network_learns(movos, tmp_path):
    for steps in (0, 200):
        movos("train", "+exp=demo", f"trainer.max_steps={steps}", *SMALL[-2:], f"hydra.run.dir={tmp_path}/{steps}")
    assert scores(tmp_path / "0")["J"]["mean"] < 0.3
    assert scores(tmp_path / "200")["J"]["mean"] > 0.7
    assert len(list((tmp_path / "200/masks").rglob("*.png"))) == 8 * 12


@pytest.mark.parametrize("mix", ["collaborative", "video", "stills", "video_motion_dropped"])
def test_the_papers_mixes_on_real_data(mix, real_data, movos, tmp_path):
    options = [
        f"data={mix}",
        f"paths.data={real_data}",
        "benchmark=none",
        "flow=dis_steady",
        "trainer.max_steps=2",
        "logger=csv",
    ]
    movos("train", "+exp=demo", *options, "trainer.log_every_n_steps=1", f"hydra.run.dir={tmp_path}")
    assert len(logged(tmp_path, "train/loss")) == 2


def test_batch_norm_stays_frozen_through_validation(movos, tmp_path):
    movos("train", *FROZEN, "trainer.max_steps=4", "trainer.save_every=2", f"hydra.run.dir={tmp_path}")
    last = network_in(tmp_path / "checkpoints/last.ckpt").motion_encoder
    torch.testing.assert_close(dict(last.named_buffers()), dict(create_backbone("tiny", False).named_buffers()))


def test_the_kept_weights_are_the_best_on_held_out_videos(demo_weights, movos, tmp_path):
    # Too high a rate ruins the trained network, so that an early state is the best. A resumed run must not forget it.
    options = ["+exp=demo", *SMALL, "trainer.save_every=2", "optimisation.optimizer.lr=0.005"]
    movos("train", *options, f"weights={demo_weights}", "trainer.max_steps=2", f"hydra.run.dir={tmp_path}/first")
    movos(
        "train",
        *options,
        f"resume={tmp_path}/first/checkpoints/last.ckpt",
        "trainer.max_steps=7",
        f"hydra.run.dir={tmp_path}",
    )
    held_out = ["benchmark=synthetic", "benchmark.split=train", "benchmark.clips=2", "benchmark.frames=8", *SMALL[-2:]]
    movos("eval", f"weights={tmp_path}/weights.safetensors", *held_out, f"hydra.run.dir={tmp_path}/eval")
    history = logged(tmp_path / "first", "val/JF") + logged(tmp_path, "val/JF")
    assert max(history) > history[-1]
    assert scores(tmp_path / "eval")["sequences"]["train001"]["JF"] == pytest.approx(max(history), abs=1e-6)


def test_training_on_the_benchmark_is_refused(movos, tmp_path):
    with pytest.raises(SystemExit, match="both the training data and the benchmark"):
        movos("train", *FROZEN, "benchmark.split=train", "benchmark.frames=8", f"hydra.run.dir={tmp_path}")


def test_a_renamed_part_of_a_training_video_is_no_benchmark(movos, tmp_path):
    for root, name, kept in (("train", "{}.png", slice(0, 4)), ("test", "frame{}.png", slice(3, 6))):
        for part, images in zip(("frames", "masks"), scene(6), strict=True):
            save_all(tmp_path / root / part, images[kept], name)
    options = [
        "data=folder",
        f"data.videos.root={tmp_path}/train",
        "benchmark=folder",
        f"benchmark.root={tmp_path}/test",
    ]
    with pytest.raises(SystemExit, match=r"both the training data and the benchmark: .*frame0\.png .*/3\.png"):
        movos("train", *options, f"hydra.run.dir={tmp_path}/run")


def test_unrelated_videos_may_share_a_black_frame(movos, tmp_path):
    for seed, root in enumerate(("train", "test")):
        for part, images in zip(("frames", "masks"), scene(2, seed=seed), strict=True):
            save_all(tmp_path / root / part, [np.zeros_like(images[0]), *images])
    options = ["+exp=demo", "trainer.max_steps=0", "engine=torch", "logger=csv", "data=folder", "benchmark=folder"]
    options += [f"data.videos.root={tmp_path}/train", f"benchmark.root={tmp_path}/test"]
    movos("train", *options, f"hydra.run.dir={tmp_path}/run")
    (sequence,) = scores(tmp_path / "run")["sequences"].values()
    assert len(sequence["frames"]["J"]) == 3


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("data.examples.motion_drop=50", "number from 0 to 1"),
        ("trainer.devices=0", "trainer options do not fit"),
        ("+trainer.max_step=1", "There is no option max_step"),
        ("optimisation.optimizer.lr=-1e-3", r"lr is -0\.001\. Make it 0 or more"),
        ("trainer.precision=bf16-true", "Use bf16-mixed"),
        ("trainer.precision=64-true", "Use bf16-mixed"),
        ("trainer.precision=half", "Use bf16-mixed"),
        ("trainer.max_steps=-1", "max_steps is -1"),
        ("trainer.save_every=0", r"save_every is 0\. Make it 1 or more"),
    ],
)
def test_impossible_options_are_told_in_one_line(option, message, movos, tmp_path):
    with pytest.raises(SystemExit, match=message):
        movos("train", *FROZEN, option, f"hydra.run.dir={tmp_path}")


def test_a_resumed_run_equals_an_unbroken_one(movos, tmp_path):
    options = [*FROZEN, "optimisation.cool_down=0", "data.hold_out_every=null", "benchmark.clips=1"]
    movos("train", *options, "trainer.max_steps=5", f"hydra.run.dir={tmp_path}/whole")
    movos("train", *options, "trainer.max_steps=2", f"hydra.run.dir={tmp_path}/half")
    resume = f"resume={tmp_path}/half/checkpoints/last.ckpt"
    movos("train", *options, "trainer.max_steps=5", resume, f"hydra.run.dir={tmp_path}/rest")
    assert_same_weights(tmp_path / "whole", tmp_path / "rest", 1e-6)


def test_weights_join_two_runs_and_must_fit(demo_weights, movos, tmp_path):
    movos("train", *FROZEN, f"weights={demo_weights}", "trainer.max_steps=0", f"hydra.run.dir={tmp_path}")
    assert_same_weights(demo_weights.parent, tmp_path, 0)
    with pytest.raises(SystemExit, match="backbone=tiny, but this run has backbone=resnet18"):
        movos("train", *SMALL, f"weights={demo_weights}", f"hydra.run.dir={tmp_path}/other")


def test_evaluation_uses_the_flow_that_the_weights_record(movos, tmp_path):
    movos("train", *FROZEN, "flow=dis_steady", "trainer.max_steps=1", f"hydra.run.dir={tmp_path}")
    assert open_model(tmp_path / "weights.safetensors").flow == Dis(512, remove_camera=True)
    options = [f"weights={tmp_path}/weights.safetensors", "benchmark=synthetic", f"paths.cache={tmp_path}/cache"]
    movos("eval", *options, *SMALL[-2:], f"hydra.run.dir={tmp_path}/eval")
    movos("flow", *options[1:], "flow=dis_steady", f"hydra.run.dir={tmp_path}/flow")
    assert len(list((tmp_path / "cache/flow").iterdir())) == 1


def test_a_score_says_what_it_is_and_all_caches_follow_paths_cache(demo_weights, movos, tmp_path, monkeypatch):
    monkeypatch.setenv("MOVOS_CACHE", str(tmp_path / "default"))
    options = ["benchmark=synthetic", "benchmark.clips=3", "stride=4", "trainer.accelerator=cpu", "logger=csv"]
    movos("eval", f"weights={demo_weights}", *options, f"paths.cache={tmp_path}/own", f"hydra.run.dir={tmp_path}/run")
    engine = "openvino" if is_x86() else "torch"
    assert scores(tmp_path / "run")["setup"] == {
        **{"sequences": 3, "stride": 4, "weights": str(demo_weights), "weights_hash": file_hash(demo_weights)},
        **{"device": "cpu", "engine": engine, "precision": "float32"},
    }
    assert ((tmp_path / "default").exists(), (tmp_path / "own/graphs").is_dir()) == (False, is_x86())


OWN_CLASSES = """
from movos.flow.estimators import Dis
from movos import PaperNetwork

class Inverted(PaperNetwork):
    def decode(self, appearance, motion):
        return -super().decode(appearance, motion)

class Still(Dis):
    def field(self, first, second):
        return 0 * super().field(first, second)
"""


def test_a_forward_that_the_test_would_pass_over_is_refused():
    with pytest.raises(MovosError, match="overrides forward"):
        type("Own", (PaperNetwork,), {"forward": lambda self, image, motion: image})


def test_the_class_that_the_config_names_runs(demo_weights, movos, tmp_path, monkeypatch):
    (tmp_path / "own_classes.py").write_text(OWN_CLASSES)
    monkeypatch.syspath_prepend(tmp_path)
    inverted, still = "network._target_=own_classes.Inverted", "flow._target_=own_classes.Still"
    options = [inverted, still, f"weights={demo_weights}", "trainer.max_steps=0"]
    movos("train", *FROZEN, *options, f"hydra.run.dir={tmp_path}/train")
    assert scores(tmp_path / "train")["J"]["mean"] < 0.1

    weights, (images, masks) = shutil.copy(tmp_path / "train/weights.safetensors", tmp_path), scene(2, 128)
    for overrides, name in (([], "Inverted"), ([inverted], "Still")):
        with pytest.raises(MovosError, match=rf"own_classes\.{name}, and a weights file never chooses code"):
            next(Segmenter(weights=weights, overrides=overrides).segment(images))
    result = next(Segmenter(weights=weights, overrides=[inverted, still]).segment(images))
    assert (result.mask != masks[0]).mean() > 0.8

    # The first fills the flow cache, which the subclass must not take for its own.
    for name, flow in (("dis", ["flow=dis"]), ("own", ["flow=dis", still]), ("frozen", ["flow=frozen"])):
        options = [f"weights={demo_weights}", "benchmark=synthetic", "protocol=flow", *SMALL[2:4], *SMALL[-2:]]
        movos("eval", *options, *flow, f"hydra.run.dir={tmp_path}/{name}")
    assert scores(tmp_path / "own")["JF"] == scores(tmp_path / "frozen")["JF"] != scores(tmp_path / "dis")["JF"]


def test_cached_views_train_like_fresh_ones(movos, tmp_path):
    options = [
        "+exp=fast",
        "data=synthetic",
        *SMALL,
        "size=96",
        "inference.size=64",
        "benchmark.clips=1",
        "trainer.precision=32-true",
    ]
    options += ["trainer.max_steps=1", "trainer.log_every_n_steps=1", "data.batch_size=8"]
    options += [f"paths.cache={tmp_path}/cache"]
    for cached in (True, False):
        movos("train", *options, f"data.cache_views={cached}", f"hydra.run.dir={tmp_path}/{cached}")
    assert logged(tmp_path / "True", "train/loss") == pytest.approx(logged(tmp_path / "False", "train/loss"), rel=0.01)
    view = next((tmp_path / "cache/views").rglob("*.safetensors"))
    view.write_bytes(view.read_bytes()[:-4000] + bytes(4000))
    with pytest.raises(SystemExit, match="was damaged, and has been removed"):
        movos("train", *options, f"hydra.run.dir={tmp_path}/damaged")
    assert not view.exists()


def test_a_checkpoint_with_no_room_is_named_and_not_left(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)); import src.train"
    result = process("-c", limit, *FROZEN, "trainer.max_steps=1", f"hydra.run.dir={tmp_path}")
    assert re.fullmatch(r"movos: error: .*File too large: .*checkpoints/last\.ckpt'\n", result.stderr)
    assert not list((tmp_path / "checkpoints").iterdir())


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(movos, tmp_path):
    options = [*FROZEN, "optimisation.optimizer.lr=1e30", "trainer.save_every=1", "data.hold_out_every=null"]
    with pytest.raises(SystemExit, match=r"The loss is (nan|inf) at step 2"):
        movos("train", *options, f"hydra.run.dir={tmp_path}")
    assert all(each.isfinite().all() for each in network_in(tmp_path / "checkpoints/last.ckpt").parameters())
    assert not (tmp_path / "weights.safetensors").exists()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_corrupt_training_image_is_named(workers, movos, tmp_path):
    options = [*FROZEN, "data.stills.count=1", "data.examples.video_share=0", f"data.workers={workers}"]
    (still,) = SyntheticStills(tmp_path / "cache", 1).load()
    still.image.write_bytes(still.image.read_bytes()[:700])
    with pytest.raises(SystemExit, match=r"^movos: error: Cannot read the image .*still000/00000\.jpg"):
        movos("train", *options, f"paths.cache={tmp_path}/cache", f"hydra.run.dir={tmp_path}/run")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_scores_agree_with_the_cpus(movos, tmp_path):
    for device in ("cuda", "cpu"):
        movos("eval", "benchmark=synthetic", f"trainer.accelerator={device}", f"hydra.run.dir={tmp_path}/{device}")
    assert scores(tmp_path / "cuda")["JF"] == pytest.approx(scores(tmp_path / "cpu")["JF"], abs=0.01)
