"""The jobs that a sweep plans, noted before any starts, for `movos resume` and the missing rows of `movos table`."""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from movos.commands.failures import plain_failures
from movos.commands.overrides import as_typed
from movos.commands.processes import prepare_sweep
from movos.commands.run_folder import essential, holder
from movos.errors import MovosError
from movos.sweeps.records import SweepRecord


class RecordSweep(Callback):
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        settings = config.hydra
        sweep = SweepRecord(settings.job.config_name, sys.argv[1:], str(Path.cwd()), _planned_jobs(settings))
        # Hydra would turn an error into a warning, and go on.
        with plain_failures():
            folder = Path(settings.sweep.dir)
            _check_free(sweep, folder)
            if (earlier := SweepRecord.read(folder)) and earlier.format == 1:
                sweep = replace(sweep, format=1, precision=earlier.precision or _first_precision(folder))
            sweep.write(folder)
            prepare_sweep(settings)


def _first_precision(folder: Path) -> str:
    """From Hydra's copy of the config, which it is about to replace."""
    path = folder / "multirun.yaml"
    return OmegaConf.select(OmegaConf.load(path), "precision", default="auto") if path.is_file() else "auto"


def _planned_jobs(settings: DictConfig) -> list[dict[str, str]]:
    preset = [f"{key}={value}" for key, value in (as_typed(settings.sweeper).get("params") or {}).items()]
    try:
        choices = {
            override.get_key_element().lstrip("+"): list(override.sweep_string_iterator())
            if override.is_sweep_override()
            else [override.get_value_element_as_str()]
            for override in OverridesParser.create().parse_overrides([*preset, *as_typed(settings.overrides.task)])
        }
    except HydraException:  # Other sweepers decide their jobs as they go.
        return []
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
