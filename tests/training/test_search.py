"""Optuna, through Hydra, with real processes."""

import pytest
import yaml
from support import SMALL, logged, process, scores

from movos import read_sweep
from movos.sweeps.records import RunRecord

SEARCH = ["-m", "movos", "train", "-m", "+exp=demo", *SMALL, "trainer.max_steps=2", "hydra/sweeper=optuna"]
SEARCH += ["hydra.sweeper.n_trials=2", "optimisation.optimizer.lr=tag(log,interval(1e-5,1e-1))"]


def test_a_search_takes_the_best_held_out_score_and_can_be_resumed(demo_weights, tmp_path):
    result = process(*SEARCH, f"weights={demo_weights}", f"hydra.sweep.dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    held_out = [logged(tmp_path / job, "val/JF")[-1] for job in "01"]
    found = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert found["best_value"] == pytest.approx(max(held_out)) != pytest.approx(min(held_out))
    assert found["best_value"] not in [pytest.approx(scores(tmp_path / job)["JF"]) for job in "01"]
    rows = read_sweep(tmp_path)
    assert [row.status for row in rows] == ["1 finished"] * 2
    (best,) = [row for row in rows if row.best_on == "held_out"]
    assert {key: float(value) for key, value in best.options.items()} == found["best_params"]

    assert process("-m", "movos", "resume", tmp_path).returncode == 0
    assert [len(RunRecord.read(tmp_path / job).starts) for job in "01"] == [1, 1]
    assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text()) == found


def test_a_search_with_nothing_held_out_trains_nothing(tmp_path):
    result = process(*SEARCH, "data.hold_out_every=null", f"hydra.sweep.dir={tmp_path}")
    assert (result.returncode, "Traceback" in result.stderr, list(tmp_path.rglob("*.ckpt"))) == (1, False, [])
    assert "never by the test" in result.stderr.splitlines()[-1]
