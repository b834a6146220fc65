"""Sweeps, ranks and kills, with real processes."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import ROOT, SMALL, assert_same_weights, child_environment, logged, process, scores

from movos import read_sweep
from movos.models.weights import open_model
from movos.sweeps.records import RunRecord

# SGD, because Adam turns the rounding noise of a near-zero gradient into a full step.
EXACT = ["+exp=demo", *SMALL, "trainer.accelerator=cpu", "trainer.precision=32-true", "precision=float32"]
EXACT += ["optimisation.freeze_batch_norm=true", "optimisation.optimizer._target_=torch.optim.SGD"]


def record(folder):
    return json.loads((folder / "run.json").read_text())


def wandb_file(folder):
    (path,) = (folder / "wandb").glob("offline-run-*/*.wandb")
    return path


def start(*arguments, **environment):
    command = [sys.executable, "-m", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "start_new_session": True}
    return subprocess.Popen(command, cwd=ROOT, env=child_environment(**environment), **quiet)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def steps_logged(folder):
    return len(logged(folder, "train/loss")) if (folder / "log/metrics.csv").exists() else 0


def test_a_ddp_sweep_gives_one_folder_and_one_wandb_run_a_job_and_equals_one_process(movos, tmp_path):
    options, sweep = (
        [*EXACT, "trainer.max_steps=3", "trainer.save_every=2", "trainer.log_every_n_steps=1"],
        tmp_path / "my sweep, é=1",
    )
    movos("train", *options, f"hydra.run.dir={tmp_path}/single")
    options.remove("logger=csv")
    (home := tmp_path / "home").mkdir()
    result = process(
        "-m",
        "movos",
        "train",
        "-m",
        *options,
        "trainer.devices=2",
        "seed=1,0",
        f"hydra.sweep.dir={sweep}",
        cwd=tmp_path,
        **dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(home)),
    )
    assert result.returncode == 0, result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", sweep.name, "single"]
    assert list(home.rglob("*wandb*")) == []
    # Tables are files of the run, which it names by relative paths. Artifacts would be staged under absolute ones.
    assert len(list(wandb_file(sweep / "1").parent.glob("files/media/table/test/*.table.json"))) == 2
    assert b"staging" not in wandb_file(sweep / "1").read_bytes()
    assert sorted(path.name for path in sweep.iterdir() if path.is_dir()) == ["0", "1"]
    assert len({wandb_file(sweep / job).name for job in "01"}) == 2
    shown = ["my sweep", "freeze_batch_norm", "train/loss", "samples_per_second", "val/JF", "test/JF"]
    shown += ["test/sequences", "test/overlays", "test/confidence", "setup/precision"]
    assert [text for text in shown if text.encode() not in wandb_file(sweep / "1").read_bytes()] == []
    assert_same_weights(tmp_path / "single", sweep / "1", 1e-6)
    assert (record(sweep / "0")["seed"], record(sweep / "0")["starts"][0]["torch"][:2]) == (1, "2.")


@pytest.mark.parametrize("clips", [3, 1])
def test_two_ranks_from_torchrun_score_as_one_does(clips, demo_weights, movos, tmp_path):
    options = [f"weights={demo_weights}", "benchmark=synthetic", f"benchmark.clips={clips}", "precision=float32"]
    options += ["trainer.accelerator=cpu", "logger=csv"]
    movos("eval", *options, f"hydra.run.dir={tmp_path}/one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Two devices on one node, and then one device on each of two nodes.
    ranks = ["trainer.devices=2"] if clips == 3 else ["+trainer.num_nodes=2", "trainer=ddp", "trainer.devices=1"]
    launcher = ["--nproc-per-node=2"] if clips == 3 else ["--nnodes=2"]
    nodes = [
        start(
            "torch.distributed.run",
            *launcher,
            f"--node-rank={node}",
            f"--master-port={port}",
            "-m",
            "src.eval",
            *options,
            *ranks,
            f"paths.output={tmp_path}/two",
        )
        for node in range(1 if clips == 3 else 2)
    ]
    assert [node.wait(300) for node in nodes] == [0] * len(nodes)
    (folder,) = (tmp_path / "two/eval").iterdir()
    assert scores(folder) == scores(tmp_path / "one")
    assert len(list((folder / "masks").iterdir())) == clips


def test_a_failed_job_leaves_the_others_and_only_it_is_done_again(demo_weights, tmp_path):
    late, sweep = tmp_path / "late.safetensors", tmp_path / "sweep"
    options = [f"weights={late},{demo_weights}", "benchmark=synthetic", *SMALL[2:4], "engine=torch", "logger=csv"]
    result = process("-m", "src.eval", "-m", *options, f"hydra.sweep.dir={sweep}")
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert [row.status for row in read_sweep(sweep)] == ["1 failed", "1 finished"]
    late.write_bytes(demo_weights.read_bytes())
    assert process("-m", "movos", "resume", sweep, cwd=tmp_path).returncode == 0
    assert scores(sweep / "0")["sequences"] == scores(sweep / "1")["sequences"]
    assert [len(record(sweep / job)["starts"]) for job in "01"] == [2, 1]


def test_a_run_that_is_killed_and_resumed_equals_one_that_never_stopped(movos, tmp_path):
    # MiT has drop-path, so the random state matters too.
    options = ["+exp=demo", *SMALL, "backbone=mit_b1", "backbone.pretrained=false", "size=64", "trainer.max_steps=14"]
    options += ["trainer.save_every=4", "trainer.log_every_n_steps=1", "trainer.accelerator=cpu"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    movos("train", *options, f"hydra.run.dir={whole}")
    options.remove("logger=csv")
    for command, steps in ((["train", *options, f"hydra.run.dir={killed}"], 6), (["resume", killed], 12)):
        run = start("movos", *command)
        wait_for(lambda run=run, steps=steps: steps_logged(killed) >= steps or run.poll() is not None)
        os.killpg(run.pid, signal.SIGKILL)
        assert (run.wait(), record(killed)["status"]) == (-signal.SIGKILL, "unfinished")
    assert process("-m", "movos", "resume", killed).returncode == 0
    assert_same_weights(whole, killed, 0)
    for column in ("train/loss", "val/JF"):
        assert logged(killed, column) == logged(whole, column)
    assert record(killed)["wandb_id"] in wandb_file(killed).name
    assert repr(logged(whole, "train/loss")[0]).encode() in wandb_file(killed).read_bytes()


def test_jobs_through_submitit_share_the_gpus_and_go_on_after_signals(tmp_path):
    (tmp_path / "exp").mkdir()
    (tmp_path / "exp/own.yaml").write_text(
        "\ufeff---\n# Mine.\n# @package _global_\ndefaults: [demo]\nsize: 64\n", "utf-8"
    )
    options = ["--config-dir", tmp_path, "+exp=own", *EXACT[1:], "seed=0,1", "hydra/launcher=submitit_local"]
    options += ["trainer.max_steps=60", "trainer.save_every=5", "trainer.log_every_n_steps=1"]
    sweep = start(
        "movos", "train", "-m", *options, f"hydra.sweep.dir={tmp_path}", OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="3,5"
    )
    wait_for(lambda: steps_logged(tmp_path / "0") >= 7 or sweep.poll() is not None)
    # A local job's id is that of the parent of its task.
    first_job = min(int(job.name) for job in (tmp_path / ".submitit").iterdir() if job.name.isdecimal())
    (task,) = psutil.Process(first_job).children()
    # The two signals by which SLURM announces a preemption.
    task.children()[0].terminate()
    wait_for(lambda: len(record(tmp_path / "0")["starts"]) == 2 or sweep.poll() is not None)
    task.send_signal(signal.SIGUSR2)
    assert sweep.wait(300) == 0
    assert [row.status for row in read_sweep(tmp_path)] == ["2 finished"]
    gpus = [[each["gpus"] for each in record(tmp_path / job)["starts"]] for job in "01"]
    assert gpus == [["3", "3", "3"], ["5"]]
    assert len(logged(tmp_path / "0", "train/loss")) == 60
    assert open_model(tmp_path / "1/weights.safetensors").inference.size == 64


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_kill_stops_a_sweep_and_its_resumption_with_all_their_processes(launcher, tmp_path):
    options = [*EXACT, f"hydra/launcher={launcher}", f"hydra.sweep.dir={tmp_path}"]
    for starts, command in enumerate([["train", "-m", *options], ["resume", tmp_path]], start=1):
        sweep = start("movos", *command, CUDA_VISIBLE_DEVICES="")
        wait_for(
            lambda starts=starts: (tmp_path / "0/run.json").exists() and len(record(tmp_path / "0")["starts"]) == starts
        )
        processes = psutil.Process(sweep.pid).children(recursive=True)
        sweep.terminate()
        assert sweep.wait(60) == 143
        wait_for(lambda processes=processes: not any(map(is_at_work, processes)))
        assert (len(processes) > 0, record(tmp_path / "0")["status"]) == (True, "unfinished")


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_kill_stops_an_evaluation_before_its_end(demo_weights, tmp_path):
    options = [f"weights={demo_weights}", "benchmark=synthetic", *SMALL[-2:], f"hydra.run.dir={tmp_path}"]
    run = start("movos", "eval", *options)
    wait_for((tmp_path / "masks").exists)
    run.terminate()
    assert (run.wait(60), record(tmp_path)["status"], (tmp_path / "scores.json").exists()) == (143, "unfinished", False)


def test_only_the_rank_that_fails_says_so(tmp_path):
    # Only the first rank writes checkpoints, and a file is in their folder's place.
    (tmp_path / "checkpoints").touch()
    options = [*EXACT, "trainer.devices=2", "trainer.max_steps=1", "data.hold_out_every=null"]
    RunRecord("train", {}, str(ROOT), 0).write(tmp_path)
    result = process("-m", "movos", "train", *options, f"hydra.run.dir={tmp_path}")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert re.fullmatch(r"movos: error: .*checkpoints'", result.stderr.splitlines()[-1])


@pytest.mark.parametrize("experiment", ["crf_embedding", "crf_refiner_small"])
def test_the_crf_trains_under_ddp(experiment, tmp_path):
    options = [f"+exp={experiment}", "data=synthetic", *SMALL, "backbone=resnet18", "inference.size=64"]
    options += [
        "data.examples.shape=[64,64]",
        "crf.settings.alpha=0",
        "trainer.max_steps=2",
        "trainer.devices=2",
        "trainer.accelerator=cpu",
    ]
    result = process("-m", "src.train", *options, f"hydra.run.dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    assert list(scores(tmp_path)["sequences"]) == ["test000", "test001", "test002"]


def test_a_tables_script_trains_tests_and_prints(tmp_path):
    # The script's own sweep, on one generated clip and with a training run of no steps.
    brief = [
        "data=synthetic",
        "data.videos.clips=1",
        "data.stills.count=1",
        "backbone.pretrained=false",
        "trainer.max_steps=0",
        "inference.size=64",
    ]
    settings = {
        "SCALE": "small",
        "BENCHMARKS": "synthetic",
        "OUT": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    result = subprocess.run(
        [ROOT / "experiments/tmo_figure4.sh", *brief], env=child_environment(**settings), capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    (row,) = read_sweep(tmp_path / "tmo_figure4")
    assert (row.status, "${seed}" in row.runs[0].overrides["weights"]) == ("1 finished", True)
    assert (tmp_path / "tmo_figure4/table/confidence.png").is_file()
