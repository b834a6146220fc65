"""No run replaces what it did not make."""

import threading
import time

import pytest
import torch
from support import FROZEN, SMALL, logged, save_all, scene

from movos.sweeps.records import RunRecord, SweepRecord
from movos.training.loggers import History

IMAGES, MASKS = scene(3)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def evaluate(movos, demo_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_all(tmp_path / "mine/frames/a", IMAGES)
    save_all(tmp_path / "mine/masks/a", MASKS)
    return lambda *options: movos("eval", *options, f"weights={demo_weights}", "benchmark=folder", *SMALL[-2:])


def test_a_folder_that_holds_another_run_is_left_alone(movos, tmp_path, capsys):
    options = [*FROZEN, "benchmark.clips=1", f"hydra.run.dir={tmp_path}"]
    movos("train", *options, "trainer.max_steps=1")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=r"another run, with trainer\.max_steps=1 and not 2"):
        movos("train", *options, "trainer.max_steps=2")
    movos("train", *options, "trainer.max_steps=1")
    assert "finished already" in capsys.readouterr().out
    assert contents(tmp_path) == before
    movos("train", *options, "trainer.max_steps=2", f"resume={tmp_path}/checkpoints/last.ckpt")
    assert torch.load(tmp_path / "checkpoints/last.ckpt")["global_step"] == 2


def test_predictions_never_replace_the_true_masks(evaluate, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match="holds masks, which this run would replace"):
        evaluate("benchmark.root=mine", "hydra.run.dir=mine")
    assert contents(tmp_path) == before


def test_a_typo_does_not_block_the_folder_and_no_earlier_mask_stays(evaluate, tmp_path):
    with pytest.raises(SystemExit, match="no folder mien"):
        evaluate("benchmark.root=mien", "hydra.run.dir=run")
    evaluate("benchmark.root=mine", "hydra.run.dir=run")
    (tmp_path / "mine/masks/a/00002.png").unlink()
    evaluate("benchmark.root=mine", "hydra.run.dir=run")
    assert sorted(path.stem for path in (tmp_path / "run/masks/a").iterdir()) == ["00000", "00001"]


def test_another_sweep_in_the_same_folder_is_refused_before_it_writes(evaluate, tmp_path):
    RunRecord("train", {"seed": "0"}, str(tmp_path), 0).write(tmp_path / "sweep/0")
    SweepRecord("train", ["-m", "seed=0,1"], str(tmp_path), [{"seed": "0"}, {"seed": "1"}]).write(tmp_path / "sweep")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match="another sweep, whose job 0 is `train seed=0`"):
        evaluate("-m", "protocol=flow,image", "benchmark.root=mine", "hydra.sweep.dir=sweep")
    assert contents(tmp_path) == before


def test_an_export_leaves_a_file_that_appears_meanwhile(demo_weights, movos, tmp_path):
    output = tmp_path / "new/net.onnx"

    def appear():
        # The export makes the folder as it starts, long before it has the graph.
        while not output.parent.exists():
            time.sleep(0.001)
        output.write_text("mine")

    threading.Thread(target=appear, daemon=True).start()
    with pytest.raises(SystemExit, match="appeared while"):
        movos("export", "--weights", demo_weights, "--protocol", "flow", "-o", output)
    assert output.read_text() == "mine"


def test_the_curves_survive_new_columns_and_a_row_that_was_cut_short(tmp_path):
    history = History(tmp_path, 0)
    for step, row in [(1, {"loss": 3}), (2, {"loss": 2}), (2, {"val": 5}), (3, {"loss": 1}), (4, {"loss": 0.125})]:
        history.log_metrics(row, step)
    history.path.write_bytes(history.path.read_bytes()[:-3])
    History(tmp_path, 5).log_metrics({"loss": 0.5}, 5)
    assert (logged(tmp_path, "loss"), logged(tmp_path, "val")) == ([3, 2, 1, 0.5], [5])
