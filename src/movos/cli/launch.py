"""Starting a Hydra command: one run, or a sweep of them."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from movos.cli import run_folder
from movos.cli.config_source import register_config_source
from movos.cli.migration import migrated, restore_defaults
from movos.cli.schemas import as_typed, check_own_keys, check_parts, explained_failures, register_schemas, typed_config
from movos.cli.sweep import is_search, run_job
from movos.conf import CONFIG_FOLDER
from movos.config import keep_only_class_names
from movos.errors import MovosError
from movos.files import default_cache
from movos.sweeps.records import RunRecord, SweepRecord, by_key

_PATH_OPTION = re.compile(
    r"\+*(paths\.\w+|weights|start_from|resume|[\w.]+\.(root|pretrained|weights|refiner|embedding|dir))"
)
_NOTHING_HELD_OUT = {
    "train": "A search goes by held-out videos, never by the test. Train on videos, with data.hold_out_every=5.",
    "eval": "A search goes by held-out videos, never by the test. Add benchmark=davis16_held_out.",
}


def launch(command: str, job: Callable[[Any], None] | None = None) -> None:
    """Composes `conf/COMMAND.yaml` with the command line, and runs that as a recorded job, or else as `job`."""
    # Otherwise Hydra prints errors itself, each with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    register_resolvers()
    register_schemas()
    register_config_source()
    is_sweep = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = [with_path_quoted(argument, is_sweep) for argument in sys.argv[1:]]

    @hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")
    def run(config: DictConfig) -> float | None:
        """Returns the held-out score, by which a sweeper may choose its next jobs."""
        settings = HydraConfig.get()
        folder = Path(settings.runtime.output_dir)
        config = migrated(config)
        record = RunRecord(command, by_key(as_typed(settings.overrides.task)), str(Path.cwd()), config.seed)
        if settings.mode == RunMode.MULTIRUN and not job:
            record.group = Path(settings.sweep.dir).resolve().name
            # Hydra goes on with the other jobs after an error.
            if is_search(settings) and not typed_config(config, command).has_held_out:
                raise MovosError(_NOTHING_HELD_OUT[command])
            _claim(config, folder, record, SweepRecord.read(Path(settings.sweep.dir)))
            run_folder.wait_until_claimed(folder)
            run_job(config, folder, cast(DictConfig, settings))
            return _held_out_score(folder)
        # Here too, or Hydra would put a line of its own before the message.
        with explained_failures(command):
            if job:
                typed = typed_config(config, command)
                check_own_keys(config, command, as_typed(settings))
                check_parts(asdict(typed))
                with run_folder.own_cache(typed.paths):
                    job(typed)
            else:
                _claim(config, folder, record)
                run_folder.execute(config, folder, command)
        return _held_out_score(folder)

    with explained_failures(command):
        _check_group_overrides(sys.argv[1:])
        run()


def _held_out_score(folder: Path) -> float | None:
    record = RunRecord.read(folder)
    return record.held_out if record else None


def _check_group_overrides(arguments: list[str]) -> None:
    """Two common slips, for which Hydra's own errors give no fix."""
    for key, _, value in (each.partition("=") for each in arguments):
        if key in {"exp", "scale"}:
            raise MovosError(f"This group is added with a plus: +{key}={value}.")
        if value == "null" and key.isidentifier() and (CONFIG_FOLDER / key).is_dir():
            raise MovosError(f"A config group takes the name of an option. To leave it out, write '~{key}'.")


def quoted(text: object) -> str:
    """A value that Hydra's override grammar takes as it is."""
    return QuotedString(str(text).replace("${", r"\${"), Quote.single).with_quotes()


def with_path_quoted(argument: str, is_sweep: bool) -> str:
    """Hydra's grammar has no place for accents or `=` in a bare value, and takes commas and brackets for its own."""
    key, _, value = argument.partition("=")
    if not _PATH_OPTION.fullmatch(key) or not value or value[0] in "'\"" or "${" in value:
        return argument
    if is_sweep and "," in value and not key.endswith(".dir") and not Path(value).expanduser().exists():
        return f"{key}={','.join(map(_path_value, value.split(',')))}"
    return f"{key}={_path_value(value)}"


def _path_value(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z/][\w./-]*", text, re.ASCII) else quoted(text)


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("default_cache", lambda: str(default_cache()), replace=True)
    OmegaConf.register_new_resolver("run_stamp", _run_stamp, replace=True, use_cache=True)


def _run_stamp() -> str:
    # Ranks that srun or torchrun start would each make a folder of their own. They learn the real one from rank 0.
    return datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f") if run_folder.is_first_rank() else "."


def _claim(config: DictConfig, folder: Path, record: RunRecord, sweep: SweepRecord | None = None) -> None:
    settings = HydraConfig.get()
    if record.command == "eval":
        keep_only_class_names(config, as_typed(settings.overrides.task))
    typed_config(config, record.command)
    if earlier := run_folder.holder(folder) or sweep:
        record.format = earlier.format
    if record.format == 1:
        precision = (sweep and sweep.precision) or "auto"
        restore_defaults(config, folder, record, settings.runtime.choices.get("flow"), precision)
    else:
        check_own_keys(config, record.command, as_typed(settings))
    run_folder.claim(config, folder, record)
