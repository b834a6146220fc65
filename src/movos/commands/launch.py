"""Starting a Hydra command: one run, or a sweep of them."""

import os
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from movos.commands import jobs, processes, run_folder
from movos.commands.config_checks import check_arguments, check_config, check_keys
from movos.commands.config_errors import explained_failures
from movos.commands.config_source import register_config_source
from movos.commands.earlier_runs import restore_defaults
from movos.commands.overrides import as_typed, with_path_quoted
from movos.conf import CONFIG_FOLDER
from movos.files import default_cache
from movos.sweeps.records import RunRecord, SweepRecord, by_key


def launch(command: str, job: Callable[[DictConfig], None] | None = None) -> None:
    """Composes `conf/COMMAND.yaml` with the command line, and runs that as a recorded job, or else as `job`."""
    # Otherwise Hydra prints errors itself, each with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    register_resolvers()
    register_config_source()
    is_sweep = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = [with_path_quoted(argument, is_sweep) for argument in sys.argv[1:]]

    @hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")
    def run(config: DictConfig) -> None:
        settings = HydraConfig.get()
        folder = Path(settings.runtime.output_dir)
        record = RunRecord(command, by_key(as_typed(settings.overrides.task)), str(Path.cwd()), config.seed)
        if settings.mode == RunMode.MULTIRUN and not job:
            record.group = Path(settings.sweep.dir).resolve().name
            # Hydra goes on with the other jobs after an error.
            _claim(config, folder, record, SweepRecord.read(Path(settings.sweep.dir)))
            run_folder.wait_until_claimed(folder)
            processes.run_job(config, folder, cast(DictConfig, settings))
            return
        # Here too, or Hydra would put a line of its own before the message.
        with explained_failures(command):
            if job:
                check_config(config)
                check_keys(config, command, as_typed(settings))
                check_arguments(config)
                with jobs.own_cache(config):
                    job(config)
            else:
                _claim(config, folder, record)
                jobs.execute(config, folder, command)

    with explained_failures(command):
        run()


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("default_cache", lambda: str(default_cache()), replace=True)
    OmegaConf.register_new_resolver("run_stamp", _run_stamp, replace=True, use_cache=True)


def _run_stamp() -> str:
    # Ranks that srun or torchrun start would each make a folder of their own. They learn the real one from rank 0.
    return datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f") if run_folder.is_first_rank() else "."


def _claim(config: DictConfig, folder: Path, record: RunRecord, sweep: SweepRecord | None = None) -> None:
    settings = HydraConfig.get()
    check_config(config)
    if earlier := run_folder.holder(folder) or sweep:
        record.format = earlier.format
    if record.format == 1:
        precision = (sweep and sweep.precision) or "auto"
        restore_defaults(config, folder, record, settings.runtime.choices.get("flow"), precision)
    else:
        check_keys(config, record.command, as_typed(settings))
    run_folder.claim(config, folder, record)
