from dataclasses import asdict

import pytest
from hydra import compose, initialize_config_dir
from support import ROOT, SMALL, logged, network_in, scores

from movos import config as movos_config
from movos.cli.launch import register_resolvers
from movos.cli.migration import migrated, restore_defaults
from movos.cli.schemas import check_own_keys, check_parts, register_schemas, typed_config
from movos.models.weights import open_model
from movos.parts import build
from movos.sweeps.records import RunRecord

CONF = ROOT / "conf"
OPTIONS = sorted((path.parent.relative_to(CONF).as_posix(), path.stem) for path in CONF.glob("*/**/*.yaml"))
REQUIRED = {"backbone=timm": ["backbone.name=resnet10t"], "benchmark=folder": ["benchmark.root=mine"]}
REQUIRED |= dict.fromkeys(["data=folder", "exp=finetune"], ("data.videos.root=mine",))


def config_of(name, *overrides, **options):
    register_resolvers()
    register_schemas()
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose(name, list(overrides), **options)


@pytest.mark.parametrize(("group", "option"), OPTIONS)
def test_every_option_composes_and_every_experiment_runs(group, option, movos, tmp_path):
    override = f"{'+' if group in {'exp', 'scale'} else ''}{group}={option}"
    command = "eval" if group == "exp" and option in {"best", "crf"} else "train"
    config = config_of(
        command, override, *REQUIRED.get(override.lstrip("+"), []), return_hydra_config=group == "hydra/launcher"
    )
    if group == "hydra/launcher":
        assert (config.hydra.launcher.tasks_per_node, config.hydra.launcher.max_num_timeout > 0) == (1, True)
        return
    typed = typed_config(config, command)
    check_own_keys(config, command, {})
    check_parts(asdict(typed))
    if group in {"benchmark", "flow", "logger", "protocol"}:
        assert (build(getattr(typed, group)) is None) == (option == "none")
    if group in {"crf", "flow", "protocol", "tta"}:
        assert getattr(movos_config.compose([override]), group) == getattr(typed, group)
    if group == "tracker" and option != "none":
        assert movos_config.compose([override]).split_tracker() == typed.split_tracker()
    # The matting network has no benchmark, and test_matting.py trains it.
    if group != "exp" or option == "matting":
        return
    options = [override, *SMALL[2:4], "benchmark.clips=1", "engine=torch", "logger=csv", f"hydra.run.dir={tmp_path}"]
    if command == "eval":
        movos("eval", *options, "benchmark=synthetic", *(["tracker.size=224"] if option == "best" else []))
        assert scores(tmp_path)["JF"] > 0.8
        return
    options += [
        "data=synthetic",
        "benchmark=synthetic",
        *SMALL[:2],
        "backbone.pretrained=false",
        "flow=dis",
        "size=64",
        "inference.size=64",
    ]
    options += ["data.workers=0", "data.batch_size=2", "trainer.max_steps=1", "trainer.log_every_n_steps=1"]
    options += ["data.examples.shape=[64,96]"] if "shape" in config.data.examples else []
    movos("train", *options)
    assert [0 < loss < 1000 for loss in logged(tmp_path, "train/loss")] == [True]
    assert logged(tmp_path, "test/JF") == [pytest.approx(scores(tmp_path)["JF"])]
    assert open_model(tmp_path / "weights.safetensors").inference.size == 64


@pytest.mark.parametrize("start", ["", "\ufeff", "---\r\n", "# Zoë's run\r\n\r\n", None])
def test_an_own_experiment_takes_effect_however_it_starts(start, movos, tmp_path):
    header = "" if start is None else f"{start}# @package _global_\r\n"
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/own.yaml").write_bytes(f"{header}defaults: [demo]\r\ntrainer:\r\n  max_steps: -7\r\n".encode())
    # The run ends at once, and how shows whether the file had its effect.
    with pytest.raises(SystemExit, match="Start its file with" if start is None else "max_steps is -7"):
        movos("train", "--config-dir", tmp_path, "+exp=own", *SMALL, f"hydra.run.dir={tmp_path}/run")


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("train", "optimization: {optimizer: {lr: 1}}", r"no option optimization\. Did you mean optimisation\?"),
        ("train", "optimisation: {optimiser: {lr: 1}}", r"Did you mean optimisation\.optimizer\?"),
        ("train", "optimisation: {optimizer: {weight_dekay: 1}}", r"mean optimisation\.optimizer\.weight_decay\?"),
        ("train", "optimisation: {loss: {margin: 1}}", r"no option margin in optimisation\.loss"),
        ("train", "max_steps: 3", r"Did you mean trainer\.max_steps\?"),
        ("train", "trainer: {gradient_clip: 1}", r"Did you mean trainer\.gradient_clip_val\?"),
        ("train", "backbone: {pretraind: true}", r"Did you mean backbone\.pretrained\?"),
        ("train", "backbone: {_target_: torch.nn.Identity}", "is no backbone"),
        ("train", "data: {stride: 2}", r"data\.stride would have no effect"),
        ("train", "tracker: {size: 224}", "no tracker is chosen"),
        ("eval", "size: 64", r"Did you mean inference\.size\?"),
        ("eval", "inference: {sise: 64}", r"Did you mean inference\.size\?"),
        ("eval", "network: {_target_: torch.nn.Identity}", "subclass of"),
        ("flow", "paths: {davis16: here}", r"Did you mean paths\.davis17\?"),
    ],
)
def test_a_key_that_nothing_reads_is_refused_with_the_nearest(command, options, message, movos, tmp_path):
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/own.yaml").write_text(f"# @package _global_\n{options}\n")
    brief = [*SMALL, "trainer.max_steps=0"] if command == "train" else []
    with pytest.raises(SystemExit, match=message):
        movos(command, "--config-dir", tmp_path, "+exp=own", *brief, f"hydra.run.dir={tmp_path}/run")


def test_keys_that_an_interpolation_or_lightning_reads_are_taken(movos, tmp_path):
    options = ["+mine.steps=0", "trainer.max_steps=${mine.steps}", "+paths.name=a", "paths.output=${.name}"]
    options += ["+tag=b", f"hydra.run.dir={tmp_path}/${{tag}}", "+trainer.gradient_clip_val=1", "benchmark=none"]
    options += ["+narrow=8", "network.width=${oc.select:narrow,4}", "data.hold_out_every=null"]
    movos("train", "+exp=demo", *SMALL[:2], "logger=csv", *options)
    assert network_in(tmp_path / "b/weights.safetensors").settings["width"] == 8


def test_a_random_start_changes_nothing_else_of_a_papers_recipe():
    assert (
        config_of("train", "+exp=tmo_rn101", "backbone.pretrained=false").flow == config_of("train", "flow=raft").flow
    )


def test_a_sweep_of_format_1_keeps_the_crf_and_the_fine_tuning_that_it_started_with(tmp_path):
    overrides = {"exp": "finetune", "crf": "higher_order", "crf.settings.label_weight": "2.5"}
    config = migrated(config_of("train", *(f"{'+' * (key == 'exp')}{key}={value}" for key, value in overrides.items())))
    restore_defaults(config, tmp_path, RunRecord("train", overrides, ".", 0), None, "auto")
    settings, optimisation = config.crf.settings, config.optimisation
    assert (config.crf.refiner, settings.margin, settings.handicap, settings.label_weight) == ("sam2", 0, 0.12, 2.5)
    assert (optimisation.optimizer.lr, optimisation.loss._target_) == (5e-4, "movos.cross_entropy_and_iou")


def test_a_sweep_of_format_1_keeps_the_small_scale_that_it_started_with(tmp_path):
    config = migrated(config_of("train", "+exp=tmo_rn101", "+scale=small"))
    restore_defaults(config, tmp_path, RunRecord("train", {"exp": "tmo_rn101", "scale": "small"}, ".", 0), None, "auto")
    optimisation = config.optimisation
    assert (config.backbone.name, config.inference.size, optimisation.rates) == ("resnet18.a1_in1k", 128, {})
    assert (optimisation.optimizer._target_, optimisation.optimizer.lr) == ("torch.optim.Adam", 2e-4)


def test_the_papers_recipe():
    config = config_of("train", "+exp=tmo_rn101")
    assert (config.backbone.name, config.size, config.data.batch_size) == ("resnet101.tv_in1k", 384, 16)
    assert (config.optimisation.optimizer.lr, config.trainer.max_steps) == (1e-5, 128_000)
    assert (config.data.examples.video_share, config.benchmark.split, build(dict(config.flow)).name) == (
        0.25,
        "val",
        "raft",
    )


@pytest.mark.parametrize(
    ("weights", "experiment"), [("fast", "fast"), ("embedding", "crf_embedding_fast"), ("refiner", "crf_refiner_fast")]
)
def test_the_shipped_weights_run_as_their_experiment_says(weights, experiment):
    shipped, recipe = open_model(weights).inference, config_of("train", f"+exp={experiment}").inference
    assert all(getattr(shipped, name) == value for name, value in recipe.items() if value is not None)


def test_nothing_goes_online_unless_asked():
    assert [
        config_of(name, *given).logger.offline for name in ("train", "eval") for given in ([], ["logger=wandb"])
    ] == [True, False] * 2
