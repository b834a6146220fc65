"""A run in its folder: claiming the folder, doing the run, and recording how it went.

Starting the same config in the same folder goes on where it stopped.
"""

import logging
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from importlib import import_module
from inspect import Parameter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf

from movos.cli import staleness
from movos.cli.migration import stored_config
from movos.cli.schemas import EvalConfig, Paths, check_parts, typed_config
from movos.config import escaped
from movos.errors import MovosError
from movos.files import write_text
from movos.parts import build, flattened, parameters_of
from movos.sweeps import records

_RESULTS = (records.WEIGHTS, records.CHECKPOINTS, records.SCORES, records.DETAILS, records.MASKS, records.METRICS)
# These may differ when a run goes on, since the result does not depend on them.
_INCIDENTAL = ("logger", "paths", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "data.workers")


def is_first_rank() -> bool:
    """Known from the launcher's variables, before Lightning is imported."""
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in names)


def claim(config: DictConfig, folder: Path, record: records.RunRecord) -> None:
    """Writes the record and the config, unless the folder holds another run or files of the user's."""
    earlier = records.RunRecord.read(folder)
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
    elif not (earlier or is_extended) and (taken := _present(folder, (*_RESULTS, records.CONFIG))):
        raise MovosError(f"{folder} holds {taken}, which this run would replace. Choose another folder.")
    with locked(folder):
        # The record comes first, so that a kill in between leaves a folder which is known to be ours.
        record.write(folder)
        write_text(folder / records.CONFIG, OmegaConf.to_yaml(escaped(OmegaConf.to_container(config, resolve=True))))


def holder(folder: Path) -> records.RunRecord | None:
    """The run in this folder. One that failed before it had any result, as after a typo, gives way to another."""
    record = records.RunRecord.read(folder)
    return None if record and record.status == "failed" and not _present(folder, _RESULTS) else record


def essential(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options, by their dotted keys, that a result depends on."""
    prefixes = tuple(f"{key}." for key in _INCIDENTAL)
    kept = [key for key in options if not f"{key}.".startswith(prefixes) and not key.endswith(".cache")]
    return {key: options[key] for key in kept}


def wait_until_claimed(folder: Path) -> None:
    """SLURM starts all ranks of a job at once, and only the first writes."""
    deadline = time.monotonic() + 300
    while not (folder / records.CONFIG).is_file() and time.monotonic() < deadline:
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
    if not (folder / records.CONFIG).is_file():
        return None
    before = essential(flattened(OmegaConf.to_container(stored_config(folder), resolve=True)))
    now = essential(flattened(OmegaConf.to_container(config, resolve=True)))
    for key in now.keys() - before.keys():
        # An option that a later release lists in its configs had its class's default until then.
        node, _, name = key.rpartition(".")
        if (target := before.get(f"{node}._target_")) and name in (parameters := parameters_of(target)):
            before[key] = None if parameters[name].default is Parameter.empty else parameters[name].default
    differing = (key for key in before | now if before.get(key) != now.get(key))
    return next((f"{key}={before.get(key)} and not {now.get(key)}" for key in differing), None)


def execute(config: DictConfig, folder: Path, command: str) -> None:
    run = import_module(f"movos.cli.{command}").run
    record, inputs, typed = records.RunRecord.read(folder), {}, typed_config(config, command)
    if record and (is_first_rank() or record.status == "finished"):
        inputs = staleness.current_inputs(asdict(typed), folder, record)
        changed = staleness.changes(record, inputs)
        staleness.check_training(record, folder, changed)
        if record.status == "finished" and changed:
            kept = "it keeps its weights, and does only its test again" if record.is_trained else "it is scored again"
            print(f"{folder} is finished, but {' and '.join(changed)} changed since, so {kept}.")
        elif record.status == "finished" and (command == "train" or record.group):
            print(f"{folder} is finished already.")
            return
    with own_cache(typed.paths):
        if is_first_rank():
            with locked(folder), _recorded(folder, inputs) as record:
                check_parts(asdict(typed))
                run(typed, folder, record)
        else:
            run(typed, folder, None)


def own_cache(paths: Paths) -> AbstractContextManager[None]:
    """Makes `paths.cache` the cache of everything, such as compiled graphs and the tracker's waiting frames."""
    return env_override({"MOVOS_CACHE": str(Path(paths.cache).expanduser().absolute())})


@contextmanager
def open_trainer(
    config: EvalConfig, folder: Path, record: records.RunRecord | None, first_step: int = 0
) -> Iterator[Any]:
    from movos.training.runs import failing_together

    loggers: Any = nullcontext([])
    if config.logger and record:
        # The stored config also has the user's own keys, by which wandb may group runs.
        shown = OmegaConf.to_container(stored_config(folder), resolve=True)
        loggers = build(config.logger).loggers(folder, record, shown, first_step)
    with loggers as opened:
        trainer = build(config.trainer, folder=folder, loggers=opened)
        with failing_together(trainer):
            yield trainer


@contextmanager
def _recorded(folder: Path, inputs: dict[str, records.Input]) -> Iterator[records.RunRecord]:
    record = records.RunRecord.read(folder)
    assert record is not None
    staleness.note_inputs(record, folder, inputs)
    record.trained, record.status, record.error = record.is_trained, "unfinished", None
    record.starts.append(records.environment())
    record.write(folder)
    log_file = logging.FileHandler(folder / f"{record.command}.log", encoding="utf-8")
    handlers = logging.StreamHandler(sys.stdout), log_file
    log = logging.getLogger("movos")
    log.setLevel(logging.INFO)
    log.propagate = False
    for handler in handlers:
        handler.setFormatter(logging.Formatter("[%(asctime)s] %(message)s"))
        log.addHandler(handler)
    try:
        if record.trained_by_earlier_code:
            log.info("Earlier code did training in this folder, as its tables will say. A new folder trains anew.")
        yield record
        record.status = "finished"
    except SystemExit as stop:
        # Lightning answers SIGTERM with an exit code of 0.
        raise SystemExit(stop.code or 143) from None
    except Exception as error:
        record.status, record.error = "failed", str(error)
        raise
    finally:
        for handler in handlers:
            log.removeHandler(handler)
            handler.close()
        log.propagate = True
        record.write(folder)
