import pytest
import torch
from safetensors.torch import load_file
from support import SMALL, logged, process

OPTIONS = ["+exp=demo", *SMALL, "benchmark=none", "data.hold_out_every=null", "trainer.log_every_n_steps=1"]
OPTIONS = [each for each in OPTIONS if not each.startswith("benchmark.")]
# One plain step moves each weight by its rate times its gradient.
ONE_STEP = ["optimisation.optimizer._target_=torch.optim.SGD", "trainer.max_steps=1", "trainer.precision=32-true"]
ONE_STEP += ["optimisation.freeze_batch_norm=true"]


def changes(start, folder, part):
    before, after = load_file(start), load_file(folder / "weights.safetensors")
    return torch.cat([(after[name] - before[name]).flatten().float() for name in before if name.startswith(part)])


def test_each_part_moves_at_its_own_rate(demo_weights, movos, tmp_path):
    options = [*OPTIONS, *ONE_STEP, f"weights={demo_weights}", "optimisation.optimizer.lr=0.1"]
    rates = "+optimisation.rates={decoder:0.3,motion_encoder:{stem:0}}"
    movos("train", *options, f"hydra.run.dir={tmp_path}/one")
    movos("train", *options, rates, f"hydra.run.dir={tmp_path}/parts")
    for part, factor in {"decoder": 3, "appearance_encoder": 1, "motion_encoder.stem": 0}.items():
        plain = changes(demo_weights, tmp_path / "one", part)
        assert plain.abs().max() > 1e-4
        torch.testing.assert_close(changes(demo_weights, tmp_path / "parts", part), factor * plain, atol=1e-6, rtol=0)
    assert logged(tmp_path / "parts", "train/rate/decoder") == pytest.approx([0.3])


def test_under_ddp_a_frozen_part_keeps_its_statistics_and_a_part_inside_it_may_train(demo_weights, tmp_path):
    (tmp_path / "exp").mkdir()
    rates = "optimisation:\n  rates:\n    motion_encoder: 0\n    motion_encoder.stem: null\n"
    (tmp_path / "exp/own.yaml").write_text(f"# @package _global_\ndefaults: [demo]\n{rates}")
    options = ["--config-dir", tmp_path, "+exp=own", *SMALL, f"weights={demo_weights}", "trainer.max_steps=2"]
    options += ["trainer.devices=2", "trainer.accelerator=cpu", f"hydra.run.dir={tmp_path}/run"]
    result = process("-m", "movos", "train", *options)
    assert result.returncode == 0, result.stderr
    moved = [changes(demo_weights, tmp_path / "run", f"motion_encoder.{part}").any() for part in ("stages", "stem")]
    assert moved == [False, True]
    assert "before training" in result.stdout


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ("{decodr:1e-3}", r"Did you mean optimisation\.rates\.decoder\?"),
        ("{head:1e-3}", "parts are appearance_encoder, motion_encoder, decoder"),
        ("{decoder:-1}", "Give a number"),
        ("{decoder:fast}", "Give a number"),
        ("{decoder:0,appearance_encoder:0,motion_encoder:0}", "freezes the whole network"),
    ],
)
def test_rates_that_cannot_hold_are_refused(rates, message, movos, tmp_path):
    with pytest.raises(SystemExit, match=message):
        movos("train", *OPTIONS, f"+optimisation.rates={rates}", f"hydra.run.dir={tmp_path}")
