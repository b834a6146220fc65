import csv

import pytest
import torch
from hydra import compose, initialize_config_dir
from safetensors.torch import load_file
from support import ROOT, SMALL, process, scores

from movos.commands.launch import build
from movos.flow.estimators import Dis
from movos.inference.crf_predictor import CRF_ROWS
from movos.inference.weights import load_weights
from movos.models.backbones import create_backbone

EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/exp").glob("*.yaml") if path.stem != "crf")
FROZEN = ["+exp=demo", *SMALL, "optimisation.freeze_batch_norm=true"]


def config_of(name, *overrides):
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        return compose(name, list(overrides))


def logged(folder, column):
    with (folder / "log/metrics.csv").open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row[column]]


def assert_same_weights(one, other, tolerance):
    files = (load_file(folder / "weights.safetensors") for folder in (one, other))
    torch.testing.assert_close(*files, atol=tolerance, rtol=0)


def test_the_demo_network_learns(demo_run, movos, tmp_path):
    movos("train", "+exp=demo", "trainer.max_steps=0", f"hydra.run.dir={tmp_path}")
    assert scores(tmp_path)["J"]["mean"] < 0.3
    assert scores(demo_run)["J"]["mean"] > 0.7
    assert len(list((demo_run / "masks").rglob("*.png"))) == 8 * 12


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_experiment_trains_and_tests(experiment, movos, tmp_path):
    options = ["data=synthetic", *SMALL, "backbone.pretrained=false", "size=64", "inference.size=64", "data.workers=0"]
    options += ["trainer.max_steps=2", "trainer.log_every_n_steps=1", "benchmark.clips=1"]
    options += ["data.examples.shape=[64,96]"] if experiment.startswith("crf") else []
    movos("train", f"+exp={experiment}", *options, f"hydra.run.dir={tmp_path}")
    assert all(0 < loss < 1000 for loss in logged(tmp_path, "train/loss"))
    assert logged(tmp_path, "test/JF") == [pytest.approx(scores(tmp_path)["JF"])]
    assert load_weights(tmp_path / "weights.safetensors").recipe.size == 64


def test_the_papers_recipe():
    config = config_of("train", "+exp=tmo_rn101")
    assert (config.backbone.name, config.size, config.data.batch_size) == ("resnet101.tv_in1k", 384, 16)
    assert (config.optimisation.optimizer.lr, config.trainer.max_steps) == (1e-5, 128_000)
    assert (config.data.examples.video_share, config.benchmark.split, build(config.flow).name) == (0.25, "val", "raft")


@pytest.mark.parametrize("row", CRF_ROWS)
def test_the_crf_rows_are_the_same_in_configs_and_api(row):
    assert build(config_of("eval", "+exp=crf", f"crf={row}").crf) == CRF_ROWS[row]


@pytest.mark.parametrize("mix", ["collaborative", "video", "stills", "video_motion_dropped"])
def test_the_papers_mixes_on_real_data(mix, real_data, movos, tmp_path):
    options = [f"data={mix}", f"paths.data={real_data}", "benchmark=none", "flow=dis_steady", "trainer.max_steps=2"]
    movos("train", "+exp=demo", *options, "trainer.log_every_n_steps=1", f"hydra.run.dir={tmp_path}")
    assert len(logged(tmp_path, "train/loss")) == 2


def test_batch_norm_stays_frozen_through_validation(movos, tmp_path):
    movos("train", *FROZEN, "trainer.max_steps=4", "trainer.save_every=2", f"hydra.run.dir={tmp_path}")
    last = load_weights(tmp_path / "checkpoints/last.ckpt").network.motion_encoder
    torch.testing.assert_close(dict(last.named_buffers()), dict(create_backbone("tiny", False).named_buffers()))


def test_the_kept_weights_are_the_best_on_held_out_videos(demo_weights, movos, tmp_path):
    # Too high a rate ruins the trained network, so that an early state is the best. A resumed run must not forget it.
    options = ["+exp=demo", *SMALL, "trainer.save_every=2", "optimisation.optimizer.lr=0.02"]
    movos("train", *options, f"weights={demo_weights}", "trainer.max_steps=2", f"hydra.run.dir={tmp_path}/first")
    movos(
        "train",
        *options,
        f"resume={tmp_path}/first/checkpoints/last.ckpt",
        "trainer.max_steps=7",
        f"hydra.run.dir={tmp_path}",
    )
    held_out = ["benchmark=synthetic", "benchmark.split=train", "benchmark.clips=2", "benchmark.frames=8"]
    movos("eval", f"weights={tmp_path}/weights.safetensors", *held_out, f"hydra.run.dir={tmp_path}/eval")
    history = logged(tmp_path / "first", "val/JF") + logged(tmp_path, "val/JF")
    assert max(history) > history[-1]
    assert scores(tmp_path / "eval")["sequences"]["train001"]["JF"] == pytest.approx(max(history), abs=1e-6)


def test_training_on_the_benchmark_is_refused(movos, tmp_path):
    with pytest.raises(SystemExit, match="both the training data and the benchmark"):
        movos("train", *FROZEN, "benchmark.split=train", "benchmark.frames=8", f"hydra.run.dir={tmp_path}")


def test_a_resumed_run_equals_an_unbroken_one(movos, tmp_path):
    options = [*FROZEN, "optimisation.cool_down=0", "data.hold_out_every=null", "benchmark.clips=1"]
    movos("train", *options, "trainer.max_steps=5", f"hydra.run.dir={tmp_path}/whole")
    movos("train", *options, "trainer.max_steps=2", f"hydra.run.dir={tmp_path}/half")
    resume = f"resume={tmp_path}/half/checkpoints/last.ckpt"
    movos("train", *options, "trainer.max_steps=5", resume, f"hydra.run.dir={tmp_path}/rest")
    assert_same_weights(tmp_path / "whole", tmp_path / "rest", 1e-6)


def test_weights_join_two_runs_and_must_fit(demo_run, demo_weights, movos, tmp_path):
    movos("train", *FROZEN, f"weights={demo_weights}", "trainer.max_steps=0", f"hydra.run.dir={tmp_path}")
    assert_same_weights(demo_run, tmp_path, 0)
    with pytest.raises(SystemExit, match="backbone=tiny, but this run has backbone=resnet18"):
        movos("train", *SMALL, f"weights={demo_weights}", f"hydra.run.dir={tmp_path}")


def test_evaluation_uses_the_flow_that_the_weights_record(movos, tmp_path):
    movos("train", *FROZEN, "flow=dis_steady", "trainer.max_steps=1", f"hydra.run.dir={tmp_path}")
    assert load_weights(tmp_path / "weights.safetensors").flow == Dis(512, remove_camera=True)
    options = [f"weights={tmp_path}/weights.safetensors", "benchmark=synthetic", f"paths.cache={tmp_path}/cache"]
    movos("eval", *options, f"hydra.run.dir={tmp_path}/eval")
    movos("flow", *options[1:], "flow=dis_steady", f"hydra.run.dir={tmp_path}/flow")
    assert len(list((tmp_path / "cache/flow").iterdir())) == 1


def test_cached_views_train_like_fresh_ones(movos, tmp_path):
    options = ["+exp=fast", "data=synthetic", *SMALL, "size=96", "inference.size=64", "trainer.precision=32-true"]
    options += ["trainer.max_steps=1", "trainer.log_every_n_steps=1", "data.batch_size=8"]
    for cached in (True, False):
        movos("train", *options, f"data.cache_views={cached}", f"hydra.run.dir={tmp_path}/{cached}")
    assert logged(tmp_path / "True", "train/loss") == pytest.approx(logged(tmp_path / "False", "train/loss"), rel=0.01)


def test_a_ddp_sweep_equals_one_process(movos, tmp_path):
    # SGD, because Adam turns the rounding noise of a near-zero gradient into a full step.
    options = [*FROZEN, "trainer.max_steps=3", "trainer.save_every=2", "trainer.accelerator=cpu", "precision=float32"]
    options += ["optimisation.optimizer._target_=torch.optim.SGD"]
    movos("train", *options, f"hydra.run.dir={tmp_path}/single")
    result = process(
        "-m", "movos", "train", "-m", *options, "trainer.devices=2", "seed=1,0", f"hydra.sweep.dir={tmp_path}"
    )
    assert result.returncode == 0, result.stderr
    assert_same_weights(tmp_path / "single", tmp_path / "1", 1e-6)
    single, shared = scores(tmp_path / "single"), scores(tmp_path / "1")
    assert [len(each["frames"]["J"]) for each in shared["sequences"].values()] == [2, 2, 2]
    assert shared["JF"] == pytest.approx(single["JF"], abs=1e-3)
    assert len(list((tmp_path / "1/masks").iterdir())) == 3


@pytest.mark.parametrize("experiment", ["crf_embedding", "crf_refiner_small"])
def test_the_crf_trains_under_ddp(experiment, tmp_path):
    options = [f"+exp={experiment}", "data=synthetic", *SMALL, "backbone=resnet18", "inference.size=64"]
    options += ["data.examples.shape=[64,64]", "trainer.max_steps=2", "trainer.devices=2", "trainer.accelerator=cpu"]
    result = process("-m", "src.train", *options, f"hydra.run.dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    assert list(scores(tmp_path)["sequences"]) == ["test000", "test001", "test002"]


def test_wandb_gets_the_config_and_the_scores(tmp_path):
    result = process("-m", "src.train", *FROZEN, "trainer.max_steps=1", "logger=wandb", f"hydra.run.dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    (record,) = (tmp_path / "wandb").glob("offline-run-*/*.wandb")
    assert all(text in record.read_bytes() for text in (b"test/JF", b"val/JF", b"freeze_batch_norm"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_scores_agree_with_the_cpus(movos, tmp_path):
    for device in ("cuda", "cpu"):
        movos("eval", "benchmark=synthetic", f"trainer.accelerator={device}", f"hydra.run.dir={tmp_path}/{device}")
    assert scores(tmp_path / "cuda")["JF"] == pytest.approx(scores(tmp_path / "cpu")["JF"], abs=0.01)
