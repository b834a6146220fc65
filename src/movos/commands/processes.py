"""The processes of a sweep: starting each job in its own, on its share of the GPUs, and stopping them all."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from omegaconf import DictConfig, OmegaConf

from movos.errors import MovosError

# Hands the sweep's GPUs to its jobs, since submitit overwrites CUDA_VISIBLE_DEVICES.
_GPUS = "MOVOS_SWEEP_GPUS"
_TERMINATED = {-signal.SIGTERM, 128 + signal.SIGTERM}


def prepare_sweep(settings: DictConfig) -> None:
    """`settings` is Hydra's own config, in the process that starts the jobs."""
    signal.signal(signal.SIGTERM, _stop_sweep)
    os.environ.pop(_GPUS, None)
    if not settings.launcher._target_.endswith(("LocalLauncher", "JoblibLauncher")):
        return
    os.environ[_GPUS] = _visible_gpus()
    # submitit's default is an hour, and it gives a job up after four of them.
    if settings.launcher.get("timeout_min") == 60 and not any(
        "timeout_min" in each for each in settings.overrides.hydra
    ):
        settings.launcher.timeout_min = 365 * 24 * 60


def run_job(config: DictConfig, folder: Path, settings: DictConfig) -> None:
    """In a fresh process, as DDP ranks rerun their own command line, and so would rerun a whole sweep."""
    environment = dict(os.environ)
    if _GPUS in environment and "CUDA_VISIBLE_DEVICES" not in settings.job.env_set:
        wanted = settings.launcher.get("gpus_per_node") or OmegaConf.select(config, "trainer.devices")
        environment["CUDA_VISIBLE_DEVICES"] = _share(environment[_GPUS], settings.job.num, wanted)
    code = _run([sys.executable, "-m", "movos.commands.resume", str(folder)], environment)
    # SLURM sends SIGTERM to all of a job's processes, whether it then requeues or cancels the job. submitit's own
    # ignores it, and waits for the signal that decides. Had it returned by then, the job would count as done.
    while code in _TERMINATED and "SUBMITIT_FOLDER" in environment:
        code = _run([sys.executable, "-m", "movos.commands.resume", str(folder)], environment)
    if code:
        raise MovosError(f"The job in {folder} failed, and the sweep went on. `movos table` shows any others that did.")


def _run(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment) as job:
        try:
            return job.wait()
        except BaseException:  # As when submitit queues the job again. No rank may be at work in its folder by then.
            if job.poll() is None:
                _kill(psutil.Process(job.pid))
            raise


def _visible_gpus() -> str:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible
    import torch

    return ",".join(map(str, range(torch.cuda.device_count())))


def _share(visible: str, job: int, wanted: object) -> str:
    """Jobs take the next `wanted` GPUs in turn. One that asks for all, or names its own, sees all."""
    gpus = visible.split(",")
    if not isinstance(wanted, int) or not 0 < wanted < len(gpus):
        return visible
    return ",".join(gpus[(job * wanted + index) % len(gpus)] for index in range(wanted))


def _stop_sweep(*_: object) -> None:
    # Not by SIGTERM, which submitit's processes ignore. A run's files are whole at any moment.
    for child in psutil.Process().children():
        _kill(child)
    os._exit(128 + signal.SIGTERM)


def _kill(process: psutil.Process) -> None:
    """With all its descendants. It is halted first, so that it cannot start another in place of one."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        for child in process.children():
            _kill(child)
        process.kill()
