"""Starting a run again after its files or the code changed, and after an upgrade."""

import json
import re
import shutil

import pytest
import yaml
from support import FIXTURES, SMALL, assert_same_weights, logged, save_all, scene, scores

from movos import read_sweep
from movos.config import InferenceConfig
from movos.files import file_hash, write_json, write_text
from movos.flow.estimators import Dis
from movos.models.rgmp import Rgmp
from movos.models.weights import open_model, save_weights

TRAIN = ["+exp=demo", "data=folder", "data.videos.root=mine", "benchmark=folder", "benchmark.root=test", *SMALL[4:]]
TRAIN += ["weights=start.safetensors", "trainer.max_steps=2", "trainer.log_every_n_steps=1", "hydra.run.dir=run"]


@pytest.fixture(autouse=True)
def project(demo_weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_weights, "start.safetensors")
    for seed, root in enumerate(("mine", "test")):
        for part, images in zip(("frames", "masks"), scene(3, seed=seed), strict=True):
            save_all(tmp_path / root / part / "a", images)


def relabel(root, seed):
    save_all(root / "masks/a", [~mask for mask in scene(3, seed=seed)[1]])


def edit_record(folder, **changes):
    write_json(folder / "run.json", json.loads((folder / "run.json").read_text()) | changes)


def state(folder):
    (row,) = read_sweep(folder)
    return row.status, row.note


def test_a_finished_training_is_tested_again_and_never_trained_again(movos, tmp_path, capsys):
    movos("train", *TRAIN)
    run = tmp_path / "run"
    weights, first, losses = file_hash(run / "weights.safetensors"), scores(run), logged(run, "train/loss")
    shutil.rmtree(run / "checkpoints")
    # Fresh copies of the same files are no change.
    shutil.copytree("mine", "copy", copy_function=shutil.copy)
    shutil.copytree("copy", "mine", dirs_exist_ok=True)
    movos("resume", run)
    assert ("finished already" in capsys.readouterr().out, state(run)) == (True, ("1 finished", ""))

    relabel(tmp_path / "test", 1)
    assert state(run) == ("1 stale", "benchmark changed since")
    movos("train", *TRAIN)
    assert (scores(run)["J"]["mean"] < 0.2 < first["J"]["mean"], state(run)) == (True, ("1 finished", ""))

    edit_record(run, code="that of an earlier day")
    assert state(run) == ("1 stale", "code changed since")
    movos("resume", run)
    assert state(run) == ("1 finished", "trained by earlier code")
    assert file_hash(run / "weights.safetensors") == scores(run)["setup"]["weights_hash"] == weights
    assert (logged(run, "train/loss"), logged(run, "test/JF")) == (losses, [pytest.approx(scores(run)["JF"])])


@pytest.mark.parametrize(("name", "is_finished"), [("data", True), ("weights", True), ("data", False)])
def test_a_training_whose_files_changed_is_refused_and_kept(name, is_finished, movos, tmp_path):
    movos("train", *TRAIN)
    run = tmp_path / "run"
    if not is_finished:
        edit_record(run, status="unfinished", trained=False)
    if name == "data":
        relabel(tmp_path / "mine", 0)
    else:
        shutil.copy(run / "weights.safetensors", "start.safetensors")
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    for command in (["train", *TRAIN], ["resume", run]):
        with pytest.raises(SystemExit, match=f"files behind `{name}` have changed"):
            movos(*command)
    assert {path: path.read_bytes() for path in before} == before
    assert state(run) == (("1 stale", f"{name} changed since") if is_finished else ("1 unfinished", ""))


def test_a_sweeps_job_is_scored_again_once_its_refiner_has_changed(movos, tmp_path, capsys):
    def save_refiner():
        save_weights(
            tmp_path / "refiner.safetensors", Rgmp("resnet18", False, 8), Dis(), InferenceConfig(64, scales=[1.0])
        )

    save_refiner()
    options = ["weights=start.safetensors", "crf=higher_order", "crf.refiner=refiner.safetensors", *SMALL[-2:]]
    movos("eval", *options, "benchmark=folder", "benchmark.root=test", "hydra.run.dir=job")
    edit_record(job := tmp_path / "job", group="sweep")
    movos("resume", job)
    assert "finished already" in capsys.readouterr().out
    save_refiner()
    assert state(job) == ("1 stale", "crf.refiner changed since")
    movos("resume", job)
    assert scores(job)["setup"]["refiner_hash"] == file_hash(tmp_path / "refiner.safetensors")


def test_an_option_that_the_stored_config_lacks_had_its_default(movos, tmp_path, capsys):
    movos("train", *TRAIN)
    config = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
    del config["benchmark"]["scoring"]
    (tmp_path / "run/config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(SystemExit, match=r"another run, with benchmark\.scoring=all and not nonempty"):
        movos("train", *TRAIN, "benchmark.scoring=nonempty")
    movos("train", *TRAIN)
    assert "finished already" in capsys.readouterr().out


def test_a_change_to_the_users_own_code_counts(movos, tmp_path, monkeypatch):
    (tmp_path / "own_set.py").write_text("from movos.data.data_sets import FolderSet\n")
    monkeypatch.syspath_prepend(tmp_path)
    options = ["benchmark=folder", "benchmark._target_=own_set.FolderSet", "benchmark.root=test", *SMALL[-2:]]
    movos("eval", "weights=start.safetensors", *options, "hydra.run.dir=run")
    (tmp_path / "own_set.py").write_text("from movos.data.data_sets import Davis as FolderSet\n")
    assert state("run") == ("1 stale", "benchmark code changed since")


@pytest.fixture
def earlier(demo_weights, tmp_path):
    """Two sweeps of two jobs that were killed: `train` at step 2 of its first, and `eval` after its first."""
    shutil.copytree(FIXTURES / "movos_0.2.0", tmp_path, dirs_exist_ok=True)
    shutil.copy(demo_weights, "w.safetensors")


def arguments(sweep):
    return json.loads((sweep / "sweep.json").read_text())["arguments"]


@pytest.mark.usefixtures("earlier")
def test_a_run_of_0_2_0_goes_on_as_it_started(movos, tmp_path):
    options = [each for each in arguments(tmp_path / "train")[1:] if not each.startswith(("seed=", "hydra."))]
    shutil.copytree("train/0", "again")
    movos("resume", "train/0")
    movos("train", *options, "seed=0", "hydra.run.dir=again")
    movos("train", *options, "flow=dis", "hydra.run.dir=unbroken")
    assert_same_weights(tmp_path / "train/0", tmp_path / "again", 0)
    assert_same_weights(tmp_path / "train/0", tmp_path / "unbroken", 1e-4)
    assert yaml.safe_load((tmp_path / "again/config.yaml").read_text())["precision"] == "auto"
    assert not re.search(r"movos\.\w+\.", (tmp_path / "again/config.yaml").read_text())
    assert state("again") == ("1 finished", "trained by earlier code")


@pytest.mark.usefixtures("earlier")
def test_sweeps_of_0_2_0_open_and_go_on_with_their_defaults(demo_weights, movos, tmp_path):
    scored, missing = read_sweep("eval")
    assert (round(scored.mean("JF"), 1), scored.note, missing.status) == (97.5, "scored by movos 0.2.0", "1 missing")
    weights = f"w.safetensors ({file_hash(demo_weights)[:8]})"
    assert list(scored.setup.values()) == [1, 1, weights, "torch", "unknown (auto)"]
    # The first jobs run in this process, which is quicker. The sweeps must then take them for their own.
    for folder in ("train/0", "eval/0", "train"):
        movos("resume", folder)
    movos("eval", *arguments(tmp_path / "eval"))
    assert [row.status for row in read_sweep("train", "eval")] == ["2 finished", "1 finished", "1 finished"]
    assert [yaml.safe_load(path.read_text())["precision"] for path in tmp_path.glob("*/?/config.yaml")] == ["auto"] * 4
    assert open_model("train/1/weights.safetensors").flow == Dis()


OWN_FILES_OF_0_2_0 = {
    "backbone/own": "name: tiny\npretrained: false\n",
    "tta/own": "_target_: movos.inference.predictor.Augmentation\nsizes: [64]\nflip: true\n",
    "crf/own": "_target_: movos.inference.crf_predictor.Crf\nsettings: {_target_: movos.crf.settings.CrfSettings}\n",
    "tracker/own": "_target_: movos.tracking.settings.TrackerSettings\nguide: network\nsize: 224\nreferences: 1\n",
}


def test_a_sweep_of_0_2_0_still_composes_from_its_own_files_and_overrides(movos, tmp_path):
    for name, text in OWN_FILES_OF_0_2_0.items():
        write_text(tmp_path / f"own/{name}.yaml", text + "recent: 1\n" * name.startswith("tracker"))
    options = ["--config-dir", "own", "-m", "+exp=demo", *(name.replace("/", "=") for name in OWN_FILES_OF_0_2_0)]
    options += [
        "+tracker.window=6",
        "protocol.name=image",
        "data.examples.views._target_=movos.data.varied_views.VariedViews",
    ]
    options += [*SMALL[:2], "data.hold_out_every=null", "benchmark=none", "trainer.max_steps=0", "logger=csv"]
    write_json(tmp_path / "sweep/sweep.json", {"command": "train", "arguments": options, "directory": ".", "jobs": []})
    movos("resume", "sweep")
    config = yaml.safe_load((tmp_path / "sweep/0/config.yaml").read_text())
    assert (config["protocol"], config["tracker"]["window"]) == ({"_target_": "movos.ImageOnly"}, 6)
    assert state("sweep")[0] == "1 finished"
