"""A sweep's plan, which is stored before any job starts, and the processes of its jobs."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import psutil
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from movos.cli.main import plain_failures
from movos.cli.run_folder import essential, holder
from movos.cli.schemas import as_typed
from movos.errors import MovosError
from movos.sweeps.records import SweepRecord


class RecordSweep(Callback):
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        settings = config.hydra
        # Hydra would turn an error into a warning, and go on.
        with plain_failures():
            sweep = SweepRecord(settings.job.config_name, sys.argv[1:], str(Path.cwd()), _planned_jobs(settings))
            folder = Path(settings.sweep.dir)
            _check_free(sweep, folder)
            if (earlier := SweepRecord.read(folder)) and earlier.format == 1:
                sweep = replace(sweep, format=1, precision=earlier.precision or _first_precision(folder))
            sweep.write(folder)
            prepare_sweep(settings)
            if settings.sweeper._target_.endswith("OptunaSweeper"):
                _prepare_optuna(settings.sweeper, config.seed)


def is_search(settings: Any) -> bool:
    """Whether the sweeper chooses its jobs by their scores. `settings` is Hydra's own config."""
    return not settings.sweeper._target_.endswith("BasicSweeper")


def _prepare_optuna(sweeper: DictConfig, seed: int) -> None:
    sweeper.direction = "maximize"  # The score is J&F, and Optuna's default is to minimise.
    # A search that is started again then asks for the same trials, and finds the finished ones.
    if "seed" in sweeper.sampler and sweeper.sampler.seed is None:
        sweeper.sampler.seed = seed


def _first_precision(folder: Path) -> str:
    """From Hydra's copy of the config, which it is about to replace."""
    path = folder / "multirun.yaml"
    return OmegaConf.select(OmegaConf.load(path), "precision", default="auto") if path.is_file() else "auto"


def _planned_jobs(settings: DictConfig) -> list[dict[str, str]]:
    if is_search(settings):
        return []
    preset = [f"{key}={value}" for key, value in (as_typed(settings.sweeper).get("params") or {}).items()]
    try:
        choices = {
            override.get_key_element().lstrip("+"): list(override.sweep_string_iterator())
            if override.is_sweep_override()
            else [override.get_value_element_as_str()]
            for override in OverridesParser.create().parse_overrides([*preset, *as_typed(settings.overrides.task)])
        }
    except HydraException:
        raise MovosError("Only a search can sweep an interval. List the values, or add hydra/sweeper=optuna.") from None
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _check_free(sweep: SweepRecord, folder: Path) -> None:
    """Each job would refuse its own folder too, but only once the earlier sweep's plan was lost."""
    for number, job in enumerate(sweep.jobs):
        earlier = None if "resume" in job else holder(folder / str(number))
        if earlier and (earlier.command, essential(earlier.overrides)) != (sweep.command, essential(job)):
            shown = " ".join(f"{key}={value}" for key, value in earlier.overrides.items())
            raise MovosError(
                f"{folder} holds another sweep, whose job {number} is `{earlier.command} {shown}`. "
                "Choose another folder: `movos table` can join several."
            )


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
    code = _run([sys.executable, "-m", "movos.cli.resume", str(folder)], environment)
    # SLURM sends SIGTERM to all of a job's processes, whether it then requeues or cancels the job. submitit's own
    # ignores it, and waits for the signal that decides. Had it returned by then, the job would count as done.
    while code in _TERMINATED and "SUBMITIT_FOLDER" in environment:
        code = _run([sys.executable, "-m", "movos.cli.resume", str(folder)], environment)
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
