"""Starting a Hydra command: one run, or a sweep of them."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from movos.commands import jobs, run_folder
from movos.commands.config_checks import check_config
from movos.commands.config_errors import explained_failures
from movos.commands.overrides import as_typed, with_path_quoted
from movos.conf import CONFIG_FOLDER
from movos.errors import MovosError
from movos.files import default_cache
from movos.sweeps.records import RunRecord, by_key


def launch(command: str, job: Callable[[DictConfig], None] | None = None) -> None:
    """Composes `conf/COMMAND.yaml` with the command line, and runs that as a recorded job, or else as `job`."""
    # Otherwise Hydra prints errors itself, each with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    register_resolvers()
    _find_headers_anywhere()
    is_sweep = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = [with_path_quoted(argument, is_sweep) for argument in sys.argv[1:]]

    @hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")
    def run(config: DictConfig) -> None:
        settings = HydraConfig.get()
        folder = Path(settings.runtime.output_dir)
        record = RunRecord(command, by_key(as_typed(settings.overrides.task)), str(Path.cwd()), config.seed)
        if settings.mode == RunMode.MULTIRUN and not job:
            record.group = Path(settings.sweep.dir).resolve().name
            _run_in_fresh_process(config, folder, record)
            return
        # Here too, or Hydra would put a line of its own before the message.
        with explained_failures(command):
            check_config(config)
            if job:
                job(config)
            else:
                run_folder.claim(config, folder, record)
                jobs.execute(config, folder, command)

    with explained_failures(command):
        run()


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("default_cache", lambda: str(default_cache()), replace=True)
    OmegaConf.register_new_resolver("run_stamp", _run_stamp, replace=True, use_cache=True)


@cache
def _find_headers_anywhere() -> None:
    """Hydra misses `# @package _global_` after Notepad's byte-order mark, after `---` and after a comment."""
    read = ConfigSource._get_header_dict

    def read_anywhere(text: str) -> dict[str, str | None]:
        return read("\n".join(re.findall(r"^\ufeff?(# *@package .*)", text, re.MULTILINE)))

    ConfigSource._get_header_dict = staticmethod(read_anywhere)  # type: ignore[method-assign, assignment]


def _run_stamp() -> str:
    # Ranks that srun or torchrun start would each make a folder of their own. They learn the real one from rank 0.
    return datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f") if run_folder.is_first_rank() else "."


def _run_in_fresh_process(config: DictConfig, folder: Path, record: RunRecord) -> None:
    """DDP ranks rerun their own command line, and so would rerun a whole sweep. Hydra goes on after an error."""
    check_config(config)
    run_folder.claim(config, folder, record)
    run_folder.wait_until_claimed(folder)
    if jobs.is_finished(config, folder):
        print(f"{folder} is finished already.")
    elif subprocess.run([sys.executable, "-m", "movos.commands.resume", folder]).returncode:
        raise MovosError(f"The job in {folder} failed, and the sweep went on. `movos table` shows any others that did.")
