"""Whose a run's folder is. Starting the same config in the same folder goes on where it stopped."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from inspect import Parameter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import DictConfig, OmegaConf

from movos.cli.migration import stored_config
from movos.config import escaped
from movos.errors import MovosError
from movos.files import write_text
from movos.parts import flattened, parameters_of
from movos.sweeps.records import CHECKPOINTS, CONFIG, DETAILS, MASKS, METRICS, SCORES, WEIGHTS, RunRecord

_RESULTS = (WEIGHTS, CHECKPOINTS, SCORES, DETAILS, MASKS, METRICS)
# These may differ when a run goes on, since the result does not depend on them.
_INCIDENTAL = ("logger", "paths", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "data.workers")


def is_first_rank() -> bool:
    """Known from the launcher's variables, before Lightning is imported."""
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in names)


def claim(config: DictConfig, folder: Path, record: RunRecord) -> None:
    """Writes the record and the config, unless the folder holds another run or files of the user's."""
    earlier = RunRecord.read(folder)
    is_extended = bool(config.get("resume")) and Path(config.resume).resolve().is_relative_to(folder.resolve())
    difference = _difference(config, folder) if earlier else None
    if difference and holder(folder) and not is_extended:
        raise MovosError(f"{folder} holds another run, with {difference}. Choose another folder, or delete that one.")
    if not is_first_rank():
        return
    if earlier and (is_extended or not difference):
        record = replace(earlier, overrides=record.overrides, directory=record.directory)
        if difference:
            record = replace(record, status="unfinished", trained=False, inputs={})
    elif not (earlier or is_extended) and (taken := _present(folder, (*_RESULTS, CONFIG))):
        raise MovosError(f"{folder} holds {taken}, which this run would replace. Choose another folder.")
    with locked(folder):
        # The record comes first, so that a kill in between leaves a folder which is known to be ours.
        record.write(folder)
        write_text(folder / CONFIG, OmegaConf.to_yaml(escaped(OmegaConf.to_container(config, resolve=True))))


def holder(folder: Path) -> RunRecord | None:
    """The run in this folder. One that failed before it had any result, as after a typo, gives way to another."""
    record = RunRecord.read(folder)
    return None if record and record.status == "failed" and not _present(folder, _RESULTS) else record


def essential(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options, by their dotted keys, that a result depends on."""
    prefixes = tuple(f"{key}." for key in _INCIDENTAL)
    return {
        key: value for key, value in options.items() if not (f"{key}.".startswith(prefixes) or key.endswith(".cache"))
    }


def wait_until_claimed(folder: Path) -> None:
    """SLURM starts all ranks of a job at once, and only the first writes."""
    deadline = time.monotonic() + 300
    while not (folder / CONFIG).is_file() and time.monotonic() < deadline:
        time.sleep(0.5)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=2)
    except Timeout:
        raise MovosError(f"Another process is still at work in {folder}. Wait for it, or stop it.") from None
    with lock:
        yield


def _present(folder: Path, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if (folder / name).exists()), None)


def _difference(config: DictConfig, folder: Path) -> str | None:
    """The first essential option that is not as the folder's own config has it."""
    if not (folder / CONFIG).is_file():
        return None
    before, now = (
        essential(flattened(OmegaConf.to_container(each, resolve=True))) for each in (stored_config(folder), config)
    )
    for key in now.keys() - before.keys():
        # An option that a later release lists in its configs had its class's default until then.
        node, _, name = key.rpartition(".")
        if (target := before.get(f"{node}._target_")) and name in (parameters := parameters_of(target)):
            before[key] = None if parameters[name].default is Parameter.empty else parameters[name].default
    differing = (key for key in before | now if before.get(key) != now.get(key))
    return next((f"{key}={before.get(key)} and not {now.get(key)}" for key in differing), None)
